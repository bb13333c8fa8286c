"""Files that could pass for something else are read rightly, or refused."""

import decimal
import os
import signal
import threading
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from sqlearn.data import stand_in
from sqlearn.data.files import csv_table, table
from sqlearn.data.files.paths import data_files, open_table
from sqlearn.data.source import read_all
from tests.cli.test_commands import (  # noqa: F401
    REFERENCE,
    ROWS,
    assert_same_fit,
    estimates,
    fit,
    folder,
    refused,
    run,
    written,
)
from tests.data.rooms import FEATURES, fragments, rooms

# ruff: noqa: F811


def values(path, name="x"):
    return [v for chunk in open_table(Path(path)).chunks([name]) for v in chunk.values(name)]


@pytest.mark.parametrize("name", ["rows.csv", "rows.parquet"])
def test_codes_are_refused_then_declared_and_remembered(run, fit, refused, cli, name):
    frame = fragments(2000, seed=1)
    marked = frame.index % 50 == 0
    coded = frame.assign(co2=frame["co2"].mask(marked, -9999), room=frame["room"].mask(marked, "x"))
    message = refused("fit", written(coded, name), *ROWS, *REFERENCE, "--missing", "room=x")
    assert "In the data, 'co2' is -9999 in 40 rows" in message
    assert "-9999" in refused("tabulate", name, *ROWS, "--out", "counts.csv")
    gappy, _ = fit(written(coded.replace([-9999, "x"], np.nan), "gappy.csv"), *ROWS, *REFERENCE)
    Path("new.csv").write_text("temp,co2,light,room\n21,-9999,300,lab\n21,,300,lab\n")
    assert "'co2' is far outside" in cli("predict", "model.json", "new.csv")[2]
    assert len(set(run("predict", "model.json", "new.csv", "--missing", -9999).split())) == 2
    assert_same_fit(gappy, fit(name, *ROWS, *REFERENCE, "--missing=-9999", "--missing=room=x")[0])
    _, out, errors = cli("predict", "model.json", "new.csv")
    assert (len(set(out.split())), errors) == (2, "")


def test_a_code_in_the_reference_and_a_word_as_a_code(fit, refused):
    reference = rooms(1500, seed=0)[FEATURES].astype({"light": object})
    reference.loc[:9, "temp"], reference.loc[20:29, "light"] = 99, "refused"
    written(reference, "reference.csv")
    given = [written(fragments(2000, seed=2)), *ROWS, *REFERENCE, "--missing", "refused"]
    assert "In the reference, 'temp' is 99 in 10 rows" in refused("fit", *given)
    assert "An option names 'tmp'" in refused("fit", *given, "--missing", "tmp=99")
    assert "20 of the reference's 1,500 rows have gaps" in fit(*given, "--missing", "temp=99")[1]


def test_a_level_called_na_survives_counts_and_prediction(run, fit):
    frame = rooms(2000, seed=3)
    plain = estimates(fit(written(frame), *ROWS)[0])["lab"]
    answers = run("predict", "model.json", "rows.csv")
    rows, keep = written(frame.replace("lab", "NA")), ["--not-missing", "room=NA"]
    assert "'NA' in 'room' was read as a gap" in fit(rows, *ROWS)[1]
    assert estimates(fit(rows, *ROWS, *keep)[0])['"NA"'].value == pytest.approx(plain.value)
    assert run("predict", "model.json", rows) == answers
    run("tabulate", rows, *ROWS, *keep, "--out", "counts.csv")
    assert '"NA"' in estimates(fit("counts.csv", "--reference", rows, *keep)[0])


def frequency_table(shown):
    rows = fragments(3000, seed=4, shown=shown).round({"temp": -1, "co2": -3, "light": -3})
    table = rows.value_counts(dropna=False).rename("Freq").reset_index()
    return table.loc[table.index.repeat(table["Freq"]), list(rows)], table


