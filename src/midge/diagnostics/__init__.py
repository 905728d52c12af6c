"""Diagnostics of posterior draws, on plain arrays of shape (chain, draw, ...)."""

from midge.diagnostics.battery import classic
from midge.diagnostics.convergence import (
    gelman_rubin,
    geweke,
    heidelberger_welch,
    multivariate_psrf,
    raftery_lewis,
)
from midge.diagnostics.criteria import Criterion, loo, waic
from midge.diagnostics.evidence import Evidence, log_evidence
from midge.diagnostics.ranks import ess_bulk, ess_tail, mcse_mean, rhat, summarize
from midge.diagnostics.spectral import (
    autocorrelation,
    batch_se,
    cross_correlation,
    ess_spectral,
    hpd_interval,
    time_series_se,
)
from midge.diagnostics.verdict import Verdict, judge, judge_weights
from midge.diagnostics.weights import pareto_k, psis

__all__ = [
    "Criterion",
    "Evidence",
    "Verdict",
    "autocorrelation",
    "batch_se",
    "classic",
    "cross_correlation",
    "ess_bulk",
    "ess_spectral",
    "ess_tail",
    "gelman_rubin",
    "geweke",
    "heidelberger_welch",
    "hpd_interval",
    "judge",
    "judge_weights",
    "log_evidence",
    "loo",
    "mcse_mean",
    "multivariate_psrf",
    "pareto_k",
    "psis",
    "raftery_lewis",
    "rhat",
    "summarize",
    "time_series_se",
    "waic",
]
