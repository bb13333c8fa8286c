"""Every route through a file gives the counts of the same rows in memory."""

import threading
import time

import attrs
import duckdb
import numpy as np
import pandas as pd
import pytest

from sqlearn import progress
from sqlearn.data.features import code_columns
from sqlearn.data.files import csv_table, parquet_table
from sqlearn.data.files.paths import data_files, open_table
from sqlearn.data.labels import Labels
from sqlearn.data.reference import prepare_reference
from sqlearn.data.rows import Counter, count_tables, read_labels
from sqlearn.data.tally import plan_counts
from sqlearn.fitting.options import Options
from tests.cluster import cluster  # noqa: F401
from tests.data.rooms import FEATURES, fragments, rooms, save

LABELS = Labels("no", "yes")


@pytest.fixture(scope="module")
def counter():
    reference = prepare_reference(rooms(400, seed=0)[FEATURES].to_dict("series"))
    return Counter(plan_counts(reference, Options()), "occupied", LABELS)


def assert_counts(tally, counter, frame):
    x = code_columns(counter.plan.features, frame.to_dict("series"))
    expected = counter.plan.count(x, LABELS.code(frame["occupied"]))
    assert expected.rows > 0
    np.testing.assert_equal(*(attrs.asdict(t) | {"gap_words": None} for t in (tally, expected)))


@pytest.mark.parametrize("name", ["rows.csv", "rows.parquet"])
@pytest.mark.parametrize("shown", [[1], [0, 1], [0, 1, 2, 4]], ids=str)
def test_pieces_add_up_to_the_whole(tmp_path, monkeypatch, counter, name, shown):
    monkeypatch.setattr(csv_table, "BLOCK_CHARACTERS", 4000)
    monkeypatch.setattr(parquet_table, "BATCH_CELLS", 8 * 300)
    frame = pd.concat([fragments(400, seed=1), fragments(400, seed=2, shown=shown)])
    frame.loc[frame.index % 17 == 0, "occupied"] = None
    frame.loc[frame.index % 19 == 0, "occupied"] = " YES"
    assert_counts(counter.count_file(save(frame, tmp_path / name)), counter, frame)


def test_a_value_on_an_edge_belongs_to_the_cell_above(tmp_path, counter):
    edges = counter.plan.edges[0]
    frame = pd.DataFrame({"temp": [*edges, *np.nextafter(edges, -np.inf)], "occupied": "yes"})
    counts = counter.count_file(save(frame, tmp_path / "rows.parquet")).one_way[0]
    assert counts[:, 1].tolist() == [1, *[2] * (len(edges) - 1), 1]


def test_nan_in_parquet_is_a_gap(tmp_path, counter):
    frame = fragments(300, seed=3)
    path, plain = tmp_path / "nan.parquet", save(frame, tmp_path / "rows.parquet")
    duckdb.sql(
        f"COPY (SELECT coalesce(COLUMNS('temp|co2|light'), 'nan'::DOUBLE), coalesce(room, 'NA') "
        f"AS room, occupied FROM '{plain}') TO '{path}'"
    )
    assert_counts(counter.count_file(path), counter, frame)


@pytest.mark.parametrize(("name", "place"), [("r.csv", "line 252"), ("r.parquet", "row 251")])
@pytest.mark.parametrize(
    ("column", "value", "message"),
    [
        ("temp", np.inf, "infinite"),
        ("temp", -np.inf, "infinite"),
        ("room", "attic", "'attic', which the reference lacks"),
        ("occupied", "maybe", "label 'maybe'"),
    ],
)
def test_a_bad_value_is_found_and_placed(tmp_path, counter, name, place, column, value, message):
    frame = fragments(300, seed=4)
    frame.loc[250, FEATURES] = None
    frame.loc[250, column] = value
    with pytest.raises(ValueError, match=f"{place}.*{message}"):
        counter.count_file(save(frame, tmp_path / name))


def test_the_second_class_may_come_late(tmp_path, monkeypatch):
    monkeypatch.setattr(parquet_table, "BATCH_CELLS", 8 * 100)
    frame = fragments(400, seed=5).sort_values("occupied")
    paths = [save(frame[:20], tmp_path / "a.csv"), save(frame[20:], tmp_path / "b.parquet")]
    tables = [open_table(path) for path in paths]
    assert read_labels(tables, "occupied", None) == LABELS
    assert read_labels(tables, "occupied", "No") == Labels("yes", "no")


def test_progress_goes_to_stderr(tmp_path, monkeypatch, capsys, counter):
    monkeypatch.setattr(progress, "QUIET_SECONDS", 0)
    monkeypatch.setattr(progress, "SECONDS_BETWEEN_LINES", 0)
    monkeypatch.setattr(parquet_table, "BATCH_CELLS", 8 * 100)
    count_tables(counter, [open_table(save(rooms(200, seed=6), tmp_path / "r.parquet"))], None)
    assert capsys.readouterr() == ("", "Counting: 50%\nCounting: 100%\n")


@attrs.frozen(eq=False)
class Doomed(Counter):
    """Leaves a mark and then stalls, on the first file that worker 0 is given."""

    def count_file(self, path):
        from distributed import get_worker

        if str(get_worker().name) == "0":
            (path.parent / "_stalled").touch()
            time.sleep(600)
        return super().count_file(path)


def test_a_cluster_gives_the_same_counts_though_a_worker_is_killed(
    tmp_path,
    counter,
    cluster,  # noqa: F811
    cli,
):
    frame = fragments(2400, seed=7, shown=[1, 2])
    folder = tmp_path / "parts"
    folder.mkdir()
    for part in range(8):
        save(frame[part::8], folder / f"{part}.{'csv' if part % 2 else 'parquet'}")
    tables = [open_table(path) for path in data_files([folder])]

    def kill_once_stalled():
        deadline = time.monotonic() + 120
        while not (folder / "_stalled").exists() and time.monotonic() < deadline:
            time.sleep(0.01)
        cluster.workers[0].kill()

    killer = threading.Thread(target=kill_once_stalled)
    killer.start()
    tally = count_tables(Doomed(*attrs.astuple(counter, recurse=False)), tables, cluster.address)
    killer.join()
    assert (folder / "_stalled").exists()
    assert cluster.workers[0].wait() != 0
    assert_counts(tally, counter, frame)

    command = ["tabulate", folder, "--label", "occupied", "--out"]
    assert cli(*command, tmp_path / "here.csv")[0] == 0
    assert cli(*command, tmp_path / "there.csv", "--scheduler", cluster.address)[0] == 0
    assert (tmp_path / "here.csv").read_text() == (tmp_path / "there.csv").read_text()

    save(frame[:5].assign(occupied="maybe"), folder / "9.csv")
    status, _, errors = cli(*command, tmp_path / "no.csv", "--scheduler", cluster.address)
    assert status == 2
    assert "9.csv, line 2: Found the label 'maybe'" in errors
