"""The one way to a fit: from a dataset, through an oracle and a learner, to an analysis."""

import contextlib
from collections.abc import Iterator, Sequence

import attrs
import numpy as np

from oracles.concepts import Concept
from oracles.distributions import Distribution
from oracles.interface import Oracle
from sqlearn.cells.one_way import one_way
from sqlearn.cells.thinning import SAMPLE_ROWS
from sqlearn.data.dataset import Dataset
from sqlearn.data.labels import Labels
from sqlearn.data.notes import Diagnostic
from sqlearn.data.reference import Reference
from sqlearn.data.whole_rows import read_whole_rows
from sqlearn.fitting import comparisons, wording
from sqlearn.fitting.calibration import Calibrated, calibrate
from sqlearn.fitting.class_model import ClassModel
from sqlearn.fitting.evidence import OracleOfData, oracle_of
from sqlearn.fitting.findings import ClassFindings, Findings, Provenance
from sqlearn.fitting.learning import learn
from sqlearn.fitting.model import Model, summarise_inputs, summary_nodes
from sqlearn.fitting.options import Options
from sqlearn.fitting.robust import fit_whole_rows, takes_whole_rows
from sqlearn.fitting.rule_model import RuleModel, choose_donors
from sqlearn.fitting.transitions import Transitions, uniform_flips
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
    model: Model | RuleModel | ClassModel
    """The robust learner gives a `ClassModel`, and a caller's learner may give a `RuleModel`."""
    findings: Findings | ClassFindings
    fit: Fit[Concept]


def analyse(dataset: Dataset, options: Options, *, advice: str = "") -> Analysis:
    """``advice`` is added to the message if a feature disagrees with the reference."""
    if takes_whole_rows(dataset, options):
        rows = read_whole_rows(dataset)
        with _threads_for(len(rows.features)):
            return Analysis(*fit_whole_rows(rows, dataset, options))
    data = oracle_of(dataset, options)
    with _threads_for(len(data.reference.features)):
        advice = _COVERAGE_ADVICE if dataset.counts else advice
        return _fit_and_describe(data, options, advice, _provenance(dataset, data))


def _threads_for(features: int) -> contextlib.AbstractContextManager[object]:
    """Products of few columns are over before BLAS has woken its other threads."""
    return one_thread() if features <= _NARROW else contextlib.nullcontext()


def _provenance(dataset: Dataset, data: OracleOfData) -> Provenance:
    names, total = (
        [feature.name for feature in data.reference.features],
        sum(data.outcomes),
    )
    return Provenance(
        files=wording.input_files(dataset),
        outcomes=tuple(zip(data.labels.classes, data.outcomes, strict=False)),
        gaps=tuple((name, total - rows) for name, rows in zip(names, data.shown, strict=False)),
    )


def _transitions(found: LikelihoodFit | Calibrated, labels: Labels) -> Transitions:
    if isinstance(found, LikelihoodFit):
        ends = found.transition_low, found.transition_high
        return Transitions(labels.classes, found.transition_matrix, *ends)
    matrix = uniform_flips(found.noise.value)
    return Transitions(labels.classes, matrix, matrix, matrix)


def _assumed(found: LikelihoodFit | Calibrated, options: Options) -> str:
    if not isinstance(found, LikelihoodFit):
        return ""
    if options.by_class or found.flips[0] != found.flips[1]:
        return "class-conditional"
    return "uniform" if options.noise or options.noise_rate else ""


