"""A model's measured performance in words and figures, the same on the terminal and the page."""

from sqlearn.cells.score import Estimate
from sqlearn.fitting.evaluation import Evaluation
from sqlearn.fitting.scoring import ClassScores
from sqlearn.reports.analysis_text import estimate_text, interval_of
from sqlearn.reports.sections import Fact
from sqlearn.reports.text import Lines


def evaluation_heading(evaluation: Evaluation) -> str:
    classes = evaluation.classes
    which = f"{len(classes)} classes" if classes[2:] else f"'{classes[1]}' against '{classes[0]}'"
    return f"Measured on {evaluation.scores.rows:,.0f} labelled rows of {evaluation.path}: {which}."


def measured_facts(evaluation: Evaluation) -> list[Fact]:
    scores, many = evaluation.scores, len(evaluation.classes) > 2
    guess = "without the features"
    figures = [
        _figure("AUC", scores.auc, ".3f", "mean over the classes" if many else ""),
        _figure("Log loss", scores.log_loss, ".4f", f"{scores.constant_log_loss:.4f} {guess}"),
        _figure("Error", scores.error, ".1%", f"{scores.constant_error:.1%} {guess}"),
    ]
    if many:
        return figures
    positive = scores.classes[1]
    return [
        *figures,
        _figure("Calibration slope", positive.slope, ".2f", "under 1, chances are too extreme"),
        _figure("Observed / expected", positive.observed_over_expected, ".2f", "1 is right"),
    ]


def class_rows(evaluation: Evaluation) -> Lines:
    """With two classes, the other figures of each would repeat the headline's."""
    lines = [("label", "rows", "recall", "AUC", "calibration slope", "observed / expected")]
    for label, each in zip(evaluation.classes, evaluation.scores.classes, strict=True):
        recall, auc = estimate_text(each.recall, ".1%"), estimate_text(each.auc, ".3f")
        slope, ratio = (estimate_text(e, ".2f") for e in (each.slope, each.observed_over_expected))
        lines.append((str(label), f"{each.rows:,.0f}", recall, auc, slope, ratio))
    return [line if evaluation.classes[2:] else line[:3] for line in lines]


def group_rows(scores: ClassScores) -> Lines:
    return [
        ("rows", "predicted", "observed"),
        *(
            (f"{group.rows:,.0f}", f"{group.predicted:.1%}", estimate_text(group.observed, ".1%"))
            for group in scores.groups
        ),
    ]


def _figure(name: str, estimate: Estimate | None, style: str, remark: str) -> Fact:
    if estimate is None:
        return name, "none", "these rows cannot give it"
    interval = interval_of(estimate, style)
    remarks = filter(None, [interval and f"95% interval {interval}", remark])
    return name, f"{estimate.value:{style}}", "; ".join(remarks)
