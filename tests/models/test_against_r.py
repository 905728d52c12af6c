"""Each model against what its R counterpart found under the same priors."""

import json

import pytest
from comparison.measurement import Estimate, Measurement, distance, estimate
from ready_made import CASES, DATA

FROM_R = json.loads((DATA / "from_r.json").read_text())


def gap(name, table):
    theirs = {element: Estimate(*found) for element, found in FROM_R[name].items()}
    fit = CASES[name].model(table).sample(draws=1000, seed=1)
    ours = estimate({element: fit[element] for element in theirs}, list(theirs))
    return distance(Measurement("done", estimates=ours), Measurement("done", estimates=theirs))


@pytest.mark.parametrize("name", [name for name, case in CASES.items() if case.has_same_priors])
def test_agrees_with_r(name):
    size, where = gap(name, CASES[name].table())
    assert size < 4.7, where


def test_a_few_rows_less_do_not_agree():
    assert gap("probit", CASES["probit"].table()[50:])[0] > 4.7
