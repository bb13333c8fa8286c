"""Files as people save them give the right values, or a message that names the cause."""

import csv
import gzip
import subprocess
import sys

import duckdb
import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from numpy.testing import assert_array_equal

from sqlearn.data.files import csv_table, parquet_table, text_file
from sqlearn.data.files.arrays import read_arrays
from sqlearn.data.files.paths import open_table

NAN = np.nan
NAMES = ["âge", "dose µg"]
CLEAN = "âge,dose µg,label\n34,1.5,1\n51,,0\n,2.25,1\n1200,1234.5,0\n"
X = [[34, 1.5], [51, NAN], [NAN, 2.25], [1200, 1234.5]]
Y = [1, 0, 1, 0]
EUROPEAN = CLEAN.replace(",", ";").replace(".", ",")

SAVED = {
    "clean": CLEAN,
    "semicolons": CLEAN.replace(",", ";"),
    "decimal commas": EUROPEAN,
    "decimal commas and tabs": EUROPEAN.replace(";", "\t"),
    "quoted decimal commas": 'âge,dose µg,label\n34,"1,5",1\n51,,0\n,"2,25",1\n1200,"1234,5",0\n',
    "thousands commas": CLEAN.replace("1200,1234.5", '"1,200","1,234.5"'),
    "thousands points": EUROPEAN.replace("1200;1234,5", "1.200;1.234,5"),
    "thousands spaces": EUROPEAN.replace("1200;1234,5", "1\xa0200;1\u202f234,5"),
    "tabs": CLEAN.replace(",", "\t"),
    "bars": CLEAN.replace(",", "|"),
    "bom": CLEAN.encode("utf-8-sig"),
    "utf-16": CLEAN.replace(",", "\t").encode("utf-16"),
    "utf-16 big-endian": ("\ufeff" + CLEAN).encode("utf-16-be"),
    "cp1252": EUROPEAN.encode("cp1252"),
    "crlf": CLEAN.replace("\n", "\r\n"),
    "cr": CLEAN.replace("\n", "\r"),
    "mixed line ends": CLEAN.replace("\n", "\r\n", 2),
    "no final line end": CLEAN.rstrip(),
    "blank rows": "\n" + CLEAN.replace("\n51", "\n\n   \n,,\n51") + ",,\n\n \n",
    "title": "Ward 4, spring\n\n" + CLEAN,
    "padded title": "Ward 4,,\nExported,2024-05-01,\n,,\n" + CLEAN,
    "group names": "patient,drug,outcome\n" + CLEAN,
    "sep line": "sep=;\n" + EUROPEAN,
    "header case and spaces": CLEAN.replace("âge,dose µg,label", " Âge , DOSE  µg,Label "),
    "spaces after commas": CLEAN.replace(",", ", "),
    "trailing commas": CLEAN.replace("\n", ",\n"),
    "trailing commas in rows only": CLEAN.replace("1\n", "1,\n").replace("0\n", "0,\n"),
    "spaces around quotes": CLEAN.replace("34,1.5,1", ' "34" , "1.5", "1" '),
    "reordered": "label,dose µg,âge\n1,1.5,34\n0,,51\n1,2.25,\n0,1234.5,1200\n",
    "exponents": CLEAN.replace("1200", "1.2E+03"),
    "notes": CLEAN.replace("label", "label,note")
    .replace("1\n", '1,"a, b\nc"\n')
    .replace("0\n", '0,5" disk\n'),
    "R write.csv": '"","âge","dose µg","label"\n"1",34,1.5,TRUE\n"2",51,NA,FALSE\n'
    '"3",NA,2.25,TRUE\n"4",1200,1234.5,FALSE\n',
    "R write.table": '"âge" "dose µg" "label"\n"1" 34 1.5 1\n"2" 51 NA 0\n'
    '"3" NA 2.25 1\n"4" 1200 1234.5 0\n',
    "a missing label": CLEAN + "7,7,\n8,8,NA\n",
    **{
        f"gaps as {gap}": CLEAN.replace(",,", f",{gap},").replace("\n,", f"\n{gap},")
        for gap in ["NA", "n/a", "#N/A", "NaN", "null", "None", "<NA>", "?", ".", "-", '""']
    },
    **{
        f"labels {no}/{yes}": CLEAN.replace(",1\n", f",{yes}\n", 1)
        .replace(",0\n", f",{no}\n")
        .replace(",1\n", f",{yes.upper()}\n")
        for no, yes in [("No", "yes"), ("False", "True"), ("-1", "1"), ("1.0", "2"), ("-", "+")]
    },
}


def saved(folder, content, name="rows.csv"):
    path = folder / name
    path.write_bytes(content if isinstance(content, bytes) else content.encode())
    return path


def assert_clean(path, names=NAMES):
    found, x, y = read_arrays(path, names, "label")
    assert found == NAMES
    assert_array_equal(x, X)
    assert_array_equal(y, Y)


@pytest.mark.parametrize("content", SAVED.values(), ids=SAVED)
def test_every_way_of_saving_gives_the_same_values(tmp_path, content):
    assert_clean(saved(tmp_path, content))


