"""Gaps that predict the label."""

import json

import attrs
import numpy as np
import pytest

from sqlearn import FragmentClassifier
from sqlearn.fitting.model_file import read_model, write_model
from tests.likelihood.worlds import fragments, gaussian_rows, logistic_labels

RNG, WEIGHTS = np.random.default_rng(0), np.array([1.2, -0.5, 0.8, 0.0])
X, REFERENCE = gaussian_rows(8_000, 4, RNG), gaussian_rows(4_000, 4, RNG)
GAPS = RNG.random(X.shape) < [0, 0.3, 0.3, 0]
SHOWN, LOG_ODDS = np.where(GAPS, np.nan, X), X @ WEIGHTS - 1
Y = logistic_labels(LOG_ODDS + 1.5 * GAPS[:, 1], RNG)
MARGIN = 0.35  # Five standard errors of an offset, for a false alarm under 1e-6.


@pytest.fixture(scope="module")
def fitted():
    return FragmentClassifier(REFERENCE).fit(SHOWN, Y)


def test_predictions_use_gaps_that_tell(fitted):
    np.testing.assert_allclose(fitted.model_.gap_offsets.hidden, [0, 1.5, 0, 0], atol=MARGIN)
    complete, hiding, blank = [0, 0, 0, 0], [0, np.nan, 0, 0], [np.nan] * 4
    log_odds = fitted.decision_function(np.array([complete, hiding, blank]))
    np.testing.assert_allclose(log_odds[:2], [-1, 0.5], atol=MARGIN)
    assert log_odds[2] == attrs.evolve(fitted.model_, gap_offsets=None).log_odds([blank])[0]
    [note] = [note for note in fitted.findings_.diagnostics if note.kind == "offset"]
    assert "a gap adds: 'x1' +1." in note.message


def test_random_gaps_get_no_offsets():
    y = logistic_labels(LOG_ODDS, np.random.default_rng(1))
    assert FragmentClassifier(REFERENCE).fit(SHOWN, y).model_.gap_offsets is None


def test_complete_rows_keep_the_pooled_level_if_none_was_seen():
    x = fragments(X, rng := np.random.default_rng(2), rng.integers(2, 4, (len(X), 1)))
    y = logistic_labels(LOG_ODDS + np.isnan(x).sum(axis=1), rng)
    offsets = FragmentClassifier(REFERENCE).fit(x, y).model_.gap_offsets
    assert offsets.base < -1
    assert offsets.of(np.zeros((1, 4), dtype=bool)) == 0


def test_offsets_are_stored_and_optional(fitted, tmp_path):
    write_model(path := tmp_path / "model.json", fitted.model_)
    np.testing.assert_array_equal(read_model(path).log_odds(SHOWN), fitted.decision_function(SHOWN))
    document = json.loads(path.read_text())
    document["gap_offsets"]["hidden"].pop()
    path.write_text(json.dumps(document))
    with pytest.raises(ValueError, match="one number for each feature"):
        read_model(path)
    del document["gap_offsets"]
    path.write_text(json.dumps(document))
    assert read_model(path).gap_offsets is None
