"""Non-centred effects and centred covariates."""

import numpy as np
import pymc as pm
import pytensor.tensor as pt


def build(data):
    centre = data.X.mean(axis=0)
    level, beta = pm.Flat("level"), pm.Normal("beta", 0, 10, shape=data.P)
    a = level + pm.Uniform("sigma", 0, 10, initval=1) * pm.Normal("z", shape=data.J)
    odds = a[data.group - 1] + pt.dot(data.X - centre, beta)
    pm.Potential("alpha_prior", -((level - pt.dot(centre, beta)) ** 2) / 200)
    pm.Potential("y", -pt.softplus(np.where(data.y, -1.0, 1.0) * odds).sum())
    return lambda draws, rng: {"alpha": draws.level - draws.beta @ centre}
