"""Lower bounds on epsilon, from how well answers tell two neighbouring tables apart."""

import math

import numpy as np
from scipy.optimize import brentq
from scipy.stats import beta, norm

from oracles import CellQuery, Gaussian, LocalPrivateOracle, PrivateOracle, Query, TableOracle
from oracles.backends.private.accountant import total_rho
from oracles.backends.private.central import GaussianRounds

INPUTS = Gaussian.correlated(1, 0.0)
CELLS = CellQuery((0,), [[0]])
# Only the first row is far enough out to count, and it overshoots the norm on either side.
FAR = Query(lambda x, y: np.where(np.abs(x) > 5, x, 0) * [3, 4], norm=1)


def central(table, privacy, half_the_noise=False):
    if half_the_noise:
        return GaussianRounds(table, 4 * total_rho(*privacy), None, None)
    return PrivateOracle(table, privacy=privacy)


def local(table, privacy, half_the_noise=False):
    return LocalPrivateOracle(table, privacy=privacy * (1 + half_the_noise))


def says_high(oracle, query):
    value = oracle.ask([query])[0].value
    return (value[1, 0] - value[0, 0] if query is CELLS else value @ [3, 4]) > 0


def guess_rates(wrap, query, *, pairs, runs, false_alarm):
    """Clopper-Pearson limits on saying that the first row is high: when it is, and when not.

    The other rows are ``pairs`` that balance each other.
    """
    hits = []
    for first in (9.0, -9.0):
        x = np.array([first, *[-1.0, 1.0] * pairs])[:, None]
        tables = (TableOracle(x, np.zeros(len(x)), reference=INPUTS, rng=0) for _ in range(runs))
        hits.append(sum(says_high(wrap(table), query) for table in tables))
    least = beta.ppf(false_alarm / 2, hits[0], runs - hits[0] + 1)
    return least, beta.isf(false_alarm / 2, hits[1] + 1, runs - hits[1])


def gaussian_epsilon(shift, delta):
    """The exact epsilon of a standard Gaussian against one moved by ``shift``."""

    def excess(epsilon):
        above, below = shift / 2 - epsilon / shift, -shift / 2 - epsilon / shift
        return norm.cdf(above) - math.exp(epsilon + norm.logcdf(below)) - delta

    return brentq(excess, 0, 1e5) if shift > 0 and excess(0) > 0 else 0.0


def audit_central(query, privacy, *, half_the_noise, **options):
    """The rates give the shift between two Gaussians, and that gives epsilon at the delta."""
    rates = guess_rates(lambda t: central(t, privacy, half_the_noise), query, pairs=500, **options)
    return gaussian_epsilon(norm.ppf(rates[0]) - norm.ppf(rates[1]), privacy[1])


def audit_local(privacy, *, half_the_noise, **options):
    """One person's report, with no assumption on its law."""
    rates = guess_rates(lambda t: local(t, privacy, half_the_noise), CELLS, pairs=0, **options)
    return math.log(rates[0] / rates[1])