@pytest.mark.parametrize(("shown", "name"), [([4], "t.csv"), ([1, 2, 4], "t.parquet")])
def test_a_frequency_table_fits_as_its_rows(run, fit, refused, shown, name):
    rows, table = frequency_table(shown)
    assert "add --weight 'Freq'" in refused("fit", written(table, name), *ROWS)
    model, out = fit(name, *ROWS, "--weight", "freq")
    assert "3,000 labelled" in out
    assert_same_fit(model, fit(written(rows), *ROWS)[0])
    given = [*ROWS, "--reference", "rows.csv", "--out"]
    run("tabulate", name, "--weight", "freq", *given, "weighted.csv")
    run("tabulate", "rows.csv", *given, "plain.csv")
    assert Path("weighted.csv").read_text() == Path("plain.csv").read_text()


def test_huge_and_bad_frequencies(fit, refused, monkeypatch):
    monkeypatch.setattr(stand_in, "STAND_IN_CELLS", 4000)
    _, table = frequency_table([4])
    message = refused("fit", written(table.assign(Freq=0.5)), *ROWS, "--weight", "Freq")
    assert "line 2, column 'Freq': 0.5 is not a number of rows" in message
    huge = written(table.assign(Freq=table["Freq"] * 10**6))
    assert "3,000,000,000 labelled" in fit(huge, *ROWS, "--weight", "Freq")[1]


def test_a_count_under_any_name_is_noticed_but_not_a_feature_called_count(fit, refused):
    lines = zip(
        "MMFFMMFF", "AAAABBBB", "ynynynyn", [512, 313, 89, 19, 353, 207, 17, 8], strict=True
    )
    table = pd.DataFrame(lines, columns=["sex", "department", "occupied", "Anzahl"])
    assert "--weight 'Anzahl'" in refused("fit", written(table), *ROWS)
    frame = rooms(500, seed=5).assign(count=np.arange(500) % 7)
    for columns in (frame, frame[["room", "count", "occupied"]]):
        assert "count" in estimates(fit(written(columns), *ROWS)[0])


@pytest.mark.parametrize("reference", [[], REFERENCE], ids=["own rows", "reference"])
def test_strays_in_an_unlabelled_row_do_not_stop_a_fit(fit, reference):
    rows = written(rooms(500, seed=6))
    model, _ = fit(rows, *ROWS, *reference)
    rows.write_text(rows.read_text() + "see note,inf,,stray,\n")
    assert_same_fit(model, fit(rows, *ROWS, *reference)[0])


def test_a_row_of_units_is_not_predicted(run, fit, refused):
    fit(written(rooms(500, seed=7)), *ROWS)
    text = "temp,co2,light,room,area\n{}\n21,600,300,lab,12\n22,650,310,hall,30\n"
    Path("new.csv").write_text(text.format(",,,,m²"))
    assert "'m²' above a column of numbers" in refused("predict", "model.json", "new.csv")
    Path("new.csv").write_text(text.format("-,-,-,,-"))
    assert "seems to give units" in refused("predict", "model.json", "new.csv")
    for first in (",,,,", "NA,-,,lab,large"):
        Path("new.csv").write_text(text.format(first))
        assert len(run("predict", "model.json", "new.csv").split()) == 4


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("x,b\n1.5,\n1,5,\n,0.5\n", "line 3 has 3 cell"),
        ("x,b\n1.5,2,\n1,5,,\n,0.5,\n", "line 3 has 4 cell"),
        ("x,b\n1.5,\n1,5,NA\n", "line 3 has 3 cell"),
        ("x,b\n1,2\n1_2,3\n", "'1_2' is not a number"),
        ("x;b\n1,5;2\n+-1;3\n", r"'\+-1' is not a number"),
        ('x,b\n1,2\n3,4\n5,"6\n7,8\n', "from line 4 on"),
    ],
)
def test_slips_that_duckdb_would_forgive_are_refused(text, message):
    Path("slip.csv").write_text(text)
    with pytest.raises(ValueError, match=message):
        values("slip.csv")


@pytest.mark.parametrize(
    "kind",
    [
        pa.float32(),
        pa.decimal128(9, 3),
        pa.decimal128(38, 30),
        pa.decimal256(76, 38),
        pa.decimal256(40, 3),
    ],
    ids=str,
)
def test_parquet_numbers_are_the_decimals_that_were_stored(kind):
    typed = ["0.7", "-12.35", "1234.1", "0.001"]
    numbers = map(float if kind == pa.float32() else decimal.Decimal, typed)
    pq.write_table(pa.table({"x": pa.array(numbers, kind)}), "x.parquet")
    assert values("x.parquet") == list(map(float, typed))


