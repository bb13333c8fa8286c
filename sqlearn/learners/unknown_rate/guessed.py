"""An oracle that undoes a guessed flip rate, and finds which true rates that was right for."""

import math
from collections.abc import Hashable

import attrs
import numpy as np

from oracles.interface import (
    Answer,
    AnyQuery,
    CellAnswer,
    CellQuery,
    Clean,
    Member,
    OracleWrapper,
    QueryFamily,
    Request,
    Round,
)
from oracles.interface.queries import flipped
from oracles.noise import Correction, UniformFlips
from sqlearn.learners.unknown_rate.shared import FamilyRelay, SharedOracle, tightened

_HALF_DIFFERENCE = np.array([[0.5], [-0.5]])  # How a corrected value moves with the gain.


class GuessedOracle(OracleWrapper):
    """Declares clean answers, which they are if the true gain is within `reach` of ``gain``.

    A corrected answer is linear in the gain, ``1 / (1 - 2 * rate)``. Half of each tolerance goes
    to the noisy oracle's own error, and half to the error of the guess.
    """

    def __init__(self, shared: SharedOracle, gain: float, budget: float) -> None:
        super().__init__(shared.oracle, noise=Clean())
        self._shared, self._gain, self._budget = shared, gain, budget
        self._correction = Correction(UniformFlips((1 - 1 / gain) / 2).transition)
        self._copies: dict[Hashable, list[QueryFamily]] = {}
        self.reach = math.inf
        self.fell_short = False

    @property
    def remaining(self) -> float:
        return max(self._budget - self.ledger.samples, 0)

    def can_answer(self, query: AnyQuery) -> bool:
        return super().can_answer(self._noisy(query, {}))

    def answer_round(self, request: Request) -> Round[Answer]:
        if all(isinstance(query, CellQuery) for query in request.queries):
            cells = self._shared.ask_cells(request.queries, self._ration(request))
            pairs = zip(request.queries, cells, strict=True)
            answers = [self._corrected(*pair, None, request.strict) for pair in pairs]
            return attrs.evolve(cells, answers=answers)
        new: dict[FamilyRelay, Member] = {}
        queries = [self._noisy(query, new) for query in request.queries]
        mirrors = [flipped(query) for query in queries if not isinstance(query, CellQuery)]
        # The oracle checks a family by its first member, so that one must go through the relay.
        firsts = [relay.family.at(member.w, member.tolerance) for relay, member in new.items()]
        observed = self._shared.ask((*firsts, *queries, *mirrors), self._ration(request))
        for relay in new:
            relay.asked = True
        own = slice(len(firsts), len(firsts) + len(queries))
        mirrored, answers = iter(observed.answers[own.stop :]), []
        for query, answer in zip(request.queries, observed.answers[own], strict=True):
            mirror = None if isinstance(query, CellQuery) else next(mirrored)
            answers.append(self._corrected(query, answer, mirror, request.strict))
        rows = observed.count_shared_rows
        return Round(answers, observed.samples, rows and (lambda: rows()[own, own]))

    def _ration(self, request: Request) -> float:
        """A learner that states no rounds must not use all its examples in one."""
        if request.share or math.isfinite(request.most) or self._shared.rounds == 1:
            return min(self.remaining * (request.share or 1), request.most)
        return self.remaining / (1 + max(self._shared.rounds - self.ledger.rounds, 1))

    def _noisy(self, query: AnyQuery, new: dict[FamilyRelay, Member]) -> AnyQuery:
        """As the noisy oracle is asked it. Relays that it has yet to meet are added to ``new``."""
        query = tightened(query, self._gain)
        if not isinstance(query, Member) or (relay := self._relay(query.family)) is None:
            return query
        if not relay.asked:
            new[relay] = query
        return attrs.evolve(query, family=relay.family)

    def _relay(self, family: QueryFamily) -> FamilyRelay | None:
        """Families of different runs are matched by their code, their options and their order."""
        code: object = getattr(family.function, "__code__", type(family.function))
        kind = code, family.parameters, family.bits, family.focus, family.norm, family.gaps
        if family not in (copies := self._copies.setdefault(kind, [])):
            copies.append(family)
        key, relays = (kind, copies.index(family)), self._shared.relays
        if key not in relays:
            if self.can_refine or not self._oracle.remaining:  # There are no rows to bind.
                return None
            relays[key] = FamilyRelay(family)
        relays[key].latest = family
        return relays[key]

    def _corrected(
        self, query: AnyQuery, answer: Answer, mirror: Answer | None, strict: bool
    ) -> Answer:
        """The last axis holds the two labels of a cell, or a mean and its mirror image."""
        pairs, errors, inverse = answer.value, answer.tolerances, self._correction.inverse
        if mirror is not None:
            pairs = np.stack([pairs, mirror.value], axis=-1)
            errors, inverse = np.stack([errors, mirror.tolerances], axis=-1), inverse[:, :1]
        own_errors = errors @ np.abs(inverse)
        tolerances = np.maximum(query.tolerance or 0, 2 * own_errors)
        if strict and query.tolerance and tolerances.max() > query.tolerance:
            # A run on rough answers beats a refusal: its reach shrinks, and selection judges it.
            tolerances, self.fell_short = np.minimum(tolerances, query.tolerance), True
        slopes = np.abs(pairs @ _HALF_DIFFERENCE) + errors @ np.abs(_HALF_DIFFERENCE)
        reaches = (tolerances - own_errors + 1e-300) / (slopes + 1e-300)
        self.reach = min(self.reach, float(reaches.min()))
        if mirror is None:
            assert isinstance(answer, CellAnswer)
            return attrs.evolve(
                answer,
                value=pairs @ inverse,
                tolerance=tolerances,
                added_variance=answer.noise_variance,
                correction=self._correction.undone,
            )
        weight, against = np.abs(inverse[:, 0])
        sampling = added = None
        if answer.sampling is not None and mirror.sampling is not None:
            # The two share their rows. This bounds the covariance, and is exact for a function
            # that changes sign with the label.
            sampling = self._gain * (weight * answer.sampling + against * mirror.sampling)
        if answer.added_variance is not None and mirror.added_variance is not None:
            added = weight**2 * answer.added_variance + against**2 * mirror.added_variance
        return attrs.evolve(
            answer,
            value=(pairs @ inverse)[..., 0],
            tolerance=tolerances[..., 0],
            sampling=sampling,
            added_variance=added,
        )
