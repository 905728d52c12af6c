"""Exposure assessment: from an instrument's file to a decision."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from midge.exposure.fit import Fit
    from midge.exposure.instrument import read_log
    from midge.exposure.prediction import Prediction
    from midge.exposure.samples import PersonalSamples
    from midge.exposure.samples_result import Judgement
    from midge.exposure.scenario import Scenario, example, load, template

__all__ = [
    "Fit",
    "Judgement",
    "PersonalSamples",
    "Prediction",
    "Scenario",
    "example",
    "load",
    "read_log",
    "template",
]

# Imported on first use, so that reading a file does not load the engine.
_HOMES = {
    **dict.fromkeys(["Scenario", "example", "load", "template"], "scenario"),
    "Fit": "fit",
    "Judgement": "samples_result",
    "PersonalSamples": "samples",
    "read_log": "instrument",
    "Prediction": "prediction",
}


def __getattr__(name: str) -> Any:
    if name in _HOMES:
        return getattr(import_module(f"{__name__}.{_HOMES[name]}"), name)
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
