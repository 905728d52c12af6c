"""The makings of a ready-made model: lines of BUGS text, data and names."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from typing import Any


@dataclass
class Recipe:
    """All that makes a ready-made model."""

    lines: list[str] = field(default_factory=list)
    data: dict[str, Any] = field(default_factory=dict)
    #: The nodes of the summary, and those that are kept beside them for predictions and plots.
    shown: list[str] = field(default_factory=list)
    kept: list[str] = field(default_factory=list)
    #: What to call elements, by their BUGS names.
    labels: dict[str, str] = field(default_factory=dict)
    notes: list[str] = field(default_factory=list)

    @property
    def text(self) -> str:
        return "\n".join(self.lines) + "\n"


def comment(text: str) -> str:
    """A user's words as a comment, which they cannot break out of."""
    return "# " + "".join(c if c.isprintable() else " " for c in text)


def loop(index: str, values: str | Sequence[int], body: Iterable[str]) -> list[str]:
    """Lines of a ``for`` loop over a range, or over listed numbers."""
    if not isinstance(values, str):
        is_range = values[-1] - values[0] + 1 == len(values)
        values = f"{values[0]}:{values[-1]}" if is_range else f"c({', '.join(map(str, values))})"
    return block(f"for ({index} in {values})", body)


def block(head: str, body: Iterable[str]) -> list[str]:
    return [f"{head} {{", *(f"  {line}".rstrip() for line in body), "}"]
