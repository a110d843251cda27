"""Responses of a whole design, in which a lag of the response follows the drawn values."""

from collections.abc import Callable, Iterator
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd
from numpy.random import Generator

from longmix.arrays import Array, Codes
from longmix.design import Design, Rows
from longmix.design.coding import coded_rows
from longmix.design.column import Column
from longmix.design.history import with_history
from longmix.design.plan import needed
from longmix.design.table import Table, bare, inputs
from longmix.design.table import places as places_in
from longmix.errors import DataError, ModelError
from longmix.formula import Node
from longmix.formula.functions import HISTORIES
from longmix.likelihood.model import Model
from longmix.parallel import LocalChunks
from longmix.simulation.effects import draw_effects, fixed_predictor
from longmix.simulation.responses import draw_given, draw_responses
from longmix.simulation.whitening import colour

INVERSES: dict[str, Callable[[Array], Array]] = {
    "I": np.positive,
    "log": np.exp,
    "log2": np.exp2,
    "log10": lambda y: 10**y,
    "log1p": np.expm1,
    "sqrt": np.square,
}


def draw_design(
    model: Model, design: Design, beta: Array, theta: Array, rng: Generator, count: int = 1
) -> Array:
    """As ``draw_responses`` for the rows used, but a transition model is drawn visit by visit.

    Responses that only serve as lags, such as each unit's first, stay as they were observed.
    """
    if not own_lags(design):
        return draw_responses(model, design.rows, beta, theta, rng, count)
    chain, (beta, theta) = _Chain(design), np.atleast_2d(beta, theta)
    if len(beta) == len(theta) == 1:
        return chain.draw(model, beta, theta, rng, count)
    points = (np.broadcast_to(x, (count, x.shape[1]))[:, None] for x in (beta, theta))
    return np.vstack([chain.draw(model, b, t, rng, 1) for b, t in zip(*points, strict=True)])


def redrawn(design: Design, y: Array) -> Design:
    """The design with a drawn response, (n,), and with lags of the response to match."""
    if not own_lags(design):
        return design.with_response(y)
    rows = _Chain(design).coded(np.arange(design.nobs), y[None])
    rows = replace(rows, index=design.rows.index, y=y, trials=design.rows.trials)
    return replace(design, parts=LocalChunks((replace(rows, residual=design.rows.residual),)))


def observed_table(design: Design) -> Table:
    """All rows of the columns that a model reads, with its lags and gaps."""
    table, coding = Table.of(design.frame, design.frame.columns), design.coding
    for node in dict.fromkeys(needed(coding.plan.measured(), ())):
        if node.calls(*HISTORIES):
            table = with_history(table, node, coding.learnt)
    return table


def own_lags(design: Design) -> list[Node]:
    plan = design.coding.plan
    response = set(inputs(plan.formula.response, ()))
    return [
        node
        for node in dict.fromkeys(needed(plan.predictors(), ()))
        if node.calls("lag") and response.intersection(inputs(node.args[:1], ()))
    ]


def autoregression(model: Model, design: Design, places: Codes, beta: Array) -> Any:
    """The sparse slopes of some rows' means in each other's responses; None if there are none.

    Lags that are drawn, but do not act on these rows as such a matrix, are refused.
    """
    if not own_lags(design):
        return None
    chain, kept = _Chain(design), design.kept[places]
    parents = np.array([chain.used[earlier[kept]] for earlier in chain.earlier.values()])
    if (parents < 0).all():
        return None
    if model.residual is None or not chain.is_linear():
        raise ModelError(
            "A transition model has exact marginal moments only if it is Gaussian and linear in "
            "lags of the response as written, with no random slope or dispersion in them. Take "
            "the mean and covariance of the unit's rows in simulate(5000)."
        )
    lag, row = np.nonzero(parents >= 0)
    column = pd.Index(places).get_indexer(parents[lag, row])
    if (column < 0).any():
        raise ModelError(
            "These rows have lags of responses that are not among them. Name a unit of "
            f"{chain.lags[0].text}, or take the moments of the rows in simulate(5000)."
        )
    from scipy.sparse import coo_array

    slopes = np.array([chain.slopes(model, own, kept, beta) for own in chain.lags])
    return coo_array((slopes[lag, row], (row, column)), shape=(len(places), len(places)))


