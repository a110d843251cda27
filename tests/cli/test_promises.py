"""What the options, the JSON and the exports promise, and messages that name the remedy."""

import gzip
import io

import numpy as np
import openpyxl
import pandas as pd
import pytest

import longmix as lx
from longmix.tables import Table, noted

MODEL = '"Reaction ~ Days + (1 | Subject)"'
FIT = f"fit sleepstudy {MODEL}"


@pytest.fixture
def sleep(tmp_path):
    data = lx.datasets.load("sleepstudy")
    data["date"] = pd.Timestamp("2024-01-27") + pd.to_timedelta(data.Days, "D")
    data["ymd"] = data.date.dt.strftime("%Y%m%d").astype(int)
    data["late"], data["word"] = data.Days > 4, np.where(data.Days % 2, "odd", "even")
    data.to_csv(tmp_path / "d.csv", index=False)
    return data


def test_json_says_what_the_summary_says(run):
    found = run(f'{FIT} --residual "cs(1|Subject)" --residual "ar1(Days|Subject)" --json').json
    assert (found["residual"], found["link"]) == ("ar1(Days|Subject)", "identity")
    assert "cs(1|Subject) was tried and refused" in found["notes"][0]
    assert "Satterthwaite" in found["table_notes"]["coefficients"][0]
    found = run(f'{FIT} --residual "cs(1|Subject)" --residual none --json').json
    assert found["residual"] is None and "Independence is the first" in found["notes"][1]


def test_values_name_the_event_and_the_rows_lost(sleep):
    sleep.loc[:2, "Reaction"] = np.nan
    found = lx.gee(
        "word ~ Reaction",
        sleep,
        family="binomial",
        event="odd",
        working="independence(1 | Subject)",
    ).to_dict()
    assert (found["event"], found["dropped_rows"], found["link"]) == ("odd", 3, "logit")
    assert found["working"] == "independence(1 | Subject)"


def test_every_table_keeps_labels_text(sleep):
    sleep["g"] = "=A" + sleep.Subject.astype(str)
    fit = lx.fit("Reaction ~ Days + (1 | g)", sleep)
    look = lx.explore(sleep, response="Reaction", index="Days", unit="g")
    many = lx.fit_many("~ Days + (1 | g)", sleep, responses=["Reaction"])
    post = lx.bayes("Reaction ~ Days + (1 | g)", sleep)
    tables = [fit.random_effects["g"], fit.random_effects_sd["g"], fit.random_cov["g"], fit.vcov]
    tables += [fit.information(), fit.marginal_cov("=A308"), fit.design("=A308").Z, fit.simulate()]
    tables += [look.means, look.pairs, look.rows, many.coef, many.fdr, post.sample(3, seed=1)]
    for table in tables:
        assert isinstance(table, Table) and isinstance(table, pd.DataFrame) and repr(table)
    assert "\n'=A308," in tables[0].to_csv()
    assert "\x1b" not in repr(Table(np.eye(2), ["\x1b[0m", "b"], ["\x1b[0m", "b"]))
    assert post.plot("coefficients", conf_level=0.5).axes


def test_pandas_exports_take_their_arguments(tmp_path):
    table = noted({"a_b": [1.5, 2.5], "c": ["<b>", "#N/A"]}, "50% *", index=["=1+1", "x\x1by"])
    assert table.to_markdown(index=False).startswith("| a\\_b | c |")
    latex = table.to_latex(columns=["a_b", "c"], formatters={"a_b": "{:.2f}".format})
    assert r"x y & 2.50 & \#N/A" in latex and r"\textless{}b" in latex
    table.to_excel(tmp_path / "t.xlsx")
    sheet = openpyxl.load_workbook(tmp_path / "t.xlsx").active
    assert [(x.value, x.data_type) for x in sheet["A"][1:]] == [("=1+1", "s"), ("x\ufffdy", "s")]
    with pd.ExcelWriter(io.BytesIO(), engine="openpyxl") as book:
        pd.DataFrame(["=2+2"]).to_excel(book, sheet_name="s", startcol=5)
        table.to_excel(book, sheet_name="s")
        Table({"x": [1]}, index=[10**17 + 1]).to_excel(book, sheet_name="ids")
        assert [book.sheets["s"][x].data_type for x in ("A2", "G2")] == ["s", "f"]
        assert book.sheets["ids"]["A2"].value == str(10**17 + 1)


