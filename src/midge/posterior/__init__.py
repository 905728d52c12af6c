"""The result of a run: its draws, summaries, verdict, criteria and files."""

from midge.posterior.collecting import Checkpoint, collect
from midge.posterior.posterior import Posterior

__all__ = ["Checkpoint", "Posterior", "collect"]
