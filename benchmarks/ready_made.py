"""Each ready-made model beside its R counterpart, under the same priors.

    python benchmarks/ready_made.py [CASE...] [--spbayes RSCRIPT] [--keep FOLDER] [--reference]

Efficiency is the least bulk ESS of the compared parameters per CPU second of warm-up and sampling;
compiling is left out on both sides. Each side keeps the same number of draws: R in one chain, and
Midge in four. The gap is the largest difference in a mean or sd, in Monte Carlo standard errors.
"""

import argparse
import json
import os
import subprocess
import tempfile
import time
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import pandas as pd
import ready_made_tables as tables
from comparison.measurement import Measurement, distance, estimate

import midge
from midge import models

DATA = Path(__file__).parents[1] / "tests" / "models" / "data"
COAL_MODEL = """model {
  for (t in 1:n) { y[t] ~ dpois(ifelse(t <= k, lambda, phi)) }
  lambda ~ dgamma(4, 1)
  phi ~ dgamma(1, 2)
  k ~ dcat(rep(1, n))
}"""
WIDE, VAGUE = {"coefficients": "dnorm(0, 0.01)"}, {"tau": "dgamma(0.01, 0.01)"}
# bayesm's normal prior on the mean shares the effects' covariance, which adds a degree of freedom.
GROUPS = {"coefficients": "dnorm(0, 1e-6)", "precision_g": "dwish(1, 4)"}
_REPEATS, _ENOUGH_SECONDS = 5, 1.0


@dataclass(frozen=True)
class Case:
    rival: str
    table: Callable[[], pd.DataFrame]
    model: Callable[[pd.DataFrame], midge.Model]
    draws: int = 10_000
    #: MCMCpack's change points have geometric durations, where Midge's places are uniform.
    has_same_priors: bool = True


def _regression(rival, function, response, priors=None, draws=10_000, **options) -> Case:
    formula = f"{response} ~ {tables.PREDICTORS}"
    model = partial(function, formula, priors=WIDE | (priors or {}), **options)
    return Case(rival, tables.regressions, model, draws)


def _classic(name: str) -> Callable[[], pd.DataFrame]:
    return partial(pd.read_csv, DATA / f"{name}.csv")


def _mixture(formula: str, tau: str) -> Case:
    model = partial(models.mixture, formula, centre=0, weight=0.01, priors={"tau": tau})
    return Case("bayesm rnmixGibbs", tables.clusters, model)


CASES = {
    "softdrink": Case(
        "MCMCregress",
        _classic("softdrink"),
        partial(
            models.linear,
            "time ~ cases + distance",
            priors={"coefficients": "dnorm(0, 1e-4)"} | VAGUE,
        ),
        100_000,
    ),
    "linear": _regression("MCMCregress", models.linear, "normal", VAGUE),
    "robust": _regression("JAGS", models.robust, "heavy", {"sigma": "dexp(0.5)"}, 4000),
    "censored": _regression("MCMCtobit", models.censored, "tobit", VAGUE, lower=0),
    "quantile": _regression("MCMCquantreg", models.quantile, "normal", {"sigma": 1}, quantile=0.75),
    "logistic": _regression("MCMClogit", models.logistic, "logit"),
    "probit": _regression("MCMCprobit", models.probit, "probit"),
    "ordered": _regression(
        "MCMCoprobit",
        models.ordered,
        "grade",
        {"first_cutpoint": "dnorm(0, 0.01)", "gaps": "dunif(0, 50)"},
        link="probit",
    ),
    "poisson": _regression("MCMCpoisson", models.poisson, "count"),
    "negative_binomial": _regression(
        "MCMCnegbin", models.negative_binomial, "spread", {"size": "df(4, 4, 0, 0.01)"}, 4000
    ),
    "negative_binomial_bayesm": _regression(
        "bayesm rnegbinRw", models.negative_binomial, "spread", {"size": "dgamma(0.5, 0.1)"}
    ),
    "multinomial": _regression("MCMCmnl", models.multinomial, "kind"),
    "choice": _regression("bayesm rmnlIndepMetrop", models.choice, "chosen", situation="situation"),
    "hierarchical_linear": Case(
        "bayesm rhierLinearModel",
        tables.groups,
        partial(models.linear, "y ~ x + (1 + x | g)", priors=GROUPS | {"sigma": 1}),
    ),
    "hierarchical_logit": Case(
        "bayesm rhierMnlRwMixture",
        tables.groups,
        partial(models.logistic, "binary ~ x + (1 + x | g)", priors=GROUPS),
    ),
    "mixture": _mixture("a", "dgamma(2, 2)"),
    "mixture_2d": _mixture("a + b", "dwish(4, 4)"),
    "spatial": Case(
        "spBayes spLM",
        tables.sites,
        partial(
            models.spatial,
            "y ~ x",
            coordinates=("east", "north"),
            priors=WIDE
            | {"decay": "dunif(1, 30)", "field_precision": "dgamma(2, 1)", "tau": "dgamma(2, 0.5)"},
        ),
    ),
    "coal": Case(
        "Rcpp Gibbs sampler",
        _classic("coal"),
        partial(
            models.changepoint_counts,
            "disasters",
            priors={"rates[1]": "dgamma(4, 1)", "rates[2]": "dgamma(1, 2)"},
        ),
        100_000,
    ),
    "coal_text": Case(
        "JAGS",
        _classic("coal"),
        lambda table: midge.Model(COAL_MODEL, {"y": table.disasters, "n": len(table)}),
    ),
    "changepoint_counts": Case(
        "MCMCpoissonChange",
        _classic("coal"),
        partial(models.changepoint_counts, "disasters", priors={"rates": "dgamma(1, 0.5)"}),
        has_same_priors=False,
    ),
    "changepoint_means": Case(
        "MCMCregressChange",
        tables.steps,
        partial(models.changepoint_means, "level", changes=2),
        has_same_priors=False,
    ),
}


