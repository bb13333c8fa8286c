"""Answers from a table that stays in its database."""

from oracles.backends.database.oracle import DatabaseOracle

__all__ = ["DatabaseOracle"]
