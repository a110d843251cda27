import pickle
import random
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from longmix.design import Spec, build, build_chunks
from longmix.errors import DataError, LongmixError, ModelError
from longmix.parallel import LocalChunks

RICH = Spec(
    "y ~ site * ns(x, 2) + poly(z, 2) + scale(week) + between(x | id) + lag(y, week | id)"
    " + (x | id) + (1 | site:arm)",
    residual="ar1(visit | id, by=arm)",
    dispersion="~ arm",
)


def test_new_rows_get_the_coding_of_the_fit(trial):
    design = build(RICH, trial)
    coding = pickle.loads(pickle.dumps(design.coding))
    rows = coding.apply(trial.loc[107:109], response=True, history=trial)
    expected = design.rows.take(np.arange(5, 8))
    assert list(rows.index) == list(expected.index) == [107, 108, 109]
    assert_allclose(rows.X, expected.X)
    assert_allclose(rows.random[0].Z, expected.random[0].Z)
    assert_array_equal(rows.random[1].group, expected.random[1].group)
    assert_array_equal(rows.residual.sites.position, expected.residual.sites.position)
    assert_array_equal(rows.residual.sites.by, expected.residual.sites.by)


def test_unseen_units_and_levels(trial):
    coding = build(Spec("y ~ arm + (1 | id)", residual="ar1(week | id)"), trial).coding
    new = {"arm": "active", "id": ["new", "P10", "other", "new", None]}
    rows = coding.apply(new)
    assert (list(rows.random[0].group), rows.residual, rows.y) == ([12, 9, 13, 12], None, None)
    assert list(coding.apply({"arm": ["active"] * 2}).random[0].group) == [12, 12]
    assert coding.apply(new, random=False).n == 5
    assert coding.apply({"arm": [None]}).n == 0
    assert coding.apply({"arm": "active", "week": 12}).residual.sites.position == 6
    with pytest.raises(DataError, match=r"'Active'.*Did you mean 'active'"):
        coding.apply({"arm": "Active"})
    with pytest.raises(DataError, match="not on the fitted grid"):
        coding.apply({"arm": "active", "week": 3})


def test_labels_match_across_types(trial):
    coding = build(Spec("y ~ (1 | week)"), trial).coding
    for labels in ([2.0, 8.0], ["2", "8"], pd.Categorical([2, 8], [8, 2])):
        assert list(coding.apply({"week": labels}).random[0].group) == [1, 4]


def test_lags_of_new_rows(trial):
    coding = build(Spec("y ~ 0 + lag(y, week | id)"), trial).coding
    assert coding.written({"lag(y, week | id)": [1.5]}) == 1.5
    future = {"id": "P1", "week": [10, 12, 8]}
    assert_allclose(coding.written(future, history=trial)[:, 0], trial.y[[104, 103]])
    known = future | {"y": [7, None, None]}
    assert_allclose(coding.written(known, history=trial)[:, 0], [trial.y[104], 7, trial.y[103]])


def test_an_unseen_unit_has_its_own_mean(trial):
    coding = build(Spec("y ~ 0 + between(x | id)"), trial).coding
    written = coding.written({"id": ["P1", "new", "new"], "x": [9, 1, 2]})
    assert_allclose(written[:, 0], [trial.x[:5].mean(), 1.5, 1.5])


def test_chunks_give_the_same_design(trial):
    trial.loc[100:104, "y"] = np.nan
    pieces = (trial[:5], trial[5:10], trial[:0], trial[10:35], trial[35:])
    spec = replace(RICH, formula=RICH.formula.replace("site:arm", "arm:id"))
    whole, split = build(spec, trial), build_chunks(spec, LocalChunks(pieces))
    assert_allclose(np.vstack([rows.X for rows in split.parts.items]), whole.rows.X, atol=1e-10)
    for term in range(2):
        groups = np.concatenate([rows.random[term].group for rows in split.parts.items])
        assert_array_equal(groups, whole.rows.random[term].group)
    assert (split.nobs, split.dropped_units) == (whole.nobs, whole.dropped_units)
    assert split.notes == whole.notes
    for part in ("rows", "frame"):
        with pytest.raises(ModelError, match="workers"):
            getattr(split, part)


