"""All that a learner may know of an oracle."""

from oracles.interface.answers import ROUNDING, Answer, CellAnswer, Ledger, Round, UnanswerableQuery
from oracles.interface.conditional import conditional_mean
from oracles.interface.declarations import (
    Bound,
    ClassFlipsUpTo,
    Clean,
    Noise,
    UniformUpTo,
    Unmodelled,
    View,
    Views,
)
from oracles.interface.families import Member, QueryFamily
from oracles.interface.oracle import DEFAULT_DELTA, Oracle, Request
from oracles.interface.partition import Partition
from oracles.interface.queries import (
    AnyQuery,
    CellQuery,
    Focus,
    FragmentQuery,
    Query,
    Term,
    cell_queries,
    correlational,
)
from oracles.interface.simple import SimpleOracle
from oracles.interface.steps import StepFunction
from oracles.interface.values import Outer
from oracles.interface.wrapper import OracleWrapper

__all__ = [
    "DEFAULT_DELTA",
    "ROUNDING",
    "Answer",
    "AnyQuery",
    "Bound",
    "CellAnswer",
    "CellQuery",
    "ClassFlipsUpTo",
    "Clean",
    "Focus",
    "FragmentQuery",
    "Ledger",
    "Member",
    "Noise",
    "Oracle",
    "OracleWrapper",
    "Outer",
    "Partition",
    "Query",
    "QueryFamily",
    "Request",
    "Round",
    "SimpleOracle",
    "StepFunction",
    "Term",
    "UnanswerableQuery",
    "UniformUpTo",
    "Unmodelled",
    "View",
    "Views",
    "cell_queries",
    "conditional_mean",
    "correlational",
]
