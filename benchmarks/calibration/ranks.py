"""Simulation-based calibration (Talts and others, 2018): the rank of a truth in its posterior.

If the truth is drawn from the prior and the data from the truth, that rank is uniform.
"""

from collections import defaultdict
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import AbstractContextManager, nullcontext
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from scipy import stats

import midge
from midge.formats import element_names

Values = dict[str, Any]
#: Draws that a truth is ranked among, spread over all chains so as to be nearly independent.
RANKED = 39


@dataclass(frozen=True)
class Case:
    #: Makes the model, with stand-ins for the observations or without them.
    model: Callable[[], "midge.Model"]
    #: The data, from one draw of every stochastic node.
    observe: Callable[[Values, np.random.Generator], Values]
    #: For each node, words that the plan must use of it.
    expected: Mapping[str, str]
    #: The method and its options, as ``Model.plan`` takes them.
    options: Values = field(default_factory=dict)
    #: ``draws`` and ``thin``.
    lengths: Values = field(default_factory=dict)
    #: The model with those data, or None if it refuses them.
    refit: Callable[["midge.Model", Values], "midge.Model | None"] = midge.Model.with_data
    #: The nodes that ``observe`` reads beside the unknowns.
    read: tuple[str, ...] = ("y",)
    #: The nodes to rank, where the unknowns are not identified.
    ranked: tuple[str, ...] = ()
    #: For an update that warm-up may or may not choose: whether a fit used it. Most fits must.
    was_chosen: Callable[["midge.Posterior"], bool] = lambda posterior: True
    #: Plants a bug in the engine for the length of the case.
    bug: Callable[[], AbstractContextManager] = nullcontext


class CaseError(Exception):
    """The case does not test what it is meant to."""


def _wrong_plan(plan: Any, expected: Mapping[str, str]) -> str:
    for node, words in expected.items():
        if not any(words in label and node in _names_in(nodes) for nodes, label in plan.rows):
            return f"{node} should have '{words}', but the plan is {plan.rows}"
    return ""


def _names_in(description: str) -> list[str]:
    return [word.strip(",").partition("[")[0] for word in description.split()]


def uniform_ranks(values: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """The rank of the first row among the rest, with ties and gaps filled at random: on (0, 1)."""
    # Equal values may have been computed in different ways.
    with np.errstate(over="ignore"):
        values = values.astype(np.float32)
    below, equal = (values < values[0]).sum(axis=0), (values == values[0]).sum(axis=0)
    return (below + equal * rng.random(below.shape)) / len(values)


def _quantities(model: "midge.Model", nodes: Values, ranked: Sequence[str]) -> Values:
    """Every element, and the log likelihood, which exposes a sampler that ignores the data."""
    found = {}
    for name in ranked or nodes:
        values = nodes[name]
        columns = values.reshape(len(values), -1, order="F").T
        found |= zip(element_names(name, values.shape[1:]), columns, strict=True)
    unknowns = {name: nodes[name] for name in model.unknowns}
    terms = [part.reshape(RANKED + 1, -1) for part in model.log_likelihood(unknowns).values()]
    found["log likelihood"] = np.nansum(np.hstack(terms), axis=1)
    return {name: values for name, values in found.items() if not np.isnan(values[0])}


def _simulated(
    case: Case, fits: int, rng: np.random.Generator
) -> Iterator[tuple[Values, "midge.Model"]]:
    """Truths, each with the model of its data.

    Data that are refused, or get another plan, are passed over. A choice that depends on the data
    alone biases no rank.
    """
    prior, spare, made, last_reason = case.model(), 3, 0, ""
    names = [*prior.unknowns, *case.read, *case.ranked]
    truths = prior.simulate(names, draws=spare * fits, seed=int(rng.integers(2**32)))
    for draw in range(spare * fits):
        truth = {name: values[draw] for name, values in truths.items()}
        model = case.refit(prior, case.observe(truth, rng))
        reason = _wrong_plan(model.plan(**case.options), case.expected) if model else "refused"
        last_reason = reason or last_reason
        if not reason:
            yield truth, model
            if (made := made + 1) == fits:
                return
    raise CaseError(f"Only {made} of {spare * fits} data sets could be used: {last_reason}")


def simulate_ranks(case: Case, fits: int, seed: int) -> tuple[dict[str, np.ndarray], set[str]]:
    """The ranks of each quantity over all the fits, and the kinds of update that were used."""
    rng = np.random.default_rng(seed)
    ranks, used, chosen = defaultdict(list), set(), 0
    with case.bug():
        for truth, model in _simulated(case, fits, rng):
            used |= {type(update).__name__ for update in model.plan(**case.options).updates}
            names = list(dict.fromkeys([*model.unknowns, *case.ranked]))
            settings = {"seed": int(rng.integers(2**32)), **case.lengths, **case.options}
            posterior = model.sample(names, threads=1, progress=False, **settings)
            chosen += case.was_chosen(posterior)
            nodes = {}
            for name in names:
                draws = np.concatenate(posterior[name])
                spread = np.linspace(0, len(draws) - 1, RANKED).astype(int)
                nodes[name] = np.concatenate([truth[name][None], draws[spread]])
            quantities = _quantities(model, nodes, case.ranked)
            found = uniform_ranks(np.column_stack(list(quantities.values())), rng)
            for name, rank in zip(quantities, found, strict=True):
                ranks[name].append(rank)
    if chosen < fits / 2:
        raise CaseError(f"Warm-up chose the update in only {chosen} of {fits} fits.")
    return {name: np.array(values) for name, values in ranks.items()}, used


def departure(ranks: Mapping[str, np.ndarray]) -> tuple[float, str]:
    """The smallest p-value, multiplied by the number of tests, and what it found."""
    findings = []
    for name, values in ranks.items():
        scores = stats.norm.ppf(values)
        shift, squares = scores.mean() * len(scores) ** 0.5, stats.chi2(len(scores))
        narrow, wide = squares.sf(scores @ scores), squares.cdf(scores @ scores)
        findings += [
            (2 * stats.norm.sf(abs(shift)), f"{name} too {'low' if shift > 0 else 'high'}"),
            (2 * min(narrow, wide), f"{name} too {'narrow' if narrow < wide else 'wide'}"),
            (stats.kstest(values, "uniform").pvalue, f"{name} misshapen"),
        ]
    p, finding = min(findings)
    return min(1.0, float(p) * len(findings)), finding
