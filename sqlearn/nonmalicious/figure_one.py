"""Long's Algorithm A."""

import functools

from oracles.arrays import Seed
from sqlearn.nonmalicious.conversion import ExampleFit, littlestone
from sqlearn.nonmalicious.equivalence import vaidya_learner
from sqlearn.nonmalicious.examples import ExampleSource
from sqlearn.nonmalicious.resampling import Resampled
from sqlearn.theory import long

BUDGETED_GAIN = 1 / 3
"""The rise of the barrier that the query budget allows for. Central cuts give about twice this."""
MAX_DRAWN_VALUES = 4e9
"""Dimension times the draws that the budget allows. Memory is about 1 GB at this limit."""


def algorithm_a(source: ExampleSource, *, epsilon: float, rng: Seed = None) -> ExampleFit:
    """Learn a halfspace through the origin under any distribution.

    Guarantee
        If the target's normal is uniform in the unit ball and independent of the distribution,
        the error is at most ``epsilon`` with probability at least 1 - ``epsilon``, over both
        target and sample. Nothing is promised for a fixed target. The theorem assumes exact
        arithmetic: a run that stops short of its volume bound says so in ``status``.

    Cost
        O(n log(n / epsilon)) queries and O((n / epsilon) log(n / epsilon)) examples. Only those
        points of the sample that are drawn are ever fetched.

    Source
        Long (1994), Figure 1 and Theorem 6, with the query budget enforced.
    """
    log_volume = long.algorithm_a_log_volume(source.dimension, epsilon)
    budget = long.vaidya_query_bound(source.dimension, log_volume, gain=BUDGETED_GAIN)
    draws = long.conversion_sample_size(budget, epsilon / 2, epsilon / 4)
    if draws * source.dimension > MAX_DRAWN_VALUES:
        raise ValueError(
            f"epsilon={epsilon!r} in dimension {source.dimension} allows {draws:,} draws, above "
            f"the limit of {MAX_DRAWN_VALUES / source.dimension:,.0f}. Raise epsilon, or call "
            "littlestone(vaidya_learner, ...), which keeps no sample."
        )
    size = long.algorithm_a_sample_size(source.dimension, epsilon)
    return littlestone(
        functools.partial(vaidya_learner, log_volume=log_volume, max_queries=budget),
        Resampled(source, size, draws=draws, rng=rng),
        epsilon=epsilon / 2,
        delta=epsilon / 4,
    )
