"""What both private oracles share: public declarations, and rounds sized without the rows."""

import abc
import bisect
import functools
import itertools
from collections.abc import Callable, Sequence
from typing import Any

import attrs
import numpy as np

from oracles.arrays import MAX_CLASSES, Floats, whole_number
from oracles.backends.blocks import Block
from oracles.backends.private.estimates import Released, ReleasePlan, combined
from oracles.backends.private.randomness import randomness_of
from oracles.backends.private.statistics import Statistic, statistics_of
from oracles.backends.sampling import PROBE_ROWS, SamplingOracle
from oracles.backends.table import OwnRows
from oracles.backends.visibility import Subsets, subsets
from oracles.distributions import Distribution
from oracles.interface import Answer, AnyQuery, CellQuery, Oracle, Request, Round, UnanswerableQuery
from oracles.noise import Correction

MAX_WIDTH = 1e9
_MOST_QUICK_ROWS = 10**7
_PUBLIC_REFERENCE = (
    "A reference gets no protection, so it must be public: give rows of other people, or a formula."
)


class PrivateRounds(Oracle):
    """The budget is counted in examples, so that learners divide it as they would any other."""

    def __init__(self, oracle: Oracle, visible: int | None, classes: int | None) -> None:
        if not isinstance(oracle, SamplingOracle) or oracle.can_refine or not oracle.remaining:
            raise ValueError(
                f"Privacy protects a fixed set of rows, and this {type(oracle).__name__} has none "
                "to spend. Give a new TableOracle, or a simulation with a budget (samples=)."
            )
        self._simulation = oracle.simulation()
        if isinstance(oracle.views, Subsets):
            if visible not in (None, oracle.views.visible):
                raise ValueError(f"Give visible={visible!r} to the simulation, which draws rows.")
            self._subsets, self._correction = oracle.views, oracle.correction
        else:
            _require_private_rows(oracle)
            self._subsets = subsets(oracle.inputs, visible)
            self._correction = Correction.none(_public_classes(oracle, classes))
        super().__init__(
            oracle.inputs,
            views=self._subsets,
            noise=oracle.noise,
            classes=len(self._correction.transition),
            delta=oracle.delta,
        )
        self._randomness = randomness_of(self._simulation)
        self._size = self._left = int(oracle.remaining)

    @abc.abstractmethod
    def _plans(self, statistics: Sequence[Statistic], size: int, delta: float) -> list[ReleasePlan]:
        """For a round that spends ``size``. It reads no row, and changes nothing."""

    @abc.abstractmethod
    def _release(self, plans: Sequence[ReleasePlan], size: int) -> list[Released]:
        """The only step that reads rows."""

    @abc.abstractmethod
    def _shared_rows(self, plans: Sequence[ReleasePlan]) -> Floats:
        """As the declared design expects them."""

    @property
    def remaining(self) -> float:
        return self._left

    def can_answer(self, query: AnyQuery) -> bool:
        return self._left > 0 and not _refusal(query) and super().can_answer(query)

    @functools.cached_property
    def _probe(self) -> Floats:
        return self.inputs.sample(PROBE_ROWS, rng=0)

    def answer_round(self, request: Request) -> Round[Answer]:
        if not self._left:
            raise UnanswerableQuery(
                "The privacy budget is spent. Divide it with ask(..., rounds=) or share=, or ask "
                "more queries in one round."
            )
        if refusals := [reason for query in request.queries if (reason := _refusal(query))]:
            raise UnanswerableQuery(refusals[0])
        vast = self._simulation is not None and self._size > _MOST_QUICK_ROWS
        behind = statistics_of(request.queries, self._probe, self._correction, vast)
        statistics = list(dict.fromkeys(itertools.chain(*behind)))

        def answered(plans: Sequence[ReleasePlan], releases: Sequence[Released]) -> list[Answer]:
            parts = {
                plan.statistic: plan.answer(released, self._correction)
                for plan, released in zip(plans, releases, strict=True)
            }
            pairs = zip(request.queries, behind, strict=True)
            return [combined(query, [parts[each] for each in own]) for query, own in pairs]

        def foreseen(size: int) -> tuple[float, float] | None:
            plans = self._plans(statistics, size, request.delta)
            return request.shortfall(answered(plans, [plan.expected for plan in plans]))

        size = self._round_size(request, foreseen)
        plans = self._plans(statistics, size, request.delta)
        self._left -= size  # First, so that an interrupted round is paid for.
        answers = answered(plans, self._release(plans, size))
        if request.strict and (shortfall := request.shortfall(answers)):
            raise UnanswerableQuery(
                "tolerance={:.3g} was missed, at {:.3g}: the noisy count of rows that show the "
                "focus is far below the declared one. This round's privacy is spent. Declare "
                "visible=, or pass strict=False to keep such answers.".format(*shortfall)
            )
        one_each = len(plans) == len(behind) == sum(map(len, behind))
        return Round(answers, size, self._shared_rows(plans).copy if one_each else None)

    def _round_size(self, request: Request, shortfall: Callable[[int], Any]) -> int:
        """A stated part of the budget is spent whole, and otherwise what the tolerances need."""
        # Here a family's rounds cost as much as any others, so `rounds` divides the budget too.
        part = attrs.evolve(request, share=request.share or 1 / (request.rounds or 1))
        most = int(part.allowance(self._left))
        if (missed := shortfall(most)) and request.strict:
            raise UnanswerableQuery(
                "tolerance={:.3g} is out of reach: the privacy that this round may spend gives "
                "{:.3g}. Ask for that, or pass strict=False to take it.".format(*missed)
            )
        if missed or request.wants_best or request.share or request.rounds:
            return most
        return 1 + bisect.bisect(range(1, most), False, key=lambda size: not shortfall(size))


