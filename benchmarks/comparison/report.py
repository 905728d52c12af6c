"""The table, the summary and the plot of a run."""

from pathlib import Path
from statistics import geometric_mean, median

from comparison.measurement import Measurement
from comparison.results import RIVALS, TUNED, Row

LABELS = {"midge": "Midge", "jags": "JAGS", "stan": "Stan", "nutpie": "nutpie"}
#: The rivals whose best Midge is divided by.
RATIOS = {"JAGS": ("jags",), "tuned": TUNED}
_COLUMNS = {
    "Model": 24,
    **dict.fromkeys(LABELS.values(), 10),
    **{f"x {name}": 9 for name in RATIOS},
    "Midge's ESS, CPU s, compile s": 34,
    "Posteriors": 10,
}


def _number(value: float) -> str:
    return f"{float(f'{value:.3g}'):,.0f}" if value >= 100 else f"{value:.3g}"


def _efficiency(result: Measurement | None) -> str:
    if result is None or result.status != "done":
        return result.status if result else ""
    return "~" * result.is_rough + _number(result.efficiency)


def _line(cells: list[str]) -> str:
    padded = (
        cell.rjust(width) if 0 < place <= len(LABELS) + len(RATIOS) else cell.ljust(width)
        for place, (cell, width) in enumerate(zip(cells, _COLUMNS.values(), strict=True))
    )
    return f"| {' | '.join(padded)} |"


def heading() -> str:
    return _line(list(_COLUMNS)) + "\n" + _line(["-" * width for width in _COLUMNS.values()])


def table_row(name: str, row: Row) -> str:
    ratios = [row.ratio(*rivals) for rivals in RATIOS.values()]
    own = [
        f"{ours.ess:.0f} ({ours.slowest}), {ours.cpu:.2f}, {ours.compile:.2f}"
        for ours in row.done("midge").values()
    ]
    return _line(
        [
            name,
            *(_efficiency(row.samplers.get(sampler)) for sampler in LABELS),
            *(_number(ratio) if ratio else "" for ratio in ratios),
            "".join(own),
            row.agreement()[0],
        ]
    )


def summary(rows: dict[str, Row]) -> str:
    lines = []
    for group in dict.fromkeys(row.group for row in rows.values()):
        members = {name: row for name, row in rows.items() if row.group == group}
        for label, rivals in RATIOS.items():
            entered = {name: row for name, row in members.items() if row.done(*rivals)}
            if ratios := {n: r for n, row in entered.items() if (r := row.ratio(*rivals))}:
                worst = min(ratios, key=ratios.__getitem__)
                lines.append(
                    f"{group} against {label}: geometric mean "
                    f"{_number(geometric_mean(ratios.values()))}x over {len(ratios)} of "
                    f"{len(entered)}; least {_number(ratios[worst])}x ({worst})"
                )
    for sampler, label in LABELS.items():
        if times := [run.compile for row in rows.values() for run in row.done(sampler).values()]:
            lines.append(f"{label} compiles in a median of {median(times):.2f} CPU s")
    for name, row in rows.items():
        verdict, detail = row.agreement()
        if verdict not in ("agree", "unchecked"):
            lines.append(f"{name}: {verdict}, {detail}")
        lines += [
            f"{name}: {LABELS[sampler]} {result.status} {result.detail}"
            for sampler, result in row.samplers.items()
            if result.status != "done"
        ]
    return "\n".join(f"- {line}" for line in lines)


def table(rows: dict[str, Row]) -> str:
    lines = [table_row(name, row) for name, row in rows.items()]
    key = "Effective draws per CPU second; ~ marks a figure that rests on an ESS under 100."
    return "\n".join([key, "", heading(), *lines, "", summary(rows), ""])


def plot(rows: dict[str, Row], path: Path) -> None:
    """A line for each problem, with Midge's lead over each rival; the classic suite is apart."""
    from matplotlib.figure import Figure

    panels: dict[str, dict[str, Row]] = {}
    for name, row in sorted(rows.items(), key=lambda item: item[1].ratio("jags") or 0):
        if row.ratio(*RIVALS):
            title = "Classic BUGS examples" if row.group == "classic" else "Benchmark suite"
            panels.setdefault(title, {})[name] = row
    if not panels:
        return
    height = 1.6 + 0.19 * max(map(len, panels.values()))
    figure = Figure(figsize=(6.5 * len(panels), height), layout="constrained")
    styles = dict(zip(RIVALS, [("o", "#0072b2"), ("s", "#d55e00"), ("^", "#009e73")], strict=True))
    grid = figure.subplots(1, len(panels), squeeze=False, sharex=True)[0]
    for axes, (title, members) in zip(grid, sorted(panels.items()), strict=True):
        for rival, (marker, colour) in styles.items():
            points = [
                (ratio, place, "white" if row.samplers[rival].is_rough else colour)
                for place, row in enumerate(members.values())
                if (ratio := row.ratio(rival))
            ]
            if points:
                x, y, fill = zip(*points, strict=True)
                axes.scatter(x, y, c=fill, marker=marker, edgecolors=colour, zorder=2)
                axes.plot([], [], marker, color=colour, label=LABELS[rival])
        axes.axvline(1, color="black", linewidth=1)
        axes.set(xscale="log", title=title, ylim=(-1, len(members)))
        axes.set_yticks(range(len(members)), list(members), fontsize=8)
        axes.xaxis.set_major_formatter("{x:,g}x")
        axes.grid(color="0.9")
        axes.legend(loc="lower right")
    figure.supxlabel(
        "Midge's effective draws per CPU second over the rival's (hollow: its ESS is under 100)",
        fontsize=9,
    )
    figure.savefig(path, dpi=130)
