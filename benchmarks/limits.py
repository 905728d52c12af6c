"""Give the command hostile input under a memory cap, and look for leaks. It needs Linux.

The exit status is 1 if an input is not refused in time, or if compiling leaks.
"""

import argparse
import gc
import os
import resource
import subprocess
import sys
import tempfile
from pathlib import Path

import psutil

import midge

CAP, MOST_SECONDS, MOST_KIB_A_MODEL = 2 * 2**30, 2, 10
DEEP = 10_000
PLAIN = "model { x ~ dnorm(y[1], 1) }"
RUN, READ, PREDICT = "run m.bug", "exposure read log.csv", "exposure predict s.toml"
ROOM = "[room]\nnear_volume = 2\nfar_volume = 98\n[priors]\nbeta = 5\nG = 100\n"


def _model(text: str) -> tuple[str, dict[str, str]]:
    return RUN, {"m.bug": f"model {{ {text} }}"}


def _data(name: str, text: str) -> tuple[str, dict[str, str]]:
    return f"{RUN} --data {name}", {"m.bug": PLAIN, name: text}


def _script(text: str) -> tuple[str, dict[str, str]]:
    start = "model in m.bug\ndata in y.R\ncompile\n"
    return "script s.cmd", {"m.bug": PLAIN, "y.R": "y <- c(1, 2)", "s.cmd": start + text}


def _loops(depth: int, length: int) -> str:
    heads = "".join(f"for (i{n} in 1:{length}) {{ " for n in range(depth))
    return f"{heads} x[{','.join(f'i{n}' for n in range(depth))}] ~ dnorm(0, 1) {'}' * depth}"


HOSTILE = {
    "for (i in 1:1e12)": _model("for (i in 1:1e12) { x[i] ~ dnorm(0, 1) }"),
    "three loops of 10,000": _model(_loops(3, DEEP)),
    "two loops of 40,000,000": _model(_loops(2, 40_000_000)),
    "30 loops of 2": _model(_loops(30, 2)),
    "10,000 loops": _model(_loops(DEEP, 1)),
    "a triangle of 1,000,000": _model("for (i in 1:1e6) { for (j in 1:i) { x[i, j] ~ dexp(1) } }"),
    "10,000 round brackets": _model(f"x ~ dnorm({'(' * DEEP}0{')' * DEEP}, 1)"),
    "10,000 square brackets": _model(f"x ~ dnorm({'y[' * DEEP}1{']' * DEEP}, 1)"),
    "10,000 braces": _model("{" * DEEP + "}" * DEEP),
    "10,000 calls": _model(f"x ~ dnorm({'exp(' * DEEP}0{')' * DEEP}, 1)"),
    "10,000 powers": _model(f"x ~ dnorm({'1^' * DEEP}1, 1)"),
    "10,000 minus signs": _model(f"x ~ dnorm({'- ' * DEEP}1, 1)"),
    "x[1e12]": _model("x[1e12] ~ dnorm(0, 1)"),
    "x[1e6, 1e6]": _model("x[1e6, 1e6] ~ dnorm(0, 1)"),
    "sum(1:1e12)": _model("x ~ dnorm(sum(1:1e12), 1)"),
    "rep(1, 1e12)": _model("x ~ dnorm(sum(rep(1, 1e12)), 1)"),
    "var x[1e12]": (RUN, {"m.bug": "var x[1e12]; model { x[1] ~ dnorm(0, 1) }"}),
    "a model of 3 MB": _model("x ~ dnorm(0, 1)\n" * 200_000),
    "--draws 1e9": (f"{RUN} --draws 1000000000", {"m.bug": "model { x ~ dnorm(0, 1) }"}),
    "data: 1:1e12": _data("y.R", "y <- 1:1e12"),
    "data: array(0, 1e6 x 1e6)": _data("y.R", "y <- array(0, c(1e6, 1e6))"),
    "data: 10,000 c(": _data("y.R", f"y <- {'c(' * DEEP}1{')' * DEEP}"),
    "data: 10,000 JSON brackets": _data("y.json", f'{{"y": {"[" * DEEP}1{"]" * DEEP}}}'),
    "data: 500 JSON brackets": _data("y.json", f'{{"y": {"[" * 500}1{"]" * 500}}}'),
    "data: y[,999999999]": _data("y.txt", "y[,999999999]\n1\nEND\n"),
    "data: a cell of 5 MB": _data("y.csv", "y\n" + "1" * 5_000_000),
    "data: 1,000,000 quotes": _data("y.csv", "y\n" + '"' * 1_000_001),
    "data: 1,000,000 blanks": _data("y.txt", "y" + " " * 1_000_000 + "z\nw"),
    "log: a heading of 100,000 brackets": (READ, {"log.csv": f"a,{'(' * 100_000}\n1,2\n"}),
    "script: update 1e12": _script("update 1e12"),
    "script: 2e9 monitored draws": _script("monitor x\nupdate 2000000000\ncoda *"),
    "script: runs itself": _script("run s.cmd"),
    "scenario: 10,000 brackets": (PREDICT, {"s.toml": f"a = {'[' * DEEP}{']' * DEEP}"}),
    "scenario: a prior of 10,000 brackets": (PREDICT, {"s.toml": f'{ROOM}Q = "exp{"(" * DEEP}"'}),
    "scenario: a unit of 9**9**9": (PREDICT, {"s.toml": f'{ROOM}Q = "1 m**9**9**9"'}),
}


