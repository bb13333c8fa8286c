"""A saved model, measured on a file of labelled rows in one pass."""

from pathlib import Path

import attrs
import numpy as np

from sqlearn.data.frequencies import frequencies
from sqlearn.data.labels import Label
from sqlearn.data.notes import Diagnostic, rows_left_out
from sqlearn.fitting.predicting import Predictor
from sqlearn.fitting.scoring import Scores, ScoreSums

FEW_ROWS = 30
"""With fewer of a class, the normal approximations behind the intervals are rough."""


@attrs.frozen
class Evaluation:
    path: Path
    classes: tuple[Label, ...]
    scores: Scores
    diagnostics: tuple[Diagnostic, ...]


def evaluate(
    predictor: Predictor,
    path: Path,
    label: str,
    *,
    weight: str | None = None,
    true_labels: bool = False,
) -> Evaluation:
    """Unless they are ``true_labels``, the labels are taken to be as noisy as the fitted ones."""
    classes, unlabelled = predictor.model.classes, 0.0
    clean, sums = np.eye(len(classes)), ScoreSums(len(classes))
    flips = clean if true_labels else np.array(predictor.model.transition_matrix)
    for chunk, _, chosen, log_chances, _ in predictor.read(path, label=label, weight=weight):
        y = chunk.class_codes(label, classes)
        counts = frequencies(chunk, weight, label) if weight else np.ones(chunk.rows)
        known = y >= 0
        unlabelled, logs = unlabelled + counts[~known].sum(), log_chances[known]
        sums.add(
            y[known].astype(np.int64), chosen[known], logs, np.exp(logs) @ flips, counts[known]
        )
    if not sums.rows:
        raise ValueError(f"No row of {path} has a label in {label!r}, so nothing can be measured.")
    scores, messages = sums.scores(), list(predictor.far.messages())
    if not np.array_equal(flips, clean):
        messages.append(
            "These labels are taken to be as noisy as those that were fitted, so log loss and "
            "calibration allow for flips. If they are verified, add --true-labels."
        )
    rows, rarest = min(zip((each.rows for each in scores.classes), map(repr, classes), strict=True))
    if rows < FEW_ROWS:
        messages.append(
            f"The label {rarest} has {rows:.0f} row(s). With under {FEW_ROWS}, the intervals of "
            "AUC, log loss and calibration may be too narrow."
        )
    notes = [*rows_left_out(unlabelled, "label"), *(Diagnostic("reading", (), m) for m in messages)]
    return Evaluation(path, classes, scores, tuple(notes))
