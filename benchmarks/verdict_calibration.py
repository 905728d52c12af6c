"""How often the verdict is right about simulated runs of known health."""

import sys
from pathlib import Path

import numpy as np

from midge.diagnostics import judge

sys.path.insert(0, str(Path(__file__).parents[1] / "tests"))
from diagnostics.simulated_runs import FAULTS, faulty_run, good_run

random = np.random.default_rng(2)
for elements, runs in [(None, 1000), (5000, 20)]:
    print(f"{runs} runs of each kind, of {elements or '1 to 30'} parameters")
    passed = sum(judge(good_run(random, elements)).reliable for _ in range(runs))
    print(f"  good: {passed / runs:.1%} pass", flush=True)
    for fault in FAULTS:
        failed = sum(not judge(faulty_run(random, fault, elements)) for _ in range(runs))
        print(f"  {fault}: {failed / runs:.1%} fail", flush=True)
