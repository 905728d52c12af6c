"""A benchmark case: BUGS text, simulated data at one size, and the parameters that are scored."""

import zlib
from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np

FOLDER = Path(__file__).parent
Values = dict[str, Any]
#: The data and the starting values, from a generator and a size.
Simulator = Callable[..., tuple[Values, Values]]


@dataclass(frozen=True)
class Problem:
    """What every sampler is given."""

    model: Path
    data: Values
    scored: list[str]
    #: None, one set for all chains, or several that the chains take in turn.
    inits: list[Values] = field(default_factory=list)

    def starts(self, chains: int) -> list[Values]:
        inits = self.inits or [{}]
        return [inits[chain % len(inits)] for chain in range(chains)]

    @property
    def fingerprint(self) -> int:
        """Changes with the text, the data or what is scored, so that stale figures are not used."""
        # Rounded, because the last digits of simulated data depend on the processor.
        data = [np.asarray(self.data[name], np.float32).tobytes() for name in sorted(self.data)]
        return zlib.crc32(b"".join([self.model.read_bytes(), str(self.scored).encode(), *data]))


@dataclass(frozen=True)
class Case:
    model: str
    scored: list[str]
    simulate: Simulator
    size: Values

    def problem(self) -> Problem:
        rng = np.random.default_rng(zlib.crc32(self.model.encode()))
        data, inits = self.simulate(rng, **self.size)
        return Problem(
            FOLDER / "bugs" / f"{self.model}.bug", data, self.scored, [inits] if inits else []
        )


CASES: dict[str, Case] = {}


def case(scored: str, **sizes: Values) -> Callable[[Simulator], Simulator]:
    """Enter a simulator, which has the name of its file in bugs/, at each of its sizes."""

    def enter(simulate: Simulator) -> Simulator:
        model = simulate.__name__
        for label, size in sizes.items():
            CASES[f"{model}/{label}"] = Case(model, scored.split(), simulate, size)
        return simulate

    return enter


def logistic(x: np.ndarray) -> np.ndarray:
    return 1 / (1 + np.exp(-x))


def covariates(rng: np.random.Generator, rows: int, columns: int) -> np.ndarray:
    """Correlated and not quite centred, as real ones are."""
    return 0.3 + 0.6 * rng.normal(size=(rows, 1)) + 0.8 * rng.normal(size=(rows, columns))


def memberships(rng: np.random.Generator, rows: int, groups: int) -> np.ndarray:
    """Sorted group numbers from 0, unbalanced, with no group empty."""
    return np.sort(np.concatenate([np.arange(groups), rng.integers(groups, size=rows - groups)]))
