"""What learners from whole examples need of an oracle."""

from oracles.interface import Oracle


def require_whole_examples(oracle: Oracle, who: str) -> None:
    if not oracle.can_see(range(oracle.dimension)) or oracle.edges(0) is not None:
        raise ValueError(
            f"{who} needs whole examples, but this oracle has only fragments or counts. "
            "Use LikelihoodLearner, which takes both."
        )
