"""The figures that plots are drawn on, and their common look."""

from collections.abc import Callable, Sequence
from io import BytesIO
from math import ceil

import numpy as np
from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.figure import Figure

# Okabe and Ito's palette, which colour-blind readers can tell apart.
COLOURS = ("#0072B2", "#E69F00", "#009E73", "#CC79A7", "#56B4E9", "#D55E00", "#999999", "#000000")
MAIN, GUIDE = COLOURS[0], "#555555"
PANEL_WIDTH, PANEL_HEIGHT = 3.5, 2.1

#: Draws one element's (chain, draw) values on a panel.
Painter = Callable[[Axes, np.ndarray], None]


class Plot(Figure):
    """A matplotlib figure that needs no display, and shows itself in Jupyter."""

    def _repr_png_(self) -> bytes:
        return image_bytes(self, "png")


def image_bytes(figure: Figure, file_format: str) -> bytes:
    buffer = BytesIO()
    figure.savefig(buffer, format=file_format, dpi=110)
    return buffer.getvalue()


def colour(chain: int) -> str:
    return COLOURS[chain % len(COLOURS)]


def literal(name: str) -> str:
    """A user's text, which matplotlib must not read as mathematics."""
    return name.replace("$", r"\$")


def panels(
    rows: int, columns: int, width: float = PANEL_WIDTH, height: float = PANEL_HEIGHT
) -> tuple[Plot, np.ndarray]:
    """A figure, and its (rows, columns) array of axes."""
    figure = Plot(figsize=(max(6, columns * width), rows * height + 0.7), layout="constrained")
    grid = figure.subplots(rows, columns, squeeze=False)
    for axes in grid.flat:
        axes.spines[["top", "right"]].set_visible(False)
        axes.tick_params(labelsize=8)
        axes.locator_params(nbins=5)
    return figure, grid


def titled_panels(title: str, names: Sequence[str]) -> tuple[Plot, list[Axes]]:
    """A figure with a panel for each name."""
    rows = ceil(len(names) / 3)
    figure, grid = panels(rows, ceil(len(names) / rows))
    figure.suptitle(title, fontsize=11)
    for spare in grid.flat[len(names) :]:
        spare.remove()
    for axes, name in zip(grid.flat, names, strict=False):
        axes.set_title(literal(name), fontsize=10)
    return figure, list(grid.flat[: len(names)])


def paint(axes: Axes, painter: Painter, series: np.ndarray) -> None:
    if np.isfinite(series).any():
        with np.errstate(all="ignore"):
            painter(axes, np.where(np.isfinite(series), series, np.nan))
    else:
        remark(axes, "no finite draws")


def each_element(title: str, painter: Painter, names: Sequence[str], draws: np.ndarray) -> Plot:
    figure, all_axes = titled_panels(title, names)
    for place, axes in enumerate(all_axes):
        paint(axes, painter, draws[:, :, place])
    add_legend(figure)
    return figure


def remark(axes: Axes, text: str) -> None:
    axes.text(0.5, 0.5, text, ha="center", va="center", color=GUIDE, transform=axes.transAxes)
    axes.set(xticks=[], yticks=[])


def add_legend(figure: Plot) -> None:
    """One legend, below the panels, for every label that they use."""
    entries: dict[str, Artist] = {}
    for axes in figure.axes:
        handles, labels = axes.get_legend_handles_labels()
        entries |= dict(zip(labels, handles, strict=True))
    if 1 < len(entries) <= len(COLOURS) + 2:
        legend = figure.legend(
            entries.values(),
            entries,
            loc="outside lower center",
            ncols=6,
            frameon=False,
            fontsize=9,
        )
        for line in legend.get_lines():
            line.set_linewidth(max(1.5, line.get_linewidth()))
