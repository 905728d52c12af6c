"""Each scalar distribution in SciPy's terms, with parameters to try."""

import numpy as np
from scipy import stats


def _root(tau):
    return 1 / np.sqrt(tau)


SCALAR = {
    "dnorm": (lambda mu, tau: stats.norm(mu, _root(tau)), [(-1.5, 0.25), (3, 400)]),
    "dlnorm": (lambda mu, tau: stats.lognorm(_root(tau), scale=np.exp(mu)), [(0.4, 9), (-2, 0.3)]),
    "dt": (lambda mu, tau, k: stats.t(k, mu, _root(tau)), [(2, 0.25, 12), (0, 3, 0.7)]),
    "dnt": (
        lambda mu, tau, k: stats.nct(k, mu / _root(tau), scale=_root(tau)),
        [(1.5, 4, 14), (-0.5, 1, 1.5)],
    ),
    "dlogis": (lambda mu, rate: stats.logistic(mu, 1 / rate), [(1, 4)]),
    "ddexp": (lambda mu, rate: stats.laplace(mu, 1 / rate), [(-2, 3)]),
    "dunif": (lambda a, b: stats.uniform(a, b - a), [(-2, 5), (0, 1)]),
    "dbeta": (stats.beta, [(2, 5.5), (0.4, 0.8), (300, 40)]),
    "dgamma": (lambda r, rate: stats.gamma(r, scale=1 / rate), [(3.5, 2), (0.2, 0.1), (900, 3)]),
    "dexp": (lambda rate: stats.expon(scale=1 / rate), [(0.4,)]),
    "dchisqr": (stats.chi2, [(4.5,)]),
    "dnchisqr": (stats.ncx2, [(3, 2.5), (0.8, 900), (200, 0.01)]),
    "df": (stats.f, [(6, 30), (1, 1.5)]),
    "df.4": (lambda n, m, mu, tau: stats.f(n, m, mu, _root(tau)), [(6, 9, -1, 4)]),
    "dscaled.gamma": (lambda s, k: stats.f(k, 1, scale=s**-2), [(2.5, 12)]),
    "dweib": (lambda v, rate: stats.weibull_min(v, scale=rate ** (-1 / v)), [(1.7, 0.2), (0.5, 3)]),
    "dgen.gamma": (lambda r, rate, b: stats.gengamma(r, b, scale=1 / rate), [(2.5, 0.4, 1.6)]),
    "dpar": (lambda alpha, c: stats.pareto(alpha, scale=c), [(14, 3), (0.5, 0.1)]),
    "dgev": (
        lambda mu, sigma, eta: stats.genextreme(-eta, mu, sigma),
        [(1, 2, 0.3), (1, 2, -0.4), (1, 2, 0)],
    ),
    "dgpar": (
        lambda mu, sigma, eta: stats.genpareto(eta, mu, sigma),
        [(1, 2, 0.3), (1, 2, -0.4), (1, 2, 0)],
    ),
    "dbern": (stats.bernoulli, [(0.3,)]),
    "dbin": (lambda p, n: stats.binom(n, p), [(0.35, 12), (0.9, 4000)]),
    "dpois": (stats.poisson, [(3.2,), (640,)]),
    "dnegbin": (lambda p, r: stats.nbinom(r, p), [(0.3, 2.5), (0.02, 0.4)]),
    "dgeom": (stats.geom, [(0.2,)]),
    "dgeom0": (lambda p: stats.geom(p, -1), [(0.2,)]),
    "dbetabin": (lambda a, b, n: stats.betabinom(n, a, b), [(2, 3.5, 11)]),
    "dhyper": (
        lambda n1, n2, m, psi: stats.nchypergeom_fisher(n1 + n2, n1, m, psi),
        [(7, 5, 8, 2.5), (30, 40, 20, 1)],
    ),
}


def log_density(reference, x):
    return reference.logpmf(x) if hasattr(reference.dist, "pmf") else reference.logpdf(x)
