"""Measure Midge on a very large model, and on two cores. Run it on an idle machine.

The exit status is 1 if a figure misses its target.
"""

import argparse
import resource
import sys
import time
from dataclasses import replace

from suite import CASES, Problem
from suites import Outcome, isolated, print_row

import midge

MOST_SECONDS, MOST_MIB, LEAST_SPEEDUP = 5, 800, 1.8
_ROWS_PER_GROUP = 50


def _outcome(is_met: bool, detail: str) -> Outcome:
    return Outcome("met" if is_met else "MISSED", detail)


def _logistic_mixed(rows: int) -> Problem:
    size = {"N": rows, "J": max(1, rows // _ROWS_PER_GROUP)}
    return replace(CASES["logistic_mixed/large"], size=size).problem()


def _peak_mib() -> float:
    unit = 1 if sys.platform == "darwin" else 1024
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * unit / 2**20


def first_draw(rows: int) -> Outcome:
    """From text and arrays to one draw of one chain. The peak is that of the whole process."""
    problem = _logistic_mixed(rows)
    started, cpu = time.perf_counter(), time.process_time()
    model = midge.Model(problem.model, problem.data)
    model.sample(chains=1, draws=1, warmup=0, seed=1, progress=False)
    seconds, cpu, peak = time.perf_counter() - started, time.process_time() - cpu, _peak_mib()
    return _outcome(
        seconds <= MOST_SECONDS and peak <= MOST_MIB,
        f"{rows:,} rows in {problem.data['J']:,} groups: {seconds:.2f} s ({cpu:.2f} s of CPU; "
        f"target {MOST_SECONDS}), {peak:.0f} MiB (target {MOST_MIB})",
    )


def two_cores(rows: int, repeats: int) -> Outcome:
    """Two default chains on one thread and on two, compiled already; the best time of each."""
    problem = _logistic_mixed(rows)
    model = midge.Model(problem.model, problem.data)
    settings = {"chains": 2, "seed": 1, "progress": False}
    model.sample(draws=1, warmup=0, **settings)
    times: dict[int, list[float]] = {1: [], 2: []}
    for threads in [1, 2] * repeats:
        started = time.perf_counter()
        model.sample(threads=threads, **settings)
        times[threads].append(time.perf_counter() - started)
    one, two = min(times[1]), min(times[2])
    return _outcome(
        one / two >= LEAST_SPEEDUP,
        f"{rows:,} rows: {one:.2f} s on one, {two:.2f} s on two: {one / two:.2f}x "
        f"(target {LEAST_SPEEDUP})",
    )


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", choices=["first-draw", "two-cores"])
    parser.add_argument("--rows", type=int, default=1_000_000, help="for the first draw")
    parser.add_argument("--parallel-rows", type=int, default=20_000, help="for the two cores")
    parser.add_argument("--repeats", type=int, default=3)
    parser.add_argument("--limit", type=float, default=600, help="seconds for each measurement")
    options = parser.parse_args()
    if min(options.rows, options.parallel_rows, options.repeats) < 1:
        parser.error("rows and repeats must be at least 1")
    checks = {
        "first-draw": (first_draw, options.rows),
        "two-cores": (two_cores, options.parallel_rows, options.repeats),
    }
    outcomes = []
    for name, (check, *arguments) in checks.items():
        if options.only in (None, name):
            outcomes.append(isolated(check, options.limit, *arguments))
            print_row(name, outcomes[-1])
    return int(any(outcome.status != "met" for outcome in outcomes))


if __name__ == "__main__":
    sys.exit(main())
