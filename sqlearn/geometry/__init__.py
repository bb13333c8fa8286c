"""Numerics on points and halfspaces, with no oracle."""

from sqlearn.geometry.labellings import dichotomies
from sqlearn.geometry.limits import cover_count

__all__ = ["cover_count", "dichotomies"]