def test_row_order_changes_nothing(trial):
    plain, shuffled = (build(RICH, data).rows for data in (trial, trial.sample(60, random_state=0)))
    back = shuffled.take(np.argsort(shuffled.index))
    assert_allclose(back.X, plain.X, atol=1e-10)
    assert_array_equal(back.residual.group, plain.residual.group)
    assert_array_equal(back.residual.sites.occasion, plain.residual.sites.occasion)


def test_other_responses_and_subsets(trial):
    design = build(RICH, trial)
    assert list(design.with_response(np.arange(48)).rows.y) == list(range(48))
    part = design.subset(design.rows.residual.group == 1)
    assert (part.nobs, list(part.kept), part.coding) == (4, [6, 7, 8, 9], design.coding)


def awkward(trial):
    return trial.assign(
        gappy=trial.x.where(trial.z > 1.3),
        holes=trial.site.where(trial.z < 1.8),
        none=None,
        one=1,
        flag=trial.x > 0,
        date=pd.Timestamp("2020-01-01") + pd.to_timedelta(trial.week.where(trial.x > -1), "D"),
        huge=trial.x * 1e200,
        infinite=trial.x.where(trial.x > -1, np.inf),
        grade=pd.Categorical(trial.week, [9, 8, 6, 4, 2, 0]),
    )


def random_spec(rng, columns):
    def fill(*patterns):
        text = rng.choice(patterns)
        while "#" in text or "@" in text:
            text = text.replace("#", rng.choice(columns), 1)
            text = text.replace("@", rng.choice(EXPRESSIONS), 1)
        return text

    terms = " + ".join(fill(*TERMS) for _ in range(rng.randint(1, 2)))
    rarely = {
        "residual": fill("ar1(@ | #)", "us(# | id, by=#)", "cs(1 | #)", "gau(#, # | #)"),
        "dispersion": fill("~ @"),
        "weights": fill("#"),
        "family": rng.choice(["binomial", "poisson", "ordinal", "multinomial"]),
    }
    options = {name: value for name, value in rarely.items() if rng.random() < 0.15}
    return Spec(f"{fill('y', 'y', 'y', '@', '', 'cbind(@, #)')} ~ {terms}", **options)


EXPRESSIONS = [
    *["#"] * 14,
    *["factor(@)", "log(@)", "scale(@)", "I(@ * @)", "I(@ == #)", 'I(@ != "east")', "I(2)"],
    *["lag(@, # | id)", "gap(@ | #)", "within(@ | #)", 'I("a")', "C(#, ref=2)", "I(!@)"],
    *['lag(#, # | #, steps="visits")', 'C(#, levels=c("east", "west", "north"))'],
]
TERMS = [
    *["@", "@ * @", "0", "poly(@, 2)", "ns(@, 2)", "bs(@)", "offset(@)", "(@ | #)", "(@ || #/#)"],
    *["ar1(0 + @ | #)", "car1(0 + @ | #)", "cs(0 + @ | #)", 'f(@, model="rw1")', "f(#, @)"],
]


def test_any_model_is_built_or_refused(trial):
    data, rng, built = awkward(trial), random.Random(0), 0
    for _ in range(2000):
        spec = random_spec(rng, list(data))
        try:
            design = build(spec, data)
        except LongmixError:
            continue
        rows = design.rows
        again = design.coding.apply(design.frame, response=True)
        assert_allclose(rows.X.T @ rows.X / rows.n, np.eye(rows.X.shape[1]), atol=1e-10)
        assert_allclose(again.X, rows.X, atol=1e-12)
        built += 1
    assert built > 150
