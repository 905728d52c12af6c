"""Data for the models with latent discrete or censored nodes."""

import numpy as np
from numpy.random import Generator

from suite.case import Values, case, covariates, logistic


@case("mu tau w", small={"N": 300}, large={"N": 2000})
def mixture(rng: Generator, N: int) -> tuple[Values, Values]:
    z = rng.choice(3, N, p=[0.3, 0.45, 0.25])
    y = rng.normal(np.array([-4, 0, 4.5])[z], np.array([0.9, 1, 1.2])[z])
    return {"N": N, "K": 3, "y": y, "ones": np.ones(3)}, {"mu0": np.quantile(y, [0.2, 0.5, 0.8])}


@case("mu stay tau", small={"T": 200}, large={"T": 2000})
def hidden_markov(rng: Generator, T: int) -> tuple[Values, Values]:
    moves = rng.choice(3, T, p=[0.88, 0.08, 0.04])
    y = rng.normal(np.array([-2.0, 0, 2.5])[np.cumsum(moves) % 3], 0.8)
    # The starting values fix the labels, which do not switch with this much data.
    mu = np.quantile(y, [0.15, 0.5, 0.85])
    inits = {"mu": mu, "z": abs(y[:, None] - mu).argmin(axis=1) + 1}
    return {"T": T, "K": 3, "y": y, "ones": np.ones(3)}, inits


@case("phi p", small={"N": 150, "T": 6}, large={"N": 1200, "T": 10})
def capture_recapture(rng: Generator, N: int, T: int) -> tuple[Values, Values]:
    first = np.sort(rng.integers(T - 1, size=N))[:, None]
    later = np.arange(T) > first
    alive = np.cumprod(~later | (rng.random((N, T)) < rng.uniform(0.6, 0.85, T)), axis=1)
    y = later * alive * rng.binomial(1, 0.45, (N, T)) + (np.arange(T) == first)
    return {"N": N, "T": T, "y": y, "first": first[:, 0] + 1}, {"z": np.where(later, 1, np.nan)}


@case("alpha beta occupied", small={"N": 150, "J": 3}, large={"N": 1500, "J": 4})
def occupancy(rng: Generator, N: int, J: int) -> tuple[Values, Values]:
    forest, wind = rng.normal(size=N), rng.normal(size=(N, J))
    z = rng.binomial(1, logistic(0.2 + forest))
    y = rng.binomial(z[:, None], logistic(-0.4 - 0.8 * wind))
    return {"N": N, "J": J, "y": y, "forest": forest, "wind": wind}, {"z": y.max(axis=1)}


@case("alpha beta total", small={"S": 60, "J": 3}, large={"S": 500, "J": 3})
def latent_counts(rng: Generator, S: int, J: int) -> tuple[Values, Values]:
    forest, wind = rng.normal(size=S), rng.normal(size=(S, J))
    y = rng.binomial(rng.poisson(np.exp(1.3 + 0.5 * forest))[:, None], logistic(0.1 - 0.8 * wind))
    return {"S": S, "J": J, "y": y, "forest": forest, "wind": wind}, {"N": y.max(axis=1) + 1}


@case("alpha beta shape", small={"N": 150}, large={"N": 1500})
def survival(rng: Generator, N: int) -> tuple[Values, Values]:
    X = np.column_stack([rng.integers(2, size=N), covariates(rng, N, 2)])
    t = (rng.exponential(size=N) / np.exp(-2.5 + X @ [-0.6, 0.4, 0.2])) ** (1 / 1.4)
    limit = rng.uniform(2, 10, N)
    censored = t > limit
    data = {"N": N, "P": 3, "X": X, "limit": limit, "censored": censored.astype(int)}
    inits = {"t": np.where(censored, limit + 1, np.nan), "shape": 1.0}
    return {**data, "t": np.where(censored, np.nan, t)}, inits
