"""Running scripts, as `midge script` does."""

import json
import shutil
import subprocess
from pathlib import Path

import numpy as np
import pytest
from exact import disagreements
from numpy.testing import assert_allclose, assert_array_equal

from midge.cli import main
from midge.formats import read_coda, read_data
from midge.formats.coda import read_traces

MODEL = """model {
  for (i in 1:3) { y[i] ~ dnorm(mu, 1) }
  mu ~ dnorm(0, 1)
  for (r in 1:2) { for (k in 1:2) { B[r, k] <- mu + 10 * r + k } }
}"""
START = "model in m.bug\ndata in d.R\ncompile, nchains(2)\ninitialize\nupdate 100\n"
#: Two observations that sum to 3, and a prior worth one more at 0.
EXACT = {"mu": {"mean": 1, "sd": 3**-0.5}, "B[2,1]": {"mean": 22, "sd": 3**-0.5}}


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("m.bug").write_text(MODEL)
    Path("d.R").write_text("y <- c(1, 2, NA)")


def run(text, *options):
    Path("a.cmd").write_text(text)
    return main(["script", "a.cmd", *options])


def test_the_coda_files_hold_the_posterior():
    assert run(START + "monitor mu\nmonitor B\nupdate 4000\ncoda *", "--seed", "1") == 0
    coda = read_coda("CODAindex.txt")
    assert (coda.nodes["B"].shape, coda.first_iteration) == ((2, 4000, 2, 2), 101)
    assert disagreements(coda.nodes, EXACT) == []
    assert disagreements(coda.nodes, {"mu": {"mean": 1.5, "sd": 3**-0.5}})


STAGGERED = (
    START + "monitor B[2,1:2], thin(2)\nupdate 3\nmonitor mu, thin(3)\nupdate 7\ncoda *, stem(S)\n"
)


def test_each_monitor_has_its_own_start_and_thinning():
    assert run(STAGGERED) == 0
    traces = read_traces("Sindex.txt")
    assert list(traces) == ["B[2,1]", "B[2,2]", "mu"]
    assert traces["B[2,2]"].iterations.tolist() == [101, 103, 105, 107, 109]
    assert traces["mu"].iterations.tolist() == [104, 107, 110]
    assert_allclose(traces["B[2,2]"].values[:, 3], traces["mu"].values[:, 1] + 22, atol=1e-4)


@pytest.mark.skipif(not shutil.which("jags"), reason="JAGS is not installed")
def test_the_files_are_laid_out_as_by_jags():
    def layout():
        iterations = np.loadtxt("Schain2.txt")[:, 0].tolist()
        return Path("Sindex.txt").read_text().split(), iterations

    run(STAGGERED)
    ours = layout()
    Path("Sindex.txt").unlink()
    subprocess.run(["jags", "a.cmd"], check=True, capture_output=True, stdin=subprocess.DEVNULL)
    assert layout() == ours


def test_mean_and_variance_monitors():
    monitors = "monitor mu\nmonitor mu, type(mean)\nmonitor B[1,1], type(variance)\n"
    assert run(START + monitors + "update 50\ncoda *") == 0
    draws = read_coda("CODAindex.txt").nodes["mu"][1]
    table = dict(line.split() for line in Path("CODAtable2.txt").read_text().splitlines())
    assert_allclose(float(table["mu"]), draws.mean(), atol=1e-4)
    assert_allclose(float(table["B[1,1]"]), draws.var(ddof=1), atol=1e-4)


def test_a_later_coda_continues_the_same_chains():
    assert run(START + "monitor mu\nupdate 5\ncoda mu, stem(A)\nupdate 5\ncoda mu, stem(B)") == 0
    first, both = (read_coda(f"{stem}index.txt").nodes["mu"] for stem in "AB")
    assert_array_equal(both[:, :5], first)
    assert both.shape == (2, 10)


def test_seeds():
    def draws(seeding, *options):
        script = START.replace("initialize", seeding) + "monitor mu\nupdate 5\ncoda *"
        assert run(script, *options) == 0
        return Path("CODAchain1.txt").read_text()

    Path("i.R").write_text('.RNG.name <- "base::Super-Duper"\n.RNG.seed <- 7\nmu <- 0')
    assert draws("set seed 3") == draws("set seed 3") != draws("set seed 4")
    assert draws("inits in i.R") == draws("inits in i.R")
    assert draws("set seed 3", "--seed", "9") == draws("set seed 4", "--seed", "9")
    assert draws("") != draws("")


def test_saved_parameters_and_data_start_another_run():
    assert run(START + "parameters to p.R, chain(2)\ndata to e.R\nsamplers to s.txt") == 0
    saved = read_data("p.R")
    assert np.isnan(saved["y"]).tolist() == [True, True, False]
    assert "mu" in Path("s.txt").read_text()
    again = START.replace("d.R", "e.R").replace("initialize", "parameters in p.R")
    assert run(again + "monitor mu\nupdate 5\ncoda *") == 0


def test_nested_scripts_and_folders():
    Path("out").mkdir()
    Path("start.cmd").write_text(START)
    assert run("load glm\nrun start.cmd\ncd out\nmonitor mu\nupdate 5\ncoda *") == 0
    assert read_coda("out/CODAindex.txt").nodes.keys() == {"mu"}


def test_an_unknown_monitor_is_reported_and_the_script_goes_on(capsys):
    assert run(START + "monitor muu\nmonitor B[3,1]\nmonitor mu\nupdate 5\ncoda *") == 0
    remarks = capsys.readouterr().err
    assert "Did you mean mu?" in remarks
    assert "not a part of B[1:2,1:2]" in remarks


def test_options_replace_the_script_and_show_the_result(capsys):
    options = ["--json", "--chains", "3", "--draws", "2000", "--seed", "1"]
    assert run("pwd\n" + START + "monitor mu\nupdate 5", *options) == 0
    result = json.loads(capsys.readouterr().out)
    assert (result["chains"], result["draws"], list(result["parameters"])) == (3, 2000, ["mu"])


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("update 10", "Put `compile` before"),
        ("compile", "Put `model in FILE` before"),
        ("model in n.bug", "Did you mean m.bug"),
        ("load wiener", "wiener is not supported"),
        ("run a.cmd", "runs itself"),
        ("cd nowhere", "no folder"),
        (START + "data to d.R", "is an input"),
        (START + "data to a.cmd", "is an input"),
        (START + "parameters in d.R", "before `update`"),
        (START + "parameters to p.R, chain(3)", "no chain 3"),
        (START + "update 1e12", "at most"),
        (START + "monitor mu\nupdate 5\ncoda *, stem(no/S)", "no folder"),
    ],
    ids=lambda text: text[-20:],
)
def test_refusals_quote_the_line(capsys, text, cause):
    assert run(text) == 2
    message = capsys.readouterr().err
    assert cause in message
    assert f"a.cmd, line {text.count(chr(10)) + 1}" in message
    assert Path("d.R").read_text() == "y <- c(1, 2, NA)"