def test_files_keep_notes_and_read_back(tmp_path):
    table = noted({"p": [0.25]}, "By Tukey.", "A\n95%", "B", "C", "D", index=["b - a"])
    for suffix in ("md", "tex", "xlsx", "csv", "csv.gz", "parquet"):
        table.save(path := tmp_path / f"t.{suffix}")
        if suffix not in ("md", "tex"):
            assert lx.read(path).to_dict("list") == {"term": ["b - a"], "p": [0.25]}
    assert "|\n\nBy Tukey.\n" in (tmp_path / "t.md").read_text()
    assert "\n% By Tukey.\n% A 95%\n" in (tmp_path / "t.tex").read_text()
    assert "By Tukey." in openpyxl.load_workbook(tmp_path / "t.xlsx")["Notes"]["A1"].value
    assert "By Tukey." in pd.read_parquet(tmp_path / "t.parquet").attrs["notes"]
    packed = (tmp_path / "t.csv.gz").read_bytes()
    assert b"longmix" not in packed and gzip.decompress(packed) == b"term,p\nb - a,0.25\n"


@pytest.mark.parametrize(
    ("terms", "residual"),
    [("ymd + (1 | Subject)", None), ("Days", "car1(ymd | Subject)"), ("gap(ymd | Subject)", None)],
)
def test_dates_written_as_numbers_are_noticed(sleep, terms, residual):
    with pytest.warns(lx.LongmixWarning, match="ymd seems to hold dates"):
        lx.fit(f"Reaction ~ {terms}", sleep, residual=residual)


def test_only_disguised_columns_are_noticed(sleep):
    sleep["big"] = sleep.ymd + 40
    sleep["dose"] = pd.Categorical(sleep.Days.astype(str).replace("0", "<0.5"))
    for term in ("factor(ymd)", "big", "factor(dose)"):
        assert not any(
            "holds" in x or "seems" in x
            for x in lx.fit(f"Reaction ~ {term}", sleep).to_dict()["notes"]
        )
    with pytest.warns(lx.LongmixWarning, match="dose holds numbers and also '<0.5'"):
        lx.fit("Reaction ~ dose", sleep)


def test_values_are_read_as_their_columns_are(run, sleep):
    def means(term, options):
        return run(f'fit d.csv "Reaction ~ {term}" --emmeans {term} {options}')

    days = means("Days", "--at Days=+1,2. --json").json["emmeans"]
    dates = means("date", "--at date=2024-01-28,2024-01-29 --json").json["emmeans"]
    expected = np.polyval(np.polyfit(sleep.Days, sleep.Reaction, 1), [1, 2])
    for found in (days, dates):
        assert [row["estimate"] for row in found.values()] == pytest.approx(expected)
    for options in ("", "--at date=20240128", "--at date=soon"):
        assert "--at date=2024-01-27,2024-02-05" in means("date", options).err
    assert list(means("late", "--control true --json").json["contrasts"]) == ["False - True"]
    assert list(means("late", "--at late=true --json").json["emmeans"]) == ["True"]


def test_conf_level_reaches_every_table(run, sleep, tmp_path):
    asked = '--emmeans Days --at Days=0,1 --contrast pairwise --confint wald --test "Days = 0"'
    found = run(f"{FIT} {asked} --anova --conf-level 0.9 --json --report r.html").json
    lower = lx.fit(MODEL.strip('"'), sleep).coef_table(conf_level=0.9).lower["Days"]
    rows = [found["coefficients"]["Days"], *found["contrasts"].values(), *found["test"].values()]
    assert [row["lower"] for row in rows] == pytest.approx([lower] * 3)
    assert found["intervals"]["Days"]["lower"] == pytest.approx(lower, abs=0.01)
    assert "Wald tests and 90% confidence" in (tmp_path / "r.html").read_text()
    run('fit d.csv "~ Days + (1 | Subject)" --responses reaction --conf-level 0.9 --table m.csv')
    assert pd.read_csv("m.csv").lower[1] == pytest.approx(lower)


