"""Counts as people type them."""

import io
import math

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_array_equal

from sqlearn.data.labels import Labels
from sqlearn.data.published import counts_file
from sqlearn.data.published.lines import COLUMNS
from tests.data.published import published_tables, read_counts

INF = math.inf
HEADER = "feature,low,high,negatives,positives\n"


def above(value):
    return math.nextafter(value, INF)


def of_levels(levels, **options):
    records = [
        {"feature": "age", "level": level, "negatives": 10 + n, "positives": n}
        for n, level in enumerate(levels.split("|"))
    ]
    return published_tables(records, **options)


@pytest.fixture
def typed(tmp_path):
    def read(*texts):
        paths = [tmp_path / f"counts{n}.csv" for n in range(len(texts))]
        for path, text in zip(paths, texts, strict=True):
            path.write_text(text, encoding="utf-8")
        return read_counts(paths)

    return read


@pytest.mark.parametrize(
    ("levels", "edges"),
    [
        ("50-59|60-69", [50, 60, 70]),
        ("50-60|60-70", [50, 60, 70]),
        ("<50|50 \N{EN DASH} 59|60 to 69|70+", [-INF, 50, 60, 70, INF]),
        ("Under 50 years|50-59 years|60 years and over", [-INF, 50, 60, INF]),
        ("≤49|50-59|≥60", [-INF, 50, 60, INF]),
        ("50 or younger|51-60|>60", [-INF, 51, 61, INF]),
        ("<=25|>25-30|>30", [-INF, above(25), above(30), INF]),
        ("<18.5|18.5-24.9|25.0-29.9|30+", [-INF, 18.5, 25, 30, INF]),
        ("<18,5|18,5-24,9|25 or more", [-INF, 18.5, 25, INF]),
        ("0|1|2-4|5+", [0, 1, 2, 5, INF]),
        ("0|>0", [0, above(0), INF]),
        ("1-2|3-4", [1, 3, 5]),
        ("-10--5|-5-0|0-<5", [-10, -5, 0, 5]),
        ("[0, 10)|[10, inf)", [0, 10, INF]),
        ("(0, 10]|(10, 20]", [above(0), above(10), above(20)]),
        ("<6%|6-7%|7%+", [-INF, 6, 7, INF]),
    ],
)
def test_typed_bands_are_read_as_meant(levels, edges):
    [table] = of_levels(levels).tables
    assert list(table.axes[0].edges) == edges
    assert table.counts[:, 1].tolist() == list(range(len(edges) - 1))


@pytest.mark.parametrize(
    ("levels", "message"),
    [
        ("40-49|60-69", "gap between the bands '40-49' and '60-69'. End the first at 60"),
        ("<50|51-60", "gap"),
        ("<50|>50", "gap"),
        ("40-50|50-59|60-69", "gap"),
        ("40-55|50-60", "overlap. End one where the next starts"),
        ("≤50|50-60", "overlap"),
        ("60-50|60+", "ends before it starts"),
        ("09-Jan|10-19", "'09-Jan' is not a band"),
        ("50-59|50-59", "row 2 counts the same cell of 'age' as The counts, row 1"),
        ("Never| never ", "same cell"),
    ],
)
def test_unclear_bands_get_the_fix(levels, message):
    with pytest.raises(ValueError, match=message):
        of_levels(levels)


def test_levels_stay_levels():
    assert of_levels("1|2|3").tables[0].axes[0].levels == ("1", "2", "3")
    assert of_levels("None|total|partial").tables[0].axes[0].levels == ("None", "total", "partial")
    assert of_levels("<50|50+", categorical=["AGE"]).tables[0].axes[0].levels == ("<50", "50+")


