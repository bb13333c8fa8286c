"""Banzhaf swings of a weighted voting body, and weights that give wanted swings."""

import math
from collections.abc import Iterable

import attrs
import numpy as np

from oracles.arrays import whole_number
from sqlearn.chow.counting import MAX_MEMBERS, Assembly
from sqlearn.chow.inversion import nearest_game


@attrs.frozen
class VotingWeights:
    """A coalition wins when its ``weights`` sum to at least ``quota``."""

    weights: tuple[int, ...]
    quota: int
    swings: tuple[int, ...]
    """The swings that these weights really give."""
    distance: float
    """From those to the swings asked for: Euclidean, over 2^(n-1). Zero only if they are equal."""


def banzhaf_swings(weights: Iterable[int], quota: int) -> tuple[int, ...]:
    """For each member, the exact number of winning coalitions that would lose without it."""
    votes = _one_for_each_member(weights, "weights")
    quota = min(whole_number(quota, "quota", least=0), sum(votes) + 1)
    levels = sorted(set(votes))
    assembly = Assembly(np.array([votes.count(level) for level in levels]), exact=True)
    if sum(votes) > assembly.max_total:
        raise ValueError(
            f"The weights sum to {sum(votes):,}, but with {len(levels)} different weights the "
            f"limit is {assembly.max_total:,}. Round them to a coarser unit."
        )
    swings = assembly.count(np.array(levels), quota)[1]
    return tuple(int(swings[levels.index(vote)]) for vote in votes)


def from_swings(swings: Iterable[int]) -> VotingWeights:
    """Whole-number weights and a quota under which the members have these Banzhaf swings.

    Swings cannot tell a quota from its mirror image, total + 1 - quota; the larger is returned.
    If no body fits, the result is the nearest that the search met, with its ``distance``.
    The cost is that of ``from_chow``.
    """
    wanted = _one_for_each_member(swings, "swings")
    others = 2 ** (len(wanted) - 1)
    if max(wanted) > others:
        raise ValueError(
            f"swings holds {max(wanted):,}, but the other {len(wanted) - 1} members form only "
            f"{others:,} coalitions. Count each swing once, from losing to winning."
        )
    game = nearest_game(np.array([swing / others for swing in wanted]), None)
    weights = tuple(game.weights.tolist())
    quota = max(game.quota, sum(weights) + 1 - game.quota)
    reached = banzhaf_swings(weights, quota)
    gaps = [(got - goal) / others for got, goal in zip(reached, wanted, strict=True)]
    return VotingWeights(weights, quota, reached, math.hypot(*gaps))


def _one_for_each_member(values: Iterable[int], name: str) -> list[int]:
    listed = list(values)
    if not 1 <= len(listed) <= MAX_MEMBERS:
        raise ValueError(f"{name} lists {len(listed):,} members, but must list 1 to {MAX_MEMBERS}.")
    return [whole_number(value, f"{name}[{i}]", least=0) for i, value in enumerate(listed)]
