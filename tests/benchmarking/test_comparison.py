from dataclasses import replace

import numpy as np
import pytest
from comparison import report, results
from comparison.measurement import Measurement, best, estimate
from suite import CASES


def measured(seed, mean=0.0, sd=1.0, draws=1000, cpu=1.0):
    values = np.random.default_rng(seed).normal(mean, sd, (4, draws))
    return Measurement("done", cpu=cpu, estimates=estimate({"x": values}, ["x"]))


@pytest.mark.parametrize(
    ("rival", "verdict"),
    [
        ({}, "agree"),
        ({"mean": 0.2}, "DISAGREE"),
        ({"sd": 1.2}, "DISAGREE"),
        ({"mean": 3, "draws": 10}, "unsure"),
    ],
)
def test_posteriors_are_compared_in_mean_and_spread(rival, verdict):
    row = results.Row("suite", 0, {"midge": measured(1), "jags": measured(2, **rival)})
    assert row.agreement()[0] == verdict
    assert row.is_failure == (verdict == "DISAGREE")


@pytest.mark.parametrize(("draws", "verdict"), [(2000, "agree"), (30, "DISAGREE")])
def test_only_a_more_precise_variant_overrules_the_fastest(draws, verdict):
    jags = best([measured(2, mean=0.2), measured(3, draws=draws, cpu=100)])
    assert jags.cpu == 1
    assert results.Row("suite", 0, {"midge": measured(1), "jags": jags}).agreement()[0] == verdict


def test_the_ratio_is_to_the_better_rival_and_survives_saving(tmp_path):
    samplers = {"midge": measured(1), "stan": measured(1, cpu=8), "nutpie": measured(1, cpu=3)}
    rows = {"model/small": results.Row("suite", 0, {**samplers, "jags": Measurement("failed")})}
    results.save(tmp_path / "run.json", rows)
    loaded = results.load(tmp_path / "run.json")
    assert loaded == rows
    assert loaded["model/small"].ratio(*results.TUNED) == pytest.approx(3)
    assert "geometric mean 3x over 1 of 1" in report.table(loaded)
    assert "JAGS failed" in report.table(loaded)


def test_a_fingerprint_follows_the_data():
    case = CASES["probit/small"]
    problem = case.problem()
    changed = replace(problem, data=problem.data | {"y": 1 - problem.data["y"]})
    assert problem.fingerprint == case.problem().fingerprint != changed.fingerprint
