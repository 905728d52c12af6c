"""Measure Midge beside JAGS, Stan and nutpie, and check that their posteriors agree.

The measure is the smallest bulk ESS of the top-level parameters per CPU second of warm-up and
sampling; docs/benchmarks.md has the method. The exit status is 1 if Midge fails on a model, or
disagrees with a rival.
"""

import argparse
import os
import re
import shutil
import sys
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path

from comparison import report, results
from comparison.classic import classic_problem, classic_scripts
from comparison.jags import measure_jags
from comparison.measurement import Measurement
from comparison.own import measure_midge
from comparison.tuned import measure_nutpie, measure_stan
from suite import CASES, Problem
from suite.series import two_zone_readings
from suites import isolated

BUILD = Path(__file__).parents[1] / "build"
Measure = Callable[[Problem], Measurement | None]


def command_line() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(description=__doc__)
    add = parser.add_argument
    add("--only", default="", help="a regular expression for the names to run")
    add("--classic", type=Path, metavar="FOLDER", help="add the classic BUGS suite")
    add("--readings", type=Path, metavar="CSV", help="add the two-zone model with these readings")
    add("--stan", type=Path, metavar="PREFIX", help="a micromamba environment with cmdstan")
    add("--nutpie", type=Path, metavar="PYTHON", help="an interpreter with PyMC and nutpie")
    add("--reuse", type=Path, metavar="JSON", help="take from an earlier run what is not run now")
    add(
        "--run",
        nargs="*",
        choices=report.LABELS,
        help="the samplers to run; by default all that are given, or with --reuse Midge alone",
    )
    add("--midge-only", dest="run", action="store_const", const=["midge"], help="--run midge")
    add("--out", type=Path, default=BUILD / "comparison", help="the stem of the .json, .md, .png")
    add("--cache", type=Path, default=BUILD / "stan", help="where compiled Stan programs are kept")
    add("--budget", type=float, default=5, help="CPU seconds for each variant of a rival")
    add("--limit", type=float, default=120, help="seconds for Midge on each model")
    add("--seed", type=int, default=1)
    add("--method", default="auto")
    return parser


def problems(options: argparse.Namespace) -> Iterator[tuple[str, str, Callable[[], Problem]]]:
    """(name, group, maker)."""
    for name, case in CASES.items():
        yield name, "fresh" if name.endswith("/fresh") else "suite", case.problem
    if path := options.readings:
        yield f"two_zone/{path.stem}", "readings", two_zone_readings(path).problem
    if options.classic:
        for name, script in classic_scripts(options.classic).items():
            yield name, "classic", partial(classic_problem, script)


def available_samplers(options: argparse.Namespace) -> dict[str, Measure]:
    def midge(problem: Problem) -> Measurement:
        outcome = isolated(measure_midge, options.limit, problem, options.seed, options.method)
        return Measurement(**vars(outcome))

    bounds = {"seed": options.seed, "budget": options.budget}
    found: dict[str, Measure] = {"midge": midge}
    if shutil.which("Rscript"):
        found["jags"] = partial(measure_jags, **bounds)
    if options.stan:
        found["stan"] = partial(
            measure_stan, **bounds, environment=options.stan, cache=options.cache
        )
    if options.nutpie:
        found["nutpie"] = partial(measure_nutpie, **bounds, python=options.nutpie)
    return found


def main() -> int:
    parser = command_line()
    options = parser.parse_args()
    for path in (options.classic, options.readings, options.stan, options.nutpie, options.reuse):
        if path and not path.exists():
            parser.error(f"there is no {path}")
    samplers = available_samplers(options)
    if options.run is None:
        options.run = ["midge"] if options.reuse else list(samplers)
    for name in set(options.run) - samplers.keys():
        parser.error(f"{name} needs {'R with rjags' if name == 'jags' else f'--{name}'}")
    chosen = [entry for entry in problems(options) if re.search(options.only, entry[0])]
    if not chosen:
        parser.error(f"no name matches {options.only}")
    # Idle BLAS threads spin, which would count as CPU time in every process started from here.
    os.environ.update(OPENBLAS_NUM_THREADS="1", OMP_NUM_THREADS="1")
    options.out.parent.mkdir(parents=True, exist_ok=True)

    known, rows = results.load(options.reuse) if options.reuse else {}, {}
    print(report.heading())
    for name, group, make in chosen:
        problem = make()
        if name in known and known[name].fingerprint != problem.fingerprint:
            print(f"{name} has changed, so its earlier figures are not used.", file=sys.stderr)
            del known[name]
        row = rows[name] = known.setdefault(name, results.Row(group, problem.fingerprint))
        for sampler in options.run:
            if measurement := samplers[sampler](problem):
                row.samplers[sampler] = measurement
        print(report.table_row(name, row), flush=True)
        results.save(options.out.with_suffix(".json"), known)
    print("\n" + report.summary(rows))
    options.out.with_suffix(".md").write_text(report.table(rows))
    report.plot(rows, options.out.with_suffix(".png"))
    return int(any(row.is_failure for row in rows.values()))


if __name__ == "__main__":
    sys.exit(main())
