"""The measure of a sampler, and how far two samplers' posteriors are apart."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import NamedTuple

import numpy as np
from suites import Outcome

from midge.diagnostics import summarize
from midge.formats.names import element_names, split_element_name

#: (chain, draw) arrays by element name.
Draws = dict[str, np.ndarray]
#: Below this, the estimates of ESS and of standard errors are rough.
USABLE_ESS = 100


class Estimate(NamedTuple):
    mean: float
    mean_error: float
    sd: float
    sd_error: float
    ess: float


@dataclass
class Measurement(Outcome):
    """A sampler's result on one problem; its status is "done" if there is one."""

    #: CPU seconds of warm-up and sampling, summed over chains.
    cpu: float = 0.0
    #: CPU seconds before that.
    compile: float = 0.0
    estimates: dict[str, Estimate] = field(default_factory=dict)
    #: Elements that a slower variant of the sampler estimated better.
    second_opinions: dict[str, Estimate] = field(default_factory=dict)

    @property
    def slowest(self) -> str:
        return min(self.estimates, key=lambda name: self.estimates[name].ess)

    @property
    def ess(self) -> float:
        return self.estimates[self.slowest].ess

    @property
    def efficiency(self) -> float:
        return self.ess / self.cpu

    @property
    def is_rough(self) -> bool:
        return self.ess < USABLE_ESS


class RivalError(Exception):
    """Another program failed; the argument is what it printed."""

    @property
    def measurement(self) -> Measurement:
        return Measurement("failed", " ".join(str(self).split())[-300:])


def best(variants: Sequence[Measurement]) -> Measurement:
    """The most efficient, or the first failure if none finished."""
    done = [variant for variant in variants if variant.status == "done"]
    fastest = max(done, key=lambda variant: variant.efficiency, default=variants[0])
    better = {
        name: other
        for variant in done
        for name, other in variant.estimates.items()
        if other.ess > max(fastest.estimates.get(name, other).ess, USABLE_ESS)
    }
    return replace(fastest, second_opinions=better)


def elements(nodes: Mapping[str, np.ndarray]) -> Draws:
    """Split (chain, draw, *shape) arrays."""
    draws = {}
    for name, values in nodes.items():
        columns = values.reshape(*values.shape[:2], -1, order="F")
        for column, element in enumerate(element_names(name, values.shape[2:])):
            draws[element] = columns[:, :, column]
    return draws


def node_names(scored: Sequence[str]) -> list[str]:
    return list(dict.fromkeys(split_element_name(name)[0] for name in scored))


def estimate(draws: Draws, scored: Sequence[str]) -> dict[str, Estimate]:
    """Summarise the scored elements, but for holes and constants."""
    names = [
        name
        for name, values in draws.items()
        if (name in scored or split_element_name(name)[0] in scored)
        and np.isfinite(values).all()
        and np.ptp(values) > 1e-12 * abs(values).max()
    ]
    if not names:
        return {}
    values = np.stack([draws[name] for name in names], axis=-1)
    first = summarize(values)
    second = summarize((values - first["mean"]) ** 2)
    sd = np.sqrt(second["mean"])
    # Chains that each stand still have no ESS estimate.
    ess = np.nan_to_num(first["ess_bulk"], nan=1)
    errors = np.nan_to_num([first["mcse_mean"], second["mcse_mean"] / (2 * sd)], nan=np.inf)
    rows = np.column_stack([first["mean"], errors[0], sd, errors[1], ess]).tolist()
    return {name: Estimate(*row) for name, row in zip(names, rows, strict=True)}


def pool(runs: Sequence[Measurement]) -> Measurement:
    """Independent runs of one sampler, as one."""
    estimates = {}
    for name in runs[0].estimates:
        rows = np.array([run.estimates[name] for run in runs if name in run.estimates])
        mean, mean_error, sd, sd_error, ess = rows.T
        errors = [float(np.linalg.norm(error)) / len(rows) for error in (mean_error, sd_error)]
        estimates[name] = Estimate(
            float(mean.mean()), errors[0], float(sd.mean()), errors[1], float(ess.sum())
        )
    cpu = sum(run.cpu for run in runs)
    return Measurement(
        "done", runs[0].detail, cpu=cpu, compile=runs[0].compile, estimates=estimates
    )


def _gap(name: str, a: Estimate, b: Estimate) -> tuple[float, str]:
    return max(
        (float(abs(x - y) / error), f"{what} of {name} {x:.4g} against {y:.4g}")
        for what, x, y, error in (
            ("mean", a.mean, b.mean, np.hypot(a.mean_error, b.mean_error)),
            ("sd", a.sd, b.sd, np.hypot(a.sd_error, b.sd_error)),
        )
    )


def distance(ours: Measurement, theirs: Measurement) -> tuple[float, str]:
    """The largest gap in a mean or sd, in Monte Carlo standard errors, and where it is."""
    gaps = []
    for name in ours.estimates.keys() | theirs.estimates.keys():
        a, b = ours.estimates.get(name), theirs.estimates.get(name)
        if a is None or b is None:
            # One run may never see a rare event that the other does.
            seen = a or b
            rare = (
                seen is not None
                and seen.sd < 0.1
                and seen.sd**2 >= 0.9 * seen.mean * (1 - seen.mean) > 0
            )
            gaps.append((0.0 if rare else np.inf, f"{name} varies in only one"))
            continue
        gaps.append(min(_gap(name, a, other) for other in (b, theirs.second_opinions.get(name, b))))
    return max(gaps)
