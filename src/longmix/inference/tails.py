"""Tails and quantiles of t and F. Infinite df give the normal and chi-square limits."""

from statistics import NormalDist

import numpy as np
from numpy.typing import ArrayLike

from longmix.arrays import Array
from longmix.errors import check_share

# Beyond this, t is normal to ten digits, and SciPy's root finders refuse larger df.
_MOST_DF = 1e10


def t_tail(statistic: ArrayLike, df: ArrayLike) -> Array:
    """P(T > statistic)."""
    from scipy.special import stdtr

    return stdtr(np.minimum(df, _MOST_DF), np.negative(statistic))


def t_quantile(probability: ArrayLike, df: ArrayLike) -> Array:
    from scipy.special import stdtrit

    return stdtrit(np.minimum(df, _MOST_DF), probability)


def normal_limit(conf_level: float) -> float:
    """The z for which a standard normal lies between -z and z with this probability."""
    return -NormalDist().inv_cdf((1 - conf_level) / 2)


def f_tail(statistic: float, num_df: int, den_df: float) -> float:
    """P(F > statistic)."""
    from scipy.special import chdtrc, fdtrc

    if den_df > _MOST_DF:
        return float(chdtrc(num_df, num_df * statistic))
    return float(fdtrc(num_df, den_df, statistic))


def check_conf_level(conf_level: object) -> None:
    check_share("conf_level", conf_level, 0.95)


def t_test(estimate: Array, se: Array, df: Array) -> tuple[Array, Array]:
    """The statistic and its two-sided p-value; NaN where the SE is zero."""
    statistic = estimate / np.where(se > 0, se, np.nan)
    return statistic, 2 * t_tail(np.abs(statistic), df)


def t_columns(estimate: Array, se: Array, df: Array, conf_level: float) -> dict[str, Array]:
    """``estimate, se, df, statistic, p, lower, upper``, two-sided."""
    check_conf_level(conf_level)
    statistic, p = t_test(estimate, se, df)
    half = se * t_quantile((1 + conf_level) / 2, df)
    return {
        "estimate": estimate,
        "se": se,
        "df": df,
        "statistic": statistic,
        "p": p,
        "lower": estimate - half,
        "upper": estimate + half,
    }
