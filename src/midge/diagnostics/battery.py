"""Every diagnostic at once, as ``midge diagnose`` reports them."""

from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from midge.diagnostics import convergence, spectral
from midge.diagnostics.series import as_matrix

#: A larger correlation matrix is of no use to read; `cross_correlation` gives any size.
CORRELATION_LIMIT = 100


def classic(draws: ArrayLike, thin: int = 1) -> dict[str, Any]:
    """coda's diagnostics at their defaults, for draws of shape (chain, draw, element).

    Returns
    -------
    dict
        ``parameters``, a list with a dict for each element; ``multivariate_psrf``; and
        ``cross_correlation``, which is None past 100 elements.
    """
    matrix = as_matrix(draws)
    columns = {
        "time_series_se": spectral.time_series_se(matrix),
        "batch_se": spectral.batch_se(matrix),
        "hpd95": spectral.hpd_interval(matrix),
        "ess_spectral": spectral.ess_spectral(matrix),
        "autocorrelation_1_5_10_50": spectral.autocorrelation(matrix),
        **convergence.gelman_rubin(matrix),
        "geweke_z": convergence.geweke(matrix, thin=thin),
    }
    by_chain = {
        "heidelberger": convergence.heidelberger_welch(matrix),
        "raftery": convergence.raftery_lewis(matrix, thin=thin),
    }
    parameters = []
    for element in range(matrix.shape[2]):
        row = {key: column[element].tolist() for key, column in columns.items()}
        for test, results in by_chain.items():
            row[test] = [
                {key: _plain(key, values[element, chain]) for key, values in results.items()}
                for chain in range(len(matrix))
            ]
        parameters.append(row)
    small = matrix.shape[2] <= CORRELATION_LIMIT
    return {
        "parameters": parameters,
        "multivariate_psrf": convergence.multivariate_psrf(matrix),
        "cross_correlation": spectral.cross_correlation(matrix) if small else None,
    }


def _plain(key: str, value: float) -> bool | int | float | None:
    if not np.isfinite(value):
        return None
    if key in {"stationary", "halfwidth_ok"}:
        return bool(value)
    return int(value) if key in {"start", "burn_in", "total", "minimum"} else float(value)
