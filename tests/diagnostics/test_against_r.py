"""Every diagnostic against the values that R's coda, posterior and loo give."""

import json
from pathlib import Path

import numpy as np
import pytest
from pytest import approx

import midge
from midge import diagnostics
from midge.cli import main

DATA = Path(__file__).parent / "data"
EXPECTED = json.loads((DATA / "expected.json").read_text())
REFERENCE = json.loads((DATA / "reference.json").read_text())


@pytest.fixture(scope="module")
def chains():
    return midge.load(DATA / "CODAindex.txt")


def test_diagnose_matches_every_expected_value(capsys):
    assert main(["diagnose", str(DATA / "CODAindex.txt"), "--json"]) == 0
    result = json.loads(capsys.readouterr().out)
    assert result["multivariate_psrf"] == approx(EXPECTED["multivariate_psrf"], rel=1e-6)
    assert list(result["parameters"]) == list(EXPECTED["parameters"])
    for name, expected in EXPECTED["parameters"].items():
        found = result["parameters"][name]
        for key, value in expected.items():
            ours = found[key.removesuffix("_chain1")][0] if key.endswith("_chain1") else found[key]
            if isinstance(ours, dict):
                ours = {part: float(number) for part, number in ours.items()}
            tolerance = 1e-4 if key in {"rhat", "ess_bulk", "ess_tail", "mcse_mean"} else 1e-6
            assert ours == approx(value, rel=tolerance), (name, key)
    assert not result["verdict"]["reliable"]
    assert {"drift", "apart"} <= set(result["verdict"]["parameters"])
    assert not {"white", "heavy"} & set(result["verdict"]["parameters"])


@pytest.mark.parametrize(
    ("key", "function"),
    [
        ("batch_se", diagnostics.batch_se),
        ("cross_correlation", diagnostics.cross_correlation),
        ("geweke", diagnostics.geweke),
        ("geweke_thinned", lambda x: diagnostics.geweke(x[:, ::2], thin=2)),
        ("heidelberger_p", lambda x: diagnostics.heidelberger_welch(x)["p"]),
        ("raftery_total", lambda x: diagnostics.raftery_lewis(x)["total"]),
        ("raftery_total_thinned", lambda x: diagnostics.raftery_lewis(x[:, ::2], thin=2)["total"]),
    ],
)
def test_other_chains_and_thinning_match_coda(chains, key, function):
    assert function(chains.elements.draws).ravel("F") == approx(REFERENCE[key], rel=1e-6)


@pytest.fixture(scope="module")
def log_likelihood(chains):
    mu, sigma = chains["slow[2]"][..., None] / 8, np.exp(chains["white"][..., None] / 6)
    return -0.5 * ((np.array(REFERENCE["y"]) - mu) / sigma) ** 2 - np.log(
        sigma * np.sqrt(2 * np.pi)
    )


def test_waic_matches_loo(log_likelihood):
    waic = diagnostics.waic(log_likelihood)
    assert [waic.elpd, waic.p, waic.se] == approx(
        REFERENCE["waic"] + REFERENCE["waic_se"], rel=1e-8
    )


def test_loo_matches_loo(log_likelihood):
    loo = diagnostics.loo(log_likelihood)
    assert loo.pointwise == approx(REFERENCE["loo_pointwise"], rel=1e-6)
    assert loo.pareto_k == approx(REFERENCE["pareto_k"], abs=1e-6)
    assert [loo.elpd, loo.p, loo.se] == approx(REFERENCE["loo"] + REFERENCE["loo_se"], rel=1e-6)
    assert loo.doubtful == sum(k > 0.7 for k in REFERENCE["pareto_k"]) > 0
