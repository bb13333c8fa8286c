"""``sqlearn evaluate``"""

from typing import Annotated

import typer

from sqlearn.cli import table_options as shared


def command(
    model: shared.ModelFile,
    rows: shared.RowsFile,
    label: Annotated[str, typer.Option(metavar="COLUMN", help="The label's column.")],
    report: shared.Report = None,
    true_labels: Annotated[
        bool, typer.Option("--true-labels", help="These labels are verified, and have no flips.")
    ] = False,
    threshold: shared.Threshold = None,
    allow_absent: shared.AllowAbsent = False,
    weight: shared.Weight = None,
    missing: shared.Missing = None,
) -> None:
    """Measure a model's AUC, log loss, error and calibration on rows that it has not seen."""
    from sqlearn.data.files.paths import check_outputs
    from sqlearn.fitting.evaluation import evaluate
    from sqlearn.fitting.model_file import read_model
    from sqlearn.fitting.predicting import Predictor
    from sqlearn.reports.summary import evaluation_summary

    if not label.strip():
        raise ValueError("--label is empty. Name the label's column.")
    check_outputs({"--report": report}, [model, rows])
    predictor = Predictor(read_model(model), threshold, allow_absent, missing or ())
    evaluation = evaluate(predictor, rows, label, weight=weight, true_labels=true_labels)
    if report is not None:
        from sqlearn.reports.evaluation_page import write_evaluation_report

        write_evaluation_report(report, evaluation, model)
    print(evaluation_summary(evaluation))
