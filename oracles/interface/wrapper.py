"""An oracle that stands in front of another."""

from oracles.interface.answers import Answer, Round
from oracles.interface.declarations import Noise
from oracles.interface.oracle import Oracle, Request
from oracles.interface.queries import AnyQuery


class OracleWrapper(Oracle):
    """Declares what ``oracle`` does, but for ``noise`` if given, and passes each round on.

    A subclass changes the rounds in `answer_round`. It keeps a ledger of its own.
    """

    def __init__(self, oracle: Oracle, *, noise: Noise | None = None) -> None:
        if not isinstance(oracle, Oracle):
            raise ValueError(f"oracle={oracle!r} must be an oracle, such as TableOracle(X, y).")
        super().__init__(
            oracle.inputs,
            views=oracle.views,
            noise=noise or oracle.noise,
            classes=oracle.classes,
            delta=oracle.delta,
        )
        self._oracle = oracle

    @property
    def remaining(self) -> float:
        return self._oracle.remaining

    @property
    def privacy_noise(self) -> float:
        return self._oracle.privacy_noise

    def can_answer(self, query: AnyQuery) -> bool:
        return self._oracle.can_answer(query)

    def answer_round(self, request: Request) -> Round[Answer]:
        return request.put_to(self._oracle)
