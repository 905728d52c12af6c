"""Your own Python in place of BUGS text: a Gibbs sampler, or a log density."""

from midge.own.density import Density
from midge.own.sampler import Sampler, draw_index

__all__ = ["Density", "Sampler", "draw_index"]
