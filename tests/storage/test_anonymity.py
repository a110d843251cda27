"""Files and pages without rows name no unit, however the model brings units in."""

import zipfile

import numpy as np
import pytest
from cohorts import cohort
from matplotlib.text import Text
from numpy.testing import assert_allclose

import longmix as lx
from longmix.report.page import Image

DATA = cohort().assign(id=lambda d: "PATIENT" + d["id"], half=lambda d: np.arange(len(d)) % 2)


@pytest.mark.parametrize(
    "terms",
    [
        "visit:id + (1 | site/id)",
        "id + (1 | id:half)",
        "id + lag(y, visit | id)",
        "id + within(x | id)",
    ],
)
def test_coefficients_that_name_units_are_refused(terms, tmp_path):
    fit = lx.fit(f"y ~ {terms}", DATA)
    for write in (fit.save, fit.report):
        with pytest.raises(lx.LongmixError, match="each level of id"):
            write(tmp_path / "out.html", rows=False)


def test_an_outer_or_crossed_factor_names_no_unit(tmp_path):
    fit = lx.fit("y ~ factor(site) + (1 | site:id)", DATA)
    fit.save(tmp_path / "fit", rows=False)
    assert lx.load(tmp_path / "fit").coef.equals(fit.coef)


def test_an_index_of_units_labels_is_left_out(tmp_path, monkeypatch):
    data = DATA.drop_duplicates("id")
    fit = lx.fit("y ~ 1", data, residual="cs(id | site)")
    fit.save(tmp_path / "fit", rows=False)
    assert b"PATIENT" not in zipfile.ZipFile(tmp_path / "fit").read("result.json")
    found = (
        x.predict(data, "population", interval="prediction")
        for x in (fit, lx.load(tmp_path / "fit"))
    )
    assert_allclose(*found)
    texts, render = [], Image.of

    def spy(figure, caption):
        image = render(figure, caption)
        texts.extend(x.get_text() for x in figure.findobj(Text))
        return image

    monkeypatch.setattr(Image, "of", spy)
    fit.report(tmp_path / "page.html", rows=False)
    assert texts
    assert "PATIENT" not in " ".join(texts) + (tmp_path / "page.html").read_text()


def test_the_irregular_times_of_long_series_are_left_out(tmp_path):
    fit = lx.fit("y ~ x", DATA, residual="car1(time | arm)")
    fit.save(tmp_path / "fit", rows=False)
    with np.load(tmp_path / "fit") as arrays:
        assert all(np.size(arrays[name]) < 50 for name in arrays.files)
    assert str(lx.load(tmp_path / "fit").summary()) == str(fit.summary())


@pytest.mark.parametrize("formula", ["~ id", "~ id + lag(., visit | id)"])
def test_many_fits_that_name_units_are_refused(formula, tmp_path):
    many = lx.fit_many(formula, DATA, responses=["y"], residual="ar1(visit | id)")
    many.save(tmp_path / "many")
    for result in (many, lx.load(tmp_path / "many")):
        with pytest.raises(lx.LongmixError, match="each level of id"):
            result.save(tmp_path / "out", rows=False)


def test_groups_of_one_unit_are_refused(tmp_path):
    data = DATA[DATA["id"].isin(DATA["id"].unique()[:8])].assign(name=lambda d: d["id"])
    look = lx.explore(data, response="y", index="visit", unit="id", by="name")
    for write in (look.save, look.report):
        with pytest.raises(lx.LongmixError, match="all but name the units"):
            write(tmp_path / "out.html", rows=False)
