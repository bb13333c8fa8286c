"""CSV files. Python cuts the text into blocks and Arrow parses each, so memory stays bounded."""

import functools
import itertools
import re
from collections import Counter
from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from pathlib import Path

import attrs
import numpy as np
import pyarrow as pa
import pyarrow.csv

from sqlearn.data.codes import Codes, Declarations
from sqlearn.data.files.dialect import find_dialect, records
from sqlearn.data.files.spelling import DASHES, Notation, looks_like_number
from sqlearn.data.files.table import Piece, Table, mostly_text
from sqlearn.data.files.text_file import blocks, encoding_of

BLOCK_CHARACTERS = 2**22
_HEAD_CHARACTERS = 2**18
_QUOTED = r'"[^"]*(?:""[^"]*)*"'
_SPACES_ONLY = re.compile(r"\n +(?=\n)")
_TOTALS = re.compile(r"""[ "]*((?:grand )?totals?|sum):?[ "]*[,;|\t]""", re.IGNORECASE)


@attrs.frozen
class _Block:
    text: str
    lines_above: int
    done: float

    @functools.cached_property
    def lines(self) -> int:
        return self.text.count("\n") + (self.text[-1:] not in "\n")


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

    def notation(self, more_cells: Iterable[str] = ()) -> Notation:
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
                above += previous.lines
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

    def _pieces(self, positions: Sequence[int]) -> Iterator[Piece]:
        beyond = range(self._width, self._row_cells)
        for block in (block for block in self._blocks() if block.text):
            table = self._even_rows(block, [*positions, *beyond])
            for column in table.columns[len(positions) :]:
                if column.null_count < len(table):
                    raise self._ragged(block, column.is_valid().index(True).as_py())
            if len(table):
                columns = {i: table[str(i)].combine_chunks() for i in positions}
                yield Piece(len(table), columns, block.done, self._places(block, len(table)))

    def _even_rows(self, block: _Block, positions: Sequence[int]) -> pa.Table:
        """Arrow sets aside each row of another width. One that lacks only empty cells is padded."""
        table, uneven = self._parse(self._well_quoted(block), positions)
        if not uneven:
            return table
        delimiter, padded = self._dialect.delimiter, []
        for row in uneven:
            text, cells = row.text, row.actual_columns
            if not text.strip(f'{delimiter}" \t'):
                text, cells = '""', 1
            elif not self._width <= cells <= self._row_cells:
                raise self._ragged(block, row.number - 1)
            padded.append(text + delimiter * (self._row_cells - cells) + "\n")
        table = pa.concat_tables([table, self._parse("".join(padded), positions)[0]])
        places = [row.number - 1 for row in uneven]
        return table.take(np.argsort(np.r_[np.delete(np.arange(len(table)), places), places]))

    def _parse(
        self, text: str, positions: Sequence[int]
    ) -> tuple[pa.Table, list[pyarrow.csv.InvalidRow]]:
        """Every cell as text, since types that are guessed from a sample may be wrong."""
        uneven: list[pyarrow.csv.InvalidRow] = []

        def set_aside(row: pyarrow.csv.InvalidRow) -> str:
            uneven.append(row)
            return "skip"

        stream, wanted = pa.BufferOutputStream(), list(map(str, positions))
        stream.write(text.encode())
        table = pyarrow.csv.read_csv(
            stream.getvalue(),
            pyarrow.csv.ReadOptions(
                column_names=list(map(str, range(self._row_cells))),
                block_size=4 * len(text),
                use_threads=False,
            ),
            pyarrow.csv.ParseOptions(
                delimiter=self._dialect.delimiter,
                newlines_in_values=True,
                ignore_empty_lines=self._width > 1,
                invalid_row_handler=set_aside,
            ),
            pyarrow.csv.ConvertOptions(
                column_types=dict.fromkeys(wanted, pa.string()),
                include_columns=wanted,
                null_values=[""],
                strings_can_be_null=True,
                check_utf8=False,
            ),
        )
        return table, uneven

    def _well_quoted(self, block: _Block) -> str:
        """Arrow would let an open quote swallow rows, and take one after a space for text."""
        if '"' not in (text := block.text):
            return text
        inside = f"[^{self._dialect.delimiter}\n]"
        if ' "' in text and self._dialect.delimiter != " ":
            text = re.sub(f"(?<!{inside}) *({_QUOTED})", r"\1", text)
        sound = re.match(f'(?:[^"]+|(?<={inside})"|{_QUOTED}(?= *(?!{inside})))*+', text)
        if sound and sound.end() < len(text):
            line = block.lines_above + text.count("\n", 0, sound.end()) + 1
            raise ValueError(
                f"{self.path} cannot be read as CSV from line {line:,} on. "
                "Look there for a quotation mark that is not closed."
            )
        return text

    def _record(self, block: _Block, row: int) -> tuple[str, list[str]]:
        """A row's place and cells. An empty line is a row only in a table of one column."""
        found = records(block.text, self._dialect.delimiter)
        rows = (record for record in found if record.cells or self._width == 1)
        for line, _, cells in itertools.islice(rows, row, None):
            return f"{self.path}, line {block.lines_above + line:,}", cells
        return str(self.path), []

    def _places(self, block: _Block, rows: int) -> Callable[[int], str]:
        """Where each line is a row, the block's text need not be held."""
        first = block.lines_above + 1
        if rows == block.lines:
            return lambda row: f"{self.path}, line {first + row:,}"
        return lambda row: self._record(block, row)[0]

    def _ragged(self, block: _Block, row: int) -> ValueError:
        place, cells = self._record(block, row)
        return ValueError(
            f"{place} has {len(cells)} cell(s), but the header has {self._width}: "
            f"{self._dialect.delimiter.join(cells)[:60]!r}. Give each row every column, "
            "quote cells that hold the separator, and delete notes among the rows."
        )