@pytest.mark.parametrize("way", ["title", "crlf", "blank rows", "utf-16", "decimal commas"])
def test_block_boundaries_change_nothing(tmp_path, monkeypatch, way):
    monkeypatch.setattr(csv_table, "BLOCK_CHARACTERS", 20)
    assert_clean(saved(tmp_path, SAVED[way]))


def test_a_block_does_not_end_inside_quotes(tmp_path, monkeypatch):
    monkeypatch.setattr(csv_table, "BLOCK_CHARACTERS", 14)
    path = saved(tmp_path, "x,label,note\n" + '1,0,"a\n2,1,b\n3,1,c"\n4,1,d\n' * 3)
    assert read_arrays(path, ["x"], "label")[1].ravel().tolist() == [1, 4] * 3


def test_commas_in_titles_and_numbers_do_not_outvote_semicolons(tmp_path):
    path = saved(tmp_path, "Ward 4, spring\nBy Jo, Monday\nx;label\n1,5;0\n2,5;1\n")
    assert read_arrays(path, None, "label")[1].tolist() == [[1.5], [2.5]]


def test_gzip(tmp_path):
    assert_clean(saved(tmp_path, gzip.compress(SAVED["cp1252"]), "rows.CSV.GZ"))


@pytest.mark.parametrize("name", ["a [1]*?.csv", "it's.csv", "a [1]*?.parquet", "it's.parquet"])
def test_pandas_files_with_an_index_and_nullable_columns(tmp_path, name):
    frame = pd.DataFrame(X, columns=NAMES, index=[7, 3, 9, 1]).convert_dtypes()
    frame["label"] = pd.array([True, False, True, False], dtype="boolean")
    frame["site"] = list("abab")
    assert frame.iloc[1, 1] is pd.NA
    (frame.to_csv if name.endswith("csv") else frame.to_parquet)(tmp_path / name)
    (tmp_path / name.replace("[1]*?", "1xy").replace("'", "")).write_text("not this file")
    assert_clean(tmp_path / name, names=None)


def test_parquet_in_ranges_with_numbers_stored_as_text(tmp_path, monkeypatch):
    monkeypatch.setattr(parquet_table, "BATCH_CELLS", 17)
    path = tmp_path / "rows.parquet"
    frame = pd.DataFrame({NAMES[0]: ["34", "51", "NA", "1200"], NAMES[1]: np.array(X)[:, 1]})
    frame.assign(label=Y).to_parquet(path, row_group_size=3)
    assert_clean(path, names=None)


@pytest.mark.parametrize(("delimiter", "late"), [(",", "57.33"), (";", "57,33"), (";", "57.33")])
def test_a_column_that_is_empty_for_50000_rows(tmp_path, delimiter, late):
    rows = ["a,b,c,label", *["12345,,,0"] * 50_000, ",LATE,word,1"]
    path = saved(tmp_path, "\n".join(rows).replace(",", delimiter).replace("LATE", late))
    names, x, _ = read_arrays(path, None, "label")
    assert names == ["a", "b"]
    assert x.shape == (50_001, 2)
    assert x[-1, 1] == 57.33


def test_utf8_is_recognised_when_the_sample_would_cut_a_character(tmp_path, monkeypatch):
    monkeypatch.setattr(text_file, "HEAD_BYTES", 10)
    assert open_table(saved(tmp_path, "°C,b\n1,ééé\n")).names == ("°C", "b")


@pytest.mark.parametrize("content", ["x\n1,5\n\n2,5\n\n", 'x\n1.5\n""\n2.5\n', "x\n1.5\nNA\n2.5"])
def test_one_column_keeps_its_empty_rows(tmp_path, content):
    [chunk] = open_table(saved(tmp_path, content)).chunks(["x"])
    assert_array_equal(chunk.values("x"), [1.5, NAN, 2.5])


def test_rows_that_lack_only_empty_cells_keep_their_places(tmp_path):
    rows = [*["0,a,"] * 300, "1,b", ",,,,", "2,c,", '3,"d,\ne"', "", "4,f,"]
    [chunk] = open_table(saved(tmp_path, "\n".join(["x,y", *rows]))).chunks(["x"], ["y"])
    assert_array_equal(chunk.values("x")[300:], [1, NAN, 2, 3, 4])
    assert chunk.values("y")[300:].tolist() == ["b", None, "c", "d,\ne", "f"]
    assert chunk.place(304).endswith("line 308")


@pytest.mark.parametrize(
    ("cells", "kind", "texts"),
    [
        ([True, None, False], pa.bool_(), ["true", None, "false"]),
        ([7, None, -1], pa.int8(), ["7", None, "-1"]),
        ([1, NAN, 0.7], pa.float32(), ["1.0", None, "0.7"]),
        (["a ", None, "b"], pa.dictionary(pa.int8(), pa.string()), ["a", None, "b"]),
        (["a", None, "b"], pa.large_string(), ["a", None, "b"]),
        ([b"a", None, b"\xff"], pa.binary(), ["a", None, r"\xff"]),
        ([[1], None, []], pa.list_(pa.int8()), ["[1]", None, "[]"]),
        ([0, None], pa.timestamp("ns"), ["1970-01-01 00:00:00", None]),
        ([1500, None], pa.timestamp("ms", "Asia/Tokyo"), ["1970-01-01 00:00:01.500+00", None]),
        ([None, None], pa.null(), [None, None]),
    ],
    ids=str,
)
def test_every_type_in_parquet_can_be_read_as_text(tmp_path, cells, kind, texts):
    pq.write_table(pa.table({"a.b": pa.array(cells, kind)}), path := tmp_path / "rows.parquet")
    assert open_table(path).whole([], ["a.b"])["a.b"].tolist() == texts


