"""The page that ``sqlearn evaluate --report`` writes."""

from functools import partial
from pathlib import Path

import attrs
import numpy as np
from matplotlib.axes import Axes

from sqlearn.fitting.evaluation import Evaluation
from sqlearn.fitting.scoring import ClassScores
from sqlearn.output import write_text
from sqlearn.reports.analysis_page import diagnostics_section
from sqlearn.reports.evaluation_text import (
    class_rows,
    evaluation_heading,
    group_rows,
    measured_facts,
)
from sqlearn.reports.figures import COLOURS, GREY, Drawing
from sqlearn.reports.page import render
from sqlearn.reports.sections import Section
from sqlearn.reports.text import label

MAX_CURVES = 24


def write_evaluation_report(path: Path, evaluation: Evaluation, model: Path) -> None:
    pairs = list(zip(evaluation.classes, evaluation.scores.classes, strict=True))
    drawn = pairs[:MAX_CURVES] if pairs[2:] else pairs[1:]
    size = (2.2, 2.2) if pairs[2:] else (3.2, 3.2)
    pictures = [
        Drawing(f"calibration {i}", "", partial(_plot, name=name, scores=scores), size).picture()
        for i, (name, scores) in enumerate(drawn)
    ]
    text = (
        "The rows in tenths by predicted chance, against the share that have the label, with 95% "
        "intervals. A calibrated model follows the diagonal."
    )
    if len(pairs) > MAX_CURVES:
        text += f" The first {MAX_CURVES} classes are drawn."
    about = f"The model is {model}. The figures hold only for rows that it was not fitted on."
    groups = () if pairs[2:] else group_rows(pairs[1][1])
    sections = [
        Section("Summary", about, measured_facts(evaluation), table=class_rows(evaluation)),
        diagnostics_section(evaluation.diagnostics),
        Section("Calibration", text, pictures=pictures, table=groups),
    ]
    write_text(path, render("Measured performance", evaluation_heading(evaluation), sections))


def _plot(ax: Axes, name: object, scores: ClassScores) -> None:
    predicted = [group.predicted for group in scores.groups]
    observed, low, high = np.array([attrs.astuple(group.observed) for group in scores.groups]).T
    top = max(*predicted, high.max())
    ax.plot([0, top], [0, top], color=GREY, linewidth=0.8)
    ax.vlines(predicted, low, high, color=COLOURS[0], linewidth=1)
    ax.plot(predicted, observed, "o", color=COLOURS[0], markersize=4)
    for axis in (ax.xaxis, ax.yaxis):
        axis.set_major_formatter(lambda share, _: f"{100 * share:.6g}%")
    ax.locator_params(nbins=5, steps=[1, 2, 2.5, 5, 10])
    ax.set(xlabel="predicted", ylabel="observed", title=label(repr(name), 30))
