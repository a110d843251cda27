"""Scales along which a profile is nearly straight, with the ends of each parameter's range."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from longmix.arrays import differences
from longmix.covariance.blocks import Kind
from longmix.likelihood.chart import SCALES

# On their links' scales, these are as good as infinite.
_FAR = {"positive": 30.0, "correlation": 5.0, "proportion": 14.0}
# A profile that is still low this many standard errors out never rises.
_FAR_ERRORS = 60.0
# An SD this small beside its standard error stands for zero.
_VANISHING = 1e-4


@dataclass(frozen=True)
class Ruler:
    """A coordinate u for one parameter."""

    value: Callable[[Any], Any]
    """The parameter at u."""
    origin: float
    """u at the estimate."""
    error: float
    """About one standard error of u."""
    ends: tuple[float, float]
    """The furthest u worth visiting."""


def bounded(low: float, high: float, estimate: float, se: float) -> Ruler:
    """For a parameter between these ends, as if it were a correlation."""
    middle, half = (low + high) / 2, (high - low) / 2
    inner = ruler("correlation", np.clip((estimate - middle) / half, -1, 1), se / half, 1.0)
    return replace(inner, value=lambda u: middle + half * inner.value(u))


def ruler(kind: Kind, estimate: float, se: float, unit: float) -> Ruler:
    """``se`` is NaN on a boundary. ``unit`` is a large change in an SD or a real parameter."""
    if kind == "real":
        error = np.fmin(se, unit)
        reach = _FAR_ERRORS * np.fmin(se, 5 * unit)
        return Ruler(np.positive, estimate, error, (estimate - reach, estimate + reach))
    if kind == "sd":
        # Linear within a standard error of zero, and logarithmic beyond.
        size = np.fmin(se, max(estimate, unit / 5))
        origin = np.arcsinh(estimate / size)
        ends = (min(_VANISHING, origin), origin + _FAR["positive"] / 3)
        return Ruler(lambda u: size * np.sinh(u), origin, size / np.hypot(size, estimate), ends)
    (link, inverse), far = SCALES[kind], _FAR[kind]
    origin = np.nan_to_num(link(np.float64(estimate)), posinf=far, neginf=-far)
    if kind == "correlation":
        origin = origin if se > 0 else np.clip(origin, -far, far)
        beyond = 3.0 if se > 0 else 0.0
        ends = (min(-far, origin - beyond), max(far, origin + beyond))
    elif kind == "positive":
        ends = (origin - far, origin + far)
    else:
        # A correlation per unit of time is a power of that over a typical gap.
        ends = (max(min(-far, far * origin), min(origin, -700)), min(max(origin, 0) + far, 35))
    slope = differences(inverse, np.array([[origin]]), 1e-4).item()
    largest = max(abs(origin) / 4, 0.5) if kind == "proportion" else 0.5
    return Ruler(inverse, origin, np.fmin(se / slope, largest), ends)
