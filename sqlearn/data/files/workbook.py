"""Excel workbooks. A sheet is read as the text that it would be saved as, line for row."""

import csv
import io
import re
import zipfile
import zlib
from collections.abc import Collection, Iterator
from pathlib import Path

from sqlearn.data.codes import Declarations
from sqlearn.data.files.csv_table import CsvTable
from sqlearn.data.names import listed, number_text

MAX_UNZIPPED_BYTES = 200 * 2**20
MAX_SHEET_CELLS = 2 * 10**7
_LAST_CELL = re.compile(rb'<(?:\w+:)?dimension ref="\w+:([A-Z]{1,3})(\d{1,9})"')
_SAVE_AS = "Save the table as CSV or Parquet."


class WorkbookTable(CsvTable):
    def __init__(self, path: Path, expected: Collection[str], codes: Declarations) -> None:
        self._sheet = _sheet_text(path)
        super().__init__(path, expected, codes)

    def text(self, characters: int) -> Iterator[tuple[str, float]]:
        start, sheet = 0, self._sheet
        while start < len(sheet):
            end = sheet.find("\n", start + characters) + 1 or len(sheet)
            yield sheet[start:end], end / len(sheet)
            start = end


def _sheet_text(path: Path) -> str:
    """The one sheet that is visible and not empty."""
    import python_calamine as calamine

    def spelled(cell: object) -> str:
        if isinstance(cell, float):
            return number_text(cell)
        return " ".join(str(cell.value if isinstance(cell, calamine.CellError) else cell).split())

    try:
        _require_small(path)
        with path.open("rb") as file, calamine.CalamineWorkbook.from_filelike(file) as book:
            sheets = [
                book.get_sheet_by_name(about.name, load_merged_cells=False)
                for about in book.sheets_metadata
                if about.visible == calamine.SheetVisibleEnum.Visible
                and about.typ == calamine.SheetTypeEnum.WorkSheet
            ]
    except (calamine.CalamineError, zipfile.BadZipFile, zlib.error) as error:
        raise ValueError(f"{path} is not a whole .xlsx workbook ({error}). {_SAVE_AS}") from None
    if len(filled := [sheet for sheet in sheets if sheet.height]) > 1:
        raise ValueError(
            f"{path} has the sheets {listed(sheet.name for sheet in filled)}. Hide all but the "
            "one to read, or save each as a file of its own."
        )
    text = io.StringIO()
    writer = csv.writer(text, delimiter="\t", lineterminator="\n")
    for sheet in filled:
        for row in sheet.to_python(skip_empty_area=False, preserve_errors=True):
            writer.writerow(cells if any(cells := [spelled(cell) for cell in row]) else ())
    return text.getvalue()


def _require_small(path: Path) -> None:
    """A sheet is held whole, out to its furthest cell, so its size is checked before it is read."""
    with zipfile.ZipFile(path) as archive:
        if sum(part.file_size for part in archive.infolist()) > MAX_UNZIPPED_BYTES:
            raise ValueError(
                f"{path} unzips to over {MAX_UNZIPPED_BYTES >> 20} MB, which is the limit for a "
                f"workbook. {_SAVE_AS}"
            )
        for name in archive.namelist():
            with archive.open(name) as part:
                if not (last := _LAST_CELL.search(part.read(4096))):
                    continue
            width = sum((c - ord("A") + 1) * 26**i for i, c in enumerate(reversed(last[1])))
            if width * int(last[2]) > MAX_SHEET_CELLS:
                raise ValueError(
                    f"{path} has a sheet that runs to cell {(last[1] + last[2]).decode()}; the "
                    f"limit is {MAX_SHEET_CELLS:,} cells. Delete unused rows and columns, or "
                    "save the table as CSV."
                )
