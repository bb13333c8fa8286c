"""From whole rows, through a table oracle and the robust learner, to a model and its findings."""

import attrs
import numpy as np

from oracles.arrays import Bools, Floats, Ints
from oracles.backends import TableOracle
from sqlearn.data.dataset import Dataset
from sqlearn.data.names import listed
from sqlearn.data.notes import Diagnostic
from sqlearn.data.whole_rows import WholeRows, starts_whole
from sqlearn.fitting import wording
from sqlearn.fitting.class_model import ClassModel, as_columns, column_terms
from sqlearn.fitting.factors import Factors
from sqlearn.fitting.findings import ClassFindings, Provenance, Suspect
from sqlearn.fitting.options import FLIPS, Options
from sqlearn.fitting.transitions import Transitions, as_rows
from sqlearn.learners.robust import RobustFit, RobustLearner, other_class_chances

LEAST_COMPLETE = 0.75
"""With this share of each class complete, the rows with gaps are left out of the fit. Filled rows
lie less cleanly on their side of the boundary, which the learner would take for flips."""
SUMMARY_ROWS, SUMMARY_CELLS = 2**12, 2**19
SUSPECTS = 20
RARE_CLASS = 5


def takes_whole_rows(dataset: Dataset, options: Options) -> bool:
    """Whether the robust learner is to fit. Of two classes, the other can fit flips too."""
    if options.whole_rows is not None or options.noise is None:
        return bool(options.whole_rows)
    others = {
        "tables of counts": bool(dataset.counts),
        "--reference": dataset.reference is not None or dataset.independent,
        "--noise-rate": options.noise_rate is not None,
        "--case-control": options.case_control,
        "--scheduler": dataset.scheduler is not None,
        "--banded or --smooth": bool(dataset.roles.modelled),
    }
    given = [name for name, is_given in others.items() if is_given]
    if options.noise in FLIPS:
        return not given and (starts_whole(dataset) or dataset.classes(len, enough=3) > 2)
    if given:
        raise ValueError(
            f"--noise {options.noise} fits whole rows by the robust learner, which has no use for "
            f"{' or '.join(given)}. Leave that out, or give --noise {' or '.join(FLIPS)}."
        )
    return True


def fit_whole_rows(
    rows: WholeRows, dataset: Dataset, options: Options
) -> tuple[ClassModel, ClassFindings, RobustFit]:
    counts = rows.weights if rows.place else None  # Those of a file say how many rows there are.
    outcomes = np.bincount(rows.y, counts).astype(np.float64)
    rare = _rare(rows, outcomes)
    x, classes = as_columns(rows.features, rows.x), rows.classes
    inputs = _summary(x, rows.weights)
    x, kept, gap_notes = _without_gaps(rows, x, inputs)
    weights = None if rows.weights is None else rows.weights[kept]
    oracle = TableOracle(x, rows.y[kept], classes=len(classes), weights=weights, rng=options.seed)
    fit = RobustLearner(noise=options.noise or "unknown", rng=options.seed).learn(oracle)
    flips = Transitions(classes, fit.transition_matrix, fit.transition_low, fit.transition_high)
    slopes, intercepts = fit.scores.weights, fit.scores.intercepts
    model = ClassModel(
        classes, rows.features, as_rows(slopes), tuple(intercepts.tolist()), flips.matrix, inputs
    )
    findings = ClassFindings(
        classes=classes,
        terms=tuple(column_terms(rows.features)),
        weights=as_rows(np.column_stack([slopes, intercepts])),
        transitions=flips,
        assumed=fit.assumed,
        note=fit.note,
        diagnostics=(*rows.notes, *gap_notes, *rare, *wording.stopped_early(fit)),
        rows=round(outcomes.sum()),
        provenance=Provenance(
            files=wording.input_files(dataset),
            outcomes=tuple(zip(classes, outcomes.tolist(), strict=True)),
            gaps=_gap_counts(rows, counts),
        ),
    )
    return model, _with_suspects(findings, model, rows), fit


def other_classes(model: ClassModel, x: Floats, y: Ints) -> Floats:
    """For each row, the chance of each true class but its label, given what the row shows."""
    return other_class_chances(model.probabilities(x), model.transition_matrix, y)


