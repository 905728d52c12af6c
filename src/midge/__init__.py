"""Bayesian analysis: BUGS/JAGS models compiled to native code, and exposure assessment."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from midge.errors import DataError, Error, ModelError, SamplingError, SettingError

if TYPE_CHECKING:
    from midge.loading import load, resume
    from midge.model import Model
    from midge.own import Density, Sampler
    from midge.posterior import Checkpoint, Posterior, compare

__all__ = [
    "Checkpoint",
    "DataError",
    "Density",
    "Error",
    "Model",
    "ModelError",
    "Posterior",
    "Sampler",
    "SamplingError",
    "SettingError",
    "compare",
    "load",
    "resume",
]

# Imported on first use, so that the command line answers without loading NumPy or LLVM.
_HOMES = {"Model": "midge.model", "Posterior": "midge.posterior"}
_HOMES |= {"Checkpoint": "midge.posterior", "compare": "midge.posterior"}
_HOMES |= {"load": "midge.loading", "resume": "midge.loading"}
_HOMES |= {"Density": "midge.own", "Sampler": "midge.own"}
_SUBPACKAGES = {"batch", "diagnostics", "exposure", "models", "own"}


def __getattr__(name: str) -> Any:
    if name in _SUBPACKAGES:
        return import_module(f"midge.{name}")
    if name in _HOMES:
        return getattr(import_module(_HOMES[name]), name)
    raise AttributeError(f"module 'midge' has no attribute {name!r}")
