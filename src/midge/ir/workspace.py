"""Collects the steps that compute intermediate values, folding those that are constant."""

import numpy as np

from midge.errors import Span
from midge.ir import segments
from midge.ir.memory import Memory
from midge.ir.pieces import Assign, Step
from midge.ir.reads import load, resolved
from midge.native.expr import Expr, walk


class Workspace:
    def __init__(self, memory: Memory) -> None:
        self.memory = memory
        self.steps: list[Step] = []
        #: The statement being lowered, which new steps are blamed on.
        self.span: Span | None = None
        self._simplexes: list[tuple[np.ndarray, np.ndarray]] = []

    def read(self, cells: np.ndarray) -> Expr:
        return resolved([load(cells)], self.memory)[0]

    def add(self, step: Step) -> None:
        """Record a step, or run it now if all that it reads is constant."""
        memory = self.memory
        if all(memory.known[cells].all() for cells in step.cells_read) and _reads_state_only(step):
            step.run([memory.values])
            memory.known[step.cells] = True
        elif step.count:
            self.steps.append(step)

    def assign(self, cells: np.ndarray, value: Expr) -> None:
        self.add(Assign(cells, (value,), span=self.span))

    def store(self, value: Expr, rows: int) -> np.ndarray:
        """New cells that hold the value."""
        cells = self.memory.new_cells(rows)
        self.assign(cells, value)
        return cells

    def note_simplexes(self, cells: np.ndarray, sizes: np.ndarray) -> None:
        self._simplexes.append((cells, sizes))

    def are_simplexes(self, cells: np.ndarray, sizes: np.ndarray) -> bool:
        """Whether each segment of ``cells`` is a whole node that is known to sum to one."""
        matched = np.zeros(len(sizes), bool)
        for node_cells, node_sizes in self._simplexes:
            firsts = cells[segments.starts_of(sizes)], node_cells[segments.starts_of(node_sizes)]
            mine, theirs = segments.join(*firsts)
            if np.array_equal(
                cells[segments.members(sizes, mine)],
                node_cells[segments.members(node_sizes, theirs)],
            ):
                matched[mine] = True
        return bool(matched.all())


def _reads_state_only(step: Step) -> bool:
    return not any(expr.op == "load" and expr.value for expr in walk(step.exprs))
