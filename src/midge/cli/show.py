"""Print a posterior, write the files that were asked for, and choose the exit status."""

import json
from collections.abc import Mapping
from typing import TYPE_CHECKING, Any

from midge.cli import DONE, UNRELIABLE
from midge.cli.options import Output

if TYPE_CHECKING:
    from midge.posterior import Posterior


def show(
    posterior: "Posterior", output: Output, extra: Mapping[str, Any] | None = None, text: str = ""
) -> int:
    """Show the result of a command, and return its exit status.

    Parameters
    ----------
    extra
        Keys to add to ``posterior.as_dict()``, or to replace in it.
    text
        More to print between the table and the verdict, unless the output is JSON.
    """
    from midge.posterior import tables

    result = posterior.as_dict(output.level) | tables.jsonable(extra or {})
    reliable = result["verdict"]["reliable"]
    if output.json:
        print_json(result)
    else:
        print("\n\n".join(filter(None, [tables.describe_results(result), text])))
        _emphasise(tables.describe_notes(result), "bold yellow")
        _emphasise(tables.describe_verdict(result), "green" if reliable else "bold red")
    return DONE if reliable else UNRELIABLE


def print_json(result: Mapping[str, Any]) -> None:
    """Print one object, with null for NaN and infinity."""
    from midge.posterior.tables import jsonable

    print(json.dumps(jsonable(result), indent=2))


def _emphasise(text: str, style: str) -> None:
    from rich.console import Console

    if text:
        Console().out("\n" + text, style=style, highlight=False)
