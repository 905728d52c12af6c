"""Tries plain Gibbs sampling, which is the quickest plan when its chains mix well."""

from __future__ import annotations

from midge.errors import SamplingError
from midge.graph.build import Structure
from midge.graph.graph import cells_in
from midge.inference.chains import Chains, CompiledPlan
from midge.inference.control import Settings
from midge.inference.derivation import Monitors, from_sampled
from midge.inference.lengths import rough_ess
from midge.samplers.options import NutsOptions, PlanOptions
from midge.samplers.plan import conjugate_plan

_CHAINS, _MOST_ROWS, _MOST_WATCHED, _WORK = 4, 100_000, 200, 3_000_000
# Sweeps for each effective draw up to which Gibbs wins: among many unknowns, and among few.
_SLOWEST, _SLOWEST_OF_FEW, _FEW = 12.0, 4.0, 12


def quick_gibbs(structure: Structure, options: PlanOptions) -> CompiledPlan | None:
    """The trial has a seed of its own, so the plan depends on the model and the data alone."""
    if not (options.exact and options.integrate) or options.updates:
        return None
    if sum(terms.rows for terms in structure.graph.terms) > _MOST_ROWS:
        return None
    plan = conjugate_plan(structure)
    if plan is None:
        return None
    compiled, cells = CompiledPlan(plan), cells_in(plan.reduction.graph.nodes)
    arrays = structure.memory.arrays
    names = sorted(structure.names_of(cells), key=lambda name: arrays[name].size)
    watched = [name for name in names if arrays[name].size <= _MOST_WATCHED] or names[:1]
    monitors = Monitors(structure, watched)
    draws = min(max(_WORK // compiled.rows_per_sweep, 400), 3000)
    settings = Settings("gibbs", NutsOptions(), _CHAINS, 200, 1, 0, [{}] * _CHAINS, 1, False)
    try:
        run = Chains(compiled, settings, monitors, from_sampled(plan.reduction, monitors))
        run.advance(draws)
    except SamplingError:
        return None
    if run.interrupted:
        raise KeyboardInterrupt
    slowest = _SLOWEST if len(cells) > _FEW else _SLOWEST_OF_FEW
    return compiled if rough_ess(run.rows) * slowest > _CHAINS * draws else None
