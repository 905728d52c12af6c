"""Run every test*.cmd of the classic BUGS suite, and compare with its bench-test*.R.

FOLDER is packages/nimble/inst/classic-bugs of the repository nimble-dev/nimble. It is not
changed: each script runs in a temporary copy. The exit status is 1 if a script fails (with --jags,
one that JAGS passes).
"""

import re
import shutil
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
from suites import Outcome, Reference, command_line, compare, isolated, print_row, print_totals

import midge
from midge.formats import read_text
from midge.formats.coda import read_traces
from midge.script import Interpreter, read_script, run_script


def references(script: Path, elements: list[str]) -> dict[str, Reference]:
    """The dump of coda's summary: a row for each element, or a bare vector if there is one."""
    bench = script.with_name(f"bench-{script.stem}.R")
    if not bench.exists():
        return {}
    numbers, *labels = re.findall(r"\bc\(([^()]*)\)", read_text(bench))
    columns = np.array(numbers.replace("NA", "0").split(","), dtype=float).reshape(4, -1)
    quoted = [re.findall(r'"([^"]*)"', label) for label in labels if '"' in label]
    names = quoted[0] if len(quoted) > 1 else elements[:1]
    return {
        name: Reference(mean, sd, error)
        for name, (mean, sd, _, error) in zip(names, columns.T, strict=True)
    }


def judge(script: Path) -> Outcome:
    traces = read_traces(script.with_name("CODAindex.txt"))
    draws = {element: trace.values for element, trace in traces.items()}
    return compare(draws, references(script, list(draws)))


def time_to_first_draw(script: Path, seed: int, method: str) -> float:
    """From the files to one draw of every chain without warm-up, once Midge is imported."""
    midge.Model("model { x ~ dnorm(0, 1) }").sample(chains=1, draws=1, warmup=0, progress=False)
    started = time.perf_counter()
    interpreter = Interpreter(script.parent, warn=len, seed=seed, method=method, progress=False)
    for command in read_script(script):
        if command.verb not in ("adapt", "update", "coda"):
            interpreter.execute(command)
    interpreter.compiled().iteration = 1
    interpreter.compiled().record()
    return time.perf_counter() - started


def check_midge(script: Path, seed: int, method: str) -> Outcome:
    first_draw = time_to_first_draw(script, seed, method)
    run_script(script, folder=script.parent, warn=len, seed=seed, method=method, progress=False)
    outcome = judge(script)
    outcome.first_draw = first_draw
    return outcome


def check_jags(script: Path, limit: float) -> Outcome:
    started = time.perf_counter()
    try:
        done = subprocess.run(
            ["jags", script.name], cwd=script.parent, capture_output=True, text=True, timeout=limit
        )
        outcome = Outcome("refused", done.stderr) if done.returncode else judge(script)
    except subprocess.TimeoutExpired:
        outcome = Outcome("timeout")
    except midge.Error as error:
        outcome = Outcome("refused", str(error))
    outcome.seconds = time.perf_counter() - started
    return outcome


def main() -> int:
    parser = command_line(__doc__)
    parser.add_argument("--jags", action="store_true", help="also run each script in JAGS")
    options = parser.parse_args()
    if options.jags and not shutil.which("jags"):
        parser.error("--jags needs the jags command")
    scripts = {
        f"{script.parent.name}/{script.stem}": script
        for script in sorted(options.folder.rglob("test*.cmd"))
    }
    names = [name for name in scripts if re.search(options.only, name)]
    if not names:
        parser.error(f"no test*.cmd under {options.folder} matches")
    outcomes, failures = [], []
    for name in names:
        script, rival, extra = scripts[name], None, ""
        with tempfile.TemporaryDirectory() as scratch:
            ignored = shutil.ignore_patterns("CODA*")
            ours, theirs = (
                Path(
                    shutil.copytree(script.parent, Path(scratch, who), ignore=ignored), script.name
                )
                for who in ("midge", "jags")
            )
            outcome = isolated(check_midge, options.limit, ours, options.seed, options.method)
            if options.jags:
                rival = check_jags(theirs, options.limit)
                extra = f"| JAGS {rival.status:9} {rival.seconds:6.1f} s | "
        print_row(name, outcome, extra)
        outcomes.append(outcome)
        passed = ("agree", "unchecked")
        if outcome.status not in passed and (rival is None or rival.status in passed):
            failures.append(name)
    print_totals(outcomes)
    if times := [outcome.first_draw for outcome in outcomes if outcome.first_draw is not None]:
        print(
            f"Text to first draw: median {statistics.median(times):.2f} s, most {max(times):.2f} s"
        )
    if failures:
        print(f"Failed{' where JAGS passes' if options.jags else ''}: {', '.join(failures)}")
    return int(bool(failures))


if __name__ == "__main__":
    sys.exit(main())