def _refusal(query: AnyQuery) -> str:
    if isinstance(query, CellQuery):
        alone = "A private oracle does not count rows by what else they show; leave out alone=True."
        return alone if query.alone else ""
    if min(np.max(query.bounds[1] - query.bounds[0]), query.norm or np.inf) <= MAX_WIDTH:
        return ""
    return (
        f"Noise grows with a function's bounds, and these are over {MAX_WIDTH:.0e} wide. Give "
        "narrower ones, or norm=; a private oracle clips values to them."
    )


def _public_classes(oracle: Oracle, classes: int | None) -> int:
    """A table counts its classes from its labels, which are private."""
    if classes is None:
        classes = min(oracle.classes, 2)
    if whole_number(classes, "classes", most=MAX_CLASSES) < oracle.classes:
        raise ValueError(
            f"The labels may hold more than {classes} classes. How many there can be is taken as "
            "public, so state it here with classes=."
        )
    return int(classes)


def _require_private_rows(oracle: SamplingOracle) -> None:
    """For whoever holds the rows, before anything is released."""
    if isinstance(oracle.inputs, OwnRows):
        raise ValueError(f"This table stands for its own reference. {_PUBLIC_REFERENCE}")
    for block in itertools.islice(oracle.unspent_rows().blocks([()]), 1):
        if block.weights is not None:
            raise ValueError(
                "This table has weights, so one line could move an answer by any amount. Give "
                "one row for each person, or give the counts as a CountsOracle."
            )
        require_other_rows(oracle.inputs, block)


def require_other_rows(reference: Distribution, block: Block) -> None:
    if _repeats(reference, block):
        raise ValueError(f"The reference repeats the private rows. {_PUBLIC_REFERENCE}")


def _repeats(inputs: Distribution, block: Block) -> bool:
    """Whether most rows of the one are in the other, and are too varied for that to be chance."""
    if np.isinf(inputs.effective_size) or inputs.support is None:
        return False
    mixing = np.random.default_rng(0).standard_normal(inputs.dimension)
    complete = block.x[block.visible.all(axis=0)]
    # Adding column by column gives equal rows equal keys, which a matrix product need not.
    public, private = (
        np.asarray(sum(w * column for w, column in zip(mixing, x.T, strict=True)))
        for x in (inputs.support.points, complete)
    )
    if np.array_equal(np.sort(public), np.sort(private)):
        return True
    common = len(np.intersect1d(public, private))
    varied = all(len(np.unique(keys)) > 0.9 * len(keys) for keys in (public, private))
    return varied and common > min(len(public), len(private)) / 2