class _Chain:
    """The rows used, each linked to the rows that its lags of the response come from."""

    def __init__(self, design: Design) -> None:
        self.design, self.table, self.lags = design, observed_table(design), own_lags(design)
        plan, learnt = design.coding.plan, design.coding.learnt
        self.plan = replace(plan, formula=replace(plan.formula, response=()), residual=None)
        self.raw = {node.text for node in inputs(plan.formula.response, ())}
        read = [*needed([*plan.measured(), *(x for g in plan.groups() for x in g)], ())]
        self.inputs = {x.text for x in read if x.kind == "name" or x.calls(*HISTORIES)}
        self.inputs |= {plan.weights.text} if plan.weights else set()
        self.used = np.full(self.table.n, -1)
        """Each row's place among those used."""
        self.used[design.kept] = np.arange(design.nobs)
        numbers = Column("number", np.arange(self.table.n))
        self.earlier = {}
        for lag in self.lags:
            probe = Table(self.table.index, {**self.table.columns, lag.args[0].text: numbers})
            self.earlier[lag] = with_history(probe, lag, learnt).columns[lag.text].values
        self.examples = None
        """For a response with categories, a row that has each."""
        if design.coding.response.categories:
            self.examples = design.kept[np.unique(design.rows.y_per_trial, return_index=True)[1]]

    def draw(self, model: Model, beta: Array, theta: Array, rng: Generator, count: int) -> Array:
        rows, y = self.design.rows, np.zeros((count, self.design.nobs))
        effects, residual = draw_effects(model, rows, theta, rng, count), model.residual
        if residual is not None:
            own = theta[:, model.slices[-1]]
            errors = model.scale * colour(residual, rows, own, rng.standard_normal(y.shape))
            errors /= residual.multipliers(own, rows.dispersion, None)
        for wave in self._waves():
            now = self.coded(wave, y)
            eta = fixed_predictor(model, now, beta).reshape(-1, count, len(wave))
            for drawn, term in zip(effects, now.random, strict=True):
                assert term.Z is not None
                eta += drawn.times(term.Z.reshape(count, len(wave), -1), wave)
            eta = eta.reshape(len(eta), 1, -1)
            if residual is None:
                trials = None if rows.trials is None else np.tile(rows.trials[wave], count)
                values = draw_given(model, replace(now, trials=trials), eta, theta, rng)
            else:
                spread = residual.multipliers(own, now.dispersion, None)
                values = eta[0] + spread * errors[:, wave].ravel()
            y[:, wave] = values.reshape(count, -1)
        return y

    def coded(self, chosen: Codes, y: Array) -> Rows:
        """Some rows used, once for each draw in y, (count, n), with that draw's lags."""
        coding, places = self.design.coding, self.design.kept[chosen]
        table = self._taken(np.tile(places, len(y)), self.inputs)
        for lag, earlier in self.earlier.items():
            past = self._taken(np.tile(earlier[places], len(y)), self.inputs - self.raw)
            past.columns.update(self._responses(earlier[places], y))
            self._check_known(lag, lag.args[0], past)
            table.columns[lag.text] = past.column(lag.args[0], coding.learnt)
        try:
            return coded_rows(table, coding, self.plan)
        except DataError:
            self._check_left(table)
            raise

    def is_linear(self) -> bool:
        """Whether lags of the response act only as they are, one to a fixed term or offset."""
        formula, lags = self.plan.formula, set(self.lags)
        terms = [*formula.fixed.terms, *((node,) for node in formula.offsets)]
        lagged = [[node for node in term if lags.intersection(node.walk())] for term in terms]
        others = [node for matrix in self.plan.matrices()[1:] for node in matrix.factors]
        response = bare(self.design.coding.plan.formula.response[0])
        return (
            all(bare(lag.args[0]).text == response.text for lag in lags)
            and all(len(nodes) <= 1 and lags.issuperset(nodes) for nodes in lagged)
            and not lags.intersection(needed(others, ()))
        )

    def slopes(self, model: Model, lag: Node, places: Codes, beta: Array) -> Array:
        """Of the linear predictor in a lag, at these rows of the table, if it ``is_linear``."""
        table, step = self._taken(np.tile(places, 2), self.inputs), model.scale
        values = table.columns[lag.text].values + np.repeat([0, step], len(places))
        table.columns[lag.text] = Column("number", values)
        eta = fixed_predictor(model, coded_rows(table, self.design.coding, self.plan), beta[None])
        return np.asarray(np.diff(eta.reshape(2, -1), axis=0)[0] / step)

    def _check_left(self, table: Table) -> None:
        """Refuse a drawn state that no row of the fit follows, such as an absorbing one."""
        coding = self.design.coding
        for lag in self.lags:
            if (variable := coding.variables.get(lag.text)) is None or variable.levels is None:
                continue
            drawn = table.labels((lag,), coding.learnt)
            assert drawn.levels is not None
            for state in drawn.levels[
                (places_in(drawn.levels, variable.levels) < 0) & (drawn.counts > 0)
            ].tolist():
                raise ModelError(
                    f"A drawn series reached {lag.args[0].text} = {state!r} before its last visit, "
                    "but the data have no transition out of that state, so the model cannot go "
                    "on from it. Merge it with another state, or use a method that draws no "
                    "responses."
                ) from None

    def _taken(self, places: Codes, names: set[str]) -> Table:
        columns = {name: self.table.columns[name].take(places) for name in names}
        return Table(pd.RangeIndex(len(places)), columns)

    def _responses(self, places: Codes, y: Array) -> Iterator[tuple[str, Column]]:
        """The response's expressions at these rows: drawn if they are used, or else observed."""
        used, learnt = self.used[places], self.design.coding.learnt
        for node, drawn in self._expressions(y[:, used], used):
            column = self.table.column(node, learnt)
            if self.examples is not None:
                drawn = column.values[self.examples[drawn.astype(int)]]
            values = np.where(used >= 0, drawn, column.values[places]).ravel()
            yield node.text, Column(column.kind, values, None, column.levels)

    def _expressions(self, y: Array, used: Codes) -> Iterator[tuple[Node, Array]]:
        """Whatever coded responses determine: the response as written, and columns inside it."""
        node, *failures = self.design.coding.plan.formula.response
        trials = self.design.rows.trials
        if trials is not None and failures:
            yield failures[0], trials[used] - y
        elif trials is not None:
            y = y / trials[used]
        yield node, y
        yield bare(node), y
        while self.examples is None and node.calls(*INVERSES) and not node.options:
            node, y = node.args[0], INVERSES[node.value](y)
            yield node, y

    def _check_known(self, lag: Node, node: Node, past: Table) -> None:
        if node.calls(*HISTORIES) or (node.text in self.raw and node.text not in past.columns):
            name = self.design.coding.response.name
            raise ModelError(
                f"{lag.text} cannot be worked out from a drawn {name}. Lag the response as it is "
                f"written, as in lag({name}, time | id), with k= for earlier steps."
            )
        for inner in () if node.text in past.columns else node.args:
            self._check_known(lag, inner, past)

    def _waves(self) -> Iterator[Codes]:
        """The rows used, in sets that need only the sets before them."""
        kept = self.design.kept
        parents = np.array([self.used[earlier[kept]] for earlier in self.earlier.values()])
        children = np.full((len(parents), len(kept) + 1), -1)
        np.put_along_axis(children, parents % (len(kept) + 1), np.arange(len(kept))[None], 1)
        done = np.append(np.zeros(len(kept), bool), True)
        wave = np.flatnonzero((parents < 0).all(0))
        while len(wave):
            yield wave
            done[wave] = True
            following = np.setdiff1d(children[:, wave], -1)
            wave = following[done[parents[:, following]].all(0)]
