"""Summaries, rank-normalised R-hat, effective sample sizes and Monte Carlo errors.

After Vehtari, Gelman, Simpson, Carpenter and Buerkner (2021), Bayesian Analysis 16(2).
"""

from functools import lru_cache, partial
from statistics import NormalDist

import numpy as np
from numpy.typing import ArrayLike

from midge.diagnostics.series import (
    Columns,
    centred,
    check_probability,
    elementwise,
    lagged_products,
    mean_autocovariance,
    pooled,
    sorted_quantiles,
    variance,
)

#: Each half of a chain needs a few lags.
FEWEST_DRAWS = 8
# Most series lose their autocorrelation early, and a few dot products cost less than an FFT.
_DIRECT_LAGS = (8, 40)


def summarize(draws: ArrayLike, level: float = 0.95, mixing: bool = True) -> Columns:
    """Summarise draws.

    Parameters
    ----------
    draws
        (chain, draw, *shape).
    level
        The probability in the equal-tailed interval.
    mixing
        Whether to add the columns that describe the chains.

    Returns
    -------
    dict
        Arrays of the shape of one draw: ``mean``, ``sd``, the lower quantile (``q025``),
        ``median``, the upper quantile (``q975``), then ``mcse_mean``, ``ess_bulk``, ``ess_tail``
        and ``rhat``. These four are NaN for a constant, and for draws that are not all finite.
    """
    check_probability("level", level)
    return elementwise(partial(_summarize_block, level=level, mixing=mixing), draws)


def interval_keys(level: float) -> tuple[str, str]:
    """The names of the interval's ends: ``q025`` and ``q975`` at 0.95, ``q050``... at 0.9."""
    lower, upper = (f"{(1 + sign * level) / 2:.12f}"[2:].rstrip("0") for sign in (-1, 1))
    return f"q{lower:0<3}", f"q{upper:0<3}"


def rhat(draws: ArrayLike) -> np.ndarray:
    """The larger of the rank-normalised split R-hats of location and of spread."""
    return summarize(draws)["rhat"]


def ess_bulk(draws: ArrayLike) -> np.ndarray:
    """The effective number of draws for the centre of the distribution."""
    return summarize(draws)["ess_bulk"]


def ess_tail(draws: ArrayLike) -> np.ndarray:
    """The smaller of the effective numbers of draws for the 5% and 95% quantiles."""
    return summarize(draws)["ess_tail"]


def mcse_mean(draws: ArrayLike) -> np.ndarray:
    """The Monte Carlo standard error of the mean."""
    return summarize(draws)["mcse_mean"]


def _summarize_block(block: np.ndarray, level: float, mixing: bool) -> Columns:
    flat = pooled(block)
    ordered = np.sort(flat, axis=1)
    lower, median, upper, low_tail, high_tail = sorted_quantiles(
        ordered, [(1 - level) / 2, 0.5, (1 + level) / 2, 0.05, 0.95]
    )
    sd = np.sqrt(variance(flat))
    mean = np.where(ordered[:, 0] == ordered[:, -1], ordered[:, 0], flat.mean(axis=1))
    lower_key, upper_key = interval_keys(level)
    columns = {"mean": mean, "sd": sd, lower_key: lower, "median": median, upper_key: upper}
    if not mixing:
        return columns
    keys = ("mcse_mean", "ess_bulk", "ess_tail", "rhat")
    columns |= {key: np.full(len(block), np.nan) for key in keys}
    varies = np.isfinite(ordered[:, [0, -1]]).all(axis=1) & (ordered[:, 0] < ordered[:, -1])
    if block.shape[2] < FEWEST_DRAWS or not varies.any():
        return columns
    rows = slice(None) if varies.all() else varies
    halves = split(block[rows])
    location, spread = normal_scores(halves, median[rows])
    tails = (effective_size(halves <= end[rows, None, None]) for end in (low_tail, high_tail))
    columns["mcse_mean"][rows] = sd[rows] / np.sqrt(effective_size(halves))
    columns["ess_bulk"][rows] = effective_size(location)
    columns["ess_tail"][rows] = np.fmin(*tails)
    columns["rhat"][rows] = np.fmax(scale_reduction(location), scale_reduction(spread))
    return columns


