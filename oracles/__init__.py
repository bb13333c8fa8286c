"""The statistical-query model: queries, oracles, input distributions, targets and noise."""

from oracles.backends import *  # noqa: F403
from oracles.concepts import *  # noqa: F403
from oracles.distributions import *  # noqa: F403
from oracles.interface import *  # noqa: F403
from oracles.noise import *  # noqa: F403
from oracles.world import World as World
from oracles.world import random_halfspace as random_halfspace
