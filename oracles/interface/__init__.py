"""All that a learner may know of an oracle."""

from oracles.interface.answers import ROUNDING, Answer, CellAnswer, Ledger, Round
from oracles.interface.declarations import Clean, Noise, UniformUpTo, Unmodelled, View, Views
from oracles.interface.errors import UnanswerableQuery
from oracles.interface.oracle import DEFAULT_DELTA, Oracle, Request, SimpleOracle
from oracles.interface.partition import Partition
from oracles.interface.queries import AnyQuery, CellQuery, Focus, FragmentQuery, Query, Term

__all__ = [
    "DEFAULT_DELTA",
    "ROUNDING",
    "Answer",
    "AnyQuery",
    "CellAnswer",
    "CellQuery",
    "Clean",
    "Focus",
    "FragmentQuery",
    "Ledger",
    "Noise",
    "Oracle",
    "Partition",
    "Query",
    "Request",
    "Round",
    "SimpleOracle",
    "Term",
    "UnanswerableQuery",
    "UniformUpTo",
    "Unmodelled",
    "View",
    "Views",
]
