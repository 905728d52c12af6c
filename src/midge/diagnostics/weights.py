"""Pareto smoothed importance sampling.

After Vehtari, Simpson, Gelman, Yao and Gabry (2024), JMLR 25(72), with the generalised Pareto
fit of Zhang and Stephens (2009), Technometrics 51(3).
"""

from math import ceil, inf, isqrt, sqrt

import numpy as np
from numpy.typing import ArrayLike

#: Above this shape, no practical number of draws gives a dependable estimate.
PARETO_LIMIT = 0.7
_SHORTEST_TAIL = 5


def log_sum_exp(values: np.ndarray, axis: int = -1) -> np.ndarray:
    """``log(sum(exp(values)))`` without overflow."""
    top = values.max(axis=axis, keepdims=True)
    top[~np.isfinite(top)] = 0
    with np.errstate(divide="ignore"):
        return np.log(np.exp(values - top).sum(axis=axis)) + top.squeeze(axis)


def pareto_k(log_weights: ArrayLike) -> float:
    """The shape of the upper tail of importance weights; above 0.7 they cannot be trusted.

    It is infinite when too few weights are positive to fit a tail, and 0 when the largest
    weights are all equal.
    """
    return psis(log_weights)[1]


def psis(log_weights: ArrayLike, efficiency: float = 1.0) -> tuple[np.ndarray, float]:
    """Smooth importance weights.

    Parameters
    ----------
    log_weights
        One for each draw, up to a constant. NaN counts as no weight.
    efficiency
        The effective number of draws as a share of their number.

    Returns
    -------
    tuple
        The smoothed log weights, normalised to sum to one, and the Pareto k.
    """
    values = np.array(log_weights, dtype=float).ravel()
    values[np.isnan(values)] = -inf
    if not len(values) or not np.isfinite(values.max()):
        return np.full_like(values, np.nan), inf
    values -= values.max()
    size = ceil(min(len(values) / 5, 3 * sqrt(len(values) / efficiency)))
    shape = inf
    if size >= _SHORTEST_TAIL:
        top = np.argpartition(values, -size - 1)[-size - 1 :]
        top = top[np.argsort(values[top])]
        cutoff, tail = np.exp(values[top[0]]), top[1:]
        shape, scale = _fit_tail(np.exp(values[tail]) - cutoff, cutoff)
        if scale > 0:
            log_survival = np.log1p(-(np.arange(size) + 0.5) / size)
            with np.errstate(over="ignore"):
                excess = scale * np.expm1(-shape * log_survival) / shape
            values[tail] = np.minimum(np.log(excess + cutoff), 0)
    return values - log_sum_exp(values), shape


def _fit_tail(excess: np.ndarray, cutoff: float) -> tuple[float, float]:
    """The shape and scale of sorted excesses; the scale is 0 when there is nothing to smooth."""
    count = len(excess)
    if excess[-1] <= 1e-12:
        return 0.0, 0.0
    quartile = excess[int(count / 4 + 0.5) - 1]
    if quartile <= 0 and cutoff > 0:
        # Ties at the cut-off come from a discrete model: judge the weights that lie above them.
        above = excess[excess > 0]
        return (_fit_tail(above, cutoff)[0] if len(above) >= _SHORTEST_TAIL else inf), 0.0
    points = 30 + isqrt(count)
    with np.errstate(all="ignore"):
        steps = 1 - np.sqrt(points / (np.arange(points) + 0.5))
        grid = 1 / excess[-1] + steps / (3 * quartile)
        shapes = np.log1p(-grid[:, None] * excess).mean(axis=1)
        profile = count * (np.log(-grid / shapes) - shapes - 1)
        profile[grid == 0] = -inf
        theta = grid @ np.exp(profile - log_sum_exp(profile))
        shape = np.log1p(-theta * excess).mean()
    if not np.isfinite(shape):
        return inf, 0.0
    # The paper's weak prior: ten more observations with shape one half.
    return float((count * shape + 5) / (count + 10)), float(-shape / theta)