def test_parquet_names_that_differ_only_in_case():
    pq.write_table(
        pa.table({"nested": [{"p": [1], "q": 2}], "x": [1], "X": [2], "y": [3]}), "x.parquet"
    )
    assert open_table(Path("x.parquet")).names == ("nested", "x", "y")
    assert values("x.parquet", "y") == [3]
    with pytest.raises(ValueError, match="columns 2 and 3 are both called 'x'"):
        values("x.parquet")


def test_dates_in_parquet_are_left_out(fit):
    days = pd.Timestamp("2020-01-01") + pd.to_timedelta(np.arange(500) % 20, "D")
    frame = rooms(500, seed=8).assign(seen=days, day=days.date, zoned=days.tz_localize("UTC"))
    assert "free text: 'seen', 'day', 'zoned'" in fit(written(frame, "rows.parquet"), *ROWS)[1]


def test_links_in_a_folder_are_followed_once():
    for part in ("sites/north", "elsewhere"):
        Path(part).mkdir(parents=True)
        Path(part, "part.csv").touch()
    Path("sites/south").symlink_to("../elsewhere")
    Path("sites/north/up").symlink_to("..")
    assert [path.parent.name for path in data_files([Path("sites")])] == ["north", "south"]
    Path("sites/west").symlink_to("../elsewhere")
    with pytest.raises(ValueError, match="given twice"):
        data_files([Path("sites")])
    Path("sites/east").symlink_to("../unmounted")
    with pytest.raises(ValueError, match="east is a link to nothing"):
        data_files([Path("sites")])


@pytest.mark.parametrize("log", ["_delta_log/0.json", ".hoodie/0", "metadata/v1.metadata.json"])
@pytest.mark.parametrize("given", ["all", "all/lake", "all/lake/site=1"])
def test_a_versioned_table_is_not_read_as_loose_files(log, given):
    for name in (log, "site=1/old.parquet"):
        Path("all/lake", name).parent.mkdir(parents=True)
        Path("all/lake", name).touch()
    with pytest.raises(ValueError, match="replaced rows"):
        data_files([Path(given)])


def test_an_interrupted_reading_leaves_no_thread_behind(monkeypatch):
    monkeypatch.setattr(csv_table, "BLOCK_CHARACTERS", 2000)
    others = set(threading.enumerate())
    chunks = read_all([open_table(Path("reference.csv"))], lambda t: t.chunks(["co2"]), None)
    next(chunks)
    assert set(threading.enumerate()) > others
    with pytest.raises(KeyboardInterrupt):
        chunks.throw(KeyboardInterrupt())
    assert set(threading.enumerate()) <= others


def test_ctrl_c_while_parquet_is_read_is_still_ctrl_c(monkeypatch):
    as_numbers = table.as_numbers

    def interrupted(*arguments):
        os.kill(os.getpid(), signal.SIGINT)
        return as_numbers(*arguments)

    monkeypatch.setattr(table, "as_numbers", interrupted)
    path = Path(written(rooms(50, seed=9), "rows.parquet"))
    handler = signal.signal(signal.SIGINT, signal.default_int_handler)
    try:
        with pytest.raises(KeyboardInterrupt):
            list(read_all([open_table(path)], lambda t: t.chunks(["co2"]), None))
    finally:
        signal.signal(signal.SIGINT, handler)


def test_a_number_with_many_slips_is_not_dropped_as_free_text(cli, tmp_path):
    values = np.random.default_rng(0).normal(size=500)
    lines = [f"{abs(v):.3f}{'-' * (v < 0)},{i % 7},{i % 2}" for i, v in enumerate(values.tolist())]
    (path := tmp_path / "signs.csv").write_text("\n".join(["a,b,label", *lines]))
    status, _, errors = cli("fit", path, "--label", "label")
    assert status == 2
    assert "column 'a': '0.132-' is not a number" in errors
