"""The Python in the pages on models runs, and the tutorial gets the answers that it states."""

import re
from pathlib import Path

import pandas as pd
import pytest
from ready_made import DATA

DOCS = Path(__file__).parents[2] / "docs"


@pytest.fixture
def run(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)

    def run_page(name):
        names = {"__name__": "page"}
        text = (DOCS / name).read_text(encoding="utf-8")
        for block in re.findall(r"```python\n(.*?)```", text, re.DOTALL):
            exec(block, names)
        return names

    return run_page


def test_the_tutorial(run):
    found = run("tutorial.md")
    pd.testing.assert_frame_equal(found["coal"], pd.read_csv(DATA / "coal.csv"))
    pd.testing.assert_frame_equal(found["drinks"], pd.read_csv(DATA / "softdrink.csv"))
    for fit, k in (("from_text", "k"), ("ready_made", "change"), ("by_hand", "k")):
        row = found[fit].summary().loc[k]
        assert row["mean"] == pytest.approx(39.9568, abs=4.7 * row["mcse_mean"])
        assert found[fit].verdict.reliable
    assert found["delivery"]["cases"].mean() == pytest.approx(1.616, abs=0.01)
    assert (found["predicted"]["y"] > 30).mean() == pytest.approx(0.1, abs=0.04)
    assert "dt(mu[i]" in found["edited"]


def test_the_page_on_models(run):
    assert run("models.md")["fit"].change_probability().idxmax() == 40


def test_the_page_on_own_samplers(run):
    assert run("own-samplers.md")["posterior"]["mu"].mean() == pytest.approx(5.03, abs=0.02)