def _fit_and_describe(
    data: OracleOfData, options: Options, advice: str, provenance: Provenance
) -> Analysis:
    oracle, reference, labels = data.oracle, data.reference, data.labels
    features, inputs = reference.features, reference.inputs
    if options.case_control and reference.is_the_data:
        raise ValueError(
            "A case-control study oversamples cases, so its own rows cannot stand for the "
            "population. Give a survey with --reference FILE (reference= in Python)."
        )
    fit = learn(oracle, features, options.learner_for(features), advice)
    found: LikelihoodFit | Calibrated = (
        fit
        if isinstance(fit, LikelihoodFit)
        else calibrate(oracle, fit.hypothesis, features, options)
    )
    likely = fit if isinstance(fit, LikelihoodFit) else None
    balance = likely.balance if likely else None
    inputs = balance.inputs if balance else inputs
    score, rate, spreads = found.score, found.noise.value, np.sqrt(np.diag(inputs.covariance))
    unlike = [] if options.case_control else _mismatched(found.tables, inputs)
    own = likely.unlike if likely else None  # It allows for gaps.
    bound = ErrorBound.none("some counts were rebuilt from rounded or summarised figures")
    if reference.independent:
        bound = ErrorBound.none("it would rest on the features' being independent")
    elif data.counted:
        # The bound is on the reference as it was given.
        bound = _bound(oracle, fit.hypothesis, found.tables, bool(unlike or balance), options)
    notes = [
        *_fit_notes(fit, found, reference, labels),
        *wording.reference_differs(
            unlike or bound.mismatched if own is None else own, features, adjusted=bool(balance)
        ),
    ]
    findings = Findings(
        labels=labels,
        terms=() if score is None else tuple(wording.terms(score, features, spreads)),
        intercept=0.0 if score is None else score.intercept,
        noise=found.noise,
        transitions=(transitions := _transitions(found, labels)),
        assumed=_assumed(found, options),
        error_bound=None if bound.withheld else float(bound),
        error_bound_note=bound.note if options.bound_error else _NO_BOUND_ASKED,
        auc=found.auc,
        prevalence=found.prevalence,
        goodness=found.goodness,
        rates=tuple(
            wording.rate_table(table, features) for table in found.tables if not table.trend_only
        ),
        diagnostics=(*reference.diagnostics, *notes),
        rows=data.rows,
        reference_rows=reference.rows,
        reference_size=inputs.effective_size,
        provenance=provenance,
        balance=tuple(comparisons.balance_rows(likely, features)) if likely else (),
        source_tests=tuple(comparisons.source_tests(likely, features)) if likely else (),
        curves=() if score is None else tuple(wording.curves(score, features)),
    )
    if score is None:
        donors = choose_donors(summary_nodes(inputs), options.seed)
        return Analysis(RuleModel(labels, features, fit.hypothesis, rate, donors), findings, fit)
    summary = summarise_inputs(score, inputs if balance else reference.repeated or inputs)
    gaps = likely.gap_offsets if likely else None
    model = Model(labels, features, score, transitions.matrix, summary, gaps)
    return Analysis(model, findings, fit)


def _fit_notes(
    fit: Fit[Concept], found: LikelihoodFit | Calibrated, reference: Reference, labels: Labels
) -> Iterator[Diagnostic]:
    features = reference.features
    yield from wording.stopped_early(fit)
    if found.score is not None:
        yield from wording.unfitted(found.score, features)
        yield from wording.duplicates(found.dependent, features)
    if isinstance(found, LikelihoodFit):
        yield from wording.open_ends(found, features)
        yield from wording.sources(found)
        yield from comparisons.disagreeing(found, features)
        yield from comparisons.adjusted(found, features)
    yield from wording.one_class(found.tables, features, labels)
    if isinstance(found, LikelihoodFit) and found.gap_offsets:
        yield wording.telling_gaps(found.gap_offsets, features)
    else:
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
        both, shape = np.c_[rows / rows.sum(), first.masses], [len(e) + 1 for e in first.edges]
        for axis, coordinate in enumerate(first.focus):
            shares, masses = one_way(both.reshape(*shape, 2), axis, values=True).T
            if margins_differ(shares, rows.sum(), masses, reference_rows, features=tests):
                unlike.add(coordinate)
    return sorted(unlike)


def _bound(
    oracle: Oracle,
    hypothesis: Concept,
    tables: Sequence[TableFit],
    mismatched: bool,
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
