"""Run the WinBUGS examples, and compare with the results printed beside them.

FOLDER is Examples/ of the repository MultiBUGS/MultiBUGS-txt. Each NAMEmodel.odc.cp runs unchanged,
in the WinBUGS dialect, with its data and initial values. The exit status is 1 unless every model
agrees or is refused.
"""

import re
import sys
from decimal import Decimal
from pathlib import Path

import numpy as np
from suites import Outcome, Reference, command_line, compare, isolated, print_row, print_totals

import midge
from midge.formats import read_data, read_inits, read_text, split_element_name

SUFFIX = ".odc.cp"
#: The page and the number of the table, where these are not the model's own name and the first.
PAGES = {
    "Eyetracking": ("Eyetracking", 1),  # The file holds the second model on its page.
    "HepatitisME": ("Hepatitis", 1),
    "Stagnant": ("Stagnant", 1),  # There is none: WinBUGS does not mix on this model.
    "Stagnantc": ("Stagnant", 0),
    "Surgicalrand": ("Surgical", 1),
    "t-df": ("t-df", 1),
}
#: The examples whose files are not named after them.
OTHER_DATA = {
    "BeetlesProbit": ["Beetles"],
    "Jama": ["Jama", "RC"],
    "StVeit": ["StVeit", "RC"],
}


def companions(folder: Path, name: str, kind: str) -> list[Path]:
    pattern = re.compile(rf"({'|'.join(map(re.escape, OTHER_DATA.get(name, [name])))}){kind}\d*")
    paths = sorted(folder.glob(f"*{SUFFIX}"))
    return [path for path in paths if pattern.fullmatch(path.name.removesuffix(SUFFIX))]


def printed_tables(page: Path) -> list[dict[str, Reference]]:
    tables: list[dict[str, Reference]] = []
    columns: list[str] = []
    for line in read_text(page).replace("MC error", "MC_error").split("\n"):
        cells = line.split()
        if {"mean", "sd", "MC_error"} <= set(cells):
            columns = [cell for cell in cells if cell != "node"]
            tables.append({})
        elif columns and len(cells) == len(columns) + 1:
            row = dict(zip(columns, cells[1:], strict=True))
            try:
                mean, sd, error = (float(row[key]) for key in ("mean", "sd", "MC_error"))
            except ValueError:
                continue
            # Four significant digits are printed, less any zeros at the end.
            rounding = 0.5 * 10.0 ** (Decimal(row["mean"]).adjusted() - 3) if mean else 0.0
            tables[-1].setdefault(cells[0], Reference(mean, sd, error, rounding))
    return tables


def references(folder: Path, name: str) -> dict[str, Reference]:
    page, number = PAGES.get(name, (name, 0))
    path = folder / f"{page}{SUFFIX}"
    tables = printed_tables(path) if path.exists() else []
    return tables[number] if number < len(tables) else {}


def check(folder: Path, name: str, settings: dict) -> Outcome:
    data = read_data(companions(folder, name, "data"))
    model = midge.Model(folder / f"{name}model{SUFFIX}", data, dialect="winbugs")
    inits = read_inits(companions(folder, name, "inits"))
    expected = references(folder, name)
    nodes = {split_element_name(element)[0] for element in expected}
    posterior = model.sample(
        monitor=sorted(nodes & {"deviance", *model.shapes}) or None,
        inits=inits or None,
        chains=max(len(inits), 2),
        progress=False,
        **settings,
    )
    draws = {}
    for element in expected:
        node, indices = split_element_name(element)
        if node in posterior:
            values = np.atleast_3d(posterior[node])
            draws[element] = values[(..., *(index - 1 for index in indices or (1,)))]
    outcome = compare(draws, expected)
    if not posterior.verdict.reliable:
        outcome.detail += " (judged not reliable)"
    return outcome


def main() -> int:
    parser = command_line(__doc__)
    parser.add_argument("--warmup", type=int, default=2000)
    parser.add_argument("--draws", type=int, default=5000, help="for each chain")
    options = parser.parse_args()
    models = sorted(options.folder.glob(f"*model{SUFFIX}"))
    names = [path.name.removesuffix(f"model{SUFFIX}") for path in models]
    names = [name for name in names if re.search(options.only, name)]
    if not names:
        parser.error(f"no *model{SUFFIX} in {options.folder} matches")
    settings = {key: getattr(options, key) for key in ("seed", "method", "warmup", "draws")}
    outcomes = []
    for name in names:
        outcomes.append(isolated(check, options.limit, options.folder, name, settings))
        print_row(name, outcomes[-1])
    print_totals(outcomes)
    return int(any(outcome.status not in ("agree", "refused") for outcome in outcomes))


if __name__ == "__main__":
    sys.exit(main())
