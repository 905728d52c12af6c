"""Non-centred effects; each trial's level is taken midway between its arms."""

import pymc as pm
import pytensor.tensor as pt


def build(data):
    level = pm.Flat("level", shape=data.N)
    half = (pm.Normal("d", 0, 100) + pm.Uniform("sigma", 0, 2) * pm.Normal("z", shape=data.N)) / 2
    control, treated = level - half, level + half
    pm.Potential("mu_prior", -(control**2).sum() / 2e4)
    pm.Potential("rc", (data.rc * control - data.nc * pt.softplus(control)).sum())
    pm.Potential("rt", (data.rt * treated - data.nt * pt.softplus(treated)).sum())
    return lambda draws, rng: {}
