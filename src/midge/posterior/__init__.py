"""The result of a run: its draws, summaries, verdict, criteria and files."""

from midge.posterior.checking import DIC
from midge.posterior.collecting import Checkpoint, collect
from midge.posterior.comparison import compare
from midge.posterior.drawing import save_figure
from midge.posterior.posterior import Posterior

__all__ = ["DIC", "Checkpoint", "Posterior", "collect", "compare", "save_figure"]
