"""The one way to a fit: from a dataset, through an oracle and a learner, to an analysis."""

import contextlib
from collections.abc import Sequence

import attrs
import numpy as np

from oracles.concepts import Concept, Halfspace
from oracles.distributions import Distribution
from sqlearn.cells.one_way import one_way
from sqlearn.cells.thinning import SAMPLE_ROWS
from sqlearn.data.dataset import Dataset
from sqlearn.data.whole_rows import read_whole_rows
from sqlearn.fitting import naming, wording
from sqlearn.fitting.calibration import calibrate
from sqlearn.fitting.class_model import ClassModel
from sqlearn.fitting.evidence import OracleOfData, oracle_of
from sqlearn.fitting.findings import ClassFindings, Findings, Provenance
from sqlearn.fitting.model import Model, summarise_inputs, summary_nodes
from sqlearn.fitting.options import Options
from sqlearn.fitting.robust import fit_whole_rows, takes_whole_rows
from sqlearn.fitting.rule_model import RuleModel, choose_donors
from sqlearn.fitting.transitions import Transitions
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
    features = data.reference.features
    if options.case_control and data.reference.is_the_data:
        raise ValueError(
            "A case-control study oversamples cases, so its own rows cannot stand for the "
            "population. Give a survey with --reference FILE (reference= in Python)."
        )
    with _threads_for(len(features)):
        with wording.named_refusals(features, _COVERAGE_ADVICE if dataset.counts else advice):
            fit = options.learner_for(features).learn(data.oracle)
        return _described(fit, dataset, data, options)


def _threads_for(features: int) -> contextlib.AbstractContextManager[object]:
    """Products of few columns are over before BLAS has woken its other threads."""
    return one_thread() if features <= _NARROW else contextlib.nullcontext()


def _described(
    fit: Fit[Concept], dataset: Dataset, data: OracleOfData, options: Options
) -> Analysis:
    reference, labels, features = data.reference, data.labels, data.reference.features
    found = (
        fit
        if isinstance(fit, LikelihoodFit)
        else calibrate(data.oracle, fit.hypothesis, features, options)
    )
    scored, adjusted = found is fit or isinstance(fit.hypothesis, Halfspace), bool(found.balance)
    inputs = found.balance.inputs if found.balance else reference.inputs
    unlike = [] if options.case_control else _mismatched(found.tables, inputs)
    bound = _bound(data, fit.hypothesis, found.tables, bool(unlike) or adjusted, options)
    # Where the learner compared whole rows with the reference, it allowed for their gaps.
    differing = unlike or bound.mismatched if found.unlike is None else found.unlike
    ends, spreads = (found.transition_low, found.transition_high), np.diag(inputs.covariance) ** 0.5
    transitions = Transitions(labels.classes, found.transition_matrix, *ends)
    findings = Findings(
        labels=labels,
        terms=tuple(naming.terms(found.score, features, spreads)) if scored else (),
        intercept=found.score.intercept,
        noise=found.noise,
        transitions=transitions,
        assumed=_assumed(found, options) if found is fit else "",
        error_bound=None if bound.withheld else float(bound),
        error_bound_note=bound.note if options.bound_error else _NO_BOUND_ASKED,
        auc=found.auc,
        prevalence=found.prevalence,
        goodness=found.goodness if found is fit else None,
        rates=tuple(naming.rate_table(t, features) for t in found.tables if not t.trend_only),
        diagnostics=(
            *reference.diagnostics,
            *wording.stopped_early(fit),
            *wording.fit_notes(found, features, labels),
            *wording.reference_differs(differing, features, adjusted=adjusted),
        ),
        rows=data.rows,
        reference_rows=reference.rows,
        reference_size=inputs.effective_size,
        provenance=_provenance(dataset, data),
        balance=tuple(naming.balance_rows(found, features)),
        source_tests=tuple(naming.source_tests(found, features)),
        curves=tuple(naming.curves(found.score, features)),
    )
    if not scored:
        donors = choose_donors(summary_nodes(inputs), options.seed)
        rule = RuleModel(labels, features, fit.hypothesis, found.noise.value, donors)
        return Analysis(rule, findings, fit)
    summary = summarise_inputs(found.score, inputs if adjusted else reference.repeated or inputs)
    model = Model(labels, features, found.score, transitions.matrix, summary, found.gap_offsets)
    return Analysis(model, findings, fit)


def _provenance(dataset: Dataset, data: OracleOfData) -> Provenance:
    shown = zip(data.reference.features, data.shown, strict=False)
    return Provenance(
        files=wording.input_files(dataset),
        outcomes=tuple(zip(data.labels.classes, data.outcomes, strict=False)),
        gaps=tuple((feature.name, sum(data.outcomes) - rows) for feature, rows in shown),
    )


def _assumed(fit: LikelihoodFit, options: Options) -> str:
    if options.by_class or fit.flips[0] != fit.flips[1]:
        return "class-conditional"
    return "uniform" if options.noise or options.noise_rate else ""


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
    data: OracleOfData,
    hypothesis: Concept,
    tables: Sequence[TableFit],
    mismatched: bool,
    options: Options,
) -> ErrorBound:
    """The bound needs every table to be a fair sample of the reference, as it was given."""
    if data.reference.independent:
        return ErrorBound.none("it would rest on the features' being independent")
    if not data.counted:
        return ErrorBound.none("some counts were rebuilt from rounded or summarised figures")
    if not options.bound_error:
        return ErrorBound.none("none was asked for")
    if options.case_control:
        return ErrorBound.none("cases and controls were sampled separately")
    if any(table.offset for table in tables):
        return ErrorBound.none(RATES_DIFFER)
    if mismatched:
        return ErrorBound.none(REFERENCE_DIFFERS)
    return error_bound(data.oracle, hypothesis)
