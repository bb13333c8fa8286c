"""The oracle over a table in a database."""

from collections.abc import Sequence
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike

from oracles.arrays import Seed
from oracles.backends.arguments import as_inputs, in_order_of
from oracles.backends.batches import Batch, Rows
from oracles.backends.blocks import Block
from oracles.backends.database.relation import Pass, Relation
from oracles.backends.database.rows import DatabaseRows
from oracles.backends.database.sessions import open_session
from oracles.backends.sampling import PROBE_ROWS
from oracles.backends.stream import StreamOracle
from oracles.distributions import Distribution
from oracles.interface import DEFAULT_DELTA, Bound, Request


class DatabaseOracle(StreamOracle):
    """A `TableOracle` whose rows stay in DuckDB or PostgreSQL. NULL and NaN mark hidden values.

    ``table`` names a table or a view, or is a pair ``(schema, name)``. ``label`` is a column of 0,
    1 and so on, or of Booleans; rows without a label are left out. ``features`` are by default all
    the other columns, in order. A data frame as ``reference`` is matched to them by name.

    Method
        A query's function is called once on symbolic arrays, and what it does becomes one SELECT
        of sums. That is checked against NumPy on a few points of the reference. A function that
        does anything else runs on streamed batches. `passes` tells which happened.

    Snapshot
        It holds a read-only transaction until `close`, unless the user has one open, inside which
        it then reads. No transaction covers a file or the user's own writes, so each pass also
        sums a hash of its rows, and raises ValueError if they have changed.
    """

    def __init__(
        self,
        connection: Any,
        table: str | Sequence[str],
        *,
        label: str | None,
        reference: Distribution | ArrayLike,
        features: Sequence[str] | None = None,
        classes: int | None = None,
        bound: Bound | None = None,
        delta: float = DEFAULT_DELTA,
        rng: Seed = None,
    ) -> None:
        name = (table,) if isinstance(table, str) else tuple(table)
        if not (1 <= len(name) <= 3 and all(isinstance(p, str) and p for p in name)) or (
            "\0" in "".join(name)
        ):
            raise ValueError(f"table={table!r} must be a name, or a pair (schema, name).")
        if isinstance(features, str):
            raise ValueError(f"features={features!r} must be a list of column names.")
        seed = int(np.random.default_rng(rng).integers(2**62))
        self._session = session = open_session(connection, name)
        try:
            self._relation = relation = Relation(session, label, features, classes, seed)
            inputs = _inputs(reference, relation.features)
            relation.take_census()
            labels = np.arange(PROBE_ROWS) % relation.classes
            self._points = Block.with_gaps(inputs.sample(PROBE_ROWS, rng=0), labels)
            rows = DatabaseRows(relation, relation.whole, self._points)
            super().__init__(rows, relation.gaps, reference=inputs, bound=bound, delta=delta)
        except BaseException as error:
            session.close()
            if isinstance(error, session.error):
                cause = str(error).partition("\n")[0]
                raise ValueError(f"{session.table} cannot be read: {cause}") from error
            raise
        self._unspent = relation.whole

    @property
    def features(self) -> tuple[str, ...]:
        """The column behind each coordinate."""
        return self._relation.features

    @property
    def passes(self) -> tuple[Pass, ...]:
        """Each reading of the table so far: its ``kind``, its ``sql``, and why it was streamed."""
        return tuple(self._relation.passes)

    def close(self) -> None:
        """Give up the snapshot. The user's connection stays open."""
        self._relation.is_closed = True
        self._session.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def _take(self, size: int, request: Request) -> Rows:
        part = self._unspent
        if size < part.size:
            part = self._relation.first_of(part, size)
        return DatabaseRows(self._relation, part, self._points)

    def _spend(self, batch: Batch) -> None:
        assert isinstance(batch, DatabaseRows)
        super()._spend(batch)
        self._unspent = self._unspent.after(batch.part)


def _inputs(reference: Any, features: tuple[str, ...]) -> Distribution:
    if any(isinstance(name, str) for name in getattr(reference, "columns", ())):
        reference = in_order_of(features, reference)
    if (inputs := as_inputs(reference)).dimension != len(features):
        raise ValueError(
            f"The reference has {inputs.dimension} columns, but the table has the {len(features)} "
            f"features {list(features)}. List those that the reference describes as features=."
        )
    return inputs
