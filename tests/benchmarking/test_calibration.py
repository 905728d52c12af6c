from dataclasses import replace

import numpy as np
import pytest
from calibration.cases import CASES, PLANTED
from calibration.ranks import RANKED, CaseError, departure, simulate_ranks, uniform_ranks


def ranks_among(truths, draws):
    return {"x": uniform_ranks(np.vstack([truths, draws]), np.random.default_rng(0))}


def test_false_alarms_are_as_rare_as_stated_even_with_ties():
    rng = np.random.default_rng(1)
    values = rng.poisson(1, (300, RANKED + 1, 100))
    alarms = sum(departure(ranks_among(rows[0], rows[1:]))[0] < 0.05 for rows in values)
    assert alarms < 300 * 0.05 + 3 * (300 * 0.05) ** 0.5


@pytest.mark.parametrize(
    ("mean", "sd", "word"),
    [(0.5, 1, "high"), (-0.5, 1, "low"), (0, 0.6, "narrow"), (0, 1.6, "wide")],
)
def test_a_wrong_posterior_is_caught_and_described(mean, sd, word):
    rng = np.random.default_rng(2)
    p, finding = departure(ranks_among(rng.normal(size=200), rng.normal(mean, sd, (RANKED, 200))))
    assert p < 1e-4
    assert finding == f"x too {word}"


def test_a_case_that_misses_its_update_is_refused():
    case = replace(CASES["conjugate/normal"], expected={"a": "slice"})
    with pytest.raises(CaseError, match="a should have 'slice'"):
        simulate_ranks(case, 1, 1)


@pytest.mark.slow
def test_a_planted_bug_fails_where_the_engine_passes():
    assert departure(simulate_ranks(CASES["conjugate/normal"], 200, 1)[0])[0] > 1e-3
    assert departure(simulate_ranks(PLANTED["planted/narrow_normal"], 200, 1)[0])[0] < 1e-4
