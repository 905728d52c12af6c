"""What the checks of the two public example suites share: the rule, time limits and the table."""

import argparse
import multiprocessing
import time
from collections import Counter
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

import midge
from midge.diagnostics import mcse_mean

#: The classic suite's own rule, in posterior standard deviations.
TOLERANCE = 0.15
#: Monte Carlo standard errors allowed on top of it.
ALLOWANCE = 3.0
#: Chains that hardly move would otherwise excuse any result.
LARGEST_ALLOWANCE = 0.5


@dataclass(frozen=True)
class Reference:
    mean: float
    sd: float
    #: The Monte Carlo standard error of the mean.
    error: float
    #: Half a unit in the last digit printed.
    rounding: float = 0.0


@dataclass
class Outcome:
    #: agree, disagree, refused, crashed, timeout or unchecked.
    status: str
    detail: str = ""
    seconds: float = 0.0
    first_draw: float | None = None


def compare(draws: Mapping[str, np.ndarray], references: Mapping[str, Reference]) -> Outcome:
    """Judge (chain, draw) arrays by element name, and describe the worst."""
    if not references:
        return Outcome("unchecked", "ran, but there are no results to compare with")
    if absent := [name for name in references if name not in draws]:
        return Outcome("disagree", f"no draws of {', '.join(absent[:5])}")
    scores = []
    for name, reference in references.items():
        mean = float(draws[name].mean())
        error = np.hypot(np.nan_to_num(mcse_mean(draws[name])), reference.error)
        # An indicator that the reference never saw change has no sd to measure by.
        sd = reference.sd or float(draws[name].std())
        allowed = TOLERANCE * sd + min(ALLOWANCE * error, LARGEST_ALLOWANCE * sd)
        allowed += reference.rounding + 1e-5 * abs(reference.mean) + 1e-12
        gap = abs(mean - reference.mean)
        detail = f"{name} {mean:.4g} against {reference.mean:.4g} ({gap / (sd or np.inf):.2f} sd)"
        scores.append((np.nan_to_num(gap / allowed, nan=np.inf), detail))
    worst, detail = max(scores)
    failed = sum(score > 1 for score, _ in scores)
    if worst > 1:
        return Outcome("disagree", f"{failed} of {len(scores)}; worst {detail}")
    return Outcome("agree", f"worst of {len(scores)}: {detail}")


def isolated(check: Callable[..., Outcome], limit: float, *arguments: Any) -> Outcome:
    """Run a check in a new process, so that nothing is cached and a crash or hang is contained."""
    context = multiprocessing.get_context("spawn")
    receiver, sender = context.Pipe(duplex=False)
    process = context.Process(target=_report, args=(sender, check, arguments))
    started = time.perf_counter()
    process.start()
    sender.close()
    try:
        outcome = receiver.recv() if receiver.poll(limit) else Outcome("timeout")
    except EOFError:
        process.join()
        outcome = Outcome("crashed", f"exit status {process.exitcode}")
    process.kill()
    process.join()
    outcome.seconds = time.perf_counter() - started
    return outcome


def _report(sender: Any, check: Callable[..., Outcome], arguments: tuple[Any, ...]) -> None:
    try:
        sender.send(check(*arguments))
    except midge.Error as error:
        sender.send(Outcome("refused", " ".join(str(error).split())[:300]))
    except Exception as error:
        import traceback

        frame = traceback.extract_tb(error.__traceback__)[-1]
        place = f"{Path(frame.filename).name}:{frame.lineno}"
        sender.send(Outcome("crashed", f"{type(error).__name__} at {place}: {error}"[:300]))


def command_line(description: str | None) -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(
        description=description, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("folder", type=Path)
    parser.add_argument("--only", default="", help="a regular expression for the names to run")
    parser.add_argument("--limit", type=float, default=120, help="seconds for each model")
    parser.add_argument("--seed", type=int, default=1)
    parser.add_argument("--method", default="auto")
    return parser


def print_row(name: str, outcome: Outcome, extra: str = "") -> None:
    print(
        f"{name:24} {outcome.status:9} {outcome.seconds:6.1f} s {extra}{outcome.detail}", flush=True
    )


def print_totals(outcomes: list[Outcome]) -> None:
    counts = Counter(outcome.status for outcome in outcomes).most_common()
    print(f"\nOf {len(outcomes)}: " + ", ".join(f"{n} {status}" for status, n in counts))
