"""Data for five models of other shapes, which the engine was not tuned on."""

import numpy as np
from numpy.random import Generator

from suite.case import Values, case, logistic, memberships


@case("beta gamma size sigma", fresh={"N": 600, "J": 30})
def zero_inflated(rng: Generator, N: int, J: int) -> tuple[Values, Values]:
    x, site = rng.normal(size=N), memberships(rng, N, J)
    mean = np.exp(1.5 + 0.4 * x + rng.normal(0, 0.5, J)[site])
    y = rng.negative_binomial(3, 3 / (3 + mean)) * rng.binomial(1, logistic(0.8 - 0.6 * x))
    return {"N": N, "J": J, "x": x, "site": site + 1, "y": y}, {"present": np.ones(N)}


@case("nu lambda tau", fresh={"N": 300, "J": 6})
def factor_analysis(rng: Generator, N: int, J: int) -> tuple[Values, Values]:
    ability = rng.normal(size=(N, 1))
    y = rng.normal(5 + ability * np.linspace(0.5, 1.2, J), np.linspace(0.6, 1, J))
    return {"N": N, "J": J, "y": y}, {}


@case("alpha beta mu tau.x tau.w", fresh={"N": 400})
def measurement_error(rng: Generator, N: int) -> tuple[Values, Values]:
    x = rng.normal(1, 1, N)
    w = rng.normal(x[:, None], 0.7, (N, 2))
    return {"N": N, "w": w, "y": rng.binomial(1, logistic(-1.5 + x))}, {}


@case("sensitivity specificity prevalence", fresh={"N": 800})
def latent_class(rng: Generator, N: int) -> tuple[Values, Values]:
    population = rng.integers(2, size=N)
    ill = rng.binomial(1, np.array([0.15, 0.5])[population])[:, None]
    y = rng.binomial(1, np.where(ill, [0.9, 0.8, 0.7, 0.85], [0.1, 0.05, 0.03, 0.2]))
    return {"N": N, "population": population + 1, "y": y}, {}


@case("r K sigma", fresh={"T": 80})
def population_growth(rng: Generator, T: int) -> tuple[Values, Values]:
    level = [np.log(12)]
    for shock in rng.normal(0, 0.15, T - 1):
        level.append(level[-1] + 0.4 * (1 - np.exp(level[-1]) / 90) + shock)
    return {"T": T, "y": rng.poisson(np.exp(level))}, {}
