"""The measurements of a run, and their JSON file."""

import json
from dataclasses import asdict, dataclass, field
from pathlib import Path

from comparison.measurement import Estimate, Measurement, distance

#: The largest gap between two posteriors, in Monte Carlo standard errors, that is put down to
#: chance. A run makes some thousands of comparisons, with errors that are themselves estimates.
AGREEMENT = 5.0
TUNED = ("stan", "nutpie")
RIVALS = ("jags", *TUNED)


@dataclass
class Row:
    """Every sampler's measurement of one problem."""

    #: "suite", "classic" or "readings".
    group: str
    fingerprint: int
    samplers: dict[str, Measurement] = field(default_factory=dict)

    def done(self, *names: str) -> dict[str, Measurement]:
        found = {name: self.samplers[name] for name in names if name in self.samplers}
        return {name: result for name, result in found.items() if result.status == "done"}

    def ratio(self, *rivals: str) -> float | None:
        """Midge's efficiency as a multiple of that of the best of these rivals."""
        if not self.done("midge") or not self.done(*rivals):
            return None
        best = max(rival.efficiency for rival in self.done(*rivals).values())
        return self.samplers["midge"].efficiency / best

    def agreement(self) -> tuple[str, str]:
        """The verdict on Midge's posterior beside the rivals', and the gap that decides it."""
        if not self.done("midge") or not self.done(*RIVALS):
            return "unchecked", ""
        ours, gaps = self.samplers["midge"], []
        for name, theirs in self.done(*RIVALS).items():
            gap, where = distance(ours, theirs)
            gaps.append((not theirs.is_rough, gap, f"{gap:.1f} errors from {name}: {where}"))
        # A rival that has hardly mixed counts only if there is no other.
        is_trusted, gap, detail = max(gaps)
        if gap <= AGREEMENT:
            return "agree", detail
        return "DISAGREE" if is_trusted and not ours.is_rough else "unsure", detail

    @property
    def is_failure(self) -> bool:
        has_failed = "midge" in self.samplers and not self.done("midge")
        return has_failed or self.agreement()[0] == "DISAGREE"


def save(path: Path, rows: dict[str, Row]) -> None:
    partial = path.with_name(f"{path.name}.partial")
    partial.write_text(json.dumps({name: asdict(row) for name, row in rows.items()}))
    partial.replace(path)


def load(path: Path) -> dict[str, Row]:
    rows = {name: Row(**row) for name, row in json.loads(path.read_text()).items()}
    for row in rows.values():
        for sampler, saved in row.samplers.items():
            result = row.samplers[sampler] = Measurement(**saved)
            for estimates in (result.estimates, result.second_opinions):
                estimates.update({name: Estimate(*values) for name, values in estimates.items()})
    return rows
