"""The exact analyses, against the prior times the likelihood on a grid."""

import numpy as np
import pytest
from scipy import stats

import midge
from midge import models

Y = np.array([2.1, 3.4, 1.7, 4.0, 2.9, 3.3, 2.2, 3.8])


def assert_matches(exact, name, grid, density):
    weights = density / density.sum()
    mean, row = weights @ grid, exact.summary(0.9).loc[name]
    assert row["mean"] == pytest.approx(mean, rel=1e-3)
    assert row["sd"] == pytest.approx(np.sqrt(weights @ (grid - mean) ** 2), rel=3e-3)
    low, high = exact.interval(0.9, name)
    assert weights[(low < grid) & (grid < high)].sum() == pytest.approx(0.9, abs=0.01)
    assert exact.probability(above=low, below=high, name=name) == pytest.approx(0.9)


def test_beta_binomial():
    p = np.linspace(0, 1, 5001)
    density = stats.beta.pdf(p, 2, 3) * stats.binom.pmf(3, 10, p) * stats.binom.pmf(1, 4, p)
    assert_matches(models.beta_binomial([3, 1], [10, 4], (2, 3)), "proportion", p, density)


@pytest.mark.parametrize("prior", [None, (2, 0.5)])
def test_gamma_poisson(prior):
    rate = np.linspace(1e-6, 20, 20_001)
    density = stats.gamma.pdf(rate, 2, scale=2) if prior else rate**-0.5
    density *= stats.poisson.pmf(3, 2 * rate) * stats.poisson.pmf(1, 0.5 * rate)
    assert_matches(models.gamma_poisson([3, 1], [2, 0.5], prior), "rate", rate, density)


def test_normal_with_a_known_sd():
    mean = np.linspace(-2, 8, 10_001)
    density = stats.norm.pdf(mean, 1, 0.7) * stats.norm.pdf(Y[:, None], mean, 2).prod(axis=0)
    assert_matches(models.normal(Y, sd=2, prior=(1, 0.7)), "mean", mean, density)


@pytest.mark.parametrize("prior", [None, (1, 2, 3, 4)])
def test_normal(prior):
    means, sds = np.linspace(-3, 9, 1201), np.linspace(0.1, 12, 1201)
    mean, sd = np.meshgrid(means, sds)
    density = sd**-9 * np.exp(-sum((y - mean) ** 2 for y in Y) / (2 * sd**2))
    if prior:
        density *= (
            stats.norm.pdf(mean, 1, sd / 2**0.5) * stats.gamma.pdf(sd**-2, 3, scale=1 / 4) / sd**2
        )
    assert_matches(models.normal(Y, prior=prior), "mean", means, density.sum(axis=0))
    assert_matches(models.normal(Y, prior=prior), "sd", sds, density.sum(axis=1))


def test_moments_that_do_not_exist_are_not_numbers():
    assert models.normal([1, 2]).summary()[["mean", "sd"]].isna().all(axis=None)


def test_dirichlet_multinomial():
    grid = np.linspace(0, 1, 1001)
    a, b = np.meshgrid(grid, grid)
    density = a ** (5 + 1) * b ** (2 + 0) * np.maximum(1 - a - b, 0) ** (3 + 2)
    exact = models.dirichlet_multinomial({"a": 5, "b": 2, "c": 3}, prior=[2, 1, 3])
    assert_matches(exact, "a", grid, density.sum(axis=0))
    assert_matches(exact, "b", grid, density.sum(axis=1))
    assert [axes.get_title() for axes in exact.plot().axes] == ["a", "b", "c"]


def test_a_far_tail_keeps_its_digits():
    assert models.beta_binomial(0, 99).probability(above=0.5) == pytest.approx(
        0.5**100, abs=0, rel=1e-9
    )


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: models.beta_binomial(980, 437), "more than there were trials"),
        (lambda: models.beta_binomial(0.4, 10), "must be counts"),
        (lambda: models.beta_binomial(4, 10, (0, 1)), "above 0"),
        (lambda: models.gamma_poisson([1, np.nan]), "missing or infinite at place 2"),
        (lambda: models.gamma_poisson([1, 2, 3], [1, 2]), "one number or 3"),
        (lambda: models.normal([2, 2]), "two different values"),
        (lambda: models.normal([1, 2], prior=(0, 1)), "centre, weight, shape, rate"),
        (lambda: models.normal([1, 2]).interval(95), "level"),
        (lambda: models.dirichlet_multinomial([3]), "two categories"),
    ],
)
def test_bad_input(call, message):
    with pytest.raises(midge.Error, match=message):
        call()
