"""What a report says, what it holds, and how a browser shows it."""

import html
import os
import re
import shutil
import subprocess
from dataclasses import replace
from html.parser import HTMLParser

import numpy as np
import pytest
from cohorts import cohort
from matplotlib.image import imread
from matplotlib.text import Text

import longmix as lx
from longmix.report import page
from longmix.report.symbols import equations
from longmix.results.base import state_of
from longmix.results.fits.state import FitState
from longmix.results.reports.methods_text import methods

SCRIPT, IMAGE = "<script>document.title='run'</script>", '"><img src=x.png> {{ 7 * 7 }}'


class Elements(HTMLParser):
    def __init__(self, source):
        super().__init__()
        self.tags, self.text = [], ""
        self.feed(source)

    def handle_starttag(self, tag, attrs):
        self.tags.append((tag, dict(attrs)))

    def handle_data(self, data):
        self.text += data


@pytest.fixture(scope="module")
def data():
    return cohort(units=8, visits=4).assign(
        id=lambda d: "patient-" + d["id"], secret="hidden-value"
    )


@pytest.fixture
def drawn(monkeypatch):
    """Every text of the report's figures, which are then not rendered."""
    texts = []

    def collect(figure, dpi):
        texts.extend(text.get_text() for text in figure.findobj(Text))
        return b""

    monkeypatch.setattr(page, "png", collect)
    return texts


def read(path):
    return Elements(path.read_text(encoding="utf-8")).text


def test_the_page_matches_the_fit_and_says_what_it_holds(data, drawn, tmp_path):
    fit, path = lx.fit("y ~ arm + visit + (1 | id)", data), tmp_path / "fit.html"
    fit.report(path, df="kenward-roger", tables={"Tests of terms": fit.anova()})
    text = read(path)
    assert text.count("Kenward and Roger") == 2
    assert all(
        x in text for x in ("Tests of terms", f"{fit.loglik:.2f}", f"longmix {lx.__version__}")
    )
    assert "single responses" in text and "other than y, arm, visit and id." in text
    assert "patient-P3" in drawn
    assert not re.search("secret|hidden-value|rater|Plots left out", " ".join([text, *drawn]))


def test_a_page_without_rows(data, drawn, tmp_path):
    path = tmp_path / "fit.html"
    lx.bayes("y ~ arm + visit + (1 | id)", data).report(path, rows=False)
    assert "No single response" in read(path) and "Priors and posteriors" in read(path)
    assert not re.search("patient-|Observed|residual$", "\n".join([read(path), *drawn]))
    with pytest.raises(lx.ModelError, match="name the units"):
        lx.fit("y ~ id", data, residual="ar1(visit | id)").report(path, rows=False)


def test_a_first_look_without_rows_hides_a_lone_response(data, drawn, tmp_path):
    late = data.copy()
    late.iloc[0, [late.columns.get_loc(x) for x in ("visit", "y")]] = [9, 777.0]
    look, path = lx.explore(late, response="y", index="visit", unit="id"), tmp_path / "look.html"
    look.report(path, rows=False)
    assert "777" in str(look) and "777.0" not in read(path)
    assert "patient-" not in " ".join([read(path), *drawn])


def test_a_failed_fit_never_passes_for_a_good_one(data, drawn, tmp_path):
    estimate = replace(lx.fit("y ~ arm", data)._estimate, converged=False)
    lx.Fit(FitState(estimate)).report(tmp_path / "fit.html", title="Results")
    text = read(tmp_path / "fit.html")
    assert "Do not use these numbers" in text and "should not be used" in text
    assert "arm (categorical)" in text


def test_a_refused_report_leaves_the_old_file(data, tmp_path):
    fit, path = lx.fit("y ~ visit + (1 | id)", data), tmp_path / "fit.html"
    path.write_text("old")
    for options in ({"df": "exact"}, {"index": "day"}, {"tables": [1]}, {"rows": "no"}):
        with pytest.raises(lx.ModelError):
            fit.report(path, **options)
    with pytest.raises(lx.DataError, match=r"must end in \.html"):
        fit.report(tmp_path / "fit.pdf")
    assert list(tmp_path.iterdir()) == [path] and path.read_text() == "old"


