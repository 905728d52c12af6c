"""Measure Midge on the benchmark suite."""

import argparse
import re

from comparison.measurement import Measurement
from comparison.own import measure_midge
from suite import CASES
from suites import isolated


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", default="")
    parser.add_argument("--midge-only", action="store_true")
    parser.add_argument("--limit", type=float, default=120)
    parser.add_argument("--seed", type=int, default=1)
    parser.add_argument("--method", default="auto")
    options = parser.parse_args()
    for name, case in CASES.items():
        if re.search(options.only, name):
            got = isolated(
                measure_midge, options.limit, case.problem(), options.seed, options.method
            )
            if isinstance(got, Measurement):
                print(
                    f"{name:26} {got.efficiency:10,.1f}/s  ESS {got.ess:6.0f} ({got.slowest})"
                    f"  CPU {got.cpu:.2f} s  compile {got.compile:.2f} s",
                    flush=True,
                )
            else:
                print(f"{name:26} {got.status} {got.detail}", flush=True)


if __name__ == "__main__":
    main()
