"""A user's table as columns x0, x1, ... and y, and the random parts of it that rounds spend."""

import contextlib
import functools
import math
from collections.abc import Iterator, Sequence
from typing import Any, Literal, TypeAlias

import attrs
import numpy as np

from oracles.arrays import MAX_CLASSES
from oracles.backends.arguments import as_labels
from oracles.backends.blocks import Block, Patterns
from oracles.backends.database.graph import NotSql
from oracles.backends.database.sessions import Session
from oracles.backends.database.statements import aggregated
from oracles.backends.database.totals import RowSource

_KEYS = 2**62
_STREAMED_VALUES = 2**18
_DIGITS = 26
"""In base 4, as many as a double holds exactly."""
_SHOWN, _HIDDEN, _INFINITE = range(3)

PassKind: TypeAlias = Literal["census", "division", "cells", "sums", "stream"]


@attrs.frozen
class Pass:
    """One reading of the table. Rows leave the database only if the ``kind`` is "stream"."""

    kind: PassKind
    reason: str = ""
    """Why it was streamed."""
    sql: str = attrs.field(default="", repr=False)


@attrs.frozen
class KeyRange:
    """The rows whose random key is above ``low``, and at most ``high``."""

    low: int
    high: int
    size: int
    checksum: int
    """The sum of the rows' hashes. Every pass must find it again."""

    def __add__(self, later: "KeyRange") -> "KeyRange":
        return KeyRange(
            self.low, later.high, self.size + later.size, self.checksum + later.checksum
        )

    def after(self, first: "KeyRange") -> "KeyRange":
        return KeyRange(
            first.high, self.high, self.size - first.size, self.checksum - first.checksum
        )


