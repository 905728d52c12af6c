"""Simulated chains whose health is known, for calibrating the verdict."""

import numpy as np
from scipy.signal import lfilter

FAULTS = ("stuck", "drifting", "separated")


def autoregression(random, shape, correlation):
    """Stationary AR(1) chains of unit variance, as (chain, draw, element)."""
    noise = random.normal(size=shape)
    noise[:, 1:] *= np.sqrt(1 - correlation**2)
    return lfilter([1], [1, -correlation], noise, axis=1)


def good_run(random, elements=None):
    """2 to 4 chains with an ESS of at least 600, and the oddities that healthy models have."""
    chains, length = random.integers(2, 5), random.choice([1000, 2000])
    slowest = (chains * length - 600) / (chains * length + 600)
    shape = (chains, length, elements or random.choice([1, 3, 10, 30]))
    draws = autoregression(random, shape, random.uniform(-0.3, slowest))
    latent = autoregression(random, (chains, length, 5), random.uniform(0, slowest))
    oddities = [
        np.full((chains, length), 0.1),
        latent[..., 0] > 3,
        latent[..., 1] > 0.5,
        np.exp(3 * latent[..., 2]),
        np.where(latent[..., 3] > 1, latent[..., 4], 0),
    ]
    return np.dstack([draws, *(series for series in oddities if random.random() < 0.5)])


def faulty_run(random, fault, elements=None):
    """A good run whose first element has a fault."""
    draws = good_run(random, elements)
    series, length = draws[:, :, 0], draws.shape[1]
    time, chain = np.linspace(0, 1, length), random.integers(len(draws))
    variety = random.integers(3)
    if fault == "stuck":
        size = int(length * [1, random.uniform(0.3, 0.9), random.uniform(0.1, 0.3)][variety])
        first = random.integers(length - size + 1)
        series[chain, first : first + size] = series[chain, first]
    elif fault == "drifting" and variety == 0:
        series += random.uniform(1, 3) * time
    elif fault == "drifting" and variety == 1:
        series += random.uniform(3, 10) * np.exp(-time / random.uniform(0.05, 0.2))
    elif fault == "drifting":
        series[:] = random.normal(size=series.shape).cumsum(axis=1)
    elif variety:
        series[chain] += random.uniform(*[(0.5, 1), (1, 5)][variety - 1])
    else:
        series[chain] *= random.uniform(2, 5)
    return draws