def measure_r(
    name: str, table: pd.DataFrame, folder: Path, rscript: str = "Rscript"
) -> Measurement:
    """Results that are already in the folder are used again."""
    data, out, seconds = (folder / f"{name}.{ending}" for ending in ("table", "csv", "seconds"))
    if not seconds.exists():
        table.to_csv(data, index=False)
        script = Path(__file__).with_suffix(".R")
        environment = os.environ | {"COAL_MODEL": COAL_MODEL, "OPENBLAS_NUM_THREADS": "1"}
        command = [rscript, script, name, data, str(CASES[name].draws), out]
        printed = subprocess.check_output(command, env=environment, text=True)
        seconds.write_text(printed.split()[-1])
    draws = {column: values.to_numpy()[None] for column, values in pd.read_csv(out).items()}
    return Measurement(
        "done", cpu=float(seconds.read_text()), estimates=estimate(draws, list(draws))
    )


def measure_midge(case: Case, table: pd.DataFrame, names: list[str]) -> Measurement:
    """The run of median efficiency among a few seeds."""
    model, runs = case.model(table), []
    model.sample(draws=1, warmup=0, threads=1, progress=False)
    while len(runs) < _REPEATS and sum(run.cpu for run in runs) < _ENOUGH_SECONDS:
        started = time.process_time()
        fit = model.sample(draws=case.draws // 4, seed=len(runs), threads=1, progress=False)
        cpu = time.process_time() - started
        estimates = estimate({name: fit[name] for name in names}, names)
        runs.append(Measurement("done", cpu=cpu, estimates=estimates))
    return sorted(runs, key=lambda run: run.efficiency)[(len(runs) - 1) // 2]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("cases", nargs="*", metavar="CASE", help=", ".join(CASES))
    parser.add_argument("--spbayes", default="Rscript", help="the Rscript that has spBayes")
    parser.add_argument("--keep", type=Path, help="a folder in which to keep and reuse R's results")
    parser.add_argument("--reference", action="store_true", help="save R's figures for the tests")
    options, figures = parser.parse_args(), {}
    print("| Model | Counterpart | Its ESS/s | Midge's | Ratio | Gap |\n|---|---|--:|--:|--:|--:|")
    with tempfile.TemporaryDirectory() as temporary:
        for name in options.cases or CASES:
            case, rscript = CASES[name], options.spbayes if name == "spatial" else "Rscript"
            table = case.table()
            theirs = measure_r(name, table, options.keep or Path(temporary), rscript)
            ours = measure_midge(case, table, list(theirs.estimates))
            gap = f"{distance(ours, theirs)[0]:.1f}" if case.has_same_priors else "-"
            rates = " | ".join(f"{float(f'{m.efficiency:.2g}'):,.0f}" for m in (theirs, ours))
            ratio = ours.efficiency / theirs.efficiency
            print(f"| {name} | {case.rival} | {rates} | {ratio:.1f} | {gap} |", flush=True)
            if case.has_same_priors:
                figures[name] = {
                    element: [float(f"{value:.6g}") for value in found]
                    for element, found in theirs.estimates.items()
                }
    if options.reference:
        lines = ",\n".join(f'"{name}": {json.dumps(found)}' for name, found in figures.items())
        (DATA / "from_r.json").write_text(f"{{\n{lines}\n}}\n")


if __name__ == "__main__":
    main()
