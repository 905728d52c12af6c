"""Scalar distributions on the real line or a part of it."""

from midge.library.declarations import POSITIVE, Distribution, Parameter
from midge.native.arithmetic import sqrt
from midge.native.maths import LOG_2PI, log, log_phi, scipy_function

normal_quantile = scipy_function("ndtri")

Distribution(
    name="dnorm",
    summary="normal with variance 1/precision",
    parameters=(Parameter("mean"), Parameter("precision", POSITIVE)),
    log_density=lambda x, mu, tau: 0.5 * log(tau) - 0.5 * tau * (x - mu) ** 2 - 0.5 * LOG_2PI,
    draw=lambda random, mu, tau: mu + random.normal() / sqrt(tau),
    typical=lambda mu, tau: (mu, 1 / sqrt(tau)),
    log_cdf=lambda x, mu, tau: log_phi((x - mu) * sqrt(tau)),
    log_survival=lambda x, mu, tau: log_phi((mu - x) * sqrt(tau)),
    quantile=lambda p, mu, tau: mu + normal_quantile(p) / sqrt(tau),
)
