"""How often the default 95% intervals for beta, Q and G cover the truth, by noise correlation."""

import argparse

import numpy as np
from scipy.linalg import expm
from scipy.signal import lfilter

from midge.exposure import Scenario

NEAR, FAR, SOURCE_OFF, NOISE = 2.0, 98.0, 40.0, 0.2
MINUTES = np.arange(1, 121) / 2


def curves(beta: float, flow: float, emission: float) -> np.ndarray:
    """(time, zone) concentrations by the matrix exponential, which shares no code with Midge."""
    rates = np.array([[-beta / NEAR, beta / NEAR], [beta / FAR, -(beta + flow) / FAR]])
    steady = np.array([emission / flow + emission / beta, emission / flow])
    since = np.maximum(MINUTES[:, None] - [SOURCE_OFF, 0], 0)
    return np.array([(expm(rates * off) - expm(rates * on)) @ steady for off, on in since])


def one_log(
    correlation: float, seed: int, errors: dict, draws: int | None
) -> tuple[np.ndarray, bool]:
    random = np.random.default_rng([seed, round(100 * correlation)])
    truth = np.exp(random.uniform(np.log([2, 4, 30]), np.log([12, 25, 600])))
    shocks = random.standard_normal((len(MINUTES), 2))
    shocks[1:] *= np.sqrt(1 - correlation**2)
    near, far = (curves(*truth) * np.exp(NOISE * lfilter([1], [1, -correlation], shocks, 0))).T
    fit = Scenario(
        measurements={"time": MINUTES, "near": near, "far": far},
        room={"near_volume": NEAR, "far_volume": FAR},
        source={"on": [0, SOURCE_OFF]},
        errors=errors,
    ).fit(seed=seed, draws=draws, threads=1, progress=False)
    low, high = np.quantile([fit[name] for name in ("beta", "Q", "G")], [0.025, 0.975], (1, 2))
    return (low < truth) & (truth < high), fit.verdict.reliable


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--logs", type=int, default=200)
    parser.add_argument("--errors", default="autocorrelated")
    parser.add_argument("--correlations", type=float, nargs="+", default=[0, 0.5, 0.9])
    parser.add_argument("--draws", type=int, help="of each chain; fewer are quicker")
    options = parser.parse_args()
    print("lag-1   beta      Q      G  reliable")
    for correlation in options.correlations:
        logs = [
            one_log(correlation, n, {"model": options.errors}, options.draws)
            for n in range(options.logs)
        ]
        covered, reliable = (np.mean(each, axis=0) for each in zip(*logs, strict=True))
        shares = "".join(f"{share:7.1%}" for share in covered)
        print(f"{correlation:5g}{shares}{reliable:10.1%}", flush=True)


if __name__ == "__main__":
    main()
