"""What every learner returns, and what it may require of an oracle."""

from typing import Generic, Literal, Protocol, TypeAlias, TypeVar, runtime_checkable

import attrs

from oracles.concepts import Concept
from oracles.interface import Oracle

Hypothesis_co = TypeVar("Hypothesis_co", bound=Concept, covariant=True)
Status: TypeAlias = Literal["converged", "budget exhausted", "iteration limit", "precision limit"]
NOISE_KINDS = ("unknown", "uniform", "class-conditional", "massart", "malicious")
"""What a user may tell a learner about wrong labels."""


@attrs.frozen
class Fit(Generic[Hypothesis_co]):
    """A hypothesis, and what may be claimed for it. The oracle's ledger has the cost."""

    hypothesis: Hypothesis_co
    noise_rate: float | None = None
    """The flip rate of the observed labels, fitted or disclosed; None if the learner has none."""
    guaranteed: bool = False
    """Whether this run earned the learner's error guarantee, given the oracle's promise."""
    status: Status = "converged"
    note: str = ""
    """Why the guarantee was or was not earned."""


def guarantee_note(earned: bool, reason: str) -> str:
    return f"{'PAC guarantee earned' if earned else 'No PAC guarantee'}: {reason}."


def shortfall_status(oracle: Oracle) -> Status:
    """For a run whose answers were too rough: a budget is to blame wherever there is one."""
    return "precision limit" if oracle.can_refine else "budget exhausted"


@runtime_checkable
class Learner(Protocol):
    def learn(self, oracle: Oracle) -> Fit[Concept]: ...


def require_whole_examples(oracle: Oracle, who: str) -> None:
    if not oracle.can_see(range(oracle.dimension)) or oracle.edges(0) is not None:
        raise ValueError(
            f"{who} needs whole examples, but this oracle has only fragments or counts. "
            "Use LikelihoodLearner, which takes both."
        )
