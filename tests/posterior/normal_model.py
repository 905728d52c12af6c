"""A normal mean with a conjugate prior, whose every criterion has a closed form."""

import numpy as np

import midge

Y = np.array([1.2, -0.4, 2.1, 0.7, 1.5, 0.1, 0.9, 1.8, -0.2, 1.1, 0.4, 1.3])
KNOWN_VARIANCE = (
    "model { for (i in 1:N) { y[i] ~ dnorm(mu, 1) }  mu ~ dnorm(m, 1)  half <- mu / 2 }"
)
# Its plan has several kinds of update, and a missing value to draw.
HIERARCHY = """model {
  for (i in 1:N) { y[i] ~ dt(a[g[i]], tau, 4) }
  for (j in 1:3) { a[j] ~ dnorm(mu, 1) }
  mu ~ dnorm(0, 0.1)
  tau ~ dgamma(2, 2)
}"""
HIERARCHY_DATA = {"y": [*Y, np.nan], "N": 13, "g": np.arange(13) % 3 + 1}


def known_variance(y=Y, prior_mean=0):
    return midge.Model(KNOWN_VARIANCE, {"y": y, "N": len(y), "m": prior_mean})


def hierarchy():
    return midge.Model(HIERARCHY, HIERARCHY_DATA)
