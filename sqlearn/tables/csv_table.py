"""CSV files. Python cuts the text into blocks and DuckDB parses each, so memory stays bounded."""

import contextlib
import functools
import itertools
import re
import tempfile
from collections import Counter, deque
from collections.abc import Collection, Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from pathlib import Path
from typing import Any

import attrs
import duckdb
from numpy.typing import NDArray

from sqlearn.tables import engine
from sqlearn.tables.dialect import Record, find_dialect, is_blank, records
from sqlearn.tables.spelling import Notation
from sqlearn.tables.table import Batch, Table, Texts, mostly_text, parse_numbers
from sqlearn.tables.text_file import blocks, encoding_of

BLOCK_CHARACTERS = 2**23
_BLOCKS_AHEAD = 2
_HEAD_CHARACTERS = 2**18
_QUICK_GAPS = ["", "NA", "#N/A", "NULL", "?"]  # Other spellings take the slower route.
_SPACES_ONLY = re.compile(r"\n +(?=\n)")
_TOTALS = re.compile(r"""[ "]*((?:grand )?totals?|sum):?[ "]*[,;|\t]""", re.IGNORECASE)


@attrs.frozen
class _Block:
    text: str
    lines_above: int
    done: float


class CsvTable(Table):
    def __init__(self, path: Path, expected: Collection[str] = ()) -> None:
        self._encoding = encoding_of(path)
        head, _ = next(blocks(path, self._encoding, _HEAD_CHARACTERS), ("", 1.0))
        self._dialect = find_dialect(path, head, expected)
        self._width = len(self._dialect.header)
        super().__init__(path, self._dialect.header)

    def _starts_with_text(self, position: int) -> bool | None:
        return mostly_text(cells[position] for cells in self._dialect.sample)

    def notation(self, more_cells: Sequence[str] = ()) -> Notation:
        cells = itertools.chain(*self._dialect.sample, more_cells)
        return Notation.of(filter(None, cells), self._dialect.delimiter)

    def batches(self, numbers: Sequence[str] = (), texts: Sequence[str] = ()) -> Iterator[Batch]:
        positions = {name: self.position(name) for name in (*numbers, *texts)}
        decimal = self.notation().decimal
        # DuckDB releases the interpreter, so later blocks are parsed while one is being counted.
        with (
            tempfile.TemporaryDirectory(prefix="sqlearn-") as folder,
            ThreadPoolExecutor(_BLOCKS_AHEAD) as pool,
        ):
            parsing: deque[Future[Batch]] = deque()
            for number, block in enumerate(self._blocks()):
                scratch = Path(folder) / f"{number % (_BLOCKS_AHEAD + 1)}.csv"
                scratch.write_bytes(block.text.encode())
                parsing.append(
                    pool.submit(self._batch, block, scratch, positions, numbers, decimal)
                )
                if len(parsing) > _BLOCKS_AHEAD:
                    yield parsing.popleft().result()
            while parsing:
                yield parsing.popleft().result()

    def value_counts(self, name: str) -> Iterator[list[tuple[str, int]]]:
        """The rows that were read with the header come first, as they often settle the matter."""
        position = self.position(name)
        yield list(Counter(cells[position] for cells in self._dialect.sample).items())
        yield from super().value_counts(name)

    def _blocks(self) -> Iterator[_Block]:
        """The lines below the header."""
        above, previous = self._dialect.header_line, None
        for text, done in blocks(self.path, self._encoding, BLOCK_CHARACTERS):
            if previous is None:
                text = "".join(text.split("\n", above)[above:])
            else:
                yield previous
                above += previous.text.count("\n")
            previous = _Block(_SPACES_ONLY.sub("\n", f"\n{text}")[1:], above, done)
        if previous is not None:
            last = attrs.evolve(previous, text=previous.text.rstrip(" \n"), done=1.0)
            self._refuse_totals(last)
            yield last

    def _refuse_totals(self, last: _Block) -> None:
        earlier, _, line = last.text.rstrip(' \n\t,;|"').rpartition("\n")
        if (totals := _TOTALS.match(line)) and f"\n{totals[0]}" not in f"\n{earlier}":
            number = last.lines_above + earlier.count("\n") + 1 + bool(earlier)
            raise ValueError(
                f"{self.path}, line {number:,} is a row of totals ({totals[1]!r}), "
                "which would be read as data. Delete it."
            )

    def _batch(
        self,
        block: _Block,
        scratch: Path,
        positions: dict[str, int],
        numbers: Sequence[str],
        decimal: str,
    ) -> Batch:
        place = functools.partial(self._place, block)
        # DuckDB takes no decimal mark that is also the delimiter.
        if decimal != self._dialect.delimiter:
            with contextlib.suppress(duckdb.ConversionException):
                fetched = self._fetch(block, scratch, positions, numbers, decimal)
                values = {name: fetched.pop(name) for name in numbers}
                texts = {name: Texts.of(column) for name, column in fetched.items()}
                return Batch(values, texts, block.done, place)
        # Some number is spelled in a way that DuckDB does not know, or is no number.
        fetched = self._fetch(block, scratch, positions, (), ".")
        texts = {name: Texts.of(column) for name, column in fetched.items()}
        notation = self.notation([cell for name in numbers for cell in texts[name].cells[:500]])
        values = {name: parse_numbers(name, texts.pop(name), notation, place) for name in numbers}
        return Batch(values, texts, block.done, place)

    def _fetch(
        self,
        block: _Block,
        scratch: Path,
        positions: dict[str, int],
        numbers: Sequence[str],
        decimal: str,
    ) -> dict[str, NDArray[Any]]:
        """Nothing is left to DuckDB's sniffer, which guesses types and comments from a sample."""
        numeric = {positions[name] for name in numbers}
        types = (f"c{i}: '{'DOUBLE' if i in numeric else 'VARCHAR'}'" for i in range(self._width))
        selected = (engine.selected(i, number=i in numeric) for i in positions.values())
        delimiter = self._dialect.delimiter
        query = f"""
            SELECT {", ".join(selected)} FROM read_csv(
                {engine.file_literal(scratch)}, auto_detect = false, header = false,
                columns = {{{", ".join(types)}}}, delim = {engine.literal(delimiter)},
                quote = '"', escape = '"', comment = '', new_line = '\\n',
                nullstr = {_QUICK_GAPS if numeric else [""]}, hive_partitioning = false,
                decimal_separator = '{decimal}')"""
        try:
            return dict(zip(positions, engine.arrays(query), strict=True))
        except duckdb.InvalidInputException as error:
            raise self._malformed(block, error) from None

    def _rows(self, block: _Block) -> Iterator[Record]:
        """As DuckDB counts them: a blank line is a row only in a table of one column."""
        found = records(block.text, self._dialect.delimiter)
        return (row for row in found if self._width == 1 or not is_blank(row.cells))

    def _place(self, block: _Block, row: int) -> str:
        for record in itertools.islice(self._rows(block), row, None):
            return f"{self.path}, line {block.lines_above + record.first_line:,}"
        return str(self.path)

    def _malformed(self, block: _Block, error: duckdb.Error) -> ValueError:
        for first, last, cells in self._rows(block):
            ragged = cells and (len(cells) < self._width or any(cells[self._width :]))
            if ragged and first == last:
                return ValueError(
                    f"{self.path}, line {block.lines_above + first:,} has {len(cells)} cell(s), "
                    f"but the header has {self._width}: "
                    f"{self._dialect.delimiter.join(cells)[:60]!r}. Give each row every column, "
                    "quote cells that hold the separator, and delete notes among the rows."
                )
        found = re.search(r"on Line: (\d+)", str(error))
        line = block.lines_above + (int(found[1]) if found else 1)
        return ValueError(
            f"{self.path} cannot be read as CSV from line {line:,} on. "
            "Look there for a quotation mark that is not closed, or for an overlong line."
        )
