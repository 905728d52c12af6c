"""Sample one of the PyMC models here with each of nutpie's metrics, and save draws and times.

This runs in PyMC's own environment. A model's ``build(data)`` adds its variables to the open PyMC
model, and returns a function that gives the scored nodes from the draws; that is not timed.
"""

import importlib
import json
import sys
import time
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import nutpie
import pymc as pm


def worker_seconds() -> float:
    """nutpie samples on other threads; this one only packs the results."""
    return time.process_time() - time.thread_time()


def main(name: str, path: Path, seed: int, budget: float, chains: int, nodes: list[str]) -> None:
    data = json.loads(path.read_text())
    data |= {key: np.array(value) for key, value in data.items() if isinstance(value, list)}
    started = time.process_time()
    with pm.Model() as model:
        derive = importlib.import_module(name).build(SimpleNamespace(**data))
    compiled = nutpie.compile_pymc_model(model)
    compiling = time.process_time() - started
    settings = {"chains": 1, "cores": 1, "progress_bar": False, "save_warmup": False}
    for metric in ("diag", "low_rank"):
        cpu, runs = 0.0, []
        while len(runs) < chains and cpu < budget:
            started = worker_seconds()
            run = nutpie.sample(
                compiled, seed=seed * chains + len(runs), adaptation=metric, **settings
            )
            cpu += worker_seconds() - started
            draws = {key: values.to_numpy()[0] for key, values in run.posterior.items()}
            rng = np.random.default_rng([seed, len(runs)])
            runs.append(draws | derive(SimpleNamespace(**draws), rng))
        kept = {node: np.stack([draws[node] for draws in runs]) for node in nodes}
        np.savez(path.with_name(metric), seconds=[cpu, compiling], **kept)


if __name__ == "__main__":
    name, path, seed, budget, chains, *nodes = sys.argv[1:]
    main(name, Path(path), int(seed), float(budget), int(chains), nodes)
