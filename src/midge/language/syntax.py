"""The syntax tree of a BUGS program. Equality ignores source positions."""

from __future__ import annotations

from dataclasses import dataclass, field
from typing import Literal

from midge.errors import Source, Span

Dialect = Literal["jags", "winbugs"]


@dataclass(frozen=True)
class Node:
    span: Span = field(compare=False, repr=False)


@dataclass(frozen=True)
class Number(Node):
    value: float


@dataclass(frozen=True)
class Name(Node):
    """``x`` (no subscripts) or ``x[i, ]``, where an empty subscript is None."""

    name: str
    subscripts: tuple[Expression | None, ...] | None = None


@dataclass(frozen=True)
class Call(Node):
    """A function or an operator.

    Operators are named by their symbol: ``+ - * / ^ %*% : < <= > >= == != && || !``.
    Unary minus is ``negate``, and ``**`` is ``^``.
    """

    function: str
    arguments: tuple[Expression, ...]


Expression = Number | Name | Call


@dataclass(frozen=True)
class Bounds(Node):
    """``T(lower, upper)``, which renormalises, or ``I(,)`` and ``C(,)``, which censor."""

    lower: Expression | None
    upper: Expression | None
    censors: bool


@dataclass(frozen=True)
class Stochastic(Node):
    target: Name
    distribution: Call
    bounds: Bounds | None = None


@dataclass(frozen=True)
class Deterministic(Node):
    """``target <- value``. A link on the left is already inverted around ``value``."""

    target: Name
    value: Expression


@dataclass(frozen=True)
class Loop(Node):
    counter: str
    values: Expression
    body: tuple[Statement, ...]


Statement = Stochastic | Deterministic | Loop


@dataclass(frozen=True)
class Program:
    source: Source = field(compare=False)
    declarations: tuple[Name, ...]
    data: tuple[Statement, ...]
    model: tuple[Statement, ...]
    #: The dialect that was asked for or that the text reveals; None if either would do.
    dialect: Dialect | None = field(default=None, compare=False)
