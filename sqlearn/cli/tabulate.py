"""``sqlearn tabulate``"""

import filecmp
from pathlib import Path
from typing import Annotated

import typer

from sqlearn.cli import table_options as shared

DEFAULT_PRIVACY_DELTA = 1e-6


def command(
    data: shared.Data,
    label: Annotated[str, typer.Option(metavar="COLUMN", help="The label's column.")],
    out: Annotated[Path, typer.Option(metavar="FILE", help="Save the counts as CSV.")],
    reference: Annotated[
        Path | None,
        typer.Option(metavar="FILE", help="Take the bands from these rows. Default: the data's."),
    ] = None,
    privacy: Annotated[
        float | None,
        typer.Option(
            metavar="EPSILON", help="Add noise for differential privacy. Needs a public reference."
        ),
    ] = None,
    privacy_delta: Annotated[
        float | None,
        typer.Option(metavar="DELTA", help="Keep it well below 1 / rows. Default: 1e-6."),
    ] = None,
    positive: shared.Positive = None,
    reference_weight: shared.ReferenceWeight = None,
    categorical: shared.Categorical = None,
    banded: shared.Banded = None,
    ignore: shared.Ignore = None,
    weight: shared.Weight = None,
    missing: shared.Missing = None,
    not_missing: shared.NotMissing = None,
    scheduler: shared.Scheduler = None,
) -> None:
    """Reduce labelled rows to counts, which a site can share in their place."""
    from sqlearn.data.choice import Roles
    from sqlearn.data.codes import Declarations
    from sqlearn.data.files.opening import open_dataset
    from sqlearn.data.files.paths import check_outputs, data_files
    from sqlearn.data.published.counts_file import write_counts
    from sqlearn.fitting.evidence import tabulate
    from sqlearn.fitting.options import Options
    from sqlearn.output import printable
    from sqlearn.reports.sections import notes

    if out.suffix.lower() in (".gz", ".parquet"):
        raise ValueError(f"--out {out}: counts are written as plain CSV. End the name in .csv.")
    if any(path.resolve() in out.resolve().parents for path in data):
        raise ValueError(
            f"--out {out} is inside a folder of data, where 'sqlearn fit' would count it together "
            "with its own rows. Choose another folder."
        )
    if privacy is None and privacy_delta is not None:
        raise ValueError("--privacy-delta adds no noise by itself. Give --privacy EPSILON too.")
    roles = Roles(
        label=label,
        positive=positive,
        weight=reference_weight,
        categorical=tuple(categorical or ()),
        modelled=tuple(banded or ()),
        ignored=tuple(ignore or ()),
        frequency=weight,
        codes=Declarations.of(missing, not_missing, exempt=(label, weight, reference_weight)),
    )
    check_outputs({"--out": out}, [*(files := data_files(data)), reference])
    if held := (dataset := open_dataset(files, reference, roles, scheduler)).counts:
        raise ValueError(f"{held[0].name} holds counts already. Give it to 'sqlearn fit'.")
    options = Options(banded=banded or ())
    delta = DEFAULT_PRIVACY_DELTA if privacy_delta is None else privacy_delta
    if privacy is None:
        counts = tabulate(dataset, options)
    elif reference and any(filecmp.cmp(reference, file, shallow=False) for file in files):
        raise ValueError(
            f"--reference {reference} is the data, and its bands would be published without "
            "noise. Give public rows of other people."
        )
    else:
        from sqlearn.fitting.publishing import private_counts

        counts = private_counts(dataset, options, (privacy, delta))
    write_counts(out, counts)
    print(f"Wrote {len(counts.tables):,} table(s) of counts to {printable(out)}.")
    if privacy is not None:
        print(
            f"Each count has noise of about {counts.tables[0].added_variance ** 0.5:.3g} rows, for "
            f"epsilon {privacy:g} and delta {delta:g}.\nPublish this file only, and only once: "
            "each run spends that privacy again, and notes have no noise."
        )
    if counts.notes:
        print(notes(counts.notes))
