"""From Chow parameters to a threshold function, and from Banzhaf swings to voting weights."""

from sqlearn.chow.parameters import ChowHalfspace, from_chow
from sqlearn.chow.voting import VotingWeights, banzhaf_swings, from_swings

__all__ = ["ChowHalfspace", "VotingWeights", "banzhaf_swings", "from_chow", "from_swings"]
