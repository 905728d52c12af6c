"""Effects that sum to zero; their means are integrated out, and alpha is redrawn."""

import numpy as np
import pymc as pm
import pytensor.tensor as pt


def build(data):
    def spread(sigma_site, sigma_year):
        return sigma_site**2 / data.J + sigma_year**2 / data.K

    site, year = (pm.Uniform(name, 0, 5, initval=1) for name in ("sigma_site", "sigma_year"))
    u, v = pm.ZeroSumNormal("u", site, shape=data.J), pm.ZeroSumNormal("v", year, shape=data.K)
    level = pm.Normal("level", 0, pt.sqrt(1000 + spread(site, year)))
    beta = pm.Normal("beta", 0, np.sqrt(1000))
    log_rate = level + beta * data.x + u[data.site - 1] + v[data.year - 1]
    pm.Potential("y", (data.y * log_rate - data.effort * pt.exp(log_rate)).sum())

    def derive(draws, rng):
        share = 1000 / (1000 + spread(draws.sigma_site, draws.sigma_year))
        return {"alpha": rng.normal(share * draws.level, np.sqrt(1000 * (1 - share)))}

    return derive
