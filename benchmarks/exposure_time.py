"""Time and memory of whole `midge exposure fit` processes. It needs a Unix."""

import argparse
import os
import re
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from pathlib import Path

import numpy as np

from midge.exposure import Scenario

METHODS = ("auto", "nuts", "gibbs", "metropolis", "sir", "imis", "laplace")
ROOM = {"near_volume": 2, "far_volume": 98}
TRUTH = {"beta": 5, "Q": 10, "G": 100}
SHIFT = {"on": [0, 30], "repeat": {"every": 60, "times": 8}}
_COMMAND = "import sys; from midge.cli import main; sys.exit(main())"


def simulated(folder: Path, name: str, count: int, white_share: float, **tables: dict) -> str:
    """Write a log of a shift in two zones, and a scenario that fits it."""
    noise = {"near": 0.04, "far": 0.02, "correlation": 0.2, "correlation_time": 0.5}
    source = {"source": tables.get("source")}
    truth = Scenario(source, room=ROOM, priors=TRUTH, errors=noise | {"white_share": white_share})
    log = truth.simulate(np.arange(1, count + 1) * 480 / count, seed=1)
    columns, header = np.column_stack(list(log.values())), ",".join(log)
    np.savetxt(folder / f"{name}.csv", columns, "%.8g", ",", header=header, comments="")
    Scenario(tables, folder=folder, measurements=f"{name}.csv", room=ROOM).save(folder / name)
    return str(folder / name)


def cases(folder: Path, paper: str | None, only: str) -> Iterator[tuple[str, list[str]]]:
    report = ["--report", str(folder / "report.html")]
    for method in METHODS if paper else ():
        yield f"{Path(str(paper)).stem}, {method}", [str(paper), "--method", method]
    yield "example, with its report", ["--example", *report]
    for noise, share in (("correlated", 0.3), ("white", 1.0)):
        if re.search(only, name := f"57,600 readings, {noise} noise, with the report"):
            yield name, [simulated(folder, noise, 28_800, share, source=SHIFT), *report]
    for count in (1000, 10_000, 100_000):
        if re.search(only, name := f"{count:,} times, dependent errors"):
            yield name, [simulated(folder, str(count), count, 1.0, errors={"model": "dependent"})]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--paper", help="a scenario to fit by every method, such as B2Z's ex1")
    parser.add_argument("--only", default="", help="a regular expression for the cases' names")
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        for name, arguments in cases(Path(folder), options.paper, options.only):
            if not re.search(options.only, name):
                continue
            command = [sys.executable, "-c", _COMMAND, "exposure", "fit", *arguments, "--seed", "1"]
            started = time.perf_counter()
            process = subprocess.Popen(command, stdout=subprocess.DEVNULL)
            _, status, usage = os.wait4(process.pid, 0)
            memory = usage.ru_maxrss / (2**20 if sys.platform == "darwin" else 2**10)
            print(
                f"{name:52} wall {time.perf_counter() - started:5.1f} s  "
                f"CPU {usage.ru_utime + usage.ru_stime:5.1f} s  {memory:4.0f} MiB  "
                f"exit {os.waitstatus_to_exitcode(status)}",
                flush=True,
            )


if __name__ == "__main__":
    main()
