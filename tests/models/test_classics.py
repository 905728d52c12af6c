"""Three textbook analyses, against their exact posteriors."""

import numpy as np
import pandas as pd
import pytest
from exact import disagreements, standard_error
from ready_made import COAL_MODEL, DATA

import midge
from midge import models
from midge.own import draw_index

COAL, DRINKS = pd.read_csv(DATA / "coal.csv"), pd.read_csv(DATA / "softdrink.csv")
COAL_PRIORS = {"rates[1]": "dgamma(4, 1)", "rates[2]": "dgamma(1, 2)"}
DRINK_PRIORS = {"coefficients": "dnorm(0, 1e-4)", "tau": "dgamma(0.01, 0.01)"}
EXACT_COAL = {
    "first": {"mean": 3.141590, "sd": 0.288797},
    "second": {"mean": 0.910982, "sd": 0.114729},
    "k": {"mean": 39.9568, "sd": 2.40026},
}
EXACT_DRINKS = {
    "coefficients[1]": {"mean": 2.340930, "sd": 1.149646},
    "coefficients[2]": {"mean": 1.615914, "sd": 0.178985},
    "coefficients[3]": {"mean": 0.01438515, "sd": 0.00378767},
    "tau": {"mean": 0.0942031, "sd": 0.0283902},
}


def coal_faults(first, second, k):
    at_mode = 1.0 * (k == 41)
    is_off = abs(at_mode.mean() - 0.245591) > 4.7 * standard_error(at_mode)
    return disagreements({"first": first, "second": second, "k": k}, EXACT_COAL) + ["mode"] * int(
        is_off
    )


def test_placenta_previa():
    exact = models.beta_binomial(437, 980)
    assert exact.description == "Beta(438, 544)"
    assert exact.mean() == pytest.approx(0.446029, abs=1e-6)
    assert exact.interval() == pytest.approx((0.415065, 0.477200), abs=1e-6)
    assert exact.probability(below=0.485) == pytest.approx(0.992826, abs=1e-6)


def test_coal_as_bugs_text():
    fit = midge.Model(COAL_MODEL, {"y": COAL.disasters, "n": 112}).sample(draws=5000, seed=1)
    assert not coal_faults(fit["lambda"], fit["phi"], fit["k"])


@pytest.mark.parametrize("plain", [False, True])
def test_coal_as_a_ready_made_model(plain):
    model = models.changepoint_counts("disasters ~ year", COAL, priors=COAL_PRIORS, plain=plain)
    fit = model.sample(draws=5000, seed=1)
    assert not coal_faults(fit["rates[1]"], fit["rates[2]"], fit["change"])
    assert (fit["change_time"] == 1850 + fit["change"]).all()
    assert fit.change_probability().idxmax() == 1891


def test_other_priors_fail_the_coal_check():
    fit = models.changepoint_counts("disasters", COAL).sample(draws=5000, seed=1)
    assert coal_faults(fit["rates[1]"], fit["rates[2]"], fit["change"])


def test_coal_as_a_hand_written_sampler():
    def sweep(state, rng, y, totals, years):
        k = int(state.k)
        state.first = rng.gamma(4 + totals[k - 1], 1 / (1 + k))
        state.second = rng.gamma(1 + totals[-1] - totals[k - 1], 1 / (2 + len(y) - k))
        ratio, gap = np.log(state.first / state.second), state.second - state.first
        state.k = 1 + draw_index(rng, totals * ratio + years * gap)

    data = {"y": COAL.disasters, "totals": COAL.disasters.cumsum(), "years": np.arange(1, 113)}
    fit = midge.Sampler(sweep, {"first": 1, "second": 1, "k": 56}, data).sample(seed=1)
    assert not coal_faults(fit["first"], fit["second"], fit["k"])
    assert fit.verdict.reliable


def test_soft_drinks():
    model = models.linear("time ~ cases + distance", DRINKS, priors=DRINK_PRIORS)
    fit = model.sample(draws=5000, seed=1)
    assert not disagreements(fit, EXACT_DRINKS)
    assert list(fit.summary().index) == ["Intercept", "cases", "distance", "sigma", "tau"]
    assert (fit["cases"] == fit["coefficients"][:, :, 1]).all()
    assert (fit["cases"] == fit["coefficients[2]"]).all()


@pytest.mark.parametrize("method", ["imis", "laplace"])
def test_soft_drinks_as_a_python_density(method):
    def log_likelihood(coefficients, tau, time, design):
        residuals = time - design @ coefficients
        return len(time) / 2 * np.log(tau) - tau / 2 * residuals @ residuals

    priors = "for (j in 1:3) { coefficients[j] ~ dnorm(0, 1e-4) }  tau ~ dgamma(0.01, 0.01)"
    design = np.column_stack([np.ones(25), DRINKS.cases, DRINKS.distance])
    density = midge.Density(log_likelihood, priors, {"time": DRINKS.time.values, "design": design})
    found = density.sample(method=method, seed=1).summary()
    for name, exact in EXACT_DRINKS.items():
        assert found["mean"][name] == pytest.approx(
            exact["mean"], abs=4.7 * found["mcse_mean"][name]
        )
        assert found["sd"][name] == pytest.approx(exact["sd"], rel=0.1)
