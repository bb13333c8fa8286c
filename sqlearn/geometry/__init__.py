"""Numerics on points and halfspaces, with no oracle."""

from sqlearn.geometry.labellings import dichotomies
from sqlearn.geometry.limits import cover_count
from sqlearn.geometry.separation import GaveUp, Inseparable, SeparationError, separate
from sqlearn.geometry.vaidya import Cut, Search, vaidya

__all__ = [
    "Cut",
    "GaveUp",
    "Inseparable",
    "Search",
    "SeparationError",
    "cover_count",
    "dichotomies",
    "separate",
    "vaidya",
]
