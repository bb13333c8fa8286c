"""Answers from rows and from published counts of other people, together."""

import functools

import attrs
import numpy as np

from oracles.arrays import Floats
from oracles.interface import Answer, AnyQuery, CellQuery, Oracle, Request, Round

ROWS = "labelled rows"
"""The `View.source` of the rows."""


class PooledOracle(Oracle):
    """The views of ``rows`` and of ``counts``, two oracles with the same inputs and classes.

    A cell query that names one of the counts' sources goes to the counts, and so does whatever the
    rows cannot answer. All else goes to the rows. Either may break its promise, so ``delta`` is
    the sum of theirs.
    """

    def __init__(self, rows: Oracle, counts: Oracle) -> None:
        if (rows.dimension, rows.classes) != (counts.dimension, counts.classes):
            raise ValueError(
                f"The rows have {rows.dimension} coordinates and {rows.classes} classes, and the "
                f"counts {counts.dimension} and {counts.classes}. Give both the same reference."
            )
        super().__init__(
            rows.inputs,
            views=[*(attrs.evolve(view, source=ROWS) for view in rows.views), *counts.views],
            noise=rows.noise,
            classes=rows.classes,
            delta=rows.delta + counts.delta,
        )
        self._rows, self._counts = rows, counts

    @property
    def remaining(self) -> float:
        return self._rows.remaining + self._counts.remaining

    def can_answer(self, query: AnyQuery) -> bool:
        return self._oracle_for(query).can_answer(query)

    def _oracle_for(self, query: AnyQuery) -> Oracle:
        if not isinstance(query, CellQuery) or query.alone or query.source == ROWS:
            return self._rows
        return self._rows if query.source is None and self._rows.can_answer(query) else self._counts

    def answer_round(self, request: Request) -> Round[Answer]:
        chosen, parts = [self._oracle_for(query) for query in request.queries], []
        # The counts go first: they answer as often as asked, so a later refusal loses nothing.
        for oracle in (self._counts, self._rows):
            if places := [place for place, own in enumerate(chosen) if own is oracle]:
                queries = tuple(request.queries[place] for place in places)
                parts.append((places, attrs.evolve(request, queries=queries).put_to(oracle)))
        answers = {p: a for places, part in parts for p, a in zip(places, part, strict=True)}
        known = all(part.overlap_known for _, part in parts)
        return Round(
            [answers[place] for place in range(len(chosen))],
            sum(part.samples for _, part in parts),
            functools.partial(_shared_rows, parts, len(chosen)) if known else None,
        )


def _shared_rows(parts: list[tuple[list[int], Round[Answer]]], size: int) -> Floats:
    shared = np.zeros((size, size))
    for places, part in parts:
        shared[np.ix_(places, places)] = part.shared_rows
    return shared
