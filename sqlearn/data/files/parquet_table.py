"""Parquet files, which Arrow decodes a batch of rows at a time."""

import contextlib
import functools
import math
from collections.abc import Iterator, Sequence
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq

from sqlearn.data.codes import Declarations
from sqlearn.data.files.cells import holds_numbers
from sqlearn.data.files.table import Piece, Table

BATCH_CELLS = 2**20
_BUFFER_BYTES = 2**16  # Without a buffer, all of a row group is read at once, however long.


class ParquetTable(Table):
    def __init__(self, path: Path, codes: Declarations) -> None:
        self.path = path
        with self._open() as file:
            schema = file.schema_arrow
        self._stored_names, self._numeric = schema.names, list(map(holds_numbers, schema.types))
        super().__init__(path, [name.strip() for name in schema.names], codes)

    @contextlib.contextmanager
    def _open(self) -> Iterator[pq.ParquetFile]:
        try:
            with pa.OSFile(bytes(self.path)) as stored:  # A bare name could be taken for a URL.
                yield pq.ParquetFile(stored, buffer_size=_BUFFER_BYTES, pre_buffer=False)
        except (pa.ArrowException, OSError) as error:
            cause = str(error).partition("\n")[0].rstrip(".")
            raise ValueError(
                f"{self.path} cannot be read as Parquet ({cause}). Write or copy it again."
            ) from None

    def _starts_with_text(self, name: str) -> bool | None:
        return False if self._numeric[self.position(name)] else None

    def _pieces(self, positions: Sequence[int]) -> Iterator[Piece]:
        # At least 8 columns are allowed for, since the work on a row takes memory too.
        # Each column of a batch has a fixed cost, so a wide table gets up to 4 times the cells.
        width, start = max(len(positions), 8), 0
        step = max(BATCH_CELLS * min(math.ceil(width / 16), 4) // width, 1)
        names = [self._stored_names[position] for position in positions]
        with self._open() as file:
            total = file.metadata.num_rows
            for batch in file.iter_batches(step, columns=names, use_threads=False) if total else ():
                columns = dict(zip(positions, map(batch.column, names), strict=True))
                place, start = functools.partial(self._place, start), start + len(batch)
                yield Piece(len(batch), columns, start / total, place)

    def _place(self, start: int, row: int) -> str:
        return f"{self.path}, row {start + row + 1:,}"
