"""However partitions write a unit's label, its rows meet, and lags reach all of them."""

import dask
import dask.dataframe as dd
import pandas as pd
import pytest
from numpy.testing import assert_allclose

import longmix as lx
from longmix.design import Spec
from longmix.design.building import build_chunks
from longmix.parallel import LocalChunks

DATA = pd.DataFrame(lx.datasets.load("sleepstudy")).astype({"Subject": int})
EARLY, LATE = DATA[DATA.Days < 5], DATA[DATA.Days >= 5]
MODEL = "Reaction ~ Days + (1 | Subject)"


def partitioned(*parts):
    return dd.from_delayed([dask.delayed(part) for part in parts], verify_meta=False)


@pytest.mark.parametrize("step", [1, -1])
def test_a_label_is_one_unit_as_text_and_as_a_number(step):
    text = EARLY.astype({"Subject": str}).replace({"Subject": {"308": "308b"}})
    parts = [text, LATE][::step]
    assert_allclose(
        lx.fit(MODEL, partitioned(*parts)).loglik, lx.fit(MODEL, pd.concat(parts)).loglik
    )


def test_categories_in_only_some_partitions_are_refused():
    parts = EARLY.astype({"Subject": "category"}), LATE
    with pytest.raises(lx.DataError, match="Subject has different types"):
        lx.fit(MODEL, partitioned(*parts))


@pytest.mark.parametrize("formula", [MODEL, "Reaction ~ lag(Reaction, Days | Subject)"])
def test_chunks_that_split_a_unit_are_refused(formula):
    with pytest.raises(lx.DataError, match="Subject lies in several partitions"):
        build_chunks(Spec(formula), LocalChunks((EARLY, LATE)))


def test_lags_where_the_outer_factor_is_missing():
    formula = "Reaction ~ lag(Reaction, Days | Subject) + (1 | site)"
    data = DATA.assign(site=(DATA.Subject % 6).mask(DATA.Subject == 308))
    assert_allclose(lx.fit(formula, dd.from_pandas(data, 4)).loglik, lx.fit(formula, data).loglik)
    with pytest.raises(lx.ModelError, match="site is missing or differs in some rows of one Subj"):
        lx.fit(formula, dd.from_pandas(data.assign(site=data.site.mask(data.Days == 4)), 4))


@pytest.mark.parametrize(
    "term", ['lag(Reaction, Days | Subject, steps="visits")', "gap(Days | Subject)"]
)
def test_predictions_look_back_to_the_fitted_rows(term):
    formula, data = f"Reaction ~ {term} + (1 | Subject)", DATA.drop(index=[13, 27, 44, 45])
    fit, expected = lx.fit(formula, dd.from_pandas(data, 4)), lx.fit(formula, data)
    known = DATA.loc[[2, 9, 46]]
    assert fit.predict(known).notna().all()
    for own in (fit, expected):
        # A new row without a response leaves its visit to the fitted one.
        assert_allclose(own.predict(DATA[:10][["Subject", "Days"]]), own.predict(DATA[:10]))
    for new in (known, known.astype({"Subject": str}), known.assign(Subject=1)):
        assert_allclose(fit.predict(new), expected.predict(new), rtol=1e-5)
