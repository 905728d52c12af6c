"""The covariance is integrated out, which leaves three dimensions, and is redrawn."""

import numpy as np
import pymc as pm
import pytensor.tensor as pt
from scipy.stats import invwishart


def build(data):
    def scatter(beta, Q, G, xp):
        """The three distinct elements; ``xp`` is NumPy or PyTensor."""
        a, b = beta / data.VN, (beta + Q) / data.VF
        fast = -(a + b + xp.sqrt((a - b) ** 2 + 4 * a * beta / data.VF)) / 2
        slow = a * Q / data.VF / fast
        near, far = G / Q + G / beta, G / Q
        slow_parts = (G / data.VN + fast * near) / (slow - fast), fast * far / (slow - fast)
        late, early = xp.exp(slow * data.time), xp.exp(fast * data.time)
        errors = [
            logs - xp.log(steady + part * late - (steady + part) * early)
            for logs, steady, part in zip(data.y.T.copy(), (near, far), slow_parts, strict=True)
        ]
        return [data.S[i, j] + (errors[i] * errors[j]).sum() for i, j in ((0, 0), (1, 1), (0, 1))]

    flows = pm.Uniform("beta", 0, 10), pm.Uniform("Q", 11, 17), pm.Uniform("G", 281, 482)
    near, far, both = scatter(*flows, pt)
    pm.Potential("y", -(data.N + 4) / 2 * pt.log(near * far - both**2))

    def derive(draws, rng):
        scatters = (scatter(*row, np) for row in zip(draws.beta, draws.Q, draws.G, strict=True))
        Sigma = np.array(
            [invwishart.rvs(data.N + 4, [[n, b], [b, f]], 1, rng) for n, f, b in scatters]
        )
        return {
            "tau_near": Sigma[:, 0, 0],
            "tau_far": Sigma[:, 1, 1],
            "tau_near_far": Sigma[:, 0, 1],
        }

    return derive