@pytest.mark.parametrize(
    "text",
    [
        HEADER + "age,,50,1200,3\nage,50,60,0,0\nage,60,,20,9\n",
        HEADER + "age,60,Inf,20,9\nAge ,-inf,50,1200,3\nage,50,60,0,0\n",
        HEADER + 'age,,49,"1,200",3\nage,50,59,0,0\nage,60,,20,9\n',
        HEADER + "age,,50,1200,3\nage,50,60,,\nage,60,,20,9\n",
        HEADER + "age,NA,50,1200,3\n" + HEADER + "age,50,60,0,0\nage,60,NA,20,9\n",
        HEADER + "age,<50,,1200,3\nage,50-59,,0,0\nage,60+,,20,9\n",
        "Table 2\n\nFeature;Band;Cases;Controls;%\nage;;;;\n;<50;3;1.200;0,2\n;50-59;0;0;\n"
        ";60+;9;20;31,0\n;Total;12;1.220;1,0\n",
    ],
)
def test_ways_of_typing_one_table(typed, text):
    [table] = typed(text).tables
    assert table.axes[0].edges == (-INF, 50, 60, INF)
    assert_array_equal(table.counts, [[1200, 3], [0, 0], [20, 9]])
    assert table.unknown == (0, 0)


def test_a_data_frame_reads_like_its_file():
    frame = pd.read_csv(io.StringIO(HEADER + "age,,1.125,12,3\nage,1.125,,20,9\n"))
    [table] = published_tables(frame.convert_dtypes().to_dict("records")).tables
    assert table.axes[0].edges == (-INF, 1.125, INF)
    assert_array_equal(table.counts, [[12, 3], [20, 9]])


def test_each_interpretation_is_reported(typed):
    notes = typed(HEADER + "age,50,59,5,\nage,60,69,7,1\n").notes
    assert "cut at 50, 60, 70" in notes[0].message
    assert "blank count on 1 line" in notes[1].message


@pytest.mark.parametrize("line", ["age,,,Unknown", "age,,,NA", "age,,,", "age,not stated,,"])
def test_an_unknown_row_is_set_aside(typed, line):
    header = "feature,low,high,level,negatives,positives\n"
    [table] = typed(f"{header}age,,50,,5,1\n{line},3,2\nage,50,,,7,4\n").tables
    assert_array_equal(table.counts, [[5, 1], [7, 4]])
    assert table.unknown == (3, 2)


def test_a_two_way_table_may_omit_empty_cells(typed):
    [table] = typed(
        "feature,level,feature_2,level_2,negatives,positives\nsex,f,age,60-69,1,2\n"
        "sex,F,age,50-59,3,4\nsex,m,age,60-69,5,6\nsex,m,age,unknown,7,8\nsex,m,age,Total,12,14\n"
    ).tables
    assert table.axes[1].edges == (50, 60, 70)
    assert_array_equal(table.counts, [[[3, 4], [1, 2]], [[0, 0], [5, 6]]])
    assert table.unknown == (7, 8)


def test_sites_keep_their_own_bands(typed):
    first, second = "x,,1,5,1\nx,1,,7,4\n", "x,,2,9,2\nx,2,,3,3\n"
    joined = f"source,{HEADER}" + "".join(
        f"{site},{line}\n" for site, text in enumerate([first, second]) for line in text.split()
    )
    for counts in (typed(HEADER + first, HEADER + second), typed(joined)):
        assert [table.axes[0].edges[1] for table in counts.tables] == [1, 2]
    with pytest.raises(ValueError, match=r"overlap.*own file or a column 'source'"):
        typed(HEADER + first + second)


def test_sites_must_not_count_opposite_classes(typed):
    text = "feature,level,negatives,positives,negative_label,Positive Label\nx,a,1,2,{},{}\n"
    assert typed(text.format("ok", "ill"), text.format("OK", "ill")).labels == Labels("ok", "ill")
    with pytest.raises(ValueError, match="same --positive"):
        typed(text.format("ok", "ill"), text.format("ill", "ok"))


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (HEADER + "x,,1,5,1\n\nx,1,,-7,4\n", "line 4: '-7' in the column 'negatives' is not a cou"),
        (HEADER + "x,,1,<5,1\n", "'<5'.*not a count"),
        (HEADER + "x,,1,NA,1\n", "not a count"),
        (HEADER + "x,,1,1e99,1\n", "from 0 to 1e"),
        (HEADER + "x,0,1,5,1\nx,2,3,5,1\n", "gap"),
        (HEADER + "x,0,ten,5,1\n", "'ten' in the column 'high' is not a number"),
        (HEADER + "x,0,1,0,0\n", "counts no rows"),
        (HEADER + ",0,1,2,3\n", "feature is not named"),
        (HEADER, "no counts"),
        ("feature,low,negatives,positives\nx,1,2,3\n", "no column 'high'"),
        ("feature,level,negatives,controls,cases\nx,a,2,3,4\n", "two columns for 'negatives'"),
    ],
)
def test_refusals_name_the_cause(typed, text, message):
    with pytest.raises(ValueError, match=message):
        typed(text)


