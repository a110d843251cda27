"""Rows keep their labels in tables, and units theirs in new rows."""

import pytest
from support import load

import longmix as lx

DATA = load("sleepstudy")


def test_tables_of_rows_show_the_rows_labels():
    fit = lx.fit("Reaction ~ Days + (1 | Subject)", DATA)
    tables = [
        fit.design(309).X,
        fit.design(309).Z,
        fit.marginal_cov(309),
        fit.residual_cov(309),
        fit.simulate(seed=1)[10:20],
        fit.predict(DATA[10:20], interval="confidence"),
    ]
    for table in tables:
        assert any(line.split()[:1] == ["19"] for line in str(table).splitlines())
        assert "\n19 &" in table.to_latex()


def test_a_categorical_of_numbers_has_lost_its_zeros_too():
    padded = DATA.assign(Subject=[f"0{label}" for label in DATA.Subject])
    fit = lx.fit("Reaction ~ Days + (1 | Subject)", padded)
    with pytest.raises(lx.DataError, match="leading zeros"):
        fit.predict(DATA.head(1).astype({"Subject": int}).astype({"Subject": "category"}))


def test_effects_that_sum_to_zero_have_a_centred_covariance():
    term = 'f(Days, model="ar1", replicate=Subject, constr=TRUE)'
    # Left free, rho runs to 1 and the SD to infinity, and the centring cancels eight digits.
    fit = lx.fit(f"Reaction ~ Days + {term}", DATA, hold={"rho(Days)": 0.7, "sd(Days)": 20})
    found = next(iter(fit.random_cov.values())).to_numpy()
    whole = fit.marginal_cov(309) - fit.residual_cov(309)
    assert abs(found - whole.to_numpy()).max() < 1e-8 * found.max()
    assert abs(found.sum(0)).max() < 1e-8 * found.max()
