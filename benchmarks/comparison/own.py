"""Measure Midge with its default settings."""

import time

import numpy as np
from suite import Problem

import midge
from comparison.measurement import Measurement, elements, estimate, node_names, pool

CHAINS = 4
#: A run that takes milliseconds is repeated with new seeds, warm-up included, to steady the figure.
_MOST_RUNS, _ENOUGH_SECONDS = 5, 0.5


def measure_midge(problem: Problem, seed: int, method: str) -> Measurement:
    """Compile time is that of a first draw without warm-up; each later run is timed whole."""
    inits = problem.starts(CHAINS) if problem.inits else None
    names = node_names(problem.scored)
    settings = {"inits": inits, "method": method, "threads": 1, "progress": False}
    midge.Model("model { x ~ dnorm(0, 1) }").sample(chains=1, draws=1, warmup=0, progress=False)
    started = time.process_time()
    model = midge.Model(problem.model, problem.data, dialect="jags")
    model.sample(names, draws=1, warmup=0, seed=seed, **settings)
    compiling = time.process_time() - started
    runs: list[Measurement] = []
    while len(runs) < _MOST_RUNS and sum(run.cpu for run in runs) < _ENOUGH_SECONDS:
        started = time.process_time()
        posterior = model.sample(names, seed=seed + len(runs), **settings)
        cpu = time.process_time() - started
        draws = elements({name: np.asarray(posterior[name]) for name in names})
        estimates = estimate(draws, problem.scored)
        runs.append(Measurement("done", cpu=cpu, compile=compiling, estimates=estimates))
    return pool(runs)
