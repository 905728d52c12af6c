"""Diagnostics of posterior draws, on plain arrays of shape (chain, draw, ...)."""

from midge.diagnostics.ranks import ess_bulk, ess_tail, mcse_mean, rhat, summarize
from midge.diagnostics.verdict import Verdict, judge, judge_weights
from midge.diagnostics.weights import pareto_k, psis

__all__ = [
    "Verdict",
    "ess_bulk",
    "ess_tail",
    "judge",
    "judge_weights",
    "mcse_mean",
    "pareto_k",
    "psis",
    "rhat",
    "summarize",
]
