"""A batch of exposure scenarios."""

import os
from collections.abc import Iterable, Mapping
from concurrent.futures import Executor
from functools import partial
from typing import TYPE_CHECKING, Any

from midge.batch.fits import by_name, portable, summarise
from midge.batch.jobs import Progress, run_jobs
from midge.diagnostics.series import check_probability
from midge.errors import SettingError
from midge.formats.text import read_bytes
from midge.posterior.files import PathLike

if TYPE_CHECKING:
    import pandas as pd

    from midge.exposure import Scenario


def fit_scenarios(
    scenarios: Any,
    measurements: Mapping[Any, Any] | Iterable[Any] | None = None,
    *,
    seed: int = 0,
    level: float = 0.95,
    dic: bool = False,
    out: PathLike | None = None,
    executor: Executor | None = None,
    workers: int | None = None,
    progress: Progress | bool | None = None,
    **settings: Any,
) -> "pd.DataFrame":
    """Fit many exposure scenarios, or predict from the priors of those without measurements.

    Parameters
    ----------
    scenarios
        Files or `Scenario` objects, by name or in a list.
    measurements
        Files or tables of readings. With these, `scenarios` is one scenario, fitted to each.

    The other parameters and the table are those of `fit_model`. The table also has rows for
    what each scenario asks to be predicted.
    """
    check_probability("level", level)
    if measurements is None:
        jobs = {name: partial(_read, each) for name, each in by_name(scenarios, out).items()}
    elif isinstance(scenarios, list | tuple | Mapping):
        raise SettingError("Many files of measurements go with one scenario, not with a list.")
    else:
        named = by_name(measurements, out)
        jobs = {name: partial(_read, scenarios, each) for name, each in named.items()}
    work = partial(_fit_scenario, level=level, dic=dic, **portable(settings))
    return run_jobs(jobs, work, seed, out, executor, workers, progress, _contents)


def _read(scenario: Any, measurements: Any = None) -> "Scenario":
    from midge.exposure import Scenario, load

    if isinstance(scenario, str | os.PathLike):
        return load(scenario, measurements)
    if not isinstance(scenario, Scenario):
        raise SettingError(f"Expected a file or a Scenario, not a {type(scenario).__name__}.")
    return scenario if measurements is None else scenario.with_measurements(measurements)


def _contents(scenario: "Scenario") -> list[Any]:
    return [scenario.settings, *map(read_bytes, scenario.files)]


def _fit_scenario(
    scenario: "Scenario", seed: int, *, level: float, dic: bool, **settings: Any
) -> dict[str, Any]:
    if scenario.has_measurements:
        result = summarise(scenario.fit, seed, level, dic, **settings)
    else:
        result = scenario.predict(seed=seed, **settings).as_dict(level)
    # The table has no conclusion, so what qualifies its exceedances goes with the notes.
    cases = [result, *result.get("what_if", [])]
    doubts = dict.fromkeys(doubt for case in cases for doubt in case.get("doubts", []))
    result["notes"] = [*result["notes"], *doubts]
    return result | {"parameters": result.get("parameters", {}) | prediction_rows(result)}


def prediction_rows(result: Mapping[str, Any]) -> dict[str, dict[str, Any]]:
    """The predictions in a scenario's ``as_dict``, as named rows of figures."""
    rows = dict(result.get("worker", {}))
    for case in result.get("what_if", []):
        rows |= {f"{case['name']}: {name}": row for name, row in case["worker"].items()}
    for row in result.get("at", []):
        rows |= {f"{zone} at {row['time']:g}": row[zone] for zone in ("near", "far")}
    for row in result.get("averages", []):
        span = f"from {row['start']:g} to {row['end']:g}"
        rows |= {f"{zone} {span}": row[zone] for zone in ("near", "far")}
    return rows | {f"twa {name}": row for name, row in result.get("between_days", {}).items()}
