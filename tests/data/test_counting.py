"""Every route through a file gives the counts of the same rows in memory."""

import functools
import threading
import time

import attrs
import duckdb
import numpy as np
import pandas as pd
import pytest

from oracles import CellQuery, Query, QueryFamily, TableOracle
from oracles.backends import StreamOracle
from sqlearn import LikelihoodLearner, progress
from sqlearn.data.choice import Roles
from sqlearn.data.dataset import Dataset
from sqlearn.data.features import code_columns
from sqlearn.data.files import csv_table, parquet_table
from sqlearn.data.files.opening import open_dataset
from sqlearn.data.files.paths import data_files
from sqlearn.data.frames import frame_columns
from sqlearn.data.labels import Labels
from sqlearn.data.memory import LABEL, WEIGHT, ArraySource
from sqlearn.data.reference import prepare_reference
from sqlearn.data.rows import SourceRows
from tests.cluster import cluster  # noqa: F401
from tests.data.rooms import FEATURES, fragments, rooms, save

CLASSES = ("no", "yes")
REFERENCE = prepare_reference(frame_columns(rooms(400, seed=0)[FEATURES]))
EDGES = [REFERENCE.inputs.quantile_edges(i, 8) for i in range(4)]


def opened(*paths, scheduler=None, **roles):
    return open_dataset(paths, None, Roles(label="occupied", **roles), scheduler)


def held(frame, weights=None):
    source = ArraySource(
        frame_columns(frame[FEATURES]), labels=frame["occupied"].to_numpy(), weights=weights
    )
    roles = Roles(label=LABEL, frequency=None if weights is None else WEIGHT)
    return Dataset([source], [], None, roles)


def rows_of(dataset, classes=CLASSES):
    return SourceRows(dataset, REFERENCE.features, classes, EDGES)


def assert_counts(rows, frame):
    expected = rows_of(held(frame)).tally
    np.testing.assert_equal(*(attrs.asdict(t) | {"gap_words": 0} for t in (rows.tally, expected)))


def streamed(rows):
    return StreamOracle(rows, rows.views(), reference=REFERENCE.inputs)


def answers(oracle):
    """Three adaptive rounds of two families, and cells that no first pass has counted."""
    gappy = QueryFamily(lambda w, x, y: (np.nan_to_num(x) @ w > 30) == y, 4, gaps=True)
    paired = QueryFamily(lambda w, x, y: (x @ w > 600) * y / 2, 2, focus=(1, 0))
    others = [CellQuery((0,), [[20.123]]), CellQuery((0, 2), [[21], [300]])]
    others.append(Query(lambda x, y: y / 2, focus=(1, 2)))
    found, w = [], np.array([1, 0.02, 0.05, 3])
    for _ in range(3):
        round_ = oracle.ask([gappy.at(w), paired.at(w[:2]), *others])
        found += [round_.shared_rows, *((a.value, a.effective_size) for a in round_)]
        others, w = others[:1], w + round_[0].value / 100
    return np.hstack([np.ravel(part) for each in found for part in each])


@pytest.mark.parametrize("name", ["rows.csv", "rows.parquet"])
@pytest.mark.parametrize("shown", [[1], [0, 1], [0, 1, 2, 4]], ids=str)
def test_pieces_add_up_to_the_whole(tmp_path, monkeypatch, name, shown):
    monkeypatch.setattr(csv_table, "BLOCK_CHARACTERS", 4000)
    monkeypatch.setattr(parquet_table, "BATCH_CELLS", 8 * 300)
    frame = pd.concat([fragments(400, seed=1), fragments(400, seed=2, shown=shown)])
    frame.loc[frame.index % 17 == 0, "occupied"] = None
    frame.loc[frame.index % 19 == 0, "occupied"] = " YES"
    assert_counts(rows_of(opened(save(frame, tmp_path / name))), frame)


@pytest.mark.parametrize("weighted", [False, True])
def test_sources_answer_as_a_table_does_with_three_classes(tmp_path, weighted):
    frame = fragments(900, seed=8, shown=[0, 1, 2, 3, 4]).assign(n=np.arange(900) % 3)
    frame.loc[::7, "occupied"], classes = "maybe", ("maybe", *CLASSES)
    weights = frame["n"].to_numpy() if weighted else None
    paths = save(frame[:400], tmp_path / "a.csv"), save(frame[400:], tmp_path / "b.parquet")
    x = code_columns(REFERENCE.features, frame_columns(frame))
    y = frame["occupied"].map(classes.index).to_numpy()
    expected = answers(TableOracle(x, y, reference=REFERENCE.inputs, weights=weights))
    for dataset in (held(frame, weights), opened(*paths, frequency="n" if weighted else None)):
        assert dataset.classes(set, enough=np.inf) == set(classes)
        np.testing.assert_allclose(answers(streamed(rows_of(dataset, classes))), expected)


def test_a_value_on_an_edge_belongs_to_the_cell_above(tmp_path):
    edges = EDGES[0]
    frame = pd.DataFrame({"temp": [*edges, *np.nextafter(edges, -np.inf)], "occupied": "yes"})
    counts = rows_of(opened(save(frame, tmp_path / "rows.parquet"))).tally.tables[0]
    assert counts[:, 1].tolist() == [1, *[2] * (len(edges) - 1), 1]


