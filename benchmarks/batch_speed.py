"""Time ``midge batch`` on 1,000 simulated two-zone logs, and watch the memory of its processes.

The room, the priors and the 100 pairs of readings in each log are those of the first example of
Monteiro, Banerjee and Ramachandran (2011). Further arguments go to the command.
"""

import argparse
import os
import subprocess
import sys
import tempfile
import time
from contextlib import suppress
from pathlib import Path

import numpy as np
import psutil

from midge import exposure

SCENARIO = """\
room = {near_volume = 0.00314159, far_volume = 3.8}
priors = {beta = "unif(0, 10)", Q = "unif(11, 17)", G = "unif(281, 482)"}
errors = {model = "dependent", df = 4, scale = [[10, 0], [0, 10]]}
"""


def write_logs(folder, count):
    truth = exposure.Scenario.from_toml(SCENARIO).replace(priors={"beta": 5, "Q": 13.8, "G": 351.5})
    times, random = np.linspace(0.04, 4, 100), np.random.default_rng(1)
    curves = truth.predict(draws=1).curves(times)
    levels = np.column_stack([curves["near"][0], curves["far"][0]])
    folder.mkdir()
    for number in range(count):
        readings = levels * np.exp(random.normal(size=(100, 2)) @ [[1, 0.5], [0, 0.6]])
        rows = np.column_stack([times, readings])
        path = folder / f"{number:04}.csv"
        np.savetxt(path, rows, "%.6g", ",", header="time,near,far", comments="")


def watch(process):
    """The resident MiB of a process and its children, every half second."""
    sizes = []
    while process.poll() is None:
        with suppress(psutil.Error):
            family = [process, *process.children()]
            sizes.append(sum(each.memory_info().rss for each in family) / 2**20)
        with suppress(psutil.TimeoutExpired):
            process.wait(0.5)
    return sizes


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--fits", type=int, default=1000)
    arguments, more = parser.parse_known_args()
    with tempfile.TemporaryDirectory() as folder:
        Path(folder, "room.toml").write_text(SCENARIO)
        write_logs(Path(folder, "logs"), arguments.fits)
        line = "-m midge batch exposure room.toml --measurements logs --out all.csv --workers 2"
        for label in ("first run", "rerun"):
            start, before = time.perf_counter(), os.times()
            command = [sys.executable, *line.split(), *more]
            process = psutil.Popen(command, cwd=folder, stdout=subprocess.PIPE, text=True)
            sizes = watch(process)
            cpu = sum(os.times()[2:4]) - sum(before[2:4])
            print(process.stdout.read().splitlines()[1])
            print(f"{label}: {time.perf_counter() - start:.1f} s, {cpu:.1f} CPU seconds")
            quarters = [f"{max(part, default=0):.0f}" for part in np.array_split(sizes, 4)]
            print(f"  most MiB in each quarter of the run: {', '.join(quarters)}")


if __name__ == "__main__":
    main()
