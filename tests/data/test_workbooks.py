import zipfile

import numpy as np
import openpyxl
import pytest

from sqlearn.data.files import csv_table, workbook
from sqlearn.data.files.paths import data_files, open_table

ROWS = [["Ward 3"], [], ["age", "smoker", "note"], [61.5, True, "a,\tb\nc"], [None, False, "d"]]


def save(path, **sheets):
    book = openpyxl.Workbook()  # Its first sheet stays empty.
    for name, rows in sheets.items():
        sheet = book.create_sheet(name)
        sheet.sheet_state = "hidden" if name == "hidden" else "visible"
        for row in rows:
            sheet.append(row)
    book.save(path)
    return path


def test_the_one_visible_sheet_is_read_as_its_csv_would_be(tmp_path, monkeypatch):
    monkeypatch.setattr(csv_table, "BLOCK_CHARACTERS", 30)
    table = open_table(save(tmp_path / "a.xlsx", hidden=[["x"], [1]], rows=ROWS), ["age"])
    columns = table.whole(["age", "smoker"], ["note"])
    np.testing.assert_array_equal([columns["age"], columns["smoker"]], [[61.5, np.nan], [1, 0]])
    assert columns["note"].tolist() == ["a, b c", "d"]


def test_a_bad_cell_is_named_by_its_row(tmp_path):
    table = open_table(save(tmp_path / "a.xlsx", rows=[*ROWS, [], ["#DIV/0!", 1, "e"]]), ["age"])
    with pytest.raises(ValueError, match="line 7, column 'age': '#DIV/0!'"):
        table.whole(["age"], [])


def test_several_sheets_are_not_chosen_among(tmp_path):
    with pytest.raises(ValueError, match=r"sheets 'north', 'south'\. Hide"):
        open_table(save(tmp_path / "a.xlsx", north=ROWS, south=ROWS))


def test_a_folder_holds_workbooks_but_not_their_lock_files(tmp_path):
    (tmp_path / "~$a.xlsx").write_text("locked")
    path = save(tmp_path / "a.xlsx", rows=ROWS)
    assert data_files([tmp_path]) == [path]


def test_large_workbooks_and_other_archives_are_refused(tmp_path, monkeypatch):
    book = openpyxl.Workbook()
    book.active["A1"] = book.active["XFD1048576"] = 1
    book.save(path := tmp_path / "far.xlsx")
    with pytest.raises(ValueError, match="runs to cell XFD1048576"):
        open_table(path)
    with zipfile.ZipFile(other := tmp_path / "rows.zip", "w") as archive:
        archive.writestr("rows.csv", "a,b")
    with pytest.raises(ValueError, match=r"not a whole \.xlsx workbook"):
        open_table(other)
    monkeypatch.setattr(workbook, "MAX_UNZIPPED_BYTES", 100)
    with pytest.raises(ValueError, match="unzips to over"):
        open_table(path)
