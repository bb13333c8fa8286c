"""CSV files. Python cuts the text into blocks and DuckDB parses each, so memory stays bounded."""

import contextlib
import functools
import itertools
import re
import tempfile
from collections import Counter
from collections.abc import Collection, Iterator, Sequence
from pathlib import Path

import attrs
import duckdb

from sqlearn.data.codes import Codes, Declarations
from sqlearn.data.files import engine
from sqlearn.data.files.cells import Cells
from sqlearn.data.files.dialect import Record, find_dialect, is_blank, records
from sqlearn.data.files.spelling import DASHES, Notation, looks_like_number
from sqlearn.data.files.table import Piece, Table, mostly_text
from sqlearn.data.files.text_file import blocks, encoding_of

BLOCK_CHARACTERS = 2**23
_HEAD_CHARACTERS = 2**18
_NEVER = "\ufffe"  # No text holds this, so an empty cell is told from one that a row lacks.
_END = "\uffff"  # A row that ends each block: after an open quote, DuckDB stops in silence.
_EMPTY_LINE = re.compile(r"^(?=\n)", re.MULTILINE)
_BLANK_LINE = re.compile(r"\n\s*\n")
_SPACES_ONLY = re.compile(r"\n +(?=\n)")
_TOTALS = re.compile(r"""[ "]*((?:grand )?totals?|sum):?[ "]*[,;|\t]""", re.IGNORECASE)


@attrs.frozen
class _Block:
    text: str
    lines_above: int
    done: float


