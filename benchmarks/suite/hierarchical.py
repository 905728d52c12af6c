"""Data for the regressions and the models with continuous random effects."""

import numpy as np
from numpy.random import Generator

from suite.case import Values, case, covariates, logistic, memberships


@case(
    "alpha beta sigma sigma.class sigma.school",
    small={"N": 300, "J": 40, "K": 10},
    large={"N": 4000, "J": 300, "K": 50},
)
def linear_nested(rng: Generator, N: int, J: int, K: int) -> tuple[Values, Values]:
    group, school, X = memberships(rng, N, J), memberships(rng, J, K), covariates(rng, N, 3)
    effect = rng.normal(rng.normal(50, 3, K)[school], 2.5)
    y = rng.normal(effect[group] + X @ [2, -1, 0.5], 6)
    sizes = {"N": N, "J": J, "K": K, "P": 3}
    return {**sizes, "y": y, "X": X, "class": group + 1, "school": school + 1}, {}


@case(
    "alpha beta tau tau.u tau.v",
    small={"N": 300, "J": 20, "K": 15},
    large={"N": 5000, "J": 200, "K": 80},
)
def linear_crossed(rng: Generator, N: int, J: int, K: int) -> tuple[Values, Values]:
    subject, item = memberships(rng, N, J), rng.permutation(memberships(rng, N, K))
    x = rng.integers(2, size=N)
    y = rng.normal(6 + 0.1 * x + rng.normal(0, 0.3, J)[subject] + rng.normal(0, 0.2, K)[item], 0.4)
    return {"N": N, "J": J, "K": K, "y": y, "x": x, "subject": subject + 1, "item": item + 1}, {}


@case("alpha beta sigma", small={"N": 300, "J": 20}, large={"N": 3000, "J": 200})
def logistic_mixed(rng: Generator, N: int, J: int) -> tuple[Values, Values]:
    group, X = memberships(rng, N, J), covariates(rng, N, 3)
    y = rng.binomial(1, logistic(rng.normal(-0.7, 0.8, J)[group] + X @ [0.8, -0.5, 0.2]))
    return {"N": N, "J": J, "P": 3, "y": y, "X": X, "group": group + 1}, {}


@case("alpha beta sigma.site sigma.year", small={"J": 20, "K": 10}, large={"J": 100, "K": 25})
def poisson_crossed(rng: Generator, J: int, K: int) -> tuple[Values, Values]:
    site, year = np.divmod(np.arange(J * K), K)
    x, effort = rng.normal(size=J * K), rng.uniform(0.5, 2, J * K)
    effects = rng.normal(0, 0.7, J)[site] + rng.normal(0, 0.3, K)[year]
    y = rng.poisson(effort * np.exp(0.8 + 0.3 * x + effects))
    sizes = {"N": J * K, "J": J, "K": K}
    return {**sizes, "y": y, "x": x, "effort": effort, "site": site + 1, "year": year + 1}, {}


@case("alpha beta", small={"N": 200, "P": 4}, large={"N": 3000, "P": 10})
def probit(rng: Generator, N: int, P: int) -> tuple[Values, Values]:
    X = covariates(rng, N, P)
    y = rng.normal(-0.4 + X @ np.linspace(-0.4, 0.6, P)) > 0
    return {"N": N, "P": P, "y": y.astype(int), "X": X}, {}


@case("a b mu.b sigma.b", small={"N": 100, "J": 8}, large={"N": 300, "J": 15})
def item_response(rng: Generator, N: int, J: int) -> tuple[Values, Values]:
    chance = logistic(rng.lognormal(0.1, 0.3, J) * (rng.normal(size=(N, 1)) - rng.normal(size=J)))
    return {"N": N, "J": J, "y": rng.binomial(1, chance)}, {}


@case("d sigma", small={"N": 15}, large={"N": 200})
def meta_analysis(rng: Generator, N: int) -> tuple[Values, Values]:
    nc, baseline = rng.integers(40, 300, N), rng.normal(-1.5, 0.5, N)
    nt = nc + rng.integers(-5, 6, N)
    rc = rng.binomial(nc, logistic(baseline))
    rt = rng.binomial(nt, logistic(baseline + rng.normal(-0.3, 0.2, N)))
    return {"N": N, "nc": nc, "nt": nt, "rc": rc, "rt": rt}, {}


@case("mu sd.intercept sd.slope rho tau", small={"N": 30, "T": 5}, large={"N": 500, "T": 6})
def random_slopes(rng: Generator, N: int, T: int) -> tuple[Values, Values]:
    b = rng.normal(size=(N, 2)) @ [[2, 0.3], [0, 0.6]] + [10, 1.5]
    y = rng.normal(b[:, :1] + b[:, 1:] * np.arange(T), 1.5)
    return {"N": N, "T": T, "y": y, "time": np.arange(T), "R": np.eye(2)}, {}


@case("alpha beta tau rho", small={"side": 6}, large={"side": 10})
def spatial_car(rng: Generator, side: int) -> tuple[Values, Values]:
    N = side * side
    row, column = np.divmod(np.arange(N), side)
    W = (abs(row - row[:, None]) + abs(column - column[:, None]) == 1).astype(float)
    D = np.diag(W.sum(axis=1))
    phi = np.linalg.solve(np.linalg.cholesky(3 * (D - 0.9 * W)).T, rng.normal(size=N))
    x, E = rng.normal(size=N), rng.uniform(5, 30, N)
    y = rng.poisson(E * np.exp(0.1 + 0.25 * x + phi))
    return {"N": N, "y": y, "x": x, "E": E, "W": W, "D": D, "zero": np.zeros(N)}, {}


@case("mu omega tau", small={"N": 12}, large={"N": 100})
def pharmacokinetics(rng: Generator, N: int) -> tuple[Values, Values]:
    time, dose = np.array([0.25, 0.5, 1, 2, 4, 6, 9, 12, 24]), rng.uniform(250, 350, N)
    theta = rng.normal(np.log([2.8, 32, 1.5]), [0.3, 0.2, 0.5], (N, 3))
    clearance, volume, ka = np.exp(theta).T[:, :, None]
    ke = clearance / volume
    level = dose[:, None] * ka / (volume * (ka - ke)) * (np.exp(-ke * time) - np.exp(-ka * time))
    y, guess = rng.lognormal(np.log(level), 0.15), np.array([1.0, 3.5, 0.5])
    data = {"N": N, "T": len(time), "y": y, "time": time, "dose": dose, "guess": guess}
    return data, {"mu": guess, "theta": np.tile(guess, (N, 1)), "omega": np.full(3, 0.3)}
