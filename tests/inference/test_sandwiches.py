"""Sandwiches and their df, against formulas in the n x n hat matrix."""

import numpy as np
import pytest
from cohorts import by_unit, cohort, dense_covariance
from numpy.testing import assert_allclose
from scipy.linalg import block_diag

import longmix as lx
from longmix.arrays import differences
from longmix.design import Spec, build, build_chunks
from longmix.gees.fitting import solve
from longmix.inference import bell_mccaffrey, sandwich, units
from longmix.likelihood.fitting import likelihood_for
from longmix.parallel import LocalChunks
from longmix.results.fits.fit import Fit
from longmix.results.fits.state import FitState

DATA = cohort().sort_values(["site", "id"])


def dense_parts(fit, group, power):
    """For each unit, the (P, n) matrix that takes whitened y to its adjusted influence on coef."""
    rows, estimate = fit._design.rows, fit._estimate
    root = np.linalg.inv(np.linalg.cholesky(dense_covariance(estimate.likelihood, estimate.theta)))
    X = root @ fit._model.coding.fixed.written(rows.X)
    B = np.linalg.pinv(X)
    M, own = np.eye(rows.n) - X @ B, [group == unit for unit in dict.fromkeys(group)]
    spectra = [np.linalg.eigh(M[np.ix_(on, on)]) for on in own]
    adjusted = block_diag(*(axes * values**-power @ axes.T for values, axes in spectra)) @ M
    return np.array([B[:, on] @ adjusted[on] for on in own]), root @ rows.y


@pytest.mark.parametrize(("vcov", "power"), [("cr0", 0), ("cr2", 0.5), ("cr3", 1)])
@pytest.mark.parametrize(
    ("terms", "options", "unit"),
    [
        ("+ (time | id)", {"weights": "w"}, "id"),
        ("+ (1 | site)", {"residual": "ar1(visit | id)"}, "site"),
        ("", {}, "x"),
    ],
)
def test_covariance_and_df_are_the_dense_formulas(terms, options, unit, vcov, power):
    fit = lx.fit(f"y ~ arm + time + x {terms}", DATA, **options)
    G, y = dense_parts(fit, DATA[unit].to_numpy(), power)
    table, products = fit.coef_table(vcov=vcov), np.einsum("ian,jan->aij", G, G)
    assert_allclose(table["se"] ** 2, np.square(G @ y).sum(0), rtol=1e-7)
    df = np.einsum("aii->a", products) ** 2 / np.square(products).sum((1, 2))
    assert_allclose(table["df"], df, rtol=1e-7)


def test_a_joint_test_is_hotellings_approximation():
    fit = lx.fit("y ~ arm + time + x + (1 | id)", DATA)
    G, y = dense_parts(fit, DATA.id.to_numpy(), 0.5)
    G, coef = G[:, 1:], fit.coef.to_numpy()[1:]
    wald = coef @ np.linalg.solve((G @ y).T @ (G @ y), coef)
    G = np.linalg.inv(np.linalg.cholesky(np.einsum("ian,ibn->ab", G, G))) @ G
    K = np.einsum("isn,jtn->stij", G, G)
    eta = 12 / (np.einsum("stij,tsij->", K, K) + np.einsum("ssij,ttij->", K, K))
    found = fit.test(np.eye(4)[1:], vcov="cr2").iloc[0]
    assert_allclose([found.den_df, found.statistic], [eta - 2, wald * (eta - 2) / eta / 3])


def test_many_rows_and_little_memory_change_no_df(monkeypatch):
    data, L = cohort(units=300), np.random.default_rng(0).normal(size=(200, 3))
    wald = lx.fit("y ~ time + x + (1 | id)", data)._state.wald(vcov="cr2")
    few = wald.df(L[:5])
    assert_allclose(wald.df(L)[:5], few, rtol=1e-8)
    monkeypatch.setattr(sandwich, "_KEPT_FLOATS", 0)
    assert_allclose(lx.fit("y ~ time + x + (1 | id)", data)._state.wald(vcov="cr2").df(L[:5]), few)