@pytest.mark.parametrize(
    ("engine", "formula", "options", "words", "symbols"),
    [
        (
            lx.fit,
            "y ~ visit",
            {"residual": "ar1h(visit | id)", "method": "ml", "weights": "w"},
            [
                "by maximum likelihood",
                "autoregressive over visit within id, with a variance for each",
            ],
            ["μi = β0 + β1 visiti", "N(0, σi2 / wi)", "ρlag"],
        ),
        (
            lx.fit,
            "count ~ offset(log(w)) + (1 | id)",
            {"family": "poisson", "quadrature": 5, "hold": {"sd(id)": 0.5}},
            ["Poisson given", "5 nodes", "held sd(id) = 0.5", "containment"],
            ["log(μi) = β0 + log(w)i + bid(i)", "bid ~ N(0, σb2)"],
        ),
        (
            lx.gee,
            "count ~ x",
            {"family": "poisson", "working": "cs(1 | id)"},
            ["estimating equations", "compound symmetry", "(cr2)", "completely at random"],
            ["E(counti) = μi", "working covariance"],
        ),
        (
            lx.bayes,
            "y ~ x + (1 | id)",
            {"priors": lx.Priors(random=lx.priors.HalfNormal(7))},
            ["sd(id): HalfNormal(7)", "credible"],
            ["ei ~ N(0, σ2), independent"],
        ),
    ],
)
def test_words_and_symbols_are_true_to_the_model(
    data, engine, formula, options, words, symbols, tmp_path
):
    result = engine(formula, data.assign(count=data["y"].round()), **options)
    paragraph = methods(result)
    assert [x for x in words if x not in paragraph] == []
    result.save(tmp_path / "saved.lm", rows=False)
    assert methods(lx.load(tmp_path / "saved.lm")) == paragraph
    lines = " ".join(line.striptags() for line in equations(result._model, engine is lx.gee))
    assert [x for x in symbols if x not in lines] == []


@pytest.fixture(scope="module")
def awkward(data, tmp_path_factory):
    rows = data.rename(columns={"y": "</title><b>y", "id": "<i>id"})
    rows["arm"] = rows["arm"].map({"drug": SCRIPT, "control": IMAGE})
    fit = lx.fit("`</title><b>y` ~ arm + (1 | `<i>id`)", rows)
    path = tmp_path_factory.mktemp("page") / "fit.html"
    fit.report(path, title=SCRIPT, tables={IMAGE: fit.emmeans("arm")})
    return path


def check_inert(source):
    found = Elements(source)
    assert not {tag for tag, _ in found.tags} & {"script", "b", "i", "link", "iframe"}
    places = [attrs[key] for _, attrs in found.tags for key in ("src", "href") if key in attrs]
    assert all(place.startswith(("data:image/png;base64,iVBOR", "#")) for place in places)
    assert len(places) > 8 and SCRIPT in found.text and IMAGE in found.text


def test_labels_stay_text_and_nothing_is_fetched(awkward):
    check_inert(awkward.read_text(encoding="utf-8"))


@pytest.mark.skipif(shutil.which("chromium") is None, reason="needs Chromium")
def test_in_a_browser(awkward, tmp_path):
    flags = "headless disable-gpu disable-quic no-first-run disable-background-networking"
    flags += " disable-component-update disable-sync dump-dom hide-scrollbars window-size=500,4000"
    flags += " no-sandbox" * (hasattr(os, "geteuid") and os.geteuid() == 0)
    shot = tmp_path / "page.png"
    command = ["chromium", *(f"--{flag}" for flag in flags.split()), f"--screenshot={shot}"]
    command += [f"--user-data-dir={tmp_path / 'profile'}", awkward.as_uri()]
    done = subprocess.run(command, capture_output=True, encoding="utf-8", timeout=120, check=True)
    check_inert(done.stdout)
    assert html.unescape(re.search("<title>(.*?)</title>", done.stdout)[1]) == SCRIPT
    pixels = imread(shot)[..., :3]
    # Nothing spills into the margin of a narrow screen, and the plots' orange is painted.
    assert (pixels[:, -8:] == 1).all()
    assert (np.abs(pixels - [0.835, 0.369, 0]).max(-1) < 0.15).any()


def test_equations_give_the_counts_own_family_and_the_weights():
    data = cohort().assign(count=lambda d: d["y"].round() * (d["x"] > 0))

    def first(formula, **options):
        model = state_of(lx.fit(formula, data, weights="w", **options)).model
        return re.sub("<.*?>", "", equations(model, False)[0])

    assert first("y ~ x", family="gamma").endswith("with variance divided by wi")
    assert first("count ~ 1", family="poisson", zero_inflation="~ 1") == (
        "counti ~ Poisson with mean μi, or else 0 with probability πi, counted wi times"
    )


def test_the_methods_paragraph_names_the_method_asked_for(data):
    fit = lx.fit("y ~ x + (1 | id)", data)
    assert "freedom were found by Satterthwaite's method." in methods(fit)
    paragraph = methods(fit, df="kenward-roger", conf_level=0.9)
    assert "90% confidence intervals. Standard errors and degrees of freedom were" in paragraph
