"""``midge batch``, as a user calls it."""

import json
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest
from batch.normal_mean import MODEL

from midge.cli import main


@pytest.fixture
def command(capsys, monkeypatch, folder):
    # Processes are tested elsewhere, and take a second each to start.
    monkeypatch.setattr("midge.batch.executors._processes", ThreadPoolExecutor)
    Path("model.bug").write_text(MODEL)
    Path("a.csv").write_text("y\n1\n2\n3\n")
    Path("b.csv").write_text("y\n4\n5\n6\n")

    def call(line, status=0):
        found = main(["batch", *line.split()])
        out, error = capsys.readouterr()
        assert found == status, out + error
        return json.loads(out) if "--json" in line else out + error

    return call


def test_json_and_text(command):
    result = command("run model.bug a.csv b.csv --json")
    assert (result["jobs"], result["reliable"]) == (2, 2)
    assert [row["mean"] for row in result["rows"]] == pytest.approx([1.5, 3.75], abs=0.03)
    rows = command("run model.bug a.csv --dic --json")["rows"]
    assert [row["parameter"] for row in rows] == ["mu", "pD", "DIC"]
    assert rows[1]["mean"] == pytest.approx(3 / 4, abs=0.1)
    assert "b.csv: mu" in command("run model.bug *.csv")


@pytest.mark.parametrize("files", [".", "*.csv", "a.csv b.csv all.csv"])
def test_a_rerun_does_not_take_its_own_files_for_data(command, files):
    command("run model.bug . --out all.csv --report all.html")
    text = command(f"run model.bug {files} --out all.csv --report all.html")
    assert "2 jobs: 2 reliable, 0 unreliable, 0 failed. 2 had finished before." in text


def test_the_status_tells_of_failures(command):
    Path("c.csv").write_text("")
    assert "c.csv (failed)" in command("run model.bug *.csv", 3)
    Path("model.bug").write_text("model { mu ~ dnrom(0, 1) }")
    assert "Did you mean dnorm" in command("run model.bug a.csv b.csv --report r.html", 2)


def test_labels_stay_text_in_the_report(command):
    Path("a.csv").write_text("site,y\n<b>x</b>,1\n=1+1,2\n<b>x</b>,3\n")
    command("run model.bug a.csv --by site --report all.html --out all.csv")
    assert "&lt;b&gt;x&lt;/b&gt;: mu" in Path("all.html").read_text()
    assert "\n'=1+1," in Path("all.csv").read_text()


def test_chains(command):
    result = command("chains model.bug --data a.csv --chains 3 --out run.nc --criteria loo --json")
    assert (result["chains"], "LOO" in result, Path("run.nc").exists()) == (3, True, True)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ("", "no jobs"),
        ("c*.csv", "No file matches"),
        ("a.csv --out a.csv", "is an input"),
        ("*.csv --out a.csv", "not the table of a batch"),
        ("*.csv --report a.csv", "must end in .html"),
        ("a.csv b.csv --by y", "one table"),
        ("a.csv --by site", "no column site"),
        ("a.csv --resume", "do not apply"),
        ("a.csv --level 95", "between 0 and 1"),
    ],
)
def test_bad_options_change_nothing(command, options, message):
    before = {path: path.read_bytes() for path in Path().iterdir()}
    assert message in command(f"run model.bug {options}", 2)
    assert {path: path.read_bytes() for path in Path().iterdir()} == before
