"""Diagnostics on awkward arrays, against plain reference computations and exact answers."""

import numpy as np
import pytest
from diagnostics.simulated_runs import autoregression
from hypothesis import given, settings
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays
from pytest import approx
from scipy import stats

import midge
from midge import diagnostics
from midge.diagnostics import ranks

shapes = st.tuples(st.integers(1, 3), st.integers(1, 40), st.integers(1, 3))
quick = settings(max_examples=60, derandomize=True, deadline=None, database=None)


@quick
@given(arrays(float, shapes, elements=st.floats()))
@pytest.mark.filterwarnings("error")
def test_any_array_is_diagnosed_without_error_or_warning(draws):
    assert diagnostics.summarize(draws)["mean"].shape == draws.shape[2:]
    assert len(diagnostics.classic(draws)["parameters"]) == draws.shape[2]
    assert isinstance(diagnostics.judge(draws).reliable, bool)


@quick
@given(arrays(float, shapes, elements=st.sampled_from([-2, -0.0, 0, 1, 1 + 2e-16, 1 + 4e-16, 7.5])))
def test_scores_share_ranks_among_ties_and_separate_near_ties(block):
    flat = block.reshape(len(block), -1)
    median = np.median(flat, axis=1)
    distance = np.abs(flat - median[:, None])
    for scores, values in zip(ranks.normal_scores(block, median), [flat, distance], strict=True):
        exact = stats.norm.ppf((stats.rankdata(values, axis=1) - 3 / 8) / (flat.shape[1] + 1 / 4))
        assert scores.reshape(flat.shape) == approx(exact, abs=1e-6)


@pytest.mark.parametrize("correlation", [-0.5, 0, 0.6, 0.9, 0.99])
def test_ess_of_an_autoregression_is_right_at_any_scale(correlation):
    draws = autoregression(np.random.default_rng(1), (4, 20_001, 6), correlation)
    exact = 80_004 * (1 - correlation) / (1 + correlation)
    assert diagnostics.ess_bulk(draws).mean() == approx(exact, rel=0.15)
    assert diagnostics.ess_spectral(draws).mean() == approx(exact, rel=0.15)
    for scale, offset in [(1e-60, 0), (1e60, 0), (1, 1e9)]:
        errors = diagnostics.mcse_mean(scale * draws[:, :, :2] + offset) / scale
        assert errors == approx([exact**-0.5] * 2, rel=0.2)


def test_results_have_the_shape_of_one_draw():
    draws = np.random.default_rng(1).normal(size=(2, 100, 3, 4))
    assert diagnostics.rhat(draws)[2, 1] == approx(diagnostics.rhat(draws[:, :, 2, 1]))
    assert diagnostics.hpd_interval(draws).shape == (3, 4, 2)
    assert diagnostics.geweke(draws).shape == (3, 4, 2)


def test_a_constant_is_exact_and_leaves_the_multivariate_factor_alone():
    draws = np.random.default_rng(1).normal(size=(3, 200, 3))
    draws[:, :, 2] = 0.1
    summary = diagnostics.summarize(draws)
    assert (summary["mean"][2], summary["sd"][2]) == (0.1, 0)
    assert np.isnan(summary["rhat"][2])
    factor = diagnostics.multivariate_psrf(draws[:, :, :2])
    assert diagnostics.multivariate_psrf(draws) == approx(factor)
    draws[:, :, 2] = draws[:, :, 0] - draws[:, :, 1]
    assert diagnostics.multivariate_psrf(draws) == approx(factor)


def test_a_gross_trend_fails_the_stationarity_test():
    chain = np.random.default_rng(1).normal(size=2000)
    chain[:950] += 1000
    assert diagnostics.heidelberger_welch(chain)["stationary"] == [0]


@pytest.mark.parametrize("shape", [0.2, 0.5, 1.0])
def test_pareto_k_finds_the_shape_of_a_pareto_tail(shape):
    log_weights = shape * np.random.default_rng(1).exponential(size=200_000)
    assert diagnostics.pareto_k(log_weights + 1e4) == approx(shape, abs=0.15)


def test_pareto_k_of_degenerate_weights():
    assert diagnostics.pareto_k(np.zeros(1000)) == 0
    assert diagnostics.pareto_k(np.r_[0, 1, np.full(1000, -np.inf)]) == np.inf
    assert diagnostics.pareto_k(np.full(1000, -np.inf)) == np.inf


@pytest.mark.parametrize("method", ["bridge", "importance"])
def test_evidence_of_a_skewed_density_is_within_its_stated_error(method):
    points = np.log(np.random.default_rng(1).gamma(3, size=(4, 1000, 5)))
    found = diagnostics.log_evidence(points, lambda x: (3 * x - np.exp(x)).sum(axis=1), method)
    assert abs(found.value - 5 * np.log(2)) < 4 * found.error < 0.05


@pytest.mark.parametrize("draws", [[], "text", [[1, 2], [3]], 3.0])
def test_what_is_not_draws_is_refused(draws):
    with pytest.raises(midge.DataError):
        diagnostics.summarize(draws)