def _summary(x: Floats, weights: Floats | None) -> Factors:
    """A sample will do, since it serves only for gaps."""
    size = min(SUMMARY_ROWS, SUMMARY_CELLS // x.shape[1])
    if len(x) > size:
        chances = None if weights is None else weights / weights.sum()
        sample = x[np.sort(np.random.default_rng(0).choice(len(x), size, p=chances))]
        if not np.isnan(sample).all(axis=0).any():  # It may miss a feature that is rarely shown.
            return Factors.of(sample, np.ones(size))
    return Factors.of(x, np.ones(len(x)) if weights is None else weights)


def _without_gaps(
    rows: WholeRows, x: Floats, inputs: Factors
) -> tuple[Floats, Bools | slice, list[Diagnostic]]:
    """The rows to fit, and which they are. A feature that no row shows is held constant."""
    if rows.gaps is None:
        return x, slice(None), []
    never = np.asarray(rows.gaps.all(axis=0))
    gaps = rows.gaps[:, ~never]
    widths = gaps.shape[1] - gaps.sum(axis=1)
    if widths.mean() <= gaps.shape[1] / 2 and np.median(widths) <= 2:
        raise ValueError(
            f"These rows are fragments: on average they show {widths.mean():.1f} of "
            f"{gaps.shape[1]} features, and the robust learner needs whole rows. For two classes, "
            f"give a --reference and --noise {' or '.join(FLIPS)} (FragmentClassifier in Python)."
        )
    complete, notes = widths == gaps.shape[1], []
    shares = np.bincount(rows.y, complete) / np.bincount(rows.y)
    drop = shares.min() >= LEAST_COMPLETE and _show_every_level(rows, complete)
    inputs.fill(x := x[complete] if drop else x.copy() if x is rows.x else x)
    if never.any():
        names = tuple(f.name for f, unseen in zip(rows.features, never, strict=True) if unseen)
        notes.append(Diagnostic("unobserved", names, f"No labelled row shows {listed(names)}."))
    if not complete.all():
        some = np.asarray(rows.gaps.any(axis=0)) & ~never
        names = tuple(f.name for f, gappy in zip(rows.features, some, strict=True) if gappy)
        message = f"{np.count_nonzero(~complete):,} row(s) have gaps, in {listed(names)}. " + (
            "The rule and the flip rates were fitted to the complete rows."
            if drop
            else "They were filled from each row's other values, so the flip rates may be "
            "overstated, by more than their intervals allow."
        )
        notes.append(Diagnostic("gaps", names, message, warn=not drop))
    return x, complete if drop else slice(None), notes


def _show_every_level(rows: WholeRows, chosen: Bools) -> bool:
    pairs = zip(rows.features, rows.x.T, strict=True)
    return all(len(np.unique(x[chosen])) == len(f.levels) for f, x in pairs if f.levels)


def _gap_counts(rows: WholeRows, counts: Floats | None) -> tuple[tuple[str, float], ...]:
    gaps = np.zeros(len(rows.features))
    if rows.gaps is not None:
        gaps = rows.gaps.sum(axis=0) if counts is None else counts @ rows.gaps
    return tuple(zip((feature.name for feature in rows.features), gaps.tolist(), strict=True))


def _rare(rows: WholeRows, outcomes: Floats) -> list[Diagnostic]:
    """A slip in one label would add a class, and change every flip rate. A file is refused. An
    estimator only warns, since a fold of cross-validation can hold that few of a true class."""
    rare = np.flatnonzero(outcomes < RARE_CLASS)
    if not len(rare) or outcomes.sum() <= 4 * RARE_CLASS * len(outcomes):
        return []
    message = (
        f"Fewer than {RARE_CLASS} rows are labelled {listed(rows.classes[k] for k in rare)}, too "
        "few to learn a class from. Correct those labels, or leave them empty."
    )
    if rows.place:
        raise ValueError(f"{rows.place(int(np.isin(rows.y, rare).argmax()))}: {message}")
    return [Diagnostic("reading", (), message, warn=True)]


def _with_suspects(findings: ClassFindings, model: ClassModel, rows: WholeRows) -> ClassFindings:
    """Only for files. An estimator's user asks for them, and its findings name no row."""
    if rows.place is None:
        return findings
    others = other_classes(model, rows.x, rows.y)
    chances, classes = others.sum(axis=1), rows.classes
    suspects = tuple(
        Suspect(rows.place(i), classes[rows.y[i]], classes[others[i].argmax()], float(chances[i]))
        for i in np.argsort(-chances, kind="stable")[:SUSPECTS].tolist()
        if chances[i] > 0.5
    )
    wrong = float(np.average(chances, weights=rows.weights))
    return attrs.evolve(findings, wrong_labels=wrong, suspects=suspects)
