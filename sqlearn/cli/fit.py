"""``sqlearn fit``"""

from pathlib import Path
from typing import Annotated

import typer

from sqlearn.cli import table_options as shared


def command(
    data: shared.Data,
    label: Annotated[
        str | None, typer.Option(metavar="COLUMN", help="The label's column. Counts need none.")
    ] = None,
    positive: shared.Positive = None,
    reference: Annotated[
        Path | None,
        typer.Option(
            metavar="FILE",
            help="Unlabelled rows from the same population. Default: the data's complete rows. "
            "If the features are independent, say 'independent' and give none.",
        ),
    ] = None,
    out: Annotated[
        Path | None, typer.Option(metavar="FILE", help="Save the model as JSON.")
    ] = None,
    report: shared.Report = None,
    reference_weight: shared.ReferenceWeight = None,
    categorical: shared.Categorical = None,
    banded: shared.Banded = None,
    smooth: Annotated[
        list[str] | None,
        typer.Option(metavar="FEATURE", help="Let this feature's effect curve. Repeatable."),
    ] = None,
    ignore: shared.Ignore = None,
    weight: shared.Weight = None,
    missing: shared.Missing = None,
    not_missing: shared.NotMissing = None,
    case_control: Annotated[
        bool, typer.Option("--case-control", help="Cases and controls were sampled separately.")
    ] = False,
    prevalence: Annotated[
        float | None,
        typer.Option(metavar="P", help="The population's share of cases, for --case-control."),
    ] = None,
    matched: Annotated[
        list[str] | None,
        typer.Option(metavar="FEATURE", help="Controls were matched on this. Repeatable."),
    ] = None,
    noise: Annotated[
        str | None,
        typer.Option(
            metavar="KIND",
            help="Labels may be wrong: uniform or class-conditional; for whole rows also unknown, "
            "massart or malicious. Default: they are right.",
        ),
    ] = None,
    noise_rate: Annotated[
        list[float] | None,
        typer.Option(
            metavar="RATE",
            help="Fix the share of flipped labels. Twice: of true negatives, then true positives.",
        ),
    ] = None,
    scheduler: shared.Scheduler = None,
) -> None:
    """Fit a classifier to labelled rows, fragments or tables of counts."""
    import attrs

    from sqlearn.data.choice import Roles
    from sqlearn.data.codes import Declarations
    from sqlearn.data.files.opening import open_dataset
    from sqlearn.data.files.paths import check_outputs, data_files
    from sqlearn.data.independence import means_independent
    from sqlearn.fitting.analysis import analyse
    from sqlearn.fitting.model_file import write_model
    from sqlearn.fitting.options import Options
    from sqlearn.fitting.rule_model import RuleModel
    from sqlearn.reports.summary import summary

    options = Options(
        banded=banded or (),
        smooth=smooth or (),
        matched=matched or (),
        case_control=case_control,
        prevalence=prevalence,
        noise=noise,
        whole_rows=None,
        noise_rate=noise_rate and (noise_rate if noise_rate[1:] else noise_rate[0]),
    )
    roles = Roles(
        label=label,
        positive=positive,
        weight=reference_weight,
        categorical=tuple(categorical or ()),
        modelled=options.modelled,
        ignored=tuple(ignore or ()),
        frequency=weight,
        codes=Declarations.of(missing, not_missing, exempt=(label, weight, reference_weight)),
    )
    independent = means_independent(str(reference))
    reference = None if independent else reference
    check_outputs({"--out": out, "--report": report}, [*(files := data_files(data)), reference])
    dataset = open_dataset(files, reference, roles, scheduler)
    analysis = analyse(attrs.evolve(dataset, independent=independent), options)
    if out is not None:
        assert not isinstance(analysis.model, RuleModel)  # Only a caller's learner gives one.
        write_model(out, analysis.model)
    if report is not None:
        from sqlearn.reports.analysis_page import write_analysis_report

        write_analysis_report(report, analysis.findings)
    print(summary(analysis.findings))
