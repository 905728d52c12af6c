"""Walks syntax trees without recursion, and writes expressions back as text."""

from collections.abc import Iterator

from midge.language.syntax import (
    Bounds,
    Call,
    Deterministic,
    Expression,
    Loop,
    Name,
    Node,
    Number,
    Program,
    Stochastic,
)


def children(node: Node) -> list[Node]:
    parts: tuple[Node | None, ...] = ()
    if isinstance(node, Name):
        parts = node.subscripts or ()
    elif isinstance(node, Call):
        parts = node.arguments
    elif isinstance(node, Deterministic):
        parts = (node.target, node.value)
    elif isinstance(node, Stochastic):
        parts = (node.target, node.distribution, node.bounds)
    elif isinstance(node, Bounds):
        parts = (node.lower, node.upper)
    elif isinstance(node, Loop):
        parts = (node.values, *node.body)
    return [part for part in parts if part is not None]


def walk(program: Program) -> Iterator[tuple[Node, Node | None, int]]:
    """Every node in the order of the text, with its parent and its depth (1 at the top)."""
    top = (*program.declarations, *program.data, *program.model)
    pending: list[tuple[Node, Node | None, int]] = [(node, None, 1) for node in reversed(top)]
    while pending:
        node, _, depth = visit = pending.pop()
        yield visit
        pending.extend((child, node, depth + 1) for child in reversed(children(node)))


def variable_names(program: Program) -> set[str]:
    """The names that the program reads or defines, apart from its loop counters."""
    names = set()
    loops: list[tuple[str, int]] = []
    for node, _, depth in walk(program):
        while loops and loops[-1][1] >= depth:
            loops.pop()
        if isinstance(node, Loop):
            loops.append((node.counter, depth))
        elif isinstance(node, Name) and all(node.name != counter for counter, _ in loops):
            names.add(node.name)
    return names


def censored_names(program: Program) -> set[str]:
    """The names that have ``C(,)`` or ``I(,)``, or that a ``dinterval`` is about."""
    names, subjects = set(), set()
    for node, parent, _ in walk(program):
        if isinstance(node, Stochastic) and node.bounds and node.bounds.censors:
            names.add(node.target.name)
        elif isinstance(node, Call) and node.function == "dinterval":
            subjects.add(id(node.arguments[0]))
        if id(node) in subjects or (isinstance(parent, Call) and id(parent) in subjects):
            subjects.add(id(node))
            names |= {node.name} if isinstance(node, Name) else set()
    return names


def is_operator(node: Node | None) -> bool:
    return isinstance(node, Call) and (node.function == "negate" or not node.function[0].isalpha())


def spell(expression: Expression | None) -> str:
    """The expression as text, with brackets round every operand that has an operator."""
    if expression is None:
        return ""
    if isinstance(expression, Number):
        return f"{expression.value:.15g}"
    if isinstance(expression, Name):
        if expression.subscripts is None:
            return expression.name
        return f"{expression.name}[{', '.join(map(spell, expression.subscripts))}]"
    function = expression.function
    if not is_operator(expression):
        return f"{function}({', '.join(map(spell, expression.arguments))})"
    operands = [f"({spell(x)})" if is_operator(x) else spell(x) for x in expression.arguments]
    if len(operands) == 1:
        return ("-" if function == "negate" else function) + operands[0]
    return (function if function in ":^" else f" {function} ").join(operands)
