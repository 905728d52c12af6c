"""One normal cdf of the signed predictor, with the covariates made orthogonal."""

import numpy as np
import pymc as pm
import pytensor.tensor as pt


def build(data):
    design = (2 * data.y - 1)[:, None] * np.column_stack([np.ones(data.N), data.X])
    Q, R = np.linalg.qr(design)
    back = np.linalg.inv(R) * np.sqrt(data.N)
    theta = pm.Flat("theta", shape=data.P + 1)
    pm.Potential("prior", -(pt.dot(back, theta) ** 2).sum() / 200)
    pm.Potential("y", pt.log(pt.erfc(pt.dot(-Q * np.sqrt(data.N / 2), theta))).sum())
    return lambda draws, rng: {"alpha": draws.theta @ back[0], "beta": draws.theta @ back[1:].T}