class Relation:
    """Its census finds the labels and the gaps. Rows without a label are left out."""

    def __init__(
        self,
        session: Session,
        label: str | None,
        features: Sequence[str] | None,
        classes: int | None,
        seed: int,
    ) -> None:
        self.session, self.dialect, self._seed = session, session.dialect, seed
        self.passes: list[Pass] = []
        self.is_closed = False
        kinds = session.columns()
        self.features = tuple(name for name in kinds if name != label)
        if features is not None:
            self.features = tuple(features)
        _check_columns(session.table, kinds, label, self.features)
        self.names = [f"x{index}" for index in range(len(self.features))]
        values = [self._as_double(name, kinds) for name in (*self.features, label)]
        listed = (f"{v} AS {name}" for v, name in zip(values, [*self.names, "y"], strict=True))
        self._stored = f"SELECT {', '.join(listed)} FROM {session.table} AS t"
        self._mark = self.dialect.row_hash.format(", ".join([*self.names, "y"]))
        self._label, self._classes = label, classes

    def take_census(self) -> None:
        y = self._known("y")
        valid = f"CASE WHEN y = FLOOR(y) AND y BETWEEN 0 AND {MAX_CLASSES} THEN y ELSE -1 END"
        keys = [f"CASE WHEN {y} IS NOT NULL THEN {valid} END", *self._gap_codes()]
        source = f"SELECT *, {self._mark} AS mark FROM ({self._stored}) AS t"
        found = self._fetch("census", _grouped(keys, source, "MIN(y)"))
        if not (labelled := [row for row in found if row[2] is not None]):
            raise ValueError(f"{self.session.table} has no row with a label in {self._label!r}.")
        self._filter = f" WHERE {y} IS NOT NULL" * (len(labelled) < len(found))
        labels = np.unique([row[-1] for row in labelled])
        try:
            _, self.classes = as_labels(labels if self._label else None, 1, self._classes)
        except ValueError as error:
            raise ValueError(f"Column {self._label!r} is the label y. {error}") from None
        self.gaps = self._gaps([(*row[3:-1], row[0]) for row in labelled])
        self.has_gaps = np.asarray(~self.gaps.visible.all(axis=1))
        self.whole = KeyRange(-1, _KEYS, *_size_and_checksum(labelled))

    def source(self, kind: PassKind, part: KeyRange) -> RowSource:
        def run(sql: str, groupings: int) -> list[tuple[Any, ...]]:
            with self._arithmetic():
                return self._checked(kind, part, sql, groupings)

        return RowSource(self.dialect, self._select(part), run)

    def points(self, block: Block) -> RowSource:
        """A few complete rows, written out in place of the table."""

        def run(sql: str, groupings: int) -> list[tuple[Any, ...]]:
            with self._arithmetic():
                return self._fetch(None, sql)

        rows = np.column_stack([block.x, block.y]).tolist()
        lines = ", ".join(f"({', '.join(map(self.dialect.literal, row))})" for row in rows)
        select = f"SELECT *, 0 AS mark FROM (VALUES {lines}) AS t({', '.join(self.names)}, y)"
        return RowSource(self.dialect, select, run)

    @contextlib.contextmanager
    def _arithmetic(self) -> Iterator[None]:
        try:
            yield
        except self.session.error as error:
            if self.session.numpy_may_succeed(error):
                raise NotSql(f"the database says: {str(error).strip()}") from error
            raise

    def _checked(
        self, kind: PassKind, part: KeyRange, sql: str, groupings: int = 1
    ) -> list[tuple[Any, ...]]:
        """Of an `aggregated` statement, in which each grouping covers all the part's rows."""
        size, checksum = _size_and_checksum(found := self._fetch(kind, sql))
        self._require_unchanged(part, size / groupings, checksum // groupings)
        return found

    def _fetch(self, kind: PassKind | None, sql: str) -> list[tuple[Any, ...]]:
        """A statement that reads no table is of no ``kind``."""
        self._begin(None if kind is None else Pass(kind, sql=sql))
        return self.session.fetch(sql)

    def _begin(self, reading: Pass | None) -> None:
        if self.is_closed:
            raise ValueError("This DatabaseOracle is closed. Ask inside its `with` block.")
        self.passes += filter(None, [reading])

    def _select(self, part: KeyRange) -> str:
        """The part's rows, with NULL for each hidden value, and each row's hash as ``mark``."""
        gaps = zip(self.names, self.has_gaps, strict=True)
        listed = ", ".join(f"{self._known(name)} AS {name}" if gap else name for name, gap in gaps)
        columns, source = f"{listed}, y, {self._mark} AS mark", self._labelled
        if (part.low, part.high) == (-1, _KEYS):
            return f"SELECT {columns} FROM {source}"
        numbered = f"(SELECT *, row_number() OVER ({self._order}) AS place FROM {source}) AS t"
        return f"SELECT {columns}, place FROM {numbered} WHERE {self._among(part)}"

    def _require_unchanged(self, part: KeyRange, size: float, checksum: int) -> None:
        if (size, checksum) != (part.size, part.checksum):
            raise ValueError(
                f"{self.session.table} has changed since this oracle first read it, so its answers "
                "would not agree. Make a new oracle, on rows that stay as they are or on a "
                "connection with no transaction open, where it can hold a snapshot."
            )

    def gaps_of(self, part: KeyRange) -> Patterns:
        if part == self.whole:
            return self.gaps
        if not self.has_gaps.any():
            return Patterns(self.gaps.visible[:, :1], np.full(1, float(part.size)))
        found = self._checked("census", part, _grouped(self._gap_codes(), self._select(part)))
        return self._gaps([(*row[2:], row[0]) for row in found])

    def first_of(self, part: KeyRange, size: int) -> KeyRange:
        """The ``size`` rows with the lowest keys.

        A key is a seeded hash of a row's place, not of its values: equal rows must be able to fall
        into different parts, or a part would be no fair sample.
        """
        high = self._key_of_rank(part, size)
        numbered = self._select(attrs.evolve(part, high=_KEYS - 1))
        found = self._checked("division", part, _grouped([f"{self._key} <= {high}"], numbered))
        return KeyRange(part.low, high, *_size_and_checksum([row for row in found if row[2]]))

    def blocks(self, part: KeyRange, reason: str) -> Iterator[Block]:
        sql = f"SELECT {', '.join(self.names)}, y, mark FROM ({self._select(part)}) AS t"
        self._begin(Pass("stream", reason, sql))
        size = checksum = 0
        rows = _STREAMED_VALUES // (len(self.names) + 2)
        with contextlib.closing(self.session.stream(sql, rows)) as batches:
            for batch in batches:
                size, checksum = size + len(batch), checksum + int(batch[:, -1].sum())
                if not np.isin(batch[:, -2], range(self.classes)).all():
                    size = -1
                    break
                yield Block.with_gaps(batch[:, :-2], batch[:, -2].astype(np.int64))
        self._require_unchanged(part, size, checksum)

    def _key_of_rank(self, part: KeyRange, rank: int) -> int:
        """Keys need no table. Only those near the expected one are listed; the rest are counted."""
        spacing, reach = (part.high - part.low) // part.size, 8 * math.isqrt(rank) + 40
        low, high = (
            min(max(part.low + (rank + side) * spacing, part.low), _KEYS)
            for side in (-reach, reach)
        )
        places = f"generate_series(CAST(1 AS BIGINT), {self.whole.size}) AS t(place)"
        keys = f"SELECT place, 0 AS mark FROM {places} WHERE {self._among(part)}"
        near = f"LEAST(GREATEST({self._key}, {low}), {high})"
        found = sorted(self._fetch(None, _grouped([near], keys)), key=lambda row: row[2])
        key = int(found[np.searchsorted(np.cumsum([row[0] for row in found]), rank)][2])
        return key if key < high else _KEYS

    @property
    def _labelled(self) -> str:
        return f"(SELECT * FROM ({self._stored}) AS t{self._filter}) AS t"

    @property
    def _key(self) -> str:
        return self.dialect.place_hash.format("place", self._seed)

    def _among(self, part: KeyRange) -> str:
        return f"{self._key} BETWEEN {part.low + 1} AND {part.high}"

    @functools.cached_property
    def _order(self) -> str:
        """A join or a grouping may give its rows in any order, so those are sorted."""
        if self.session.keeps_order(self._stored):
            return ""
        return f"ORDER BY {', '.join(self.names)}, y"

    def _as_double(self, column: str | None, kinds: dict[str, str]) -> str:
        if column is None:
            return self.dialect.literal(0.0)
        inner = "CAST(p0 AS INTEGER)" if kinds[column] == "boolean" else "p0"
        return self.dialect.write(f"CAST({inner} AS DOUBLE)", f"t.{self.dialect.quoted(column)}")

    def _known(self, name: str) -> str:
        return f"NULLIF({name}, {self.dialect.literal(math.nan)})"

    def _gap_codes(self) -> list[str]:
        """Numbers with a digit for each feature. SQL takes NaN to be above infinity."""
        infinity, terms = self.dialect.literal(math.inf), []
        for index, name in enumerate(self.names):
            unit = 4 ** (index % _DIGITS)
            terms.append(
                f"CAST(CASE WHEN ABS({name}) < {infinity} THEN {_SHOWN} WHEN ABS({name}) = "
                f"{infinity} THEN {_INFINITE * unit} ELSE {_HIDDEN * unit} END AS BIGINT)"
            )
        return [" + ".join(terms[at : at + _DIGITS]) for at in range(0, len(terms), _DIGITS)]

    def _gaps(self, counted: Sequence[Sequence[int]]) -> Patterns:
        """From lines of `_gap_codes`, each followed by its number of rows."""
        table, features = np.array(counted, dtype=np.int64).T, np.arange(len(self.names))
        digits = table[features // _DIGITS] >> 2 * (features[:, None] % _DIGITS) & 3
        for feature in np.flatnonzero((digits == _INFINITE).any(axis=1)):
            raise ValueError(
                f"Column {self.features[feature]!r} holds an infinite value. Replace it with a "
                "number, or with NULL if the value is unknown."
            )
        return Patterns(digits == _SHOWN, table[-1].astype(np.float64))


def _grouped(keys: Sequence[str], source: str, *totals: str) -> str:
    return aggregated([*keys, *totals], source, ", ".join(str(3 + i) for i in range(len(keys))))


def _size_and_checksum(found: Sequence[Sequence[Any]]) -> tuple[int, int]:
    return sum(row[0] for row in found), sum(int(row[1] or 0) for row in found)


def _check_columns(
    table: str, kinds: dict[str, str], label: str | None, features: Sequence[str]
) -> None:
    for name in (*[label] * (label is not None), *features):
        if name not in kinds:
            raise ValueError(f"{table} has no column {name!r}. Its columns are {list(kinds)}.")
        if kinds[name] == "other":
            raise ValueError(
                f"Column {name!r} of {table} holds neither numbers nor Booleans. Recode it in a "
                "view" + (", as 0, 1 and so on." if name == label else ", or list the features=.")
            )
    if not features or label in features or len(set(features)) < len(features):
        raise ValueError(
            f"features={list(features)} must name some columns, each once, and not the label."
        )
