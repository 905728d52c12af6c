"""Metropolis moves of a whole block: a random walk, and independent draws from a fitted t."""

from __future__ import annotations

from enum import IntEnum, auto

import numpy as np

from midge.native.arithmetic import integer, is_finite, minimum, real, select, sqrt
from midge.native.builder import Buffer, Variable, call, loop, summed, when
from midge.native.expr import Expr
from midge.native.maths import exp, log
from midge.native.random import Random
from midge.native.routine import Int, Reals, Routine


class Proposal(IntEnum):
    """The positions of a chain's settings. The centre and the two factors follow them."""

    #: Proposals in each call.
    TRIES = 0
    #: Degrees of freedom of an independent proposal; 0 means a random walk.
    DF = auto()
    STEP = auto()
    #: The acceptance rate that a random walk adapts its step to; 0 keeps the step.
    TARGET = auto()
    IS_CURRENT = auto()
    DENSITY = auto()
    # Totals since the last window.
    TRIED = auto()
    ACCEPTED = auto()


def new_settings(dimension: int) -> np.ndarray:
    return np.zeros(len(Proposal) + dimension + 2 * dimension**2)


def set_shape(settings: np.ndarray, centre: np.ndarray, covariance: np.ndarray) -> None:
    factor = np.linalg.cholesky(covariance)
    settings[len(Proposal) :] = np.concatenate(
        [centre, factor.ravel(), np.linalg.inv(factor).ravel()]
    )


@Routine
def propose(
    frame: Reals,
    density: Reals,
    generator: Reals,
    position: Reals,
    dimension: Int,
    settings: Reals,
    work: Reals,
    reports: Reals,
    adapting: Int,
) -> None:
    random, df = Random(generator), settings[Proposal.DF]
    centre = settings.view(len(Proposal))
    factor, inverse = centre.view(dimension), centre.view(dimension * (dimension + 1))
    kept, noise, independent = work, work.view(dimension), df > 0

    def lower_product(matrix: Buffer, row: Expr, vector: Buffer) -> Expr:
        return summed(row + 1, lambda j: matrix[row * dimension + j] * vector[j])

    def log_proposal(squares: Expr) -> Expr:
        return select(independent, -0.5 * (df + dimension) * log(1 + squares / df), 0.0)

    with when(settings[Proposal.IS_CURRENT].equals(0)):
        settings[Proposal.DENSITY] = call(density, frame, 0)
    with loop(dimension) as i:
        kept[i], noise[i] = position[i], position[i] - centre[i]
    kept_proposal = Variable(
        log_proposal(summed(dimension, lambda i: lower_product(inverse, i, noise) ** 2))
    )
    accepted, tries = Variable(0.0), settings[Proposal.TRIES]
    with loop(integer(tries)):
        size = Variable(settings[Proposal.STEP])
        with when(independent):
            size.value = sqrt(0.5 * df / random.gamma(0.5 * df))
        random.fill_normal(noise, dimension)
        with loop(dimension) as i:
            position[i] = select(independent, centre[i], kept[i]) + size.value * lower_product(
                factor, i, noise
            )
        proposal = log_proposal(size.value**2 * summed(dimension, lambda i: noise[i] ** 2))
        log_density = call(density, frame, 0)
        log_ratio = log_density - proposal - (settings[Proposal.DENSITY] - kept_proposal.value)
        accept = is_finite(log_density) & (-random.exponential() < log_ratio)
        with when(accept):
            settings[Proposal.DENSITY], kept_proposal.value = log_density, proposal
            accepted.value += 1
            with loop(dimension) as i:
                kept[i] = position[i]
        settings[Proposal.TRIED] += 1
        with when(adapting & (settings[Proposal.TARGET] > 0)):
            gain = minimum(0.5, 2 / sqrt(settings[Proposal.TRIED]))
            settings[Proposal.STEP] *= exp(gain * (real(accept) - settings[Proposal.TARGET]))
    with loop(dimension) as i:
        position[i] = kept[i]
    settings[Proposal.IS_CURRENT] = 1.0
    settings[Proposal.ACCEPTED] += accepted.value
    reports[2] = accepted.value / tries
    reports[3] += tries
