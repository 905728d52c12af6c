"""The labels are summed out."""

import numpy as np
import pymc as pm
import pytensor.tensor as pt


def build(data):
    # Starts near the quantiles, as the other samplers do.
    guess = np.quantile(data.y, np.linspace(0.2, 0.8, data.K))
    mu = pm.Normal("means", 0, 10, shape=data.K, initval=guess)
    tau, w = pm.Exponential("precisions", 1, shape=data.K), pm.Dirichlet("weights", data.ones)
    height = w * pt.sqrt(tau)
    parts = [height[k] * pt.exp(-tau[k] / 2 * (data.y - mu[k]) ** 2) for k in range(data.K)]
    pm.Potential("y", pt.log(pt.add(*parts)).sum())

    def derive(draws, rng):
        order = draws.means.argsort(axis=1)
        nodes = {"mu": draws.means, "tau": draws.precisions, "w": draws.weights}
        return {name: np.take_along_axis(values, order, 1) for name, values in nodes.items()}

    return derive
