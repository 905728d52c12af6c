"""``midge run``: fit a BUGS or JAGS model."""

import re
from math import prod
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, Literal

from cyclopts import Parameter

from midge.cli import DONE, UNRELIABLE
from midge.cli.options import OUTPUT, SAMPLING, Output, Sampling
from midge.cli.show import print_json, show
from midge.errors import SettingError

if TYPE_CHECKING:
    from midge.inference.optimization import Optimum

Files = Annotated[list[Path] | None, Parameter(consume_multiple=True)]
Words = Annotated[list[str] | None, Parameter(consume_multiple=True)]

#: Unknowns of up to this many elements are kept unasked, because the DIC needs them all.
_FEW_UNKNOWNS = 1000


def run(
    model: Path,
    /,
    *,
    data: Files = None,
    inits: Files = None,
    monitor: Words = None,
    dialect: Literal["jags", "winbugs"] | None = None,
    plan: bool = False,
    optimize: bool = False,
    maximum_likelihood: bool = False,
    sampling: Sampling = SAMPLING,
    output: Output = OUTPUT,
) -> int:
    """Fit a BUGS or JAGS model.

    Parameters
    ----------
    model
        The file of model text.
    data
        Files of data: R dumps, WinBUGS lists, JSON, tables or .npz.
    inits
        Initial values: one file for all chains, or one for each.
    monitor
        The nodes to keep, as a,b (default: every unobserved stochastic node).
    dialect
        How to read the model, where the two languages differ.
    plan
        Print how each node would be updated, and stop.
    optimize
        Find the posterior mode and its standard errors, and do not sample.
    maximum_likelihood
        As --optimize, leaving out the priors.
    """
    import midge
    from midge.formats import read_inits

    output.check([model, *(data or []), *(inits or [])])
    compiled = midge.Model(model, data, dialect)
    if plan or optimize or maximum_likelihood:
        if output.out or output.report or output.plot:
            raise SettingError(
                "--out, --report and --plot need draws, and this command takes none."
            )
        if not plan:
            return _show_optimum(
                compiled.optimize(not maximum_likelihood, inits, sampling.seed or 0),
                not maximum_likelihood,
                output,
            )
        text = str(compiled.plan((sampling.method or "auto").lower(), **sampling.tuning()))
        print_json({"plan": text}) if output.json else print(text)
        return DONE

    arguments = sampling.arguments(output)
    starts = read_inits(inits)
    if len(starts) > 1:
        arguments.setdefault("chains", len(starts))
    shown = kept = _split(monitor) or None
    if shown and sum(prod(compiled.shapes[name]) for name in compiled.unknowns) <= _FEW_UNKNOWNS:
        # A target ESS applies to all that is monitored, so it must meet no extras.
        kept = shown if sampling.ess else list(dict.fromkeys([*shown, *compiled.unknowns]))
    posterior = compiled.sample(monitor=kept, inits=starts or None, **arguments)
    if kept != shown:
        extras = set(kept or []) - set(shown or [])
        posterior = posterior.select([name for name in posterior if name not in extras])
    return show(posterior, output)


def _split(words: list[str] | None) -> list[str]:
    """Names separated by commas or spaces, outside brackets."""
    return list(dict.fromkeys(re.findall(r"(?:\[[^\]]*\]|[^\s,;])+", " ".join(words or []))))


def _show_optimum(optimum: "Optimum", prior: bool, output: Output) -> int:
    import numpy as np

    from midge.posterior import tables
    from midge.posterior.elements import Elements

    both = {
        name: np.stack([value, optimum.standard_errors[name]])[None]
        for name, value in optimum.values.items()
    }
    elements = Elements.of(both)
    estimates, errors = elements.draws[0]
    reasons = []
    if not optimum.converged:
        reasons.append(
            "The search found no maximum. It may lie on a bound, or the data may not determine "
            "every parameter. Sample the posterior instead."
        )
    label = "log_density" if prior else "log_likelihood"
    result: dict[str, Any] = {
        "parameters": tables.by_name(elements.names, {"estimate": estimates, "se": errors}),
        label: optimum.log_density,
        "verdict": {"reliable": not reasons, "reasons": reasons},
    }
    if output.json:
        print_json(result)
    else:
        title = "Posterior mode" if prior else "Maximum likelihood"
        print(f"{title}, with {tables.heading(label)} {optimum.log_density:.3f}\n")
        print(tables.table(result["parameters"]), tables.describe_verdict(result), sep="\n\n")
    return UNRELIABLE if reasons else DONE