def test_another_familys_sandwich_allows_for_its_variance_parameters():
    data = DATA.assign(y=(DATA.y > 11).astype(int))
    fit = lx.fit("y ~ arm + x + (1 | id)", data, family="binomial", quadrature=15)
    estimate, basis = fit._estimate, fit._model.basis

    def logliks(points):
        return np.array([by_unit(estimate.likelihood, x, 15).loglik for x in points])

    scores = differences(logliks, np.r_[estimate.beta, estimate.theta][None], 1e-4)[0]
    influence = basis @ (estimate.covariance @ scores)[:3]
    errors = [fit.coef_table(vcov=vcov)["se"] for vcov in ("cr0", "cr2", "cr3")]
    assert_allclose(errors[0], np.linalg.norm(influence, axis=1), rtol=1e-3)
    assert (np.diff(errors, axis=0) > 0).all()


@pytest.mark.parametrize("working", ["independence(1 | id)", None])
def test_cut_points_have_an_intercepts_leverage(working):
    data = cohort(units=12, keep=1).assign(few=lambda d: d.site < 2, grade=lambda d: d.y // 2 % 3)
    if working:
        fit = lx.gee("grade ~ few", data, family="ordinal", working=working)
    else:
        fit = lx.fit("grade ~ few + (1 | id)", data, family="ordinal")
    linear = lx.gee("y ~ few", data, working="cs(1 | id)").coef_table()["df"].iloc[-1]
    assert fit.coef_table(vcov="cr2")["df"].item() == pytest.approx(linear, rel=0.03)


@pytest.mark.parametrize("options", [{}, {"family": "gamma"}, {"working": "ar1(visit | id)"}])
def test_chunks_of_rows_change_nothing(options):
    working, family = options.get("working"), options.get("family", "gaussian")
    spec = Spec("y ~ arm + time" + " + (1 | id)" * (not working), family, residual=working)
    pieces = LocalChunks((DATA[DATA.site < 2], DATA[DATA.site >= 2]))
    whole, split = (
        Fit(FitState(solve(design) if working else likelihood_for(design, quadrature=5).maximise()))
        for design in (build(spec, DATA), build_chunks(spec, pieces))
    )
    methods = [(None, "cr2"), ("containment", "cr0")] + [("kenward-roger", None)] * (not options)
    for method in methods:
        assert_allclose(split.coef_table(*method), whole.coef_table(*method), rtol=2e-3, atol=1e-6)
        joint = [fit.test(np.eye(3)[1:], *method)["den_df"] for fit in (split, whole)]
        assert_allclose(*joint, rtol=1e-4)


def test_a_coefficient_of_one_unit_keeps_the_models_variance():
    fit = lx.fit("y ~ time + alone + (1 | id)", DATA.assign(alone=1.0 * (DATA.id == "P3")))
    table = fit.coef_table(vcov="cr2")
    assert table.loc["alone", "se"] == pytest.approx(fit.se["alone"], rel=0.05)
    assert "One unit alone" in table.notes[0]


def test_an_infinite_coefficient_is_not_made_significant():
    data = DATA.assign(y=((DATA.y > 11) & (DATA.site != 2)).astype(int), none=DATA.site == 2)
    fit = lx.fit("y ~ x + none + (1 | id)", data, family="binomial")
    assert fit.coef_table(vcov="cr2")["p"].iloc[-1] > 0.5


def test_a_joint_test_past_the_limit_is_refused(monkeypatch):
    monkeypatch.setattr(bell_mccaffrey, "MOST_JOINT", 19)
    with pytest.raises(lx.ModelError, match="containment"):
        lx.fit("y ~ factor(visit) + (1 | id)", DATA).anova(vcov="cr2")


def test_too_few_units_for_a_joint_test_give_no_number():
    data = cohort(units=4, visits=8, keep=1)
    table = lx.fit("y ~ factor(visit) + (1 | id)", data).anova(vcov="cr2")
    assert table["p"].isna().all()
    assert "too few" in table.notes[-1]


def test_satterthwaites_joint_test_is_mmrms(tmp_path):
    formula, data = "FEV1 ~ FEV1_BL + RACE + ARMCD * AVISIT", lx.datasets.load("fev_data")
    fit = lx.fit(formula, data, residual="ar1(AVISIT | USUBJID)")
    fit.save(tmp_path / "fit", rows=False)
    for result in (fit, lx.load(tmp_path / "fit")):
        found = result.test(np.eye(11)[-3:], df="satterthwaite", vcov="cr2").iloc[0]
        # From mmrm's df_md() with vcov = "Empirical-Bias-Reduced".
        assert_allclose([found.den_df, found.statistic], [155.46175, 0.532275], rtol=1e-5)
    assert "Hotelling" in fit.anova(vcov="cr2").notes[-1]


@pytest.mark.parametrize(("vcov", "power"), [("cr0", 0), ("cr2", 0.5), ("cr3", 1)])
def test_units_with_fewer_rows_than_coefficients_give_the_dense_formulas(vcov, power):
    noise = np.random.default_rng(0).normal(size=(14, len(DATA)))
    data = DATA.assign(**{f"z{j}": z for j, z in enumerate(noise)})
    fit = lx.fit(f"y ~ time + {' + '.join(data.columns[-14:])} + (1 | id)", data)
    G, y = dense_parts(fit, DATA.id.to_numpy(), power)
    table, products = fit.coef_table(vcov=vcov), np.einsum("ian,jan->aij", G, G)
    assert_allclose(table["se"] ** 2, np.square(G @ y).sum(0), rtol=1e-7)
    df = np.einsum("aii->a", products) ** 2 / np.square(products).sum((1, 2))
    assert_allclose(table["df"], df, rtol=1e-7)
    assert_allclose(fit.anova(vcov=vcov)["den_df"], df[1:], rtol=1e-7)
    G = G[:, 1:4]
    G = np.linalg.inv(np.linalg.cholesky(np.einsum("ian,ibn->ab", G, G))) @ G
    K = np.einsum("isn,jtn->stij", G, G)
    eta = 12 / (np.einsum("stij,tsij->", K, K) + np.einsum("ssij,ttij->", K, K))
    assert fit.test(np.eye(16)[1:4], vcov=vcov)["den_df"].item() == pytest.approx(eta - 2)


def test_made_up_units_stand_for_units_of_few_rows():
    data = cohort(units=300).assign(level=lambda d: np.arange(len(d)) % 10)
    wald = lx.gee("y ~ x + time + factor(level)", data, working="cs(1 | id)")._state.wald()
    L = np.random.default_rng(0).normal(size=(300, 12))
    assert_allclose(wald.df(L)[:5], wald.df(L[:5]), rtol=1e-8)


@pytest.mark.parametrize("term", ["", "+ (time | id)", "+ (1 | id) + (1 | id:early)"])
def test_short_units_of_other_families_need_only_their_rows_predictors(term, monkeypatch):
    data = cohort(units=60).assign(early=lambda d: d.visit < 2, alone=lambda d: d.id == "P3")
    formula = f"y ~ alone + poly(x, 4) + poly(east, 4) + time + offset(w / 50) {term}"
    found = []
    for short in (True, False):
        monkeypatch.setattr(units, "has_low_rank", lambda *_, short=short: short)
        fit = lx.fit(formula, data, family="gamma", quadrature=3)
        found.append([fit.coef_table(vcov="cr2"), fit.influence()])
    for slotted, dense in zip(*found, strict=True):
        assert_allclose(slotted, dense, rtol=1e-4, atol=1e-7)


def test_thresholds_take_the_summarys_sandwich():
    data = cohort().assign(grade=lambda d: np.digitize(d["y"], [10, 12]))

    def errors(result, vcov):
        sections = result.summary(vcov=vcov).sections
        return next(x.table["se"] for x in sections if x.title == "Thresholds")

    fit = lx.fit("grade ~ x", data, family="ordinal")
    rows = lx.gee(
        "grade ~ x", data.reset_index(), family="ordinal", working="independence(1 | index)"
    )
    assert_allclose(errors(fit, "cr2"), errors(rows, "cr2"), rtol=1e-5)
    mixed = lx.fit("grade ~ x + (1 | id)", data, family="ordinal", quadrature=3)
    assert 0.01 < np.abs(errors(mixed, "cr2") / errors(mixed, "model") - 1).max() < 0.5
