"""The ready-made models, fitted through their public functions.

Their default priors are scaled to the response, so no truth can be drawn from them before there
are data. Each case gives priors of its own.
"""

from collections.abc import Callable
from dataclasses import replace
from typing import Any

import numpy as np

import midge
from calibration.cases import observe_y
from calibration.ranks import Case, CaseError, Values
from midge.errors import DataError
from midge.models import MODELS

_ROWS, _QUANTILE = 24, 0.25
_ROW = np.arange(_ROWS)
_TABLE = {
    "x": np.sin(_ROW),
    "g": [f"group {row % 4}" for row in _ROW],
    "trip": _ROW // 3,
    "east": _ROW % 5 + np.cos(_ROW) / 3,
    "north": _ROW // 5,
}
#: Stand-ins for the response, from which the text is first written.
_MEASUREMENTS, _COUNTS, _BINARY = 2 * np.cos(2 * _ROW), _ROW % 3 + 1, _ROW % 2
_SLOPES = {"coefficients": "dnorm(0, 1)"}
_NOISY = {**_SLOPES, "sigma": "dlnorm(0, 4)"}
_NORMAL_GAMMA = {"centre": 0, "weight": 0.2, "priors": {"tau": "dgamma(3, 3)"}}
_RATES = {"priors": {"rates": "dgamma(2, 0.5)"}}


def _case(
    name: str,
    stand_in: np.ndarray,
    formula: str = "y ~ x",
    observe: Callable[[Values, np.random.Generator], Values] = observe_y,
    **arguments: Any,
) -> Case:
    def make(data: Values) -> "midge.Model":
        return MODELS[name](formula, _TABLE | data, **arguments)

    def refit(prior: "midge.Model", data: Values) -> "midge.Model | None":
        try:
            model = make(data)
        except DataError:
            return None
        if model.source != prior.source:
            raise CaseError("The text depends on the response. Give all the priors.")
        return model

    return Case(lambda: make({"y": stand_in}), observe, {}, refit=refit)


def _asymmetric_laplace(truth: Values, rng: np.random.Generator) -> Values:
    above, below = rng.exponential(truth["sigma"], (2, _ROWS))
    return {"y": truth["mu"] + above / _QUANTILE - below / (1 - _QUANTILE)}


def _chosen_rows(truth: Values, rng: np.random.Generator) -> Values:
    return {"y": (truth["y"][_TABLE["trip"]] == _ROW % 3 + 1).astype(int)}


_ORDERED = {**_SLOPES, "first_cutpoint": "dnorm(-0.7, 4)", "gaps": "dgamma(6, 4)"}
_GROUPS = {**_SLOPES, "sd_g": "dexp(2)"}

CASES = {
    f"ready/{name}": case
    for name, case in {
        "linear": _case("linear", _MEASUREMENTS, priors=_NOISY),
        "linear_mixed": _case("linear", _MEASUREMENTS, "y ~ x + (x | g)", priors=_NOISY | _GROUPS),
        "robust": _case("robust", _MEASUREMENTS, priors=_NOISY),
        "censored": _case("censored", _MEASUREMENTS, lower=-1, upper=1.5, priors=_NOISY),
        "quantile": replace(
            _case(
                "quantile",
                _MEASUREMENTS,
                observe=_asymmetric_laplace,
                quantile=_QUANTILE,
                priors=_NOISY,
            ),
            read=("mu",),
        ),
        "logistic": _case("logistic", _BINARY, priors=_SLOPES),
        "logistic_mixed": _case("logistic", _BINARY, "y ~ x + (1 | g)", priors=_GROUPS),
        "probit": _case("probit", _BINARY, priors=_SLOPES),
        "ordered": _case("ordered", _COUNTS, levels=[1, 2, 3], priors=_ORDERED),
        "poisson": _case("poisson", _COUNTS, priors=_SLOPES),
        "negative_binomial": _case("negative_binomial", _COUNTS, priors=_SLOPES),
        "multinomial": _case("multinomial", _COUNTS, levels=[1, 2, 3], priors=_SLOPES),
        "choice": _case(
            "choice", 1 * (_COUNTS == 1), observe=_chosen_rows, situation="trip", priors=_SLOPES
        ),
        "spatial": _case(
            "spatial",
            _MEASUREMENTS,
            coordinates=["east", "north"],
            priors={**_NOISY, "field_sd": "dlnorm(0, 4)"},
        ),
        "mixture": replace(
            _case("mixture", _MEASUREMENTS, "y", **_NORMAL_GAMMA),
            ranked=("weights", "means", "sigma"),
        ),
        "changepoint_counts": _case("changepoint_counts", _COUNTS, "y", changes=2, **_RATES),
        "changepoint_unknown": replace(
            _case("changepoint_counts", _COUNTS, "y", changes="unknown", **_RATES),
            ranked=("changes", "changed"),
        ),
        "changepoint_means": _case("changepoint_means", _MEASUREMENTS, "y", **_NORMAL_GAMMA),
    }.items()
}
