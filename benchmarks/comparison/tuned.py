"""Measure the hand-tuned versions in suite/tuned: Stan programs, and PyMC models under nutpie."""

import json
import resource
import shutil
import subprocess
import tempfile
import zlib
from collections.abc import Sequence
from pathlib import Path

import numpy as np
import pandas as pd
from suite import FOLDER, Problem

from comparison.measurement import Measurement, RivalError, best, elements, estimate, node_names

CHAINS = 4
#: A dense metric is tried as well where the draws have no more columns than this.
_MOST_DENSE = 60
_STAN_FLAGS = (
    "STANCFLAGS=--O1",
    "STAN_NO_RANGE_CHECKS=true",
    "STAN_CPP_OPTIMS=true",
    "PRECOMPILED_HEADERS=true",
)


def _run(command: Sequence[object], folder: Path | None = None) -> float:
    """The CPU seconds that a command takes."""
    before = resource.getrusage(resource.RUSAGE_CHILDREN)
    done = subprocess.run(list(map(str, command)), cwd=folder, capture_output=True, text=True)
    if done.returncode:
        raise RivalError(done.stdout + done.stderr)
    after = resource.getrusage(resource.RUSAGE_CHILDREN)
    return after.ru_utime + after.ru_stime - before.ru_utime - before.ru_stime


def _write_data(problem: Problem, folder: Path) -> Path:
    """Missing values are written as 0: Stan has none, and the tuned models do not read them."""
    values = {name: np.nan_to_num(value).tolist() for name, value in problem.data.items()}
    (folder / "data.json").write_text(json.dumps(values))
    return folder / "data.json"


def _tuned(problem: Problem, suffix: str) -> Path | None:
    path = FOLDER / "tuned" / f"{problem.model.stem}{suffix}"
    return path if problem.model.is_relative_to(FOLDER) and path.exists() else None


def _plain(name: str) -> str:
    return name.replace(".", "_")


def _stan_program(source: Path, environment: Path, cache: Path) -> tuple[Path, float]:
    """The executable, built unless the cache has it, and the CPU seconds that building took."""
    key = zlib.crc32(source.read_bytes() + bytes(environment))
    program = cache / f"{source.stem}_{key:08x}"
    seconds = program.with_suffix(".seconds")
    if not seconds.exists():
        cache.mkdir(parents=True, exist_ok=True)
        shutil.copy(source, program.with_suffix(".stan"))
        make = ["micromamba", "run", "-p", environment, "make", *_STAN_FLAGS, program]
        seconds.write_text(str(_run(make, environment / "bin" / "cmdstan")))
    return program, float(seconds.read_text())


def measure_stan(
    problem: Problem, seed: int, budget: float, environment: Path, cache: Path
) -> Measurement | None:
    """Default chains, one after another until there are four or the budget is spent."""
    if not (source := _tuned(problem, ".stan")):
        return None

    def sample(metric: str) -> tuple[Measurement, int]:
        cpu, chains = 0.0, []
        while len(chains) < CHAINS and cpu < budget:
            method = ["sample", "algorithm=hmc", f"metric={metric}", f"id={len(chains) + 1}"]
            files = ["data", f"file={data}", "output", "file=draws.csv", "refresh=0"]
            cpu += _run([program, *method, "random", f"seed={seed}", *files], data.parent)
            chains.append(pd.read_csv(data.with_name("draws.csv"), comment="#"))
        names, draws = {_plain(name): name for name in node_names(problem.scored)}, {}
        for column in chains[0]:
            name, *indices = column.split(".")
            if name in names:
                element = names[name] + (f"[{','.join(indices)}]" if indices else "")
                draws[element] = np.stack([chain[column] for chain in chains])
        detail = f"{metric}, {len(chains)} chains"
        estimates = estimate(draws, problem.scored)
        result = Measurement("done", detail, cpu=cpu, compile=compiling, estimates=estimates)
        return result, chains[0].shape[1]

    try:
        program, compiling = _stan_program(source, environment.resolve(), cache.resolve())
        with tempfile.TemporaryDirectory() as scratch:
            data = _write_data(problem, Path(scratch))
            diagonal, columns = sample("diag_e")
            return best([diagonal, sample("dense_e")[0]]) if columns <= _MOST_DENSE else diagonal
    except RivalError as error:
        return error.measurement


def measure_nutpie(problem: Problem, seed: int, budget: float, python: Path) -> Measurement | None:
    """The better of nutpie's diagonal and low-rank metrics. ``python`` has PyMC and nutpie."""
    if not (source := _tuned(problem, ".py")):
        return None
    names, variants = node_names(problem.scored), []
    with tempfile.TemporaryDirectory() as scratch:
        data = _write_data(problem, Path(scratch))
        driver = Path(__file__).parents[1] / "suite" / "tuned" / "run_nutpie.py"
        try:
            _run([python, driver, source.stem, data, seed, budget, CHAINS, *map(_plain, names)])
        except RivalError as error:
            return error.measurement
        for path in sorted(data.parent.glob("*.npz")):
            with np.load(path) as saved:
                nodes = {name: saved[_plain(name)] for name in names}
                cpu, compiling = saved["seconds"].tolist()
            detail = f"{path.stem}, {len(nodes[names[0]])} chains"
            estimates = estimate(elements(nodes), problem.scored)
            variants.append(
                Measurement("done", detail, cpu=cpu, compile=compiling, estimates=estimates)
            )
    return best(variants)