def test_nan_in_parquet_is_a_gap(tmp_path):
    frame = fragments(300, seed=3)
    path, plain = tmp_path / "nan.parquet", save(frame, tmp_path / "rows.parquet")
    duckdb.sql(
        f"COPY (SELECT coalesce(COLUMNS('temp|co2|light'), 'nan'::DOUBLE), coalesce(room, 'NA') "
        f"AS room, occupied FROM '{plain}') TO '{path}'"
    )
    assert_counts(rows_of(opened(path)), frame)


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
def test_a_bad_value_is_found_and_placed(tmp_path, name, place, column, value, message):
    frame = fragments(300, seed=4)
    frame.loc[250, FEATURES] = None
    frame.loc[250, column] = value
    with pytest.raises(ValueError, match=f"{place}.*{message}"):
        rows_of(opened(save(frame, tmp_path / name)))


def test_the_second_class_may_come_late(tmp_path, monkeypatch):
    monkeypatch.setattr(parquet_table, "BATCH_CELLS", 8 * 100)
    frame = fragments(400, seed=5).sort_values("occupied")
    paths = [save(frame[:20], tmp_path / "a.csv"), save(frame[20:], tmp_path / "b.parquet")]
    assert opened(*paths).classes(Labels.of) == Labels("no", "yes")
    assert opened(*paths, positive="No").classes(Labels.of) == Labels("yes", "no")


def test_progress_goes_to_stderr(tmp_path, monkeypatch, capsys):
    monkeypatch.setattr(progress, "QUIET_SECONDS", 0)
    monkeypatch.setattr(progress, "SECONDS_BETWEEN_LINES", 0)
    monkeypatch.setattr(parquet_table, "BATCH_CELLS", 8 * 100)
    rows_of(opened(save(rooms(200, seed=6), tmp_path / "r.parquet")))
    assert capsys.readouterr() == ("", "Counting: 50%\nCounting: 100%\n")


def stall_on_worker_0(mark, block):
    from distributed import get_worker

    if str(get_worker().name) == "0":
        mark.touch()
        time.sleep(600)
    return [len(block)]


def test_a_cluster_gives_the_same_counts_though_a_worker_is_killed(
    tmp_path,
    cluster,  # noqa: F811
    cli,
):
    frame = fragments(2400, seed=7, shown=[1, 2])
    folder = tmp_path / "parts"
    folder.mkdir()
    for part in range(8):
        save(frame[part::8], folder / f"{part}.{'csv' if part % 2 else 'parquet'}")
    rows = rows_of(opened(*data_files([folder]), scheduler=cluster.address))
    assert_counts(rows, frame)
    np.testing.assert_allclose(answers(streamed(rows)), answers(streamed(rows_of(held(frame)))))
    fits = (LikelihoodLearner().learn(streamed(each)) for each in (rows, rows_of(held(frame))))
    np.testing.assert_allclose(*(fit.hypothesis.weights for fit in fits), rtol=1e-6)

    def kill_once_stalled():
        deadline = time.monotonic() + 120
        while not (folder / "_stalled").exists() and time.monotonic() < deadline:
            time.sleep(0.01)
        cluster.workers[0].kill()

    killer = threading.Thread(target=kill_once_stalled)
    killer.start()
    total = rows.total(functools.partial(stall_on_worker_0, folder / "_stalled"), ())
    killer.join()
    assert (folder / "_stalled").exists()
    assert cluster.workers[0].wait() != 0
    assert total == [len(frame)]

    command = ["tabulate", folder, "--label", "occupied", "--out"]
    assert cli(*command, tmp_path / "here.csv")[0] == 0
    assert cli(*command, tmp_path / "there.csv", "--scheduler", cluster.address)[0] == 0
    assert (tmp_path / "here.csv").read_text() == (tmp_path / "there.csv").read_text()

    save(frame[:5].assign(occupied="maybe"), folder / "9.csv")
    status, _, errors = cli(*command, tmp_path / "no.csv", "--scheduler", cluster.address)
    assert status == 2
    assert "9.csv, line 2: Found the label 'maybe'" in errors


@pytest.mark.parametrize(("room", "passes"), [(10**6, 1), (0, 4)])
def test_rows_that_fit_in_memory_are_read_once(tmp_path, monkeypatch, room, passes):
    monkeypatch.setattr("sqlearn.data.rows.KEPT_VALUES", room)
    frame = rooms(300, seed=1)
    frame.to_csv(path := tmp_path / "rooms.csv", index=False)
    dataset, started, read = opened(path), [], csv_table.CsvTable.chunks

    def chunks(*arguments, **options):
        started.append(1)
        return read(*arguments, **options)

    monkeypatch.setattr(csv_table.CsvTable, "chunks", chunks)
    rows = rows_of(dataset)
    positives = [rows.total(lambda block: [block.y.sum()], [()]) for _ in range(3)]
    assert positives == [[(frame["occupied"] == "yes").sum()]] * 3
    assert len(started) == passes