class CsvTable(Table):
    def __init__(self, path: Path, expected: Collection[str], codes: Declarations) -> None:
        self.path = path
        head, _ = next(self.text(_HEAD_CHARACTERS), ("", 1.0))
        self._dialect = find_dialect(path, head, expected)
        self._width = len(self._dialect.header)
        self._row_cells = self._width + self._dialect.trailing
        super().__init__(path, self._dialect.header, codes)

    @functools.cached_property
    def _encoding(self) -> str:
        return encoding_of(self.path)

    def text(self, characters: int) -> Iterator[tuple[str, float]]:
        """Runs of whole records, each with the share of the file read so far."""
        return blocks(self.path, self._encoding, characters)

    def typed_lines(self) -> Iterator[tuple[int, list[str]]]:
        for text, _ in self.text(BLOCK_CHARACTERS):
            found = records(text, self._dialect.delimiter)
            return ((record.first_line, record.cells) for record in found)
        return iter(())

    def _starts_with_text(self, name: str) -> bool | None:
        position = self.position(name)
        return mostly_text(
            (row[position] for row in self._dialect.sample), self.codes.for_column(name)
        )

    def refuse_units(self) -> None:
        """Every column is looked at: units in unused ones would pass for a row of gaps."""
        if len(sample := self._dialect.sample) < 2:
            return
        columns = zip(self._dialect.header, sample[0], zip(*sample[1:], strict=True), strict=True)
        tops = {name: top for name, top, rest in columns if mostly_text(rest, Codes()) is False}
        words = [
            top for name, top in tops.items() if mostly_text([top], self.codes.for_column(name))
        ]
        # A dash is also "no unit", unless later rows show that this file marks its gaps so.
        later = {cell.strip() for row in sample[1:] for cell in row}
        words += [top for top in tops.values() if top.strip() in DASHES - later]
        if words and not any(map(looks_like_number, sample[0])) and not self._repeats_a_level():
            raise ValueError(
                f"{self.path}: the row below the header has {words[0][:60]!r} above a column of "
                "numbers, and seems to give units. Delete it, or if it is data, empty that cell."
            )

    def _repeats_a_level(self) -> bool:
        """Whether the first row shares a word with a later one, as no row of units does."""
        columns = zip(*self._dialect.sample, strict=True)
        return any(top in rest and mostly_text([top], Codes()) for top, *rest in columns)

    def notation(self, more_cells: Sequence[str] = ()) -> Notation:
        cells = itertools.chain(*self._dialect.sample, more_cells)
        return Notation.of(filter(None, cells), self._dialect.delimiter)

    def value_counts(self, name: str) -> Iterator[list[tuple[str, int]]]:
        """The rows that were read with the header come first, as they often settle the matter."""
        position = self.position(name)
        codes = self.codes.for_column(name)
        yield list(Counter(codes.cell(row[position]) or "" for row in self._dialect.sample).items())
        yield from super().value_counts(name)

    def _blocks(self) -> Iterator[_Block]:
        """The lines below the header."""
        above, previous = self._dialect.header_line, None
        for text, done in self.text(BLOCK_CHARACTERS):
            if previous is None:
                text = "".join(text.split("\n", above)[above:])
            else:
                yield previous
                above += previous.text.count("\n")
            if " " in text:
                text = _SPACES_ONLY.sub("\n", f"\n{text}")[1:]
            previous = _Block(text, above, done)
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

    def _pieces(
        self, numbers: Sequence[int], texts: Sequence[int], sparse: bool
    ) -> Iterator[Piece]:
        for block in self._blocks():
            cells = functools.partial(self._cells, block, sorted({*numbers, *texts}))
            yield Piece(cells, block.done, functools.partial(self._place, block))

    @contextlib.contextmanager
    def _cells(self, block: _Block, positions: Sequence[int]) -> Iterator[Cells]:
        with engine.cursor() as connection:
            try:
                self._load(connection, block, positions)
            except duckdb.InvalidInputException as error:
                raise self._malformed(block, str(error)) from None
            [(rows, ragged, ended)] = connection.execute(
                "SELECT count(*) - 1, bool_or(ragged), arg_max(ended, rowid) FROM cells"
            ).fetchall()
            if not ended:
                raise self._malformed(block, f"on Line: {self._open_quote(block)}")
            if ragged:
                raise self._malformed(block, "")
            relation = f"(SELECT rowid AS row, * FROM cells WHERE rowid < {rows})"
            yield Cells(connection, relation, rows, block.text)

    def _load(
        self, connection: duckdb.DuckDBPyConnection, block: _Block, positions: Sequence[int]
    ) -> None:
        """Nothing is left to DuckDB's sniffer, which guesses types and comments from a sample.

        One column more is read than the rows should have: DuckDB would drop an empty extra cell,
        which is all that shows of a stray separator in a row whose last value is a gap.
        """
        names = [f"c{i}" for i in range(self._row_cells + 1)]
        wrong = [f"{names[-1]} IS NOT NULL", f"{names[self._width - 1]} IS NULL"]
        wrong += [f"{name} <> ''" for name in names[self._width : -1]]
        ragged = f"CASE WHEN {' OR '.join(wrong)} THEN concat({', '.join(names)}) <> '' END"
        types = ", ".join(f"{name}: 'VARCHAR'" for name in names)
        columns = ", ".join(f"nullif(c{i}, '') AS c{i}" for i in positions)  # Nulls filter quickly.
        text = _EMPTY_LINE.sub('""', block.text) if self._width == 1 else block.text
        with tempfile.TemporaryDirectory(prefix="sqlearn-") as folder:
            (scratch := Path(folder) / "block.csv").write_bytes(
                text.encode() + f"\n{_END}\n".encode()
            )
            connection.execute(f"""
                CREATE TEMP TABLE cells AS
                SELECT c0 = '{_END}' AS ended, NOT ended AND {ragged} AS ragged,
                    {columns}
                FROM read_csv(
                    {engine.file_literal(scratch)}, auto_detect = false, header = false,
                    columns = {{{types}}}, delim = {engine.literal(self._dialect.delimiter)},
                    quote = '"', escape = '"', comment = '', new_line = '\\n', nullstr = '{_NEVER}',
                    null_padding = true, parallel = false, hive_partitioning = false)""")

    def _rows(self, block: _Block) -> Iterator[Record]:
        """As DuckDB counts them: a blank line is a row only in a table of one column."""
        found = records(block.text, self._dialect.delimiter)
        return (row for row in found if self._width == 1 or not is_blank(row.cells))

    def _open_quote(self, block: _Block) -> int:
        """The line of the record that runs to the block's end, or is too long to be read."""
        first, last = max((row[:2] for row in self._rows(block)), default=(0, 0))
        return first if last > block.text.rstrip().count("\n") else last + 1

    def _place(self, block: _Block, row: int) -> str:
        if '"' not in block.text and not _BLANK_LINE.search(f"\n{block.text}"):  # A line a row.
            return f"{self.path}, line {block.lines_above + row + 1:,}"
        for record in itertools.islice(self._rows(block), row, None):
            return f"{self.path}, line {block.lines_above + record.first_line:,}"
        return str(self.path)

    def _malformed(self, block: _Block, error: str) -> ValueError:
        for first, last, cells in self._rows(block):
            fits = self._width <= len(cells) <= self._row_cells and not any(cells[self._width :])
            if cells and not fits and (first == last if error else any(cells)):
                return ValueError(
                    f"{self.path}, line {block.lines_above + first:,} has {len(cells)} cell(s), "
                    f"but the header has {self._width}: "
                    f"{self._dialect.delimiter.join(cells)[:60]!r}. Give each row every column, "
                    "quote cells that hold the separator, and delete notes among the rows."
                )
        found = re.search(r"on Line: (\d+)", error)
        line = block.lines_above + (int(found[1]) if found else 1)
        return ValueError(
            f"{self.path} cannot be read as CSV from line {line:,} on. "
            "Look there for a quotation mark that is not closed, or for an overlong line."
        )
