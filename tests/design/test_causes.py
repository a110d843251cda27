"""What is accepted, what is warned of, and the causes that failures name."""

import numpy as np
import pytest
from numpy.testing import assert_allclose

import longmix as lx
from longmix.design import Spec, build
from longmix.errors import ConvergenceError, DataError, FormulaError, ModelError


def test_a_poisson_gee_takes_amounts(trial):
    data = trial.assign(y=np.exp(trial.x) * (trial.week > 0))
    fit = lx.gee("y ~ arm", data, family="poisson", working="independence(1 | id)")
    assert_allclose(fit.fitted, data.groupby("arm").y.transform("mean"), rtol=1e-6)
    with pytest.raises(DataError, match="needs numbers from 0"):
        lx.gee("x ~ arm", data, family="poisson", working="cs(1 | id)")
    with pytest.raises(DataError, match="whole numbers"):
        lx.fit("y ~ arm", data, family="poisson")


def test_a_single_series_is_told_its_unit(trial):
    with pytest.raises(FormulaError, match=r"single series.*assign\(id=1\)"):
        lx.fit("y ~ 1", trial, residual="arma(week, p=2, q=0)")


def test_a_term_warns_once_and_not_for_a_factors_own_levels(trial):
    assert not build(Spec("y ~ x + (0 + factor(week) | site)"), trial).warnings
    assert len(build(Spec("y ~ 0 + x + (0 + factor(week) | site)"), trial).warnings) == 1
    (warning,) = build(Spec("y ~ 1 + (x + week | id)"), trial).warnings
    assert "slope for x and week" in warning


@pytest.mark.parametrize("method", [lx.fit, lx.bayes])
@pytest.mark.parametrize("part", [{"dispersion": "~ factor(week)"}, {"residual": "us(week | id)"}])
def test_a_visit_with_a_constant_response_is_named(trial, method, part):
    change = trial.assign(y=trial.y * (trial.week > 0))
    with pytest.raises((ConvergenceError, ModelError), match="y is 0 in every row at week = 0,"):
        method("y ~ week", change, **part)


def test_ids_of_visits_and_sites_name_no_unit(trial):
    data = trial.assign(mouse=trial.id, visit_id=trial.week > 3, site_id=trial.site, day=trial.x)

    def named(formula):
        return build(Spec(formula), data).coding.named_units

    assert named("y ~ visit_id + (1 | mouse/visit_id)") is None
    assert named("y ~ site_id + (1 | site_id:mouse)") is None
    assert named("y ~ site_id + (1 | site_id:visit_id)") == "site_id"
    assert named("y ~ site + visit_id + (1 | site:visit_id)") == "site and of visit_id"
    assert named("y ~ id + (1 | id:factor(day))") == "id"
