"""``midge fit``, and the plots."""

import json

import numpy as np
import pytest
import ready_made_tables as tables
from ready_made import DATA

import midge
from midge import models
from midge.cli import main

DRINKS = [str(DATA / "softdrink.csv"), "time ~ cases + distance"]
QUICK = ["--seed", "1", "--draws", "1000"]


def printed(capsys, *arguments):
    assert main([*map(str, arguments), "--json"]) == 0
    return json.loads(capsys.readouterr().out)


def test_a_fit_with_priors_predictions_and_files(capsys, tmp_path):
    (new := tmp_path / "new.csv").write_text("distance,cases\n500,10\n")
    priors = ["--prior", "coefficients ~ dnorm(0, 1e-4)", "--prior", "tau=dgamma(0.01, 0.01)"]
    files = ["--out", tmp_path / "a.nc", "--plot", tmp_path / "a.png", "--criteria", "loo"]
    found = printed(capsys, "fit", "linear", *DRINKS, *QUICK, *priors, *files, "--predict", new)
    assert found["parameters"]["cases"]["mean"] == pytest.approx(1.615914, abs=0.015)
    assert found["predictions"][0]["mean"] == pytest.approx(25.693, abs=0.06)
    assert {"DIC", "loo"} <= {key if key == "DIC" else key.lower() for key in found}
    assert midge.load(tmp_path / "a.nc").extend(10)["coefficients"].shape == (4, 1010, 3)
    assert (tmp_path / "a.png").read_bytes().startswith(b"\x89PNG")


@pytest.mark.parametrize(
    ("arguments", "ours", "theirs"),
    [
        (["censored", *DRINKS, "--upper", "30"], "cases", "coefficients[2]"),
        (["changepoint-counts", DATA / "coal.csv", "--changes", "2"], "rates[1]", "rates[1]"),
    ],
)
def test_the_shown_model_runs_by_itself(capsys, tmp_path, arguments, ours, theirs):
    text, data = tmp_path / "model.bug", tmp_path / "data.R"
    text.write_text(
        printed(capsys, "fit", *arguments, "--show-model", "--write-data", data)["model"]
    )
    ready = printed(capsys, "fit", *arguments, *QUICK)["parameters"][ours]
    by_hand = printed(capsys, "run", text, "--data", data, *QUICK)["parameters"][theirs]
    assert by_hand["mean"] == pytest.approx(ready["mean"], abs=7 * ready["mcse_mean"])


def test_change_points_print_their_findings(capsys):
    found = printed(capsys, "fit", "changepoint_counts", DATA / "coal.csv", *QUICK)
    assert max(found["change_probability"], key=found["change_probability"].get) == "1891"
    assert found["changes"]["1"]["probability"] == pytest.approx(1)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["linaer", *DRINKS], "Did you mean linear"),
        (["linear", DRINKS[0]], "Give a formula"),
        (["linear", DRINKS[0], "time ~ case"], "Did you mean cases"),
        (["linear", *DRINKS, "--lower", "0"], "--lower does not apply"),
        (["spatial", *DRINKS], "needs --coordinates"),
        (["linear", *DRINKS, "--prior", "dnorm(0, 1)"], "--prior takes"),
        (["linear", *DRINKS, "--write-data", DRINKS[0]], "softdrink.csv"),
        (["linear", *DRINKS, "--predict", str(DATA / "coal.csv")], "no column cases"),
    ],
)
def test_bad_commands(capsys, arguments, message):
    assert main(["fit", *arguments]) == 2
    assert message in capsys.readouterr().err


TABLE = tables.regressions(80)
PLOTS = [
    (lambda: models.linear("normal ~ x1", TABLE), "x1", "normal"),
    (lambda: models.poisson("count ~ x1 + x2", TABLE), "fitted mean", "count"),
    (lambda: models.ordered("grade ~ x1", TABLE), "x1", "probability"),
    (lambda: models.probit("probit ~ x1 + x2", TABLE), "fitted probability", "observed share"),
    (lambda: models.mixture("a", tables.clusters(80)), "a", "density"),
    (lambda: models.changepoint_means("level", tables.steps(30)), "", "level"),
    (
        lambda: models.spatial("y ~ x", tables.sites(12), coordinates=["east", "north"]),
        "east",
        "north",
    ),
]


@pytest.mark.parametrize(("model", "x", "y"), PLOTS)
def test_each_kind_of_model_draws_its_fit(model, x, y):
    axes = model().sample(draws=50, warmup=100, seed=1).plot().axes[0]
    assert (axes.get_xlabel(), axes.get_ylabel()) == (x, y)
    assert np.isfinite(axes.dataLim.bounds).all()


def test_the_general_plots_and_checks_take_labels():
    fit = models.linear("normal ~ x1 + x2", TABLE).sample(draws=100, seed=1)
    assert fit.plot("density", ["x2"]).axes[0].get_title() == "x2"
    assert len(fit.plot("prior", ["x2", "sigma"]).axes) == 2
    assert 0.05 < fit.predictive_check().results["mean(y)"]["p"] < 0.95
