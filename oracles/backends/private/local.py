"""Local differential privacy: each person randomises one report, and nobody need be trusted."""

import functools
import math
from collections import Counter
from collections.abc import Iterator, Sequence
from typing import Any, cast

import numpy as np

from oracles.arrays import Floats
from oracles.backends.batches import Counted, Rows, count_block
from oracles.backends.blocks import Block
from oracles.backends.private.accountant import privacy_epsilon
from oracles.backends.private.estimates import Released, ReleasePlan, Spread
from oracles.backends.private.mechanisms import FrequencyMechanism, VectorMechanism
from oracles.backends.private.rounds import PrivateRounds
from oracles.backends.private.statistics import BallSum, CellCounts, Statistic, thinned
from oracles.backends.sampled import MAX_DRAWN_ROWS
from oracles.backends.sampling import SamplingOracle
from oracles.backends.table import TableOracle
from oracles.interface import Oracle, Partition, UnanswerableQuery
from oracles.interface.inputs.nodes import rows_at_once

MAX_REPORT_ENTRIES = 2_000
_MOST_EPSILON = 20.0  # Beyond it, chances are too near 1 for floats; more noise is always safe.


class LocalPrivateOracle(PrivateRounds):
    """Answers from randomised reports, one from each row of a table or a simulation.

    Guarantee
        Any report is at most ``exp(privacy)`` times likelier for one row than for another, whatever
        their values, gaps and labels, and answers depend on the rows only through the reports.
        This process plays every person's device, so it does hold the rows. What is public, and
        the trust in a query's function, are as for `PrivateOracle`.

    Cost
        A round spends people, and divides them among its queries. Cell queries of which nobody
        can show two (see ``visible``) share theirs.
    """

    def __init__(
        self,
        oracle: Oracle,
        *,
        privacy: float,
        visible: int | None = None,
        classes: int | None = None,
    ) -> None:
        self.privacy = privacy_epsilon(privacy)
        super().__init__(oracle, visible, classes)
        if self._simulation is None and not isinstance(oracle, TableOracle):
            raise ValueError(
                f"Each round needs people of its own, and a {type(oracle).__name__} cannot divide "
                "its rows. Give a TableOracle."
            )
        self._people = cast(SamplingOracle, oracle)
        self._vectors = VectorMechanism(min(self.privacy, _MOST_EPSILON))

    def __repr__(self) -> str:
        return f"LocalPrivateOracle(<private rows>, privacy={self.privacy})"

    @property
    def privacy_noise(self) -> float:
        return self._vectors.noise(1).deviation / math.sqrt(self._left) if self._left else math.inf

    def _groups(self, statistics: Sequence[Statistic]) -> list[list[int]]:
        """The places of the statistics that each set of people reports on."""
        groups: dict[object, list[int]] = {}
        seen = Counter[frozenset[int]]()
        for place, statistic in enumerate(statistics):
            key: object = place
            if isinstance(statistic, CellCounts) and len(statistic.focus) == self._subsets.visible:
                seen[focus := frozenset(statistic.focus)] += 1
                key = "exclusive", seen[focus]
            groups.setdefault(key, []).append(place)
        return list(groups.values())

    def _frequencies(self, group: Sequence[Statistic]) -> FrequencyMechanism:
        """One more symbol is for a person who shows none of the foci."""
        return FrequencyMechanism(sum(each.entries for each in group) + 1, self._vectors.epsilon)

    def _plans(self, statistics: Sequence[Statistic], size: int, delta: float) -> list[ReleasePlan]:
        groups, plans = self._groups(statistics), dict[int, ReleasePlan]()
        for number, places in enumerate(groups):
            people, group = (size + number) // len(groups), [statistics[place] for place in places]
            for place, statistic in zip(places, group, strict=True):
                plans[place] = ReleasePlan(
                    statistic=statistic,
                    people=people,
                    chance=self._subsets.chance(len(statistic.focus)),
                    delta=delta / len(statistics),
                    **self._noise(statistic, group, max(people, 1)),
                )
        return [plans[place] for place in range(len(statistics))]

    def _noise(self, statistic: Statistic, group: list[Statistic], people: int) -> dict[str, Any]:
        if isinstance(statistic, BallSum):
            drawn = people if self._simulation is not None else 0
            if statistic.entries > MAX_REPORT_ENTRIES or drawn > MAX_DRAWN_ROWS:
                raise UnanswerableQuery(
                    f"A function may have {MAX_REPORT_ENTRIES:,} entries and {MAX_DRAWN_ROWS:,} "
                    f"simulated people, not {statistic.entries:,} and {people:,}. Ask cell "
                    "queries, or spend a smaller share."
                )
            noise, rounding = self._vectors.noise(people), self._vectors.rounding
            noise = Spread(noise.deviation, noise.proxy + rounding)
            value, presence = _report_scales(statistic)
            return {"noise": noise / value, "rows_noise": noise / presence}
        mechanism = self._frequencies(group)
        noise = mechanism.noise(people)
        # Alone, a table's rows are those who do not report the extra symbol. Otherwise they are the
        # sum of its cells, whose reports are independent or negatively associated.
        summed = 1 if len(group) == 1 else statistic.entries
        holders = people * max(mechanism.holder_variance, 0)
        rows_noise = Spread(
            math.sqrt(summed * noise.deviation**2 + holders * (len(group) > 1) / len(group)),
            math.sqrt(summed) * noise.proxy,
        )
        return {"noise": noise, "rows_noise": rows_noise, "inflation": 1 + holders / people}

    def _release(self, plans: Sequence[ReleasePlan], size: int) -> list[Released]:
        statistics, releases = [plan.statistic for plan in plans], dict[int, Released]()
        for places in self._groups(statistics):
            group, people = [statistics[place] for place in places], plans[places[0]].people
            if not people:
                found = [Released(np.zeros(each.entries), 0) for each in group]
            elif isinstance(group[0], BallSum):
                found = [self._release_sum(group[0], people)]
            else:
                found = self._release_cells(cast(list[CellCounts], group), people)
            releases.update(zip(places, found, strict=True))
        return [releases[place] for place in range(len(plans))]

    def _release_cells(self, group: list[CellCounts], people: int) -> list[Released]:
        partitions = [each.partition for each in group]
        if self._simulation is not None:
            counted = self._people.hand_over_counts(people, partitions)
        else:
            counting = functools.partial(_counts, partitions, self.classes, self._subsets.visible)
            counted = self._people.hand_over(people).total(counting, [()])
        counts = np.concatenate([each.counts.ravel() for each in counted]).astype(np.int64)
        counts = np.append(counts, max(people - counts.sum(), 0))
        noisy = self._frequencies(group).estimate(counts, self._randomness)
        *tables, absent = np.split(noisy, np.cumsum([each.entries for each in group]))
        return [
            Released(table, people - absent[0] if len(group) == 1 else table.sum(), each.bias)
            for table, each in zip(tables, counted, strict=True)
        ]

    def _release_sum(self, ball: BallSum, people: int) -> Released:
        vectors = _reports(ball, self._people.hand_over(people), self._subsets.visible)
        total = self._vectors.estimate(vectors, ball.entries + 1, self._randomness)
        value, presence = _report_scales(ball)
        return Released(total[:-1] / value, total[-1] / presence)

    def _shared_rows(self, plans: Sequence[ReleasePlan]) -> Floats:
        return np.diag([plan.people * plan.chance for plan in plans])


def _counts(partitions: list[Partition], classes: int, visible: int, block: Block) -> list[Counted]:
    return count_block(partitions, classes, thinned(block, visible))


def _report_scales(ball: BallSum) -> tuple[float, float]:
    """A report is a row's vector, then a 1 if it shows the focus, scaled to a length of 1."""
    return math.sqrt(ball.entries / (ball.entries + 1)), math.sqrt(1 / (ball.entries + 1))


def _reports(ball: BallSum, rows: Rows, visible: int) -> Iterator[Floats]:
    (value, presence), absent = _report_scales(ball), rows.size
    for block in rows.blocks([ball.focus]):
        for vectors in ball.vectors(thinned(block, visible)):
            absent -= len(vectors)
            yield np.column_stack([value * vectors, np.full(len(vectors), presence)])
    for start in range(0, absent, step := rows_at_once(ball.entries)):
        yield np.zeros((min(step, absent - start), ball.entries + 1))
