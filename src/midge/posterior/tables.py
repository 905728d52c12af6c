"""Results as JSON values, and as text for a terminal."""

import math
import textwrap
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from midge.diagnostics import Verdict

_WIDTH = 100
_HEADINGS = {"mcse_mean": "mcse", "ess_bulk": "ESS bulk", "ess_tail": "ESS tail", "rhat": "R-hat"}


def jsonable(value: Any) -> Any:
    """Plain Python values, with None for the numbers that JSON lacks."""
    if isinstance(value, float):
        return float(value) if math.isfinite(value) else None
    if isinstance(value, np.ndarray | np.generic):
        return jsonable(value.tolist())
    if isinstance(value, Mapping):
        return {key: jsonable(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [jsonable(item) for item in value]
    return value


def by_name(names: Sequence[str], columns: Mapping[str, np.ndarray]) -> dict[str, dict[str, Any]]:
    """Columns turned into one JSON object for each name."""
    rows = zip(*map(jsonable, columns.values()), strict=True)
    return {n: dict(zip(columns, row, strict=True)) for n, row in zip(names, rows, strict=False)}


def number(value: Any, digits: int = 4) -> str:
    if isinstance(value, bool):
        return "yes" if value else "no"
    if value is None or value != value:
        return "-"
    if isinstance(value, float) and not 10 ** (digits - 1) <= abs(value) < 1e9:
        return f"{value:.{digits}g}"
    return f"{value:.0f}" if isinstance(value, float) else str(value)


def heading(key: str) -> str:
    if key[:1] == "q" and key[1:].isdecimal():
        return f"{float('0.' + key[1:]) * 100:.10g}%"
    return _HEADINGS.get(key, key.replace("_", " "))


def cells(rows: Mapping[str, Mapping[str, Any]]) -> list[list[str]]:
    """A row of headings, then a row of text for each name."""
    keys = list(next(iter(rows.values()), {}))
    table = [["", *map(heading, keys)]]
    for name, row in rows.items():
        # Means and quantiles get enough digits to show their spread.
        centre, sd = row.get("mean"), row.get("sd")
        ratio = abs(centre) / sd if centre and sd else 1
        digits = max(4, int(math.log10(min(max(ratio, 1), 1e9))) + 3)
        table.append([name, *(_cell(key, row.get(key), digits) for key in keys)])
    return table


def _cell(key: str, value: Any, digits: int) -> str:
    if value is not None and key.startswith("ess"):
        return f"{value:.0f}"
    if value is not None and key.startswith(("rhat", "psrf")) and value < 100:
        return f"{value:.3f}"
    return number(value, {"mcse_mean": 2, "sd": 4}.get(key, digits))


def table(rows: Mapping[str, Mapping[str, Any]]) -> str:
    """Aligned columns, a row for each name."""
    lines = cells(rows)
    first, *widths = (max(map(len, column)) for column in zip(*lines, strict=True))
    return "\n".join(
        "  ".join([name.ljust(first), *map(str.rjust, rest, widths)]) for name, *rest in lines
    )


def describe_run(result: Mapping[str, Any]) -> str:
    chains = "1 chain" if result["chains"] == 1 else f"{result['chains']} chains"
    settings = [
        f"{label} {result[key]}"
        for key, label in {"method": "method", "warmup": "warm-up", "seed": "seed"}.items()
        if result[key] or (key == "seed" and result[key] == 0)
    ]
    thin = [f"thinned by {result['thin']}"] if result["thin"] > 1 else []
    return ", ".join([f"{chains} of {result['draws']:,} draws", *thin, *settings])


def describe_figures(result: Mapping[str, Any]) -> list[str]:
    """A line of DIC and a line of sampler statistics, where there are any."""
    lines = []
    if result.get("DIC") is not None:
        line = "Mean deviance {mean_deviance:.2f}, pD {pD:.2f}, DIC {DIC:.2f}".format_map(result)
        by_variance = result.get("pD_method") == "variance"
        lines.append(line + (" (pD is half the variance of the deviance)" if by_variance else ""))
    figures = [
        f"{heading(key)} {number(value)}".replace(" ess", " ESS").replace("pareto", "Pareto")
        for key, value in result["statistics"].items()
        if not isinstance(value, list | dict)
    ]
    return [*lines, "Sampler: " + ", ".join(figures)] if figures else lines


def wrap(text: str) -> str:
    return "\n".join(
        textwrap.fill(line, _WIDTH, subsequent_indent="  ", break_on_hyphens=False)
        for line in text.splitlines()
    )


def describe_results(result: Mapping[str, Any]) -> str:
    """The run, the table and the figures of ``Posterior.as_dict``."""
    parts = [describe_run(result), table(result["parameters"])]
    return "\n\n".join(filter(None, [*parts, wrap("\n".join(describe_figures(result)))]))


def describe_notes(result: Mapping[str, Any]) -> str:
    return wrap("\n".join(f"NOTE: {note}" for note in result["notes"]))


def describe_verdict(result: Mapping[str, Any]) -> str:
    return wrap(str(Verdict(result["verdict"]["reasons"])))
