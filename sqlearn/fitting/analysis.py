"""From rows, a tally or published tables, through an oracle and a learner, to an analysis."""

import contextlib
from collections.abc import Iterator, Sequence

import attrs
import numpy as np
from numpy.typing import ArrayLike

from oracles.arrays import Floats
from oracles.backends import CountsOracle, TableOracle
from oracles.concepts import Concept
from oracles.distributions import Distribution
from oracles.interface import Oracle
from sqlearn.cells.thinning import SAMPLE_ROWS
from sqlearn.data.labels import Labels
from sqlearn.data.names import listed
from sqlearn.data.published.tables import PublishedTable, code_table, rows_in_common, same_subjects
from sqlearn.data.reference import Reference
from sqlearn.data.tally import CountingPlan, Tally, learner_tables, one_way_tables, plan_counts
from sqlearn.fitting import wording
from sqlearn.fitting.calibration import Calibrated, calibrate
from sqlearn.fitting.findings import Diagnostic, Findings
from sqlearn.fitting.learning import NamedMismatch, learn
from sqlearn.fitting.model import Model, summarise_inputs, summary_nodes
from sqlearn.fitting.options import Options
from sqlearn.fitting.rule_model import RuleModel, choose_donors
from sqlearn.learners.fit import Fit
from sqlearn.learners.likelihood import LikelihoodFit, TableFit
from sqlearn.losses.error_bound import RATES_DIFFER, REFERENCE_DIFFERS, ErrorBound, error_bound
from sqlearn.losses.margins import margins_differ
from sqlearn.threads import one_thread

_NARROW = 50
_NO_BOUND_ASKED = "No error bound was asked for; pass bound_error=True."
_COVERAGE_ADVICE = (
    "A band or level that its table omits counts as empty: add its line, or if the study "
    "excluded it, drop those rows from the reference."
)


@attrs.frozen(eq=False)
class Analysis:
    model: Model | RuleModel
    """A `Model`, unless a learner of the caller's gave something other than a halfspace."""
    findings: Findings
    fit: Fit[Concept]


@attrs.frozen(eq=False)
class _Evidence:
    oracle: Oracle
    bound_oracle: Oracle
    """The same rows, perhaps counted more finely."""
    rows: int
    diagnostics: tuple[Diagnostic, ...]


def analyse_rows(
    x: Floats, y: Floats, reference: Reference, labels: Labels, options: Options
) -> Analysis:
    """Fit coded rows. NaN marks a hidden value in ``x``, and a missing label in ``y``."""
    # A product with ones is many times quicker than `any` along short rows.
    widths = x.shape[1] - np.isnan(x).view(np.uint8) @ np.ones(x.shape[1], dtype=np.uint16)
    if options.learner is None and widths.max() > 2 and (widths == 2).any():
        # A table of rows would put the wider rows in two-way tables too, which a stream cannot.
        plan = plan_counts(reference, options)
        return analyse_tally(plan, plan.count(x, y), reference, labels, options)
    blank, unlabelled = widths == 0, np.isnan(y)
    used = ~(unlabelled | blank)
    rows, positives = np.count_nonzero(used), np.count_nonzero(used & (y == 1))
    _require_both((rows - positives, positives), labels)
    if unlabelled.any():
        x, y = x[~unlabelled], y[~unlabelled]
    oracle = TableOracle(
        x, y, reference=reference.inputs, bound=options.noise_rate, rng=options.seed
    )
    notes = left_out_rows(int(unlabelled.sum()), int(np.count_nonzero(blank & ~unlabelled)))
    return _analyse(_Evidence(oracle, oracle, int(rows), tuple(notes)), reference, labels, options)


def analyse_tally(
    plan: CountingPlan, tally: Tally, reference: Reference, labels: Labels, options: Options
) -> Analysis:
    _require_both(sum(counts.sum(axis=0) for counts in tally.one_way), labels)
    coarse, fine = (
        CountsOracle(
            tables, reference=reference.inputs, shared_rows=shared, bound=options.noise_rate
        )
        for tables, shared in (
            learner_tables(plan, tally, reference, options),
            one_way_tables(plan, tally),
        )
    )
    notes = tuple(left_out_rows(tally.unlabelled, tally.blank))
    return _analyse(_Evidence(coarse, fine, tally.rows, notes), reference, labels, options)


