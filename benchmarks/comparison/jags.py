"""Measure JAGS through rjags, with and without its glm module."""

import json
import subprocess
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np
from suite import Problem

from comparison.measurement import (
    Measurement,
    RivalError,
    best,
    elements,
    estimate,
    node_names,
)
from midge.formats import write_dump

#: Few and long, so that a bounded run spends little on warm-up and can estimate its ESS.
CHAINS = 2
#: The default of rjags, and the length of most of the classic scripts.
WARMUP, DRAWS = 1000, 10_000
_ENOUGH_ESS = 400
_WARMUP_SHARE = 0.25
_LEAST_ITERATIONS, _MOST_DRAWS = 50, 320_000


class _Session:
    def __init__(self, process: "subprocess.Popen[str]", folder: Path) -> None:
        self.process, self.folder = process, folder
        compiled = self._reply()
        self.compile, self.samplers = compiled["cpu"], compiled["samplers"]
        self.cpu = 0.0
        self.iterations = 0

    def _reply(self) -> dict[str, Any]:
        said = []
        for line in self.process.stdout:
            if line.startswith("reply "):
                return json.loads(line.removeprefix("reply "))
            said.append(line)
        raise RivalError("".join(said))

    def run(self, verb: str, count: int) -> dict[str, Any]:
        print(verb, count, file=self.process.stdin, flush=True)
        reply = self._reply()
        self.cpu += reply["cpu"]
        self.iterations += count
        return reply

    def draw(self, count: int) -> dict[str, np.ndarray]:
        nodes = {}
        for name, shape in self.run("draw", count)["shapes"].items():
            values = np.fromfile(self.folder / f"{name}.bin").reshape(shape, order="F")
            nodes[name] = np.moveaxis(values, [-1, -2], [0, 1])
        return nodes

    def affordable(self, budget: float) -> int:
        """The iterations that would bring the CPU time up to the budget."""
        return int((budget - self.cpu) * self.iterations / max(self.cpu, 1e-3))


@contextmanager
def _session(problem: Problem, modules: str, seed: int) -> Iterator[_Session]:
    with tempfile.TemporaryDirectory() as scratch:
        folder = Path(scratch)
        write_dump(folder / "data.R", problem.data)
        for chain, inits in enumerate(problem.starts(CHAINS)):
            stream = {".RNG.name": "base::Mersenne-Twister", ".RNG.seed": CHAINS * seed + chain}
            write_dump(folder / f"inits{chain}.R", inits | stream)
        driver = Path(__file__).with_suffix(".R")
        command = ["Rscript", driver, problem.model, folder, modules, *node_names(problem.scored)]
        pipe = subprocess.PIPE
        with subprocess.Popen(
            command, stdin=pipe, stdout=pipe, stderr=subprocess.STDOUT, text=True
        ) as process:
            yield _Session(process, folder)


def _measure(session: _Session, scored: list[str], budget: float, label: str) -> Measurement:
    session.run("warm", _LEAST_ITERATIONS)
    more = min(WARMUP - session.iterations, session.affordable(_WARMUP_SHARE * budget))
    if more > 0:
        session.run("warm", more)
    warmup, parts = session.iterations, []
    count = max(_LEAST_ITERATIONS, min(DRAWS, session.affordable(budget)))
    while True:
        parts.append(session.draw(count))
        nodes = {name: np.concatenate([part[name] for part in parts], axis=1) for name in parts[0]}
        draws = session.iterations - warmup
        result = Measurement(
            "done",
            f"{label}, {CHAINS} x ({warmup} + {draws})",
            cpu=session.cpu,
            compile=session.compile,
            estimates=estimate(elements(nodes), scored),
        )
        count = min(draws, _MOST_DRAWS - draws, session.affordable(budget))
        if result.ess >= _ENOUGH_ESS or count < draws / 4:
            return result


def _variant(problem: Problem, glm: bool, seed: int, budget: float) -> Measurement:
    try:
        with _session(problem, "bugs,glm" if glm else "bugs", seed) as session:
            if glm and not any(name.startswith("glm::") for name in session.samplers):
                return Measurement("same")
            return _measure(session, problem.scored, budget, "glm" if glm else "no glm")
    except RivalError as error:
        return error.measurement


def measure_jags(problem: Problem, seed: int, budget: float) -> Measurement:
    """Each variant runs until its ESS can be trusted, or for about ``budget`` CPU seconds."""
    return best([_variant(problem, glm, seed, budget) for glm in (False, True)])
