"""Plots of what the draws say: marginals, intervals, pairs, priors and predictions."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from matplotlib.axes import Axes

from midge.diagnostics import cross_correlation
from midge.plots.canvas import (
    COLOURS,
    GUIDE,
    MAIN,
    Plot,
    add_legend,
    each_element,
    literal,
    paint,
    panels,
    remark,
    titled_panels,
)

_GRID = 400
_MOST_BARS = 60
_MOST_POINTS = 2000
_REPLICATES = 40


def _finite(values: np.ndarray) -> np.ndarray:
    return values[np.isfinite(values)]


def _window(values: np.ndarray) -> tuple[float, float]:
    """The range of the values, less the far tails that would squeeze the rest into a spike."""
    low, high = np.quantile(values, [0.02, 0.98])
    reach = (high - low) / 2 or np.inf
    return max(values.min(), low - reach), min(values.max(), high + reach)


def _has_bars(values: np.ndarray) -> bool:
    return bool((values == np.round(values)).all()) and np.ptp(values) <= _MOST_BARS


def _kernel_density(values: np.ndarray, low: float, high: float) -> tuple[np.ndarray, np.ndarray]:
    """A Gaussian kernel estimate, reflected at the ends so that it is right at a prior's bound."""
    counts = np.histogram((values - low) / (high - low), _GRID, (0, 1))[0]
    step = (high - low) / _GRID
    inside = values[(values >= low) & (values <= high)]
    heights = np.zeros(_GRID)
    if len(inside):
        spread = min(inside.std(), np.ptp(np.quantile(inside, [0.25, 0.75])) / 1.34)
        bandwidth = max(1.0, 1.2 * spread * len(inside) ** -0.2 / step)
        kernel = np.exp(-0.5 * (np.arange(-_GRID, _GRID + 1) / bandwidth) ** 2)
        heights = np.convolve(np.pad(counts, _GRID, "symmetric"), kernel / kernel.sum(), "valid")
    return low + step * (np.arange(_GRID) + 0.5), heights / (len(values) * step)


def _paint_marginal(axes: Axes, series: np.ndarray, label: str = "") -> None:
    values = _finite(series)
    if values.min() == values.max():
        remark(axes, f"always {values[0]:.6g}")
    elif _has_bars(values):
        points, counts = np.unique(values, return_counts=True)
        axes.bar(points, counts / len(values), color=MAIN, alpha=0.6, label=label)
        axes.locator_params(axis="x", integer=True)
    else:
        grid, heights = _kernel_density(values, *_window(values))
        axes.fill_between(grid, heights, color=MAIN, alpha=0.2, linewidth=0)
        axes.plot(grid, heights, color=MAIN, label=label)
        axes.set(ylim=(0, 1.15 * heights.max()), yticks=[])


def paint_density(axes: Axes, series: np.ndarray) -> None:
    _paint_marginal(axes, series, "posterior")
    if axes.lines:
        values, grid = _finite(series), np.asarray(axes.lines[0].get_xdata())
        mean, sd = values.mean(), values.std()
        normal = np.exp(-0.5 * ((grid - mean) / sd) ** 2) / (sd * np.sqrt(2 * np.pi))
        axes.plot(grid, normal, "--", color=GUIDE, linewidth=1, label="normal, same mean and sd")
        axes.set_ylim(top=max(axes.get_ylim()[1], 1.05 * np.nan_to_num(normal).max()))


def density(names: Sequence[str], draws: np.ndarray) -> Plot:
    """Each marginal, as a kernel estimate beside a normal curve, or as bars for whole numbers."""
    return each_element("Posterior distributions", paint_density, names, draws)


def forest(names: Sequence[str], draws: np.ndarray, level: float = 0.95) -> Plot:
    """Medians with their 50% and `level` intervals, on one axis."""
    figure, grid = panels(1, 1, 7, 0.8 + 0.24 * len(names))
    axes, rows = grid[0, 0], np.arange(len(names))
    with np.errstate(invalid="ignore"):
        ends = np.quantile(draws, [(1 - level) / 2, 0.25, 0.5, 0.75, (1 + level) / 2], axis=(0, 1))
    axes.hlines(rows, ends[0], ends[4], color=MAIN, linewidth=1.2, label=f"{100 * level:g}%")
    axes.hlines(rows, ends[1], ends[3], color=MAIN, linewidth=4, label="50%")
    axes.plot(ends[2], rows, "o", color="white", mec=MAIN, markersize=5, label="median")
    axes.set_yticks(rows, map(literal, names), fontsize=9)
    axes.set_ylim(len(names) - 0.5, -0.5)
    axes.grid(axis="x", alpha=0.3)
    figure.suptitle("Credible intervals", fontsize=11)
    add_legend(figure)
    return figure


