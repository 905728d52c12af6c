"""Finite discrete nodes that are independent given the rest, or that form Markov chains.

Either kind can be drawn exactly, all at once, or be summed out. Chains use the forward algorithm
and backward sampling, written as steps, so they are vectorised and differentiated like the model.
"""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import dataclass
from functools import reduce

import numpy as np

from midge.graph.dependents import terms_reading
from midge.graph.graph import Graph, cells_in
from midge.graph.nodes import Nodes
from midge.graph.ranges import Ranges
from midge.graph.schedule import schedule
from midge.ir.pieces import Assign, Piece, Terms
from midge.ir.reads import load, resolved
from midge.ir.tensor import Tensor
from midge.ir.workspace import Workspace
from midge.library import FUNCTIONS
from midge.native.arithmetic import frozen, maximum, real, select
from midge.native.expr import Expr, add_up, addends, as_expr, constant, substitute, walk
from midge.native.maths import exp, ilogit, log, log_add, require
from midge.samplers.update import Conditional, draws_from, replaced

# Up to here each value gets code of its own, in which what the value makes constant folds away.
_FEW_VALUES, _FEW_STATES = 8, 6
_MOST_ROWS, _MOST_CODE = 2_000_000, 2500


@dataclass(frozen=True)
class _Rows:
    """Terms whose every row reads the nodes ``earlier`` and ``later``, which may be the same."""

    terms: Terms
    earlier: np.ndarray
    later: np.ndarray


class _Table:
    """The log density as a function of the nodes' values."""

    def __init__(self, graph: Graph, nodes: Sequence[Nodes], values: range) -> None:
        self.space, self.values, self.cells = Workspace(graph.memory), values, cells_in(nodes)
        self.count, self.mask = len(self.cells), graph.mask(nodes)
        self._spare = graph.memory.new_cells(1)
        graph.memory.fix(self._spare, 0.0)
        self.number = np.full(graph.memory.size, -1, np.int32)
        self.number[self.cells] = np.arange(self.count)
        self.lowest, self.highest = (
            np.concatenate(
                [
                    (b if (b := n.bounds[side]).is_constant else real(values[-side])).column(n.rows)
                    for n in nodes
                ]
            )
            for side in (0, 1)
        )
        self.single: list[_Rows] = []
        self.paired: list[_Rows] = []

    def add(self, terms: Terms) -> bool:
        """Returns False if a row reads more than two of the nodes, or reads one at random."""
        reads = terms.reads_touching(self.mask)
        if any(read.op != "load" for read in reads):
            return False
        numbers = np.stack([self.number[read.args[0].column(terms.rows)] for read in reads])
        later = numbers.max(axis=0)
        earlier = np.where(numbers < 0, later, numbers).min(axis=0)
        for rows, kind in ((earlier == later, self.single), (earlier != later, self.paired)):
            kind += [_Rows(part, earlier[rows], later[rows]) for part in terms.where(rows)]
        return bool(((numbers < 0) | (numbers == later) | (numbers == earlier)).all())

    def at(
        self, rows: _Rows, earlier_value: np.ndarray | int, later_value: np.ndarray | int
    ) -> Expr:
        """A value outside a node's range is replaced by one inside; ``allowed`` rules it out."""
        terms, replacements = rows.terms, {}
        for read in terms.reads_touching(self.mask):
            cells = read.args[0].column(terms.rows)
            number = self.number[cells]
            value = np.where(number == rows.later, later_value, earlier_value)
            inside = constant(np.clip(value, self.lowest[number], self.highest[number]))
            others = self.space.read(np.where(number < 0, cells, self._spare[0]))
            replacements[read] = select(constant(number < 0), others, inside)
        return resolved(substitute(terms.exprs, replacements), self.space.memory)[0]

    def allowed(self, value: np.ndarray | int, node: np.ndarray | slice = slice(None)) -> Expr:
        return require(constant((self.lowest[node] <= value) & (value <= self.highest[node])))

    def log_weight(self, value: int) -> Expr:
        sums = [
            self.space.sums_by(rows.later, self.at(rows, value, value), self.count)
            for rows in self.single
        ]
        return _possible(add_up(sums) + self.allowed(value))

    def log_weights(self) -> Tensor:
        """All the values of all the nodes as rows of one table."""
        size, values, sums = len(self.values), np.array(self.values), []
        for rows in self.single:
            row, position = np.divmod(np.arange(rows.terms.rows * size), size)
            copies = _Rows(rows.terms.take(row), rows.later[row], rows.later[row])
            value = self.at(copies, values[position], values[position])
            sums.append(
                self.space.sums_by(copies.later * size + position, value, self.count * size)
            )
        node, position = np.divmod(np.arange(self.count * size), size)
        elements = self.space.stored(
            _possible(add_up(sums) + self.allowed(values[position], node)), len(node)
        )
        return Tensor(
            self.space,
            self.count,
            np.full((self.count, 1), size),
            elements,
            constant(np.arange(self.count)),
        )

    def transition(self, earlier: int, later: int) -> Expr:
        return add_up(
            self.space.sums_by(rows.later, self.at(rows, earlier, later), self.count)
            for rows in self.paired
        )

    def choose(self, nodes: np.ndarray, uniform: np.ndarray, weights: Sequence[Expr]) -> Assign:
        threshold = load(uniform[nodes]) * add_up(weights)
        running = as_expr(0.0)
        value = real(self.values[0])
        for weight in weights[:-1]:
            running += weight
            value += running <= threshold
        return Assign(self.cells[nodes], (value,))


