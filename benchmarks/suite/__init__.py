"""The benchmark's models. ``CASES["survival/small"].problem()`` gives the text, data and inits.

bugs/ holds each model as a JAGS user would write it; Midge and JAGS get the same text. The modules
here simulate the data, and tuned/ holds the rewritten versions for Stan and PyMC.
"""

from suite import fresh, hierarchical, latent, series
from suite.case import CASES, FOLDER, Case, Problem

__all__ = ["CASES", "FOLDER", "Case", "Problem", "fresh", "hierarchical", "latent", "series"]
