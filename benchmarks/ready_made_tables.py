"""Simulated tables for the ready-made models, with the truth behind them."""

import numpy as np
import pandas as pd

PREDICTORS = "x1 + x2 + x3 + x4 + x5"
COEFFICIENTS = {"Intercept": 0.5, "x1": 0.8, "x2": -0.5, "x3": 0.3, "x4": 0.0, "x5": -0.2}
SLOPES = {name: value for name, value in COEFFICIENTS.items() if name != "Intercept"}


def regressions(rows: int = 1000, seed: int = 1) -> pd.DataFrame:
    """Five predictors, and a response of each kind."""
    rng = np.random.default_rng(seed)
    x = rng.normal(size=(rows, 5))
    eta = 0.5 + x @ list(SLOPES.values())
    utilities = np.column_stack([0 * eta, eta, -eta]) + rng.gumbel(size=(rows, 3))
    # Each run of four rows is one choice among four alternatives.
    appeal = (eta + rng.gumbel(size=rows)).reshape(-1, 4)
    return pd.DataFrame(x, columns=list(SLOPES)).assign(
        normal=eta + 1.5 * rng.normal(size=rows),
        heavy=eta + 1.5 * rng.standard_t(3, rows),
        tobit=np.maximum(eta + 1.5 * rng.normal(size=rows), 0),
        logit=1 * (eta + rng.logistic(size=rows) > 0),
        probit=1 * (eta + rng.normal(size=rows) > 0),
        cloglog=1 * (eta + rng.gumbel(size=rows) > 0),
        successes=rng.binomial(6, 1 / (1 + np.exp(-eta))),
        count=rng.poisson(np.exp(eta)),
        spread=rng.negative_binomial(2, 2 / (2 + np.exp(eta))),
        grade=1 + np.digitize(eta + rng.normal(size=rows), [-0.5, 0.5, 1.5]),
        rank=1 + np.digitize(eta + rng.logistic(size=rows), [-0.5, 0.5, 1.5]),
        kind=1 + utilities.argmax(axis=1),
        situation=np.arange(rows) // 4,
        chosen=1 * (appeal == appeal.max(axis=1, keepdims=True)).ravel(),
    )


def groups(count: int = 50, size: int = 20, seed: int = 1) -> pd.DataFrame:
    """Intercepts and slopes about 0.5 and 0.8, with sds 1 and 0.7 and correlation 0.5."""
    rng = np.random.default_rng(seed)
    group, x = np.repeat(np.arange(count), size), rng.normal(size=count * size)
    own = rng.multivariate_normal([0.5, 0.8], [[1, 0.35], [0.35, 0.49]], count)[group]
    eta = own[:, 0] + own[:, 1] * x
    binary = 1 * (eta + rng.logistic(size=len(x)) > 0)
    return pd.DataFrame({"g": group, "x": x, "y": eta + rng.normal(size=len(x)), "binary": binary})


def clusters(rows: int = 500, seed: int = 1) -> pd.DataFrame:
    """Shares 0.6 and 0.4, about (0, 0) with sd 1 and about (4, 1) with sd 0.7."""
    rng = np.random.default_rng(seed)
    second = rng.random((rows, 1)) < 0.4
    points = np.where(second, 0.7, 1) * rng.normal(size=(rows, 2)) + second * np.array([4, 1])
    return pd.DataFrame(points, columns=["a", "b"])


def steps(rows: int = 150, seed: int = 1) -> pd.DataFrame:
    """Changes after a third and two thirds of the rows: means 0, 3, 1 and rates 2, 9, 4."""
    rng, third = np.random.default_rng(seed), np.arange(rows) * 3 // rows
    level = np.array([0, 3, 1])[third] + rng.normal(size=rows)
    return pd.DataFrame({"level": level, "count": rng.poisson(np.array([2, 9, 4])[third])})


def sites(rows: int = 100, seed: int = 1) -> pd.DataFrame:
    """y = 1 + 0.8 x, a field with sd 1.2 and range 0.2, and noise with sd 0.5."""
    rng = np.random.default_rng(seed)
    places, x = rng.random((rows, 2)), rng.normal(size=rows)
    distances = np.linalg.norm(places[:, None] - places, axis=2)
    field = 1.2 * np.linalg.cholesky(np.exp(-distances / 0.2)) @ rng.normal(size=rows)
    y = 1 + 0.8 * x + field + 0.5 * rng.normal(size=rows)
    return pd.DataFrame({"east": places[:, 0], "north": places[:, 1], "x": x, "y": y})