def _possible(log_weight: Expr) -> Expr:
    """NaN, from an invalid parameter, counts as impossible."""
    return select(log_weight > -math.inf, log_weight, -math.inf)


def _relative(log_weights: Sequence[Expr]) -> tuple[Expr, list[Expr]]:
    """The greatest, and each as a share of it. What is impossible passes no gradient."""
    top = frozen(reduce(maximum, log_weights))
    return top, [select(value > -math.inf, exp(value - top), 0.0) for value in log_weights]


def _exponential(log_probability: Expr) -> Expr:
    """exp of a sum of logarithms, without taking them."""
    product, rest = as_expr(1.0), []
    for addend in addends(log_probability):
        negated = addend.op == "negate"
        inner = addend.args[0] if negated else addend
        if inner.op == "log":
            product = product / inner.args[0] if negated else product * inner.args[0]
        elif inner.op == "softplus" and negated:
            product *= ilogit(-inner.args[0])
        elif addend.op == "require":
            product = select(addend.args[0], product, 0.0)
        else:
            rest.append(addend)
    return product * exp(add_up(rest))


def finite_conditional(graph: Graph, nodes: Sequence[Nodes], ranges: Ranges) -> Conditional | None:
    cells, mask = cells_in(nodes), graph.mask(nodes)
    low, high, _ = ranges.of_cells(cells)
    if not 0 <= high - low < _MOST_ROWS or any(step.reads_touching(mask) for step in graph.steps):
        return None
    terms, values = terms_reading(graph.terms, mask), range(int(low), int(high) + 1)
    table = _Table(graph, nodes, values)
    if not all(table.add(part) for part in terms):
        return None
    code, rows = sum(len(walk(part.exprs)) for part in terms), sum(part.rows for part in terms)
    if table.paired:
        found = (
            _chains(table)
            if len(values) <= _FEW_STATES and code * len(values) ** 2 < 2 * _MOST_CODE
            else None
        )
    elif len(values) <= _FEW_VALUES:
        found = _few_values(table) if code * len(values) < _MOST_CODE else None
    else:
        found = _many_values(table) if rows * len(values) < _MOST_ROWS else None
    if found is None:
        return None
    log_sum, steps, draws = found

    def integrate() -> Graph:
        return replaced(graph, cells, mask, steps, [Terms(cells, (log_sum,), observed=True)])

    bound_others = any(
        other.reads_touching(mask)
        for other in (n.with_exprs(n.bounds) for n in graph.without(cells).nodes)
    )
    label = (
        "forward filtering and backward sampling" if table.paired else "enumeration, all at once"
    )
    order = schedule([*table.space.steps, *draws], graph.memory)
    return Conditional(label, cells, order, None if bound_others else integrate, is_leaf=True)


