"""Finding the highest of a marginal likelihood's maxima."""

from collections.abc import Iterable, Sequence

import numpy as np

from longmix.arrays import Array
from longmix.design import Design
from longmix.likelihood.marginal.ascent import ascend
from longmix.likelihood.marginal.rivals import Rivals, inward, quieter
from longmix.likelihood.marginal.surface import Climber, Summit

# A pole seldom adds more than this to the log-likelihood.
_FAR_HIGHER = 5.0
# Climbs whose ends differ more in height have reached different maxima.
_DISTINCT = 0.005
# A maximum within this of the best is a sign of further ones.
_COMPARABLE = 6.0
# Parameters this large are on their way to a step, along which a rough climb stops so much short.
_STEP, _LAST_GAIN = 50.0, 0.05
# Rounds of scattered starts, and poles that are checked by quadrature.
_MOST_ROUNDS, _MOST_POLES = 3, 4
# Enough nodes to tell a pole from a maximum.
_MODERATE = 11


def nearest(climber: Climber, x: Array, ladder: Sequence[int]) -> tuple[Summit, float]:
    """What ``ascend`` gives from a good start, unless that leads to a false limit."""
    contest = _Contest(climber, ladder, x, explore=False)
    if np.isfinite(contest.best.value):
        contest.admit(inward(climber, contest.best, terms=False))
    return contest.best, contest.moved


def highest(
    climber: Climber,
    design: Design,
    guesses: Sequence[Array],
    ladder: Sequence[int],
    exact: int | None,
) -> tuple[Summit, float]:
    """What ``ascend`` gives for the best of the first guess and of its rivals.

    ``exact`` is a number of nodes that gives nearly the true likelihood, if there is one.
    """
    contest = _Contest(climber, ladder, guesses[0], explore=True)
    if np.isfinite(contest.best.value):
        rivals = Rivals(climber, design, guesses)
        contest.admit(rivals.foreseen(contest.best))
        # Scattering goes on for as long as it turns up maxima that were not known.
        for seed in range(_MOST_ROUNDS):
            known = contest.summits
            contest.admit(rivals.scattered(contest.best, seed, rugged=known > 1))
            if contest.summits == known:
                break
        if exact and ladder[-1] == 1:
            contest.hear_poles(exact)
    return contest.best, contest.moved


class _Contest:
    """The best summit so far. Rivals climb roughly, and only a promising one goes on."""

    def __init__(
        self, climber: Climber, ladder: Sequence[int], first: Array, explore: bool
    ) -> None:
        self.climber, self.ladder, start = climber, ladder, climber.point(first)
        self.best, self.moved = ascend(climber, start, ladder, explore)
        # Three nodes are enough to tell one basin from another.
        self._nodes = min(self.best.nodes, 3)
        self._mark: float | None = None
        self._heights: list[float] = []
        self._poles = [(start, self.best)] if self.best.at_pole else []
        self._escaped = False

    @property
    def summits(self) -> int:
        """How many different maxima are known, and a pole counts as one."""
        return max(len(self._heights), 1) + bool(self._poles)

    def admit(self, rivals: Iterable[Array]) -> None:
        for rival in rivals:
            other = self._challenge(rival)
            if other.value < self.best.value - _FAR_HIGHER and not self._escaped:
                # A pole stopped this climb, but on higher ground than a pole alone accounts for.
                self._escaped = True
                self._challenge(quieter(self.climber.model, self.climber.x(other.point)))

    def hear_poles(self, nodes: int) -> None:
        """Give up Laplace's best maximum if the true one, by so many nodes, lies beside a pole."""
        climber = self.climber
        starts = [start for start, pole in self._poles if pole.value < self.best.value]
        if not (starts and self.best.converged):
            return
        points = [self.best.point, *starts[:_MOST_POLES]]
        ends = [climber.climb(point, nodes, 1e-4, most_steps=40) for point in points]
        true = min(ends, key=lambda end: end.value if end.converged else np.inf)
        end = self._challenge(climber.x(true.point))
        if true.converged and not end.converged and end.value < self.best.value:
            self.best = end if end.at_pole else min(self._poles, key=lambda x: x[1].value)[1]

    def _challenge(self, rival: Array) -> Summit:
        climber, best, start = self.climber, self.best, self.climber.point(rival)
        mark = self._rough_best()
        other = climber.climb(start, self._nodes, 1e-4, most_steps=40)
        known = other.converged and self._known(other.value)
        if other.converged and not known and other.value < mark + _COMPARABLE:
            self._heights.append(other.value)
        # A known height far above the best has been taken further before, and led nowhere.
        repeated = known and other.value < mark - _DISTINCT
        slack = _LAST_GAIN if np.abs(other.point[climber.lead :]).max(initial=0) > _STEP else 0
        higher = other.value < mark + slack and not repeated
        if not (higher or (other.converged and not best.converged)):
            return other
        if best.converged and best.nodes > _MODERATE and not other.converged:
            # Three nodes have poles too, and the finest rules would be slow to tell.
            other = climber.climb(start, _MODERATE, 1e-3, most_steps=40)
            if not (other.converged and other.value < best.value - _DISTINCT):
                return best
        rungs = [count for count in self.ladder if count >= best.nodes]
        end, moved = ascend(climber, other.point, rungs if rungs[1:] else self.ladder[-2:])
        if _beats(end, best):
            self.best, self.moved = end, moved
            comparable = best.converged and other.converged and other.nodes == self._nodes
            self._mark = min(other.value - 1e-4, mark) if comparable else None
        elif end.at_pole:
            self._poles.append((start, end))
        return end

    def _rough_best(self) -> float:
        """What a rival must beat, by the rivals' number of nodes."""
        if self._mark is None:
            best, self._mark = self.best, self.best.value - 1e-7
            if best.nodes > self._nodes:
                self._mark = self.climber.climb(best.point, self._nodes, 1e-5, best.hessian).value
                self._mark -= 1e-4
            if best.converged and not self._known(self._mark):
                self._heights.append(self._mark)
        return self._mark

    def _known(self, height: float) -> bool:
        return any(abs(height - other) < _DISTINCT for other in self._heights)


def _beats(other: Summit, found: Summit) -> bool:
    margin = 0.0 if found.converged and other.nodes == found.nodes else 1e-3
    return other.converged and (found.at_pole or other.value < found.value + margin)
