"""Occupancy is summed out, and the number of occupied sites is redrawn."""

import numpy as np
import pymc as pm
import pytensor.tensor as pt


def build(data):
    seen = data.y.any(axis=1)
    alpha, beta = (pm.Normal(name, 0, np.sqrt(10), shape=2) for name in ("alpha", "beta"))
    missed = pt.softplus(alpha[0] + alpha[1] * data.wind[~seen]).sum(axis=1)
    sign = 1.0 - 2 * data.y[seen].ravel()
    pm.Potential(
        "y",
        pt.softplus(beta[0] + beta[1] * data.forest[~seen] - missed).sum()
        + (seen.sum() * beta[0] + beta[1] * data.forest[seen].sum())
        - pt.softplus(beta[0] + beta[1] * data.forest).sum()
        - pt.softplus(sign * (alpha[0] + alpha[1] * data.wind[seen].ravel())).sum(),
    )

    def derive(draws, rng):
        a, b = draws.alpha.T[:, :, None, None], draws.beta.T[:, :, None]
        missed = np.logaddexp(0, a[0] + a[1] * data.wind[~seen]).sum(axis=2)
        odds = b[0] + b[1] * data.forest[~seen] - missed
        return {"occupied": seen.sum() + (rng.logistic(size=odds.shape) < odds).sum(axis=1)}

    return derive
