"""Advance a run until it has the draws that were asked for."""

from dataclasses import dataclass
from pathlib import Path

from midge.posterior.posterior import Posterior
from midge.posterior.protocols import Run


@dataclass(frozen=True)
class Checkpoint:
    path: Path
    resume: bool = False


def collect(
    run: Run,
    draws: int | None = None,
    ess: float | None = None,
    checkpoint: Checkpoint | Path | str | None = None,
) -> Posterior:
    run.advance(draws)
    return Posterior(run.record(), run)