def _capped() -> None:
    resource.setrlimit(resource.RLIMIT_AS, (CAP, CAP))
    resource.setrlimit(resource.RLIMIT_CPU, (20, 20))


def is_refused(name: str) -> bool:
    """As a whole process, in CPU seconds."""
    command, files = HOSTILE[name]
    with tempfile.TemporaryDirectory() as folder:
        for file, text in files.items():
            Path(folder, file).write_text(text)
        child = subprocess.Popen(
            [sys.executable, "-m", "midge", *command.split()],
            cwd=folder,
            preexec_fn=_capped,
            stdout=subprocess.DEVNULL,
            stderr=subprocess.PIPE,
            text=True,
        )
        message = child.stderr.read().strip()
        _, status, usage = os.wait4(child.pid, 0)
    status, seconds = os.waitstatus_to_exitcode(status), usage.ru_utime + usage.ru_stime
    is_met = status == 2 and seconds <= MOST_SECONDS and "out of memory" not in message
    said = (message.splitlines() or [""])[0 if status == 2 else -1][:90]
    figures = f"status {status:3} {seconds:5.2f} s {usage.ru_maxrss / 1024:5.0f} MiB"
    print(f"{'met' if is_met else 'MISSED':6} {name:37} {figures}  {said}", flush=True)
    return is_met


def _different_model(number: int) -> str:
    """Each has machine code of its own, since its digits choose the functions in it."""
    functions = ["sin", "cos", "tanh", "ilogit", "abs", "atan"]
    mean = "a"
    for place in range(5):
        mean = f"{functions[number // 6**place % 6]}({mean}) + b"
    priors = "a ~ dnorm(0, 1)  b ~ dnorm(0, 1)  t ~ dgamma(2, 2)"
    return f"model {{ {priors}  for (i in 1:3) {{ y[i] ~ dnorm({mean}, t) }} }}"


def does_not_leak(models: int) -> bool:
    """The growth of resident memory once the caches are full, after the first fifth."""
    sizes = []
    for number in range(models):
        model = midge.Model(_different_model(number), {"y": [0.1, 0.5, 0.9]})
        model.sample(chains=1, draws=2, warmup=2, seed=1, progress=False)
        if (number + 1) % (models // 5) == 0:
            gc.collect()
            sizes.append(psutil.Process().memory_info().rss / 2**20)
    growth = 1024 * (sizes[-1] - sizes[0]) / (models * 4 / 5)
    is_met = growth <= MOST_KIB_A_MODEL
    print(
        f"{'met' if is_met else 'MISSED':6} {models:,} models: "
        f"{', '.join(f'{size:.0f}' for size in sizes)} MiB by fifths; {growth:.1f} KiB a model"
    )
    return is_met


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", default="", help="the inputs whose names hold this text")
    parser.add_argument("--models", type=int, default=1000, help="to compile; 0 for none")
    options = parser.parse_args()
    results = [is_refused(name) for name in HOSTILE if options.only in name]
    results += [does_not_leak(options.models)] if options.models else []
    sys.exit(not all(results))