_Found = tuple[Expr, list, list[Piece]]


def _uniforms(table: _Table) -> Nodes:
    return draws_from("dunif", table.space.memory.new_cells(table.count), 0.0, 1.0)


def _few_values(table: _Table) -> _Found:
    log_weights = [table.log_weight(value) for value in table.values]
    top, weights = _relative(log_weights)
    log_sum = log_add(*log_weights) if len(weights) == 2 else top + log(add_up(weights))
    uniform = _uniforms(table)
    return (
        log_sum,
        list(table.space.steps),
        [uniform, table.choose(np.arange(table.count), uniform.cells, weights)],
    )


def _many_values(table: _Table) -> _Found:
    space, log_weights = table.space, table.log_weights()
    top = frozen(FUNCTIONS["max"].apply(log_weights))  # type: ignore[arg-type]
    weights = (log_weights - top).map(lambda value: select(value > -math.inf, exp(value), 0.0))
    log_sum, steps = top + log(weights.sum()), list(space.steps)
    position = draws_from("dcat", space.memory.new_cells(table.count), weights.as_vector())
    return (
        log_sum,
        steps,
        [position, Assign(table.cells, (load(position.cells) + (table.values[0] - 1.0),))],
    )


def _chains(table: _Table) -> _Found | None:
    space, count, states = table.space, table.count, table.values
    before, after = np.full(count, -1), np.full(count, -1)
    for rows in table.paired:
        before[rows.later], after[rows.earlier] = rows.earlier, rows.later
    if any(
        (before[rows.later] != rows.earlier).any() or (after[rows.earlier] != rows.later).any()
        for rows in table.paired
    ):
        return None
    first, later = np.flatnonzero(before < 0), np.flatnonzero(before >= 0)
    last, earlier = np.flatnonzero(after < 0), np.flatnonzero(after >= 0)

    scale, weights = _relative([table.log_weight(state) for state in states])
    log_moves = [table.transition(j, k).take(later) for j in states for k in states]
    if all(
        table.mask[rows.terms.cells].all() for rows in table.paired
    ):  # probabilities, so they cannot overflow
        moves = [_exponential(value) for value in log_moves]
    else:
        top, moves = _relative([_possible(value) for value in log_moves])
        scale += select(constant(before >= 0), top.take(np.cumsum(before >= 0) - 1), 0.0)
    weights = [space.stored(weight, count) for weight in weights]
    moves = [space.stored(move, len(later)) for move in moves]
    size, filtered = len(states), [space.memory.new_cells(count) for _ in states]
    previous = [load(cells[before[later]]) for cells in filtered]
    for k, cells in enumerate(filtered):
        space.assign(cells[first], weights[k].take(first))
        arriving = add_up(previous[j] * moves[j * size + k] for j in range(size))
        space.assign(cells[later], weights[k].take(later) * arriving * (1 / add_up(previous)))
    log_sum = scale + log(add_up(load(cells) for cells in filtered))

    uniform, move_of = _uniforms(table), np.searchsorted(later, after[earlier])
    following, smoothed = load(table.cells[after[earlier]]), []
    for j, cells in enumerate(filtered):
        onward = add_up(
            select(following.equals(state), moves[j * size + k].take(move_of), 0.0)
            for k, state in enumerate(states)
        )
        smoothed.append(load(cells[earlier]) * onward)
    ends = table.choose(last, uniform.cells, [load(cells[last]) for cells in filtered])
    return (
        log_sum,
        list(space.steps),
        [uniform, ends, table.choose(earlier, uniform.cells, smoothed)],
    )