def analyse_published(
    tables: Sequence[PublishedTable],
    reference: Reference,
    labels: Labels,
    options: Options,
    shared_rows: ArrayLike | None = None,
) -> Analysis:
    """``shared_rows[i, j]`` is how many subjects two tables both count, if that is known."""
    _require_both(sum((t.totals - t.unknown for t in tables), np.zeros(2)), labels)
    groups = same_subjects(tables) if shared_rows is None else []
    shared = rows_in_common(tables, groups) if shared_rows is None else np.asarray(shared_rows)
    kept = [index for index, table in enumerate(tables) if table.counts.any()]
    oracle = CountsOracle(
        [code_table(tables[index], reference) for index in kept],
        reference=reference.inputs,
        shared_rows=shared[np.ix_(kept, kept)],
        bound=options.noise_rate,
    )
    notes = tuple(_published_notes(tables, groups, labels))
    evidence = _Evidence(oracle, oracle, int(oracle.remaining), notes)
    try:
        return _analyse(evidence, reference, labels, options)
    except NamedMismatch as error:
        raise NamedMismatch(error.coordinate, f"{error} {_COVERAGE_ADVICE}") from None


def _require_both(totals: ArrayLike, labels: Labels) -> None:
    negatives, positives = np.asarray(totals)
    if not (negatives or positives):
        raise ValueError("No labelled row shows any feature, so there is nothing to fit.")
    if not (negatives and positives):
        raise ValueError(
            "The rows that show a feature hold one class only, "
            f"{labels.positive if positives else labels.negative!r}. Fitting needs both."
        )


def left_out_rows(unlabelled: int, blank: int) -> Iterator[Diagnostic]:
    for count, reason in ((unlabelled, "no label"), (blank, "no value for any feature")):
        if count:
            rows = "1 row was" if count == 1 else f"{count:,} rows were"
            yield Diagnostic("left out", (), f"{rows} left out for having {reason}.")


def _published_notes(
    tables: Sequence[PublishedTable], groups: list[list[int]], labels: Labels
) -> Iterator[Diagnostic]:
    for table in tables:
        if any(table.unknown):
            message = (
                f"The unknown values of {table.name} were left out: {table.unknown[0]:,.0f} "
                f"labelled {labels.negative!r} and {table.unknown[1]:,.0f} labelled "
                f"{labels.positive!r}."
            )
            yield Diagnostic("left out", tuple(axis.feature for axis in table.axes), message)
    for group in groups:
        names = tuple(dict.fromkeys(axis.feature for i in group for axis in tables[i].axes))
        sources = list(dict.fromkeys(tables[i].source for i in group if tables[i].source))
        where = f" from {listed(sources)}" if sources else ""
        message = (
            f"The tables of {listed(names)}{where} have the same totals, so they are taken to "
            "count the same subjects."
        )
        yield Diagnostic("shared rows", names, message)


def _analyse(
    evidence: _Evidence, reference: Reference, labels: Labels, options: Options
) -> Analysis:
    # Products of few columns are over before BLAS has woken its other threads.
    with one_thread() if len(reference.features) <= _NARROW else contextlib.nullcontext():
        return _fit_and_describe(evidence, reference, labels, options)


