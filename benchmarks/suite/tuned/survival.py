"""The censored times are integrated out, and the likelihood is reduced to sums."""

import numpy as np
import pymc as pm
import pytensor.tensor as pt


def build(data):
    event = 1 - data.censored
    design = np.column_stack([np.log(np.where(event, data.t, data.limit)), data.X])
    centre = design.mean(axis=0)
    level, shape = pm.Flat("level"), pm.Exponential("shape", 0.01, initval=1)
    slopes = pt.concatenate([shape[None], pm.Normal("beta", 0, np.sqrt(1000), shape=data.P)])
    pm.Potential("alpha_prior", -((level - pt.dot(centre, slopes)) ** 2) / 2000)
    events = event.sum() * (pt.log(shape) + level) + pt.dot(event @ (design - centre), slopes)
    pm.Potential("t", events - pt.exp(level + pt.dot(design - centre, slopes)).sum())
    return lambda draws, rng: {
        "alpha": draws.level - centre[0] * draws.shape - draws.beta @ centre[1:]
    }
