from support import load

import longmix as lx
from longmix.results.describing import ratio_sections

EPIL = load("epil")


def test_levels_that_stand_for_the_intercept_are_not_ratios():
    fit = lx.fit("y ~ 0 + trt + factor(V4) + trt:lbase", EPIL, family="poisson")
    (section,) = ratio_sections(fit._model, fit.coef_table())
    assert section.table.index.tolist() == fit.coef.index[2:].tolist()


def test_inflated_ratios_are_said_to_be_of_the_counts():
    fit = lx.fit("y ~ trt", EPIL, family="poisson", zero_inflation="~ trt")
    assert "count part" in ratio_sections(fit._model, fit.coef_table())[0].notes[0]


def test_the_weights_of_estimating_equations_are_precisions():
    gee = lx.gee("y ~ trt", EPIL, family="poisson", working="cs(1 | subject)", weights="period")
    assert "period, as precisions" in str(gee.summary())
