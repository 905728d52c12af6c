"""The language's distributions and functions, each declared once."""

from midge.library import continuous, discrete, functions, multivariate
from midge.library.declarations import DISTRIBUTIONS, FUNCTIONS

__all__ = ["DISTRIBUTIONS", "FUNCTIONS", "continuous", "discrete", "functions", "multivariate"]
