"""Data for the models of series in time."""

from pathlib import Path

import numpy as np
from numpy.random import Generator

from suite.case import CASES, Case, Values, case

NEAR_VOLUME, FAR_VOLUME = 0.001 * np.pi, 3.8


def _autoregression(rng: Generator, length: int, rho: float, sd: float) -> np.ndarray:
    x = rng.normal(0, sd, length)
    x[0] /= np.sqrt(1 - rho**2)
    for t in range(1, length):
        x[t] += rho * x[t - 1]
    return x


@case("mu rho sigma.state sigma.obs", small={"T": 150}, large={"T": 1500})
def state_space(rng: Generator, T: int) -> tuple[Values, Values]:
    return {"T": T, "y": rng.normal(3 + _autoregression(rng, T, 0.9, 0.4), 0.8)}, {}


@case("mu phi sigma", small={"T": 200}, large={"T": 800})
def volatility(rng: Generator, T: int) -> tuple[Values, Values]:
    return {"T": T, "y": rng.normal(0, np.exp((_autoregression(rng, T, 0.93, 0.35) - 0.5) / 2))}, {}


@case("rate k", small={"T": 110}, large={"T": 600})
def change_point(rng: Generator, T: int) -> tuple[Values, Values]:
    y = rng.poisson(np.where(np.arange(T) < 0.4 * T, 3, 1.5))
    return {"T": T, "y": y, "ones": np.ones(T)}, {}


@case("beta Q G tau_near tau_far tau_near_far", small={"N": 100}, large={"N": 1000})
def two_zone(rng: Generator, N: int) -> tuple[Values, Values]:
    beta, Q, G = 5, 13.8, 351.54
    time, steady = np.linspace(4 / N, 4, N), np.array([G / Q + G / beta, G / Q])
    flows = np.array([[-beta, beta], [beta, -beta - Q]]) / [[NEAR_VOLUME], [FAR_VOLUME]]
    rates, modes = np.linalg.eig(flows)
    level = steady - (np.exp(np.outer(time, rates)) * np.linalg.solve(modes, steady)) @ modes.T
    errors = rng.normal(size=(N, 2)) @ [[1, 0.5], [0, 0.6]]
    return _two_zone_data(time, np.log(level) + errors), {}


def _two_zone_data(time: np.ndarray, logs: np.ndarray) -> Values:
    volumes = {"VN": NEAR_VOLUME, "VF": FAR_VOLUME}
    return {"N": len(time), "time": time, "y": logs, "S": 10 * np.eye(2), **volumes}


def two_zone_readings(path: Path) -> Case:
    """The same room and priors, with the columns time, near and far of a CSV file."""

    def read(rng: Generator) -> tuple[Values, Values]:
        table = np.loadtxt(path, delimiter=",", skiprows=1)
        return _two_zone_data(table[:, 0], np.log(table[:, 1:])), {}

    return Case("two_zone", CASES["two_zone/small"].scored, read, {})
