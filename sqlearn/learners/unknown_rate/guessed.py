"""An oracle that undoes guessed flip rates, and finds which true rates that was right for."""

import itertools
import math
from collections.abc import Hashable, Sequence
from typing import Any

import attrs
import numpy as np

from oracles.arrays import Floats
from oracles.interface import (
    Answer,
    AnyQuery,
    CellAnswer,
    CellQuery,
    Clean,
    Member,
    OracleWrapper,
    Query,
    QueryFamily,
    Request,
    Round,
)
from oracles.interface.queries import flipped, steps_of, with_label
from oracles.noise import ClassFlips, Correction
from sqlearn.learners.unknown_rate.shared import FamilyRelay, SharedOracle

_BY_GAIN = np.array([[0.5], [-0.5]])  # How a corrected value moves with the gain.


class GuessedOracle(OracleWrapper):
    """Declares clean answers, which they are if ``rates`` are those of negatives and positives.

    Under uniform flips, the true gain ``1 / (1 - 2 * rate)`` need only be within `reach` of the
    guess's, since a corrected answer is linear in it.
    """

    def __init__(self, shared: SharedOracle, rates: tuple[float, float], budget: float) -> None:
        super().__init__(shared.oracle, noise=Clean())
        self._shared, self._budget = shared, budget
        self._correction = Correction(ClassFlips(*rates).transition)
        self._gain, self._weights = self._correction.gain, _weights(*rates)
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
            answers = [self._corrected(query, [cell], request.strict) for query, cell in pairs]
            return attrs.evolve(cells, answers=answers)
        plain = [q for q in request.queries if isinstance(q, Query) and steps_of(q) is None]
        if self._shared.headroom == 1 and self.can_refine and len(plain) == len(request.queries):
            # With no reach to find and no rows to share, one query does the work of its variants.
            return self._shared.ask([self._undoing(query) for query in plain], math.inf)
        new: dict[FamilyRelay, Member] = {}
        queries = [self._noisy(query, new) for query in request.queries]
        variants = [self._variants(query) for query in queries]
        # The oracle checks a family by its first member, so that one must go through the relay.
        firsts = [relay.family.at(member.w, member.tolerance) for relay, member in new.items()]
        observed = self._shared.ask(
            (*firsts, *queries, *itertools.chain(*variants)), self._ration(request)
        )
        for relay in new:
            relay.asked = True
        own = slice(len(firsts), len(firsts) + len(queries))
        others, answers = iter(observed.answers[own.stop :]), []
        for query, answer, its in zip(
            request.queries, observed.answers[own], variants, strict=True
        ):
            parts = [answer, *itertools.islice(others, len(its))]
            answers.append(self._corrected(query, parts, request.strict))
        return attrs.evolve(observed.part(own), answers=answers)

    def _undoing(self, query: Query) -> Query:
        [term] = map(self._correction.term, query.terms(self.dimension))
        return Query(term, query.focus, query.tolerance, term.bounds, gaps=query.gaps)

    def _variants(self, query: AnyQuery) -> Sequence[AnyQuery]:
        """What else a correction needs. None depends on the guess, so a family's rows serve all."""
        if isinstance(query, CellQuery):
            return []
        return [flipped(query), with_label(query, 1)][: len(self._weights) - 1]

    def _ration(self, request: Request) -> float:
        """A learner that states no rounds must not use all its examples in one."""
        if request.share or math.isfinite(request.most) or self._shared.rounds == 1:
            return request.allowance(self.remaining)
        return self.remaining / (1 + max(self._shared.rounds - self.ledger.rounds, 1))

    def _noisy(self, query: AnyQuery, new: dict[FamilyRelay, Member]) -> AnyQuery:
        """As the noisy oracle is asked it. Relays that it has yet to meet are added to ``new``."""
        query = self._shared.tightened(query, self._gain)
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

    def _corrected(self, query: AnyQuery, parts: list[Answer], strict: bool) -> Answer:
        """The last axis holds the two labels of a cell, or a mean and those of its variants."""
        answer, is_cells = parts[0], isinstance(query, CellQuery)
        values, errors, inverse = answer.value, answer.tolerances, self._correction.inverse
        if not is_cells:
            values = np.stack([part.value for part in parts], axis=-1)
            errors = np.stack([part.tolerances for part in parts], axis=-1)
            inverse = self._weights[:, None]
        own_errors = errors @ np.abs(inverse)
        tolerances = np.maximum(query.tolerance or 0, self._shared.headroom * own_errors)
        if strict and query.tolerance and tolerances.max() > query.tolerance:
            # A run on rough answers beats a refusal: its reach shrinks, and selection judges it.
            tolerances, self.fell_short = np.minimum(tolerances, query.tolerance), True
        slopes = np.abs(values[..., :2] @ _BY_GAIN) + errors[..., :2] @ np.abs(_BY_GAIN)
        reaches = (tolerances - own_errors + 1e-300) / (slopes + 1e-300)
        self.reach = min(self.reach, float(reaches.min()))
        if is_cells:
            assert isinstance(answer, CellAnswer)
            return attrs.evolve(
                answer,
                value=values @ inverse,
                tolerance=tolerances,
                added_variance=answer.noise_variance,
                correction=self._correction.undone,
            )
        sizes = np.abs(self._weights)
        # The parts share their rows. This bounds the covariance, and under uniform flips it is
        # exact for a function that changes sign with the label.
        sampling = _weighted(self._gain * sizes, [part.sampling for part in parts])
        return attrs.evolve(
            answer,
            value=(values @ inverse)[..., 0],
            tolerance=tolerances[..., 0],
            sampling=sampling,
            added_variance=_weighted(sizes**2, [part.added_variance for part in parts]),
        )


def _weights(of_negatives: float, of_positives: float) -> Floats:
    """Of a function's observed mean, its mean with labels flipped, and its mean with every label 1.
    Together they give its clean mean. Equal rates do not need the last."""
    signal, imbalance = 1 - of_negatives - of_positives, of_negatives - of_positives
    weights: Floats = np.array([1 - of_positives, -of_positives, -imbalance]) / signal
    return weights if imbalance else weights[:2]


def _weighted(weights: Floats, terms: list[Any]) -> Any:
    if any(term is None for term in terms):
        return None
    return sum(weight * term for weight, term in zip(weights.tolist(), terms, strict=True))
