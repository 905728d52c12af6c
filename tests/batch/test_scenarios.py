"""Batches of exposure scenarios."""

import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pandas as pd
import pytest
from pytest import approx

from midge import batch, exposure

SCENARIO = """\
room = {volume = 60}
priors = {Q = "2 to 50", G = "10 to 1000"}
errors = {model = "independent"}
limits = {twa = 15}
"""


def write_log(path, emission):
    readings = [emission / 10 * (1 - 0.8465**t) * (1.02, 0.98)[t % 2] for t in range(1, 30)]
    pd.DataFrame({"time": range(1, 30), "room": readings}).to_csv(path, index=False)


@pytest.fixture
def executor():
    with ThreadPoolExecutor(2) as threads:
        yield threads


def test_one_scenario_over_many_logs(executor):
    Path("room.toml").write_text(SCENARIO)
    logs = ["100.csv", "200.csv"]
    write_log(logs[0], 100)
    write_log(logs[1], 200)
    table = batch.fit_scenarios("room.toml", logs, executor=executor, out="all.csv")
    rows = table.set_index(["parameter", "job"])
    assert list(rows["median"]["G"]) == approx([100, 200], rel=0.05)
    assert list(rows["exceedance"]["twa"]) == [0, 1]
    settings = {key: int(table[key].iloc[-1]) for key in ("seed", "draws")}
    alone = exposure.load("room.toml", logs[1]).fit(**settings)
    assert alone.summary()["mean"]["G"] == rows["mean"]["G"][logs[1]]

    write_log(logs[1], 300)
    line = "-m midge batch exposure room.toml --measurements . --out all.csv --workers 1"
    rerun = subprocess.run([sys.executable, *line.split()], capture_output=True, text=True)
    assert "2 reliable, 0 unreliable, 0 failed. 1 had finished before." in rerun.stdout
    again = pd.read_csv("all.csv").set_index(["parameter", "job"])
    assert list(again["median"]["G"]) == approx([100, 300], rel=0.05)


def test_scenarios_without_measurements_are_predicted_and_bad_ones_recorded(executor):
    Path("bad.toml").write_text("room = {volume = -1}")
    fixed = exposure.Scenario(room={"volume": 1}, priors={"Q": 10, "G": 50}, predict={"times": [9]})
    table = batch.fit_scenarios({"bad": "bad.toml", "fixed": fixed}, executor=executor)
    rows = table.set_index("parameter")
    assert rows["status"][""] == "failed"
    assert "room.volume" in rows["message"][""]
    assert (rows["mean"]["peak"], rows["mean"]["far at 9"]) == approx((5, 5))