def test_reading_does_not_import_pandas(tmp_path):
    """Arrow does so at the least excuse, which adds half to the time of a short command."""
    frame = pd.DataFrame({"x": ["1.5", "NA", None], "y": [1, NAN, 2], "z": [0, 1, 0]})
    frame.to_csv(tmp_path / "a.csv", index=False)
    frame.to_parquet(tmp_path / "a.parquet")
    program = """if True:
        import pathlib, sys
        from sqlearn.data.files.paths import open_table
        for path in pathlib.Path(sys.argv[1]).iterdir():
            open_table(path).whole(["x", "y"], ["x", "y", "z"])
        sys.exit("pandas" in sys.modules)"""
    subprocess.run([sys.executable, "-c", program, tmp_path], check=True)


def test_hostile_names_are_only_names(tmp_path):
    names = ["x\"); COPY (SELECT 1) TO 'owned'; --", "a'b", "c0", "file_row_number", "{0}%s"]
    frame = pd.DataFrame([[1, 2, 3, 4, 5, 0], [6, 7, 8, 9, 10, 1]], columns=[*names, "label"])
    frame.to_csv(tmp_path / "rows.csv", index=False, quoting=csv.QUOTE_ALL)
    frame.to_parquet(tmp_path / "rows.parquet")
    for path in sorted(tmp_path.iterdir()):
        found, x, _ = read_arrays(path, None, "label")
        assert found == names
        assert_array_equal(x, frame[names])


REFUSED = [
    (CLEAN.replace("51", "about 51"), r"line 3, column 'âge': 'about 51' is not a number"),
    ("Title\n\n" + CLEAN.replace("\n,2.25", "\n\n,#DIV/0!"), r"line 7, column 'dose µg'"),
    (CLEAN.replace("2.25", "inf"), r"line 4, column 'dose µg': the value is infinite"),
    (CLEAN.replace("2.25", "1e999"), r"line 4.*infinite"),
    (CLEAN.replace("1200", '"1,200"'), r"line 5.*'1,200' could have a decimal mark or a thou"),
    (EUROPEAN.replace("1200", "1.200"), r"line 5.*'1.200' could have"),
    (CLEAN.replace("1234.5", "1234,5"), r"line 5 has 4 cell\(s\), but the header has 3"),
    (CLEAN + "Source: the ward\n", r"line 6 has 1 cell"),
    (CLEAN + "Total,1238.25,\n", r"line 6 is a row of totals"),
    (CLEAN.replace("51", '"51'), r"from line 3 on.*quotation mark"),
    (CLEAN.replace(",0\n", ',"0\n'), r"from line 3 on. Look there for a quotation mark"),
    (CLEAN.replace("\n", ",\n").replace("l,", "l").replace("0,\n", "0,1\n"), r"line 3 has 4 cell"),
    (CLEAN.replace("label\n", "label\nyears,µg,\n"), r"line 2, column 'âge': 'years'"),
    (CLEAN.replace("label", "lable"), r"no column 'label'.*Did you mean 'lable'"),
    ("âge,dose µg,ÂGE,label\n1,2,3,0\n", r"columns 1 and 3 are both called"),
    (CLEAN + "1,1,2\n", r"3 classes"),
    (CLEAN.replace(",0\n", ",1\n"), r"one class"),
    ("âge,dose µg,label\n", r"a header but no rows"),
    ("", r"is empty"),
    (b"PK\x03\x04", r"workbook"),
    (bytes(range(256)), r"not text"),
    (CLEAN.encode("utf-16-le"), r"CSV UTF-8"),
    ("x" * 2**21, r"line of over 1,048,576 characters"),
    (",".join(f"c{i}" for i in range(10_001)), r"10,001 columns; the limit is 10,000"),
]


@pytest.mark.parametrize(("content", "message"), REFUSED, ids=[message for _, message in REFUSED])
def test_refusals_name_the_cause(tmp_path, content, message):
    with pytest.raises(ValueError, match=message):
        read_arrays(saved(tmp_path, content), NAMES, "label")


@pytest.mark.parametrize("name", ["rows.csv.gz", "rows.parquet"])
def test_a_truncated_file_is_refused(tmp_path, name):
    path = tmp_path / name
    duckdb.sql("SELECT range AS x, range % 2 AS label FROM range(999)").query(
        "rows", f"COPY rows TO '{path}'"
    )
    path.write_bytes(path.read_bytes()[:-20])
    with pytest.raises(ValueError, match=r"[Cc]opy it again"):
        read_arrays(path, ["x"], "label")