def test_tables_are_found_by_name(run):
    run(f"{FIT} --table Parameters=p.csv")
    assert pd.read_csv("p.csv").term[0] == "sd(Subject)"
    run("explore sleepstudy --response Reaction --index Days --unit Subject --table spacing=s.csv")
    assert pd.read_csv("s.csv").Days.tolist() == [1, 1, 1]


@pytest.mark.parametrize(
    ("line", "words"),
    [
        ('fit d.csv "~ Days" --responses Reaction --responses "gene*"', "No column matches gene*"),
        ('fit d.csv "~ Days" --responses "w*"', "No response could be fitted. word:"),
        ('fit d.csv "~ Days" --responses "Day*"', "which the model uses"),
        (f"{FIT} --responses Reaction", "starts at ~"),
        (f"{FIT} --family normal", "Did you mean 'gaussian'?"),
        (f"{FIT} --anova-type 1", "--anova-type=1"),
        (f"{FIT} --quadrature 2.5", "--quadrature 2.5"),
        (f"{FIT} --conf-level 90", "--conf-level=90"),
        (
            f"{FIT} --emmeans Days --at Days=0,1 --contrast pairwise --control 1",
            "--contrast control",
        ),
        (f'compare sleepstudy "Reaction ~ 1" {MODEL} --rank waic', "Add --bayes"),
        ('gee sleepstudy "Reaction ~ Days" --working exchangeable', "cs(1 | id)"),
        (
            "reshape d.csv --unit Subject --unit Days --index t --values bp,hr",
            "--values bp --values hr",
        ),
    ],
)
def test_messages_name_the_remedy(run, sleep, line, words):
    ran = run(line)
    assert ran.code == 2 and words in ran.err


def test_a_bad_value_is_placed_in_the_file(run, tmp_path):
    (tmp_path / "c.csv").write_text("y,x\n1,1\n2,2\n0,3\n-4,4\n3,5\n")
    assert "y is -4 in row 5," in run('fit c.csv "y ~ x" --family poisson').err


def test_named_visits_get_a_command_that_works(run, tmp_path):
    (tmp_path / "w.csv").write_text("id,Baseline,Month 3,Final\n1,5,6,8\n2,4,7,7\n")
    command = run('fit w.csv "bp ~ visit + (1 | id)"').err.splitlines()[-1]
    assert run(command.removeprefix("  longmix")).code == 0
    long = pd.read_csv("long.csv")
    assert long.value.tolist() == [5, 6, 8, 4, 7, 7] and long.visit[1] == "Month 3"


def test_size_limits_blame_the_right_part():
    data = {"y": np.sin(np.arange(12_000)), "id": np.arange(12_000) // 2, "t": [0, 1] * 6_000}
    with pytest.raises(lx.LongmixError, match=r"6,000 levels of id.*by="):
        lx.fit("y ~ 1", data, residual="cs(1 | id, by=id)")
    with pytest.raises(lx.LongmixError, match=r"write \(1 \| id\) in the main formula"):
        lx.fit("y ~ (factor(id) | t)", data)


def test_a_row_without_trials_has_no_successes():
    data = pd.DataFrame({"n": [0, 0, 5, 0, 3, 0, 4, 0]})
    drawn = lx.simulate(
        "cbind(y, n-y) ~ 1", data, family="binomial", coef={"Intercept": 30}, seed=1
    )
    assert drawn.y.tolist() == data.n.tolist()


def test_a_failed_response_counts_rows_as_the_file_does(run, sleep, tmp_path):
    counts = sleep.assign(good=sleep.Days, bad=sleep.Days.mask(sleep.index == 9, -1))
    counts.to_csv(tmp_path / "d.csv", index=False)
    assert "row 11" in run('fit d.csv "bad ~ late" --family poisson').err
    many = run('fit d.csv "~ late" --family poisson --responses good --responses bad --json')
    assert "row 11" in many.json["errors"]["bad"]
