from support import load

import longmix as lx
from longmix.results.describing import ratio_sections
from longmix.results.reports.methods_text import methods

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


def test_odds_ratios_say_their_direction_and_condition():
    data = EPIL.assign(grade=EPIL.y.clip(2, 4))
    fit = lx.fit("grade ~ trt + (1 | subject)", data, family="ordinal")
    direction, condition = ratio_sections(fit._model, fit.coef_table())[0].notes
    assert "higher category" in direction and "same random effects" in condition


def test_methods_give_the_total_and_role_of_weights():
    text = methods(lx.fit("y ~ trt", EPIL, family="poisson", weights="period"))
    assert "236 rows (total weight 590)" in text and "multiplies each row's" in text


def test_a_number_that_stands_for_infinity_is_said_to():
    fit = lx.fit("y ~ 1", {"y": [3, 4, 5] * 10}, family="negbin")
    assert "number for size is arbitrary" in " ".join(str(fit.summary()).split())
