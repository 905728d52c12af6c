"""The language's distributions and functions, each declared once."""

from midge.library import (  # noqa: F401  (importing a module makes its declarations)
    arrays,
    categorical,
    compositions,
    continuous,
    discrete,
    functions,
    kriging,
    matrices,
    multivariate,
    neighbours,
    noncentral,
    ordering,
    probability,
)
from midge.library.declarations import DISTRIBUTIONS, FUNCTIONS
from midge.library.multivariate import draw_wishart, wishart_cells

for _name, _distribution in DISTRIBUTIONS.items():
    if _name == _distribution.name and _name.startswith("d") and _distribution.draw:
        probability.declare_functions(_distribution)

__all__ = ["DISTRIBUTIONS", "FUNCTIONS", "draw_wishart", "wishart_cells"]
