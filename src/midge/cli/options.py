"""The options that every sampling command shares.

A command takes them as ``*, sampling: Sampling = SAMPLING, output: Output = OUTPUT``, calls
``output.check(inputs)``, samples with ``**sampling.arguments(output)``, and returns ``show(...)``.
"""

import json
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Any

from cyclopts import Group, Parameter

from midge.errors import SettingError

PLOT_SUFFIXES = (".png", ".svg", ".pdf")


@Parameter(name="*", group=Group("Sampling", sort_key=1))
@dataclass(frozen=True, kw_only=True)
class Sampling:
    """How to sample.

    Parameters
    ----------
    seed
        The same seed gives the same draws.
    chains
        The number of chains (default 4).
    draws
        Draws to keep from each chain; the default depends on the method.
    warmup
        Iterations of adaptation and burn-in, which are not kept.
    thin
        Keep one draw in this many.
    ess
        Sample on until every parameter has this many effective draws.
    threads
        The most chains to run at once. It does not change the draws.
    method
        auto, gibbs, nuts, metropolis, sir, imis or laplace.
    option
        A tuning setting of the method, as NAME=VALUE. May be repeated.
    checkpoint
        Save the run here as it goes (default: the netCDF file of --out).
    resume
        Go on from the checkpoint, if there is one.
    """

    seed: int | None = None
    chains: int | None = None
    draws: int | None = None
    warmup: Annotated[int | None, Parameter(alias="--burn-in")] = None
    thin: int | None = None
    ess: float | None = None
    threads: int | None = None
    method: str | None = None
    option: Annotated[list[str] | None, Parameter(json_list=False)] = None
    checkpoint: Path | None = None
    resume: bool = False

    def arguments(self, output: "Output") -> dict[str, Any]:
        """The keyword arguments of ``Model.sample``, for the options that were given."""
        names = ("seed", "chains", "draws", "warmup", "thin", "ess", "threads", "method")
        given = {name: getattr(self, name) for name in names if getattr(self, name) is not None}
        if self.method:
            given["method"] = self.method.lower()
        return dict(map(_tuning_setting, self.option or [])) | given


def _tuning_setting(text: str) -> tuple[str, Any]:
    name, equals, value = (part.strip() for part in text.partition("="))
    if not (name and equals):
        raise SettingError(f"--option takes NAME=VALUE, not {text!r}.")
    try:
        parsed = json.loads(value.lower() if value.isalpha() else value)
    except ValueError:
        parsed = value
    return name.replace("-", "_"), parsed


@Parameter(name="*", group=Group("Output", sort_key=2))
@dataclass(frozen=True, kw_only=True)
class Output:
    """Where the results go.

    Parameters
    ----------
    json
        Print one JSON object and nothing else.
    level
        The probability in credible intervals.
    out
        Save the run (FILE.nc), its draws (FILE.csv, or CODA files named STEMindex.txt) or its
        summary (FILE.json).
    report
        Write a self-contained HTML report.
    plot
        Draw the posterior as FILE.png, FILE.svg or FILE.pdf.
    plot_kind
        overview, trace, density, autocorrelation, running_mean, gelman, geweke, rank, forest,
        pairs, prior or predictive.
    """

    json: bool = False
    level: float = 0.95
    out: Path | None = None
    report: Path | None = None
    plot: Path | None = None
    plot_kind: str | None = None

    def check(self, inputs: Iterable[Path | str | None]) -> None:
        """Refuse, before any work is done, outputs that cannot be written or would do harm."""
        if not 0 < self.level < 1:
            raise SettingError(f"--level must lie between 0 and 1, such as 0.95, not {self.level}.")
        if self.plot and self.plot.suffix.lower() not in PLOT_SUFFIXES:
            raise SettingError(f"--plot {self.plot}: the name must end in .png, .svg or .pdf.")


SAMPLING, OUTPUT = Sampling(), Output()