def _fit_and_describe(
    evidence: _Evidence, reference: Reference, labels: Labels, options: Options
) -> Analysis:
    features, inputs = reference.features, reference.inputs
    if options.case_control and reference.is_the_data:
        raise ValueError(
            "A case-control study oversamples cases, so its own rows cannot stand for the "
            "population. Give a survey with --reference FILE (reference= in Python)."
        )
    fit = learn(evidence.oracle, features, options)
    found: LikelihoodFit | Calibrated = (
        fit
        if isinstance(fit, LikelihoodFit)
        else calibrate(evidence.oracle, fit.hypothesis, features, options)
    )
    score, rate, spreads = found.score, found.noise.value, np.sqrt(np.diag(inputs.covariance))
    unlike = [] if options.case_control else _mismatched(found.tables, inputs)
    bound = _bound(evidence.bound_oracle, fit.hypothesis, found.tables, unlike, options)
    notes = [
        *_fit_notes(fit, found, reference, labels),
        *wording.reference_differs(unlike or bound.mismatched, features),
    ]
    findings = Findings(
        labels=labels,
        terms=() if score is None else tuple(wording.terms(score, features, spreads)),
        intercept=0.0 if score is None else score.intercept,
        noise=found.noise,
        error_bound=None if bound.withheld else float(bound),
        error_bound_note=bound.note if options.bound_error else _NO_BOUND_ASKED,
        auc=found.auc,
        prevalence=found.prevalence,
        goodness=found.goodness,
        rates=tuple(wording.rate_table(table, features) for table in found.tables),
        diagnostics=(*reference.diagnostics, *evidence.diagnostics, *notes),
        rows=evidence.rows,
        reference_rows=reference.rows,
        reference_size=inputs.effective_size,
    )
    if score is None:
        donors = choose_donors(summary_nodes(inputs), options.seed)
        return Analysis(RuleModel(labels, features, fit.hypothesis, rate, donors), findings, fit)
    summary = summarise_inputs(score, reference.repeated or inputs)
    return Analysis(Model(labels, features, score, rate, summary), findings, fit)


def _fit_notes(
    fit: Fit[Concept], found: LikelihoodFit | Calibrated, reference: Reference, labels: Labels
) -> Iterator[Diagnostic]:
    features = reference.features
    if fit.status != "converged":
        message = f"The learner stopped early ({fit.status}). {fit.note}".strip()
        yield Diagnostic("not converged", (), message)
    if found.score is not None:
        yield from wording.unfitted(found.score, features)
        yield from wording.duplicates(found.dependent, features)
    if isinstance(found, LikelihoodFit):
        yield from wording.open_ends(found, features)
        yield from wording.sources(found)
    yield from wording.one_class(found.tables, features, labels)
    yield from wording.offsets(found.tables, features)
    if found.goodness is not None:
        noisy = found.noise.value > 0 or found.noise.high is not None
        yield from wording.poor_fit(found.goodness, found.tables, features, noisy=noisy)


def _mismatched(tables: Sequence[TableFit], inputs: Distribution) -> list[int]:
    """The features whose labelled rows, from all sources together, disagree with the reference."""
    alike: dict[object, list[TableFit]] = {}
    for table in tables:
        if table.size and not table.offset:  # An offset table was not meant as a fair sample.
            alike.setdefault((table.focus, table.edges), []).append(table)
    reference_rows = inputs.effective_size if inputs.support else SAMPLE_ROWS
    tests, unlike = sum(len(group[0].focus) for group in alike.values()), set()
    for group in alike.values():
        first, rows = group[0], np.sum([np.multiply(t.shares, t.size or 0) for t in group], axis=0)
        both = np.reshape(
            [rows / rows.sum(), first.masses], (2, *(len(e) + 1 for e in first.edges))
        )
        for axis, coordinate in enumerate(first.focus, start=1):
            shares, masses = np.moveaxis(both, axis, 1).reshape(2, both.shape[axis], -1).sum(axis=2)
            if margins_differ(shares, rows.sum(), masses, reference_rows, features=tests):
                unlike.add(coordinate)
    return sorted(unlike)


def _bound(
    oracle: Oracle,
    hypothesis: Concept,
    tables: Sequence[TableFit],
    mismatched: Sequence[int],
    options: Options,
) -> ErrorBound:
    """The bound needs every table to be a fair sample of the reference's population."""
    if not options.bound_error:
        return ErrorBound.none("none was asked for")
    if options.case_control:
        return ErrorBound.none("cases and controls were sampled separately")
    if any(table.offset for table in tables):
        return ErrorBound.none(RATES_DIFFER)
    return ErrorBound.none(REFERENCE_DIFFERS) if mismatched else error_bound(oracle, hypothesis)