def split(block: np.ndarray) -> np.ndarray:
    """Each chain as two, leaving out the middle draw of an odd number."""
    elements, chains, length = block.shape
    if length % 2:
        block = np.delete(block, length // 2, axis=2)
    return block.reshape(elements, 2 * chains, length // 2)


def normal_scores(block: np.ndarray, median: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The normal quantiles of the ranks of the draws, and of their distances from the median."""
    flat = pooled(block)
    location, spread = np.empty_like(flat), np.empty_like(flat)
    orders = np.argsort(flat, axis=1)
    for row, order in enumerate(orders):
        ordered = flat[row].take(order)
        location[row][order] = _scores_of_sorted(ordered)
        # The distances fall and then rise, so a stable sort has only two runs to merge.
        distance = np.abs(ordered - median[row])
        merged = np.argsort(distance, kind="stable")
        spread[row][order.take(merged)] = _scores_of_sorted(distance.take(merged))
    return location.reshape(block.shape), spread.reshape(block.shape)


def _scores_of_sorted(ordered: np.ndarray) -> np.ndarray:
    table = _score_table(len(ordered))
    tied = np.flatnonzero(ordered[1:] == ordered[:-1])
    if not len(tied):
        return table[::2]
    # Ties share their mean rank. Each run of consecutive entries in `tied` is one group.
    opens = np.flatnonzero(np.diff(tied, prepend=-2) > 1)
    sizes = np.diff(opens, append=len(tied))
    shared = np.repeat(table[2 * tied[opens] + sizes], sizes)
    scores = table[::2].copy()
    scores[tied] = scores[tied + 1] = shared
    return scores


@lru_cache(maxsize=2)
def _score_table(count: int) -> np.ndarray:
    """Blom's scores for the ranks 1, 1.5, 2, ... count."""
    probabilities = (np.arange(2, count + 2) / 2 - 3 / 8) / (count + 1 / 4)
    lower = np.fromiter(map(NormalDist().inv_cdf, probabilities.tolist()), float, count)
    return np.concatenate([lower, -lower[-2::-1]])


def scale_reduction(block: np.ndarray) -> np.ndarray:
    """R-hat of the chains as they are."""
    length = block.shape[2]
    between, within = variance(block.mean(axis=2)), variance(block).mean(axis=1)
    return np.sqrt(between / within + (length - 1) / length)


def effective_size(block: np.ndarray, within_chains: bool = False) -> np.ndarray:
    """The effective number of draws; `within_chains` overlooks differences between chains."""
    elements, chains, length = block.shape
    block = block.astype(float, copy=False)
    deviations = centred(block)
    between = np.zeros(elements)
    if chains > 1 and not within_chains:
        between = variance(block[:, :, 0] - deviations[:, :, 0])
    time = np.full(elements, np.nan)
    pending, covariance = np.arange(elements), np.empty((elements, 0))
    for lags in (*(lags for lags in _DIRECT_LAGS if 8 * lags < length), length):
        if lags == length:
            covariance = mean_autocovariance(deviations)[:, : max(4, length - 2)]
        else:
            further = lagged_products(deviations, range(covariance.shape[1], lags))
            covariance = np.hstack([covariance, further.mean(axis=1)])
        own = covariance[:, :1]
        total = own + between[pending, None]
        time[pending], ended = _geyer_time(1 - (own * length / (length - 1) - covariance) / total)
        time[pending[~(total[:, 0] > 0)]] = np.nan
        if ended.all():
            break
        if ended.any():
            pending, covariance, deviations = (a[~ended] for a in (pending, covariance, deviations))
    return chains * length / np.maximum(time, 1 / np.log10(chains * length))


def _geyer_time(correlation: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Autocorrelation times by the initial monotone sequence, and whether each sequence ended."""
    correlation[:, 0] = 1
    rows, count = np.arange(len(correlation)), correlation.shape[1] // 2
    even = correlation[:, 0 : 2 * count : 2]
    pairs = even + correlation[:, 1 : 2 * count : 2]
    stops = ~(pairs > 0)
    ended = stops.any(axis=1)
    last = np.where(ended, stops.argmax(axis=1), count - 1)
    kept = np.arange(count) < last[:, None]
    total = np.minimum.accumulate(pairs, axis=1).sum(axis=1, where=kept)
    return 2 * total - 1 + np.maximum(even[rows, last], 0), ended
