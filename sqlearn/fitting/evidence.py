"""From files of rows or of counts to an analysis, or to counts."""

from collections.abc import Sequence
from pathlib import Path

import attrs

from sqlearn.data.choice import Roles, among, without
from sqlearn.data.files.paths import open_table
from sqlearn.data.files.table import Table
from sqlearn.data.labels import Labels
from sqlearn.data.names import listed
from sqlearn.data.published.assembly import Counts, assemble
from sqlearn.data.published.counts_file import holds_counts, read_lines
from sqlearn.data.published.lines import COLUMNS
from sqlearn.data.published.pooling import counts_of, pooled, restricted
from sqlearn.data.published.tables import named_features
from sqlearn.data.reference import Reference
from sqlearn.data.rows import Counter, count_tables, read_labels
from sqlearn.data.screening import gap_word_notes
from sqlearn.data.stand_in import complete_rows_of, marginals_of, read_reference
from sqlearn.data.tally import CountingPlan, Tally, plan_counts
from sqlearn.data.weights import refuse_frequency_tables
from sqlearn.fitting.analysis import Analysis, analyse_published, analyse_tally, left_out_rows
from sqlearn.fitting.options import Options


@attrs.frozen
class Job:
    """What ``fit`` and ``tabulate`` are asked to do."""

    data: Sequence[Path]
    reference: Path | None
    roles: Roles
    options: Options
    scheduler: str | None = None

    def __attrs_post_init__(self) -> None:
        if self.roles.weight is not None and self.reference is None:
            raise ValueError("--reference-weight names a column of the reference; add --reference.")


def fit_files(job: Job) -> Analysis:
    rows, counts = _open(job)
    if counts:
        return _fit_counts(job, rows, counts)
    reference = _reference(job, rows) if job.reference else complete_rows_of(rows, job.roles)
    plan, tally, labels = _count(job, rows, reference)
    return analyse_tally(
        plan, tally, reference.noting(gap_word_notes(tally.gap_words)), labels, job.options
    )


def tabulate_files(job: Job) -> Counts:
    rows, counts = _open(job)
    if counts:
        raise ValueError(f"{counts[0].path} holds counts already. Give it to 'sqlearn fit'.")
    reference = _reference(job, rows) if job.reference else marginals_of(rows, job.roles)
    counted = _as_counts(job, rows, reference)
    return attrs.evolve(counted, notes=(*reference.diagnostics, *counted.notes))


def _open(job: Job) -> tuple[list[Table], list[Table]]:
    """The files of rows, and the files of counts."""
    label = job.roles.label
    rows, counts = [], []
    for path in job.data:
        table = open_table(path, [label] if label else COLUMNS, job.roles.codes)
        if holds_counts(table) and not (label and table.has(label)):
            counts.append(open_table(path, COLUMNS))  # Its 99 is a count, whatever is declared.
        elif label:
            table.position(label)
            rows.append(table)
        else:
            raise ValueError(
                f"{path} has the columns {listed(table.names)}. If it holds rows, name their "
                "label with --label COLUMN. Counts need feature, low, high, negatives, positives."
            )
    if job.roles.frequency is None and rows:
        refuse_frequency_tables(rows, job.roles)
    elif job.roles.frequency is not None and not rows:
        raise ValueError("--weight is for rows: counts say how many there are. Leave it out.")
    return rows, counts


def _names(tables: Sequence[Table]) -> list[str]:
    return without((name for table in tables for name in table.names), ())


def _reference(job: Job, rows: Sequence[Table]) -> Reference:
    assert job.reference is not None
    names = _names(rows)
    return read_reference(open_table(job.reference, names, job.roles.codes), names, job.roles)


def _count(
    job: Job, rows: Sequence[Table], reference: Reference
) -> tuple[CountingPlan, Tally, Labels]:
    assert job.roles.label is not None
    plan = plan_counts(reference, job.options)
    labels = read_labels(rows, job.roles.label, job.roles.positive)
    counter = Counter(plan, job.roles.label, labels, job.roles.codes, job.roles.frequency)
    return plan, count_tables(counter, rows, job.scheduler), labels


def _as_counts(job: Job, rows: Sequence[Table], reference: Reference) -> Counts:
    plan, tally, labels = _count(job, rows, reference)
    counts = counts_of(plan, tally, reference, labels, job.options)
    return attrs.evolve(
        counts,
        notes=(*gap_word_notes(tally.gap_words), *left_out_rows(tally.unlabelled, tally.blank)),
    )


def _fit_counts(job: Job, rows: Sequence[Table], files: Sequence[Table]) -> Analysis:
    if job.reference is None:
        raise ValueError(
            "Counts say nothing of how features vary together, so a reference is needed. Give a "
            "table of unlabelled rows from the same population with --reference FILE."
        )
    if job.roles.positive is not None and not rows:
        raise ValueError("--positive is for rows: counts have a column 'positives'. Leave it out.")
    lines = [read_lines(file, job.roles.codes) for file in files]
    counted = without((side.feature for part in lines for line in part for side in line.sides), ())
    table = open_table(job.reference, [*counted, *_names(rows)], job.roles.codes)
    # Whether "50-59" is a band or a level depends on what the reference holds.
    categorical = [*job.roles.categorical, *table.text_columns(among(counted, table.names))]
    parts = [
        assemble(part, categorical, f.notation(), f.path.name)
        for part, f in zip(lines, files, strict=True)
    ]
    _, levelled = named_features(t for part in parts for t in part.tables)
    roles = attrs.evolve(job.roles, categorical=(*job.roles.categorical, *levelled))
    reference = read_reference(table, [*counted, *_names(rows)], roles)
    features = [feature.name for feature in reference.features]
    parts = [restricted(part, features) for part in parts]
    counts = pooled([*parts, _as_counts(job, rows, reference)] if rows else parts)
    return analyse_published(
        counts.tables,
        reference.noting(counts.notes),
        counts.labels or Labels(),
        job.options,
        counts.shared_rows,
    )