def test_limits(typed, monkeypatch):
    with pytest.raises(ValueError, match="5,001 tables; the limit is 5,000"):
        typed(HEADER + "".join(f"x{n},,,1,1\n" for n in range(5001)))
    diagonal = "".join(f"a,l{n},b,l{n},1,1\n" for n in range(201))
    with pytest.raises(ValueError, match="40,401 cells; the limit is 6,000"):
        typed("feature,level,feature2,level2,negatives,positives\n" + diagonal)
    monkeypatch.setattr(counts_file, "MAX_COUNTS_LINES", 1)
    with pytest.raises(ValueError, match="over 1 lines"):
        typed(HEADER + "x,,1,5,1\nx,1,,7,4\n")


CELLS = st.sampled_from(
    [
        *["", "0", "1", "2", "59", "60", "-1", "1.5", "1,5", "1e308", "1e999", "5e-324", "-inf"],
        *["nan", "x", "y", "unknown", "total", "50-59", "<1", ">1", "1+", "(1,2]", '"', "=1", "\n"],
    ]
) | st.text(max_size=4)
VALID = [
    dict(zip(COLUMNS, line.split(","), strict=False))
    for line in [
        "x,,59,,,,,,5,1",
        "x,60,,,,,,,7,4",
        "y,,,a,,,,,6,2",
        "y,,,b,,,,,6,3",
        "x,,,<60,y,,,a,1,1",
        "x,,,60+,y,,,b,1,1",
        "x,,,,y,,,,0,0,9",
    ]
]
EDITS = st.lists(st.tuples(st.integers(0, 6), st.sampled_from(COLUMNS), CELLS), max_size=4)


@settings(max_examples=300)
@given(EDITS)
def test_any_lines_give_counts_or_a_clear_error(edits):
    records = [dict(record) for record in VALID]
    for row, column, cell in edits:
        records[row][column] = cell
    try:
        counts = published_tables(records)
    except ValueError as error:
        assert edits
        assert "ounts" in str(error) or "labels" in str(error)  # noqa: PT017
    else:
        assert all(np.isfinite(table.counts).all() for table in counts.tables)


@settings(max_examples=100)
@given(st.lists(st.tuples(st.integers(0, 80), st.integers(0, 3), st.binary(max_size=3))))
def test_any_bytes_give_counts_or_a_clear_error(tmp_path_factory, splices):
    content = (HEADER + 'x,,1,5,1\nx,1,,7,4\n"y",<3,,2,2\ny,3+,,2,2\n').encode()
    for start, length, inserted in splices:
        content = content[:start] + inserted + content[start + length :]
    path = tmp_path_factory.getbasetemp() / "fuzzed.csv"
    path.write_bytes(content)
    try:
        assert read_counts([path]).tables
    except ValueError as error:
        assert "fuzzed.csv" in str(error)  # noqa: PT017


@pytest.mark.parametrize(
    ("first", "second"),
    [("62.5,20.1", "37.4,79.9"), ("0.62,0.2", "0.38,0.8"), ("91.5,8.5", "70.2,29.8")],
)
def test_percentages_are_not_taken_for_counts(typed, first, second):
    with pytest.raises(ValueError, match="'age' holds percentages or shares"):
        typed(f"{HEADER}age,,50,{first}\nage,50,,{second}\n")


@pytest.mark.parametrize(("first", "total"), [("60,20", 200), ("412.5,31.5", 564)])
def test_groups_of_a_hundred_and_weighted_counts_are_counts(typed, first, total):
    assert typed(f"{HEADER}age,,50,{first}\nage,50,,40,80\n").tables[0].counts.sum() == total