def pairs(names: Sequence[str], draws: np.ndarray, divergent: np.ndarray | None = None) -> Plot:
    """Scatter plots of every pair, with the correlations, and the divergent draws marked."""
    points = draws.reshape(-1, len(names))
    shown = points[:: max(1, len(points) // _MOST_POINTS)]
    marked = points[:0] if divergent is None else points[divergent.ravel() > 0]
    correlations = cross_correlation(draws)
    figure, grid = panels(len(names), len(names), 1.8, 1.7)
    for (row, column), axes in np.ndenumerate(grid):
        if row == column:
            paint(axes, _paint_marginal, draws[:, :, row])
        elif row < column:
            correlation = correlations[row, column]
            remark(axes, f"r = {correlation:.2f}" if np.isfinite(correlation) else "")
            axes.set_axis_off()
        else:
            dots = {"linewidths": 0, "rasterized": True}
            axes.scatter(*shown.T[[column, row]], 5, MAIN, alpha=0.3, label="draws", **dots)
            if len(marked):
                axes.scatter(*marked.T[[column, row]], 12, COLOURS[5], label="divergent", **dots)
        axes.locator_params(nbins=3)
    figure.suptitle("Pairs", fontsize=11)
    for place, name in enumerate(names):
        grid[place, 0].set_ylabel(literal(name))
        grid[-1, place].set_xlabel(literal(name))
    add_legend(figure)
    return figure


def prior_and_posterior(names: Sequence[str], draws: np.ndarray, prior: np.ndarray) -> Plot:
    """Each marginal over that of its (draw, element) prior draws."""
    figure, all_axes = titled_panels("Prior and posterior", names)
    look: dict[str, Any] = {"color": COLOURS[1], "label": "prior", "zorder": 3}
    for place, axes in enumerate(all_axes):
        before, after = prior[:, place], _finite(draws[:, :, place])
        paint(axes, lambda a, series: _paint_marginal(a, series, "posterior"), after)
        usable = _finite(before)
        if axes.texts or not len(usable):
            continue
        # Show all of the prior, unless it is so vague that the posterior would vanish.
        (low, high), (prior_low, prior_high) = _window(after), _window(usable)
        reach = 2 * (high - low)
        low, high = np.clip(prior_low, low - reach, low), np.clip(prior_high, high, high + reach)
        if _has_bars(after):
            points, counts = np.unique(
                usable[(usable >= low) & (usable <= high)], return_counts=True
            )
            axes.plot(points, counts / len(before), "o", markersize=3, **look)
        else:
            grid, heights = _kernel_density(before, low, high)
            axes.plot(grid, heights, **look)
            axes.set_ylim(bottom=-0.02 * axes.get_ylim()[1])  # a vague prior lies along zero
            axes.set_ylim(
                top=max(axes.get_ylim()[1], min(1.05 * heights.max(), 3 * axes.get_ylim()[1]))
            )
    add_legend(figure)
    return figure


def predictive(observed: Mapping[str, np.ndarray], replicated: Mapping[str, np.ndarray]) -> Plot:
    """The distribution of each observed vector, over those of its (draw, value) replicates."""
    figure, all_axes = titled_panels("Posterior predictive check", list(observed))
    for axes, (name, values) in zip(all_axes, observed.items(), strict=True):
        copies = replicated[name][:: max(1, len(replicated[name]) // _REPLICATES)]
        for copy in filter(len, map(_finite, copies)):
            axes.ecdf(copy, color=MAIN, alpha=0.25, linewidth=0.8, label="replicated")
        axes.ecdf(values, color="black", linewidth=1.6, label="observed")
        axes.set_ylabel("share at or below", fontsize=8)
    add_legend(figure)
    return figure
