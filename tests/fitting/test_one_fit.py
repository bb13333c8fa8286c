"""However the same rows arrive, they give the same fit."""

import attrs
import numpy as np
import pytest

from sqlearn import FragmentClassifier, LikelihoodLearner
from sqlearn.data.choice import Roles
from sqlearn.data.files.opening import open_dataset
from sqlearn.data.rows import Coder
from sqlearn.fitting.analysis import analyse
from sqlearn.fitting.options import Options
from tests.data.rooms import FEATURES, fragments, rooms, save

SURVEY = rooms(1500, seed=0)[FEATURES]


def figures(findings):
    ends = [end for term in findings.terms for end in attrs.astuple(term.weight)]
    return np.array([*ends, findings.intercept, findings.goodness.p_value, findings.rows], float)


@pytest.mark.parametrize(
    ("shown", "pairs"),
    [([1], 0), ([2], 6), ([4], 0), ([0, 1, 2, 3, 4], 0), ([1] * 20 + [2] * 60 + [3, 4], 0)],
    ids=["one", "two", "all", "any", "mostly two"],
)
def test_arrays_frames_files_counts_and_a_named_learner(tmp_path, monkeypatch, cli, shown, pairs):
    frame = fragments(6000, seed=1, shown=shown)
    frame.loc[::50, "occupied"] = None
    X, y = frame[FEATURES], frame["occupied"]
    model = FragmentClassifier(SURVEY, bound_error=True).fit(X, y)
    found = [
        FragmentClassifier(SURVEY.to_numpy()).fit(X.to_numpy(), y.to_numpy()).findings_,
        FragmentClassifier(SURVEY, learner=LikelihoodLearner()).fit(X, y).findings_,
    ]

    reads, read = [], Coder.chunks
    monkeypatch.setattr(Coder, "chunks", lambda *a: reads.extend(s.path for s in a[1]) or read(*a))
    files = [save(frame[:2500], tmp_path / "a.csv"), save(frame[2500:], tmp_path / "b.parquet")]
    survey = save(SURVEY, tmp_path / "survey.csv")
    from_files = analyse(open_dataset(files, survey, Roles(label="occupied")), Options()).findings
    assert reads == files, "one pass"
    assert from_files.error_bound == pytest.approx(model.error_bound_)
    assert from_files.diagnostics == model.findings_.diagnostics
    for findings in (*found, from_files):
        np.testing.assert_allclose(figures(findings), figures(model.findings_), rtol=1e-6)

    counts = tmp_path / "counts.csv"
    cli("tabulate", *files, "--label", "occupied", "--reference", survey, "--out", counts)
    counted = FragmentClassifier(SURVEY).fit_counts(counts).findings_
    assert sum(len(table.features) == 2 for table in counted.rates) == pairs
    if shown == [1]:
        np.testing.assert_allclose(figures(counted)[:-1], figures(model.findings_)[:-1], rtol=1e-6)
    # Counts know less than their rows, and their intervals hold what the rows give.
    for few, all_ in zip(counted.terms, model.findings_.terms, strict=True):
        assert few.status != "fitted" or few.weight.low < all_.weight.value < few.weight.high
