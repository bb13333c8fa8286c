"""The oracle over a table in a database."""

from collections.abc import Sequence
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike

from oracles.arrays import Floats, Seed
from oracles.backends.arguments import as_inputs, declared_noise
from oracles.backends.batches import Batch, Rows
from oracles.backends.blocks import Block, Patterns, shared_columns
from oracles.backends.database.relation import Pass, Relation
from oracles.backends.database.rows import DatabaseRows
from oracles.backends.database.sessions import open_session
from oracles.backends.sampling import SamplingOracle
from oracles.distributions import Distribution
from oracles.interface import DEFAULT_DELTA, Bound, Focus, Request
from oracles.noise import Correction


class DatabaseOracle(SamplingOracle):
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
            super().__init__(
                inputs,
                views=Patterns(relation.gaps.visible),
                noise=declared_noise(bound, relation.classes),
                correction=Correction.none(relation.classes),
                budget=relation.whole.size,
                delta=delta,
            )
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

    def _chances(self, foci: Sequence[Focus]) -> Floats:
        gaps = self._relation.gaps
        return shared_columns(gaps.visible, foci, gaps.rows) / self.all_examples

    def _take(self, size: int, request: Request) -> Rows:
        part = self._unspent
        if size < part.size:
            part = self._relation.first_of(part, size)
        labels = np.arange(len(self._probe)) % self.classes
        return DatabaseRows(self._relation, part, Block.with_gaps(self._probe, labels))

    def _spend(self, batch: Batch) -> None:
        assert isinstance(batch, DatabaseRows)
        super()._spend(batch)
        self._unspent = self._unspent.after(batch.part)


def _inputs(reference: Any, features: tuple[str, ...]) -> Distribution:
    if names := [name for name in getattr(reference, "columns", ()) if isinstance(name, str)]:
        if missing := [name for name in features if name not in names]:
            raise ValueError(
                f"The reference lacks the columns {missing}. Add them, or list the features=."
            )
        reference = reference[list(features)]
    if (inputs := as_inputs(reference)).dimension != len(features):
        raise ValueError(
            f"The reference has {inputs.dimension} columns, but the table has the {len(features)} "
            f"features {list(features)}. List those that the reference describes as features=."
        )
    return inputs
