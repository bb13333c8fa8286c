"""A fitted analysis in words and figures, the same on the terminal and on the page."""

import itertools
import math
from collections.abc import Iterator, Sequence

import attrs
import numpy as np

from sqlearn.cells.score import Estimate
from sqlearn.fitting.findings import ClassFindings, Coefficient, Findings, Suspect
from sqlearn.output import printable
from sqlearn.reports.sections import Fact, Section
from sqlearn.reports.text import Lines

NOT_FITTED = {
    "baseline": "baseline",
    "unobserved": "never observed",
    "constant": "constant",
    "matched": "matched by design",
}
MOST_CLASSES_ACROSS = 12
MOST_FLIPS = 20
_MOST_DIGITS = 10


def heading(findings: Findings | ClassFindings) -> str:
    rows = f"{findings.rows:,} labelled rows"
    if isinstance(findings, ClassFindings):
        return f"A linear rule for {len(findings.classes)} classes, from {rows}."
    labels = findings.labels
    survey = f" and {findings.reference_rows:,} reference rows" * bool(findings.reference_rows)
    return f"Log odds of '{labels.positive}' against '{labels.negative}', from {rows}{survey}."


def learner_text(findings: Findings | ClassFindings) -> str:
    """Where noise was asked for, and so there was a choice."""
    if isinstance(findings, ClassFindings):
        return f"Fitted by the robust learner, on whole rows. {findings.note}".strip()
    noise = findings.assumed
    return f"Fitted by the likelihood learner, under {noise} noise." if noise else ""


def weight_rows(findings: Findings) -> Lines:
    """A row for each term, and the intercept. The last column is there only if a unit is not 1."""
    lines = [
        ("feature", "weight", "95% interval", "odds ratio", "95% interval", "odds ratio is"),
        *map(_weight_row, findings.terms),
        ("(intercept)", f"{findings.intercept:.4g}", "", "", "", ""),
    ]
    return lines if any(line[-1] for line in lines[1:]) else [line[:-1] for line in lines]


def comparisons(findings: Findings) -> Iterator[Section]:
    """Of the reference with the study, and of the sources with each other."""
    if findings.balance:
        text = (
            "The reference before and after it was adjusted. Differences are from the study, in "
            "standard deviations:"
        )
        yield Section("Balance", text, table=list(_balance_rows(findings)))
    if findings.source_tests:
        text = "Whether each effect is the same in all sources:"
        yield Section("Sources", text, table=list(_source_rows(findings)))


def _balance_rows(findings: Findings) -> Iterator[tuple[str, ...]]:
    yield "feature", "study", "before", "after", "difference before", "difference after"
    for row in findings.balance:
        style = ".1%" if row.statistic == "share" else ".4g"
        figures = (f"{figure:{style}}" for figure in (row.study, row.before, row.after))
        gaps = (f"{gap:z.2f}" for gap in (row.difference_before, row.difference_after))
        yield f"{row.feature}: {row.level or row.statistic}", *figures, *gaps


def _source_rows(findings: Findings) -> Iterator[tuple[str, ...]]:
    yield "feature", "sources", "chi-squared", "degrees of freedom", "p"
    for test in findings.source_tests:
        figures = f"{test.statistic:.1f}", f"{test.degrees_of_freedom:,}", f"{test.p_value:.2g}"
        yield test.feature, f"{test.sources:,}", *figures


def class_weights(findings: ClassFindings) -> Section | None:
    if len(findings.classes) > MOST_CLASSES_ACROSS:
        return None
    names = [f"{name}: {level}" if level else name for name, level in findings.terms]
    columns = zip([*names, "(intercept)"], findings.contrasts.T.tolist(), strict=True)
    table = [
        ("feature", *map(str, findings.classes[1:])),
        *((name, *(f"{weight:.4g}" for weight in weights)) for name, weights in columns),
    ]
    text = f"Log odds of each true class against '{findings.classes[0]}':"
    return Section("Weights", text, table=table)


def facts(findings: Findings | ClassFindings) -> list[Fact]:
    if isinstance(findings, ClassFindings):
        return _class_facts(findings)
    noise, bound = interval_of(findings.noise, ".1%"), findings.error_bound
    remark = "the mean of the two rates" if _is_by_class(findings) else ""
    rate, remark = f"{findings.noise.value:.1%}", remark or (noise and f"95% interval {noise}")
    if not (noise or findings.noise.value or findings.assumed):
        rate, remark = "not fitted", "labels are taken as they are"
    figures = [
        ("Label noise", rate, remark or "as given" * bool(findings.assumed)),
        ("Error bound", "none" if bound is None else f"{bound:.1%}", findings.error_bound_note),
        ("AUC", f"{findings.auc:.3f}", "if the model is right"),
        ("Prevalence", f"{findings.prevalence:.2%}", "if the model is right"),
    ]
    if (fit := findings.goodness) is not None and not fit.degrees_of_freedom:
        figures.append(
            ("Goodness of fit", "untested", "the data give no more figures than weights")
        )
    elif fit is not None:
        remark = f"{fit.statistic:.1f} on {fit.degrees_of_freedom:.0f} degrees of freedom"
        if fit.tests > 1:
            remark += f" in the worst of {fit.tests} tables, which p allows for"
        figures.append(("Goodness of fit", f"p = {fit.p_value:.2g}", remark))
    return figures


def _class_facts(findings: ClassFindings) -> list[Fact]:
    figures = [("Noise assumed", findings.assumed, "")]
    if (wrong := findings.wrong_labels) is not None:
        remark = f"about {wrong * findings.rows:,.0f} rows, if the model is right"
        figures.append(("Wrong labels", f"{wrong:.1%}", remark))
    return figures


def _is_by_class(findings: Findings | ClassFindings) -> bool:
    """One flip rate needs no matrix."""
    return isinstance(findings, ClassFindings) or findings.assumed == "class-conditional"


def transitions(findings: Findings | ClassFindings, widest: int) -> Section | None:
    """The matrix, or for more classes than ``widest`` its largest flips."""
    if not _is_by_class(findings) or (found := findings.transitions) is None:
        return None
    names = list(map(str, found.classes))
    entries = np.stack([found.matrix, found.low, found.high], axis=-1)

    def entry(true: int, seen: int) -> str:
        value, low, high = entries[true, seen].tolist()
        return estimate_text(Estimate(value, low, high) if low < high else Estimate(value), ".1%")

    every = range(len(names))
    if len(names) <= widest:
        table = [("true class", *(f"labelled {name}" for name in names))]
        table += [(names[true], *(entry(true, seen) for seen in every)) for true in every]
    else:
        flips = sorted(itertools.permutations(every, 2), key=lambda pair: -entries[pair][0])
        table = [("true class", "labelled", "largest flips")]
        table += [(names[true], names[to], entry(true, to)) for true, to in flips[:MOST_FLIPS]]
    text = "How each true class is labelled, with 95% intervals:"
    return Section("Label noise", text, table=table)


def suspect_rows(suspects: Sequence[Suspect]) -> Lines:
    def chance(value: float) -> str:  # Rounding would turn a suspicion into a certainty.
        return f"{value:.1%}" if value < 0.9995 else ">99.9%"

    rows = ((s.place, str(s.label), str(s.likeliest), chance(s.chance)) for s in suspects)
    return [("row", "labelled", "likeliest class", "chance that the label is wrong"), *rows]


def term_name(term: Coefficient) -> str:
    return printable(f"{term.feature}: {term.level}" if term.level else term.feature)


def _weight_row(term: Coefficient) -> tuple[str, ...]:
    name, weight, unit = term_name(term), term.weight, term.unit
    if term.status != "fitted":
        return name, "0", NOT_FITTED[term.status], "", "", ""
    ratio = ratio_texts(term.odds_ratio_per(unit), 4)
    per = f"per {unit:,.10g}" * (unit != 1)
    return name, f"{weight.value:.4g}", interval_of(weight), *ratio, per


def ratio_texts(ratio: Estimate, digits: int) -> tuple[str, str]:
    """The value and its interval, with more digits if they would all look alike, or like 1."""
    shown = {1.0, ratio.value} if ratio.low is None else set(attrs.astuple(ratio))
    while digits < _MOST_DIGITS and len({f"{each:.{digits}g}" for each in shown}) < len(shown):
        digits += 1
    return f"{ratio.value:.{digits}g}", interval_of(ratio, f".{digits}g")


def estimate_text(estimate: Estimate | None, style: str) -> str:
    if estimate is None:
        return "-"
    interval = interval_of(estimate, style)
    return f"{estimate.value:{style}}" + f" ({interval})" * bool(interval)


def interval_of(estimate: Estimate, style: str = ".4g") -> str:
    low, high = estimate.low, estimate.high
    if low is None or high is None:
        return ""
    if math.isinf(low):
        return "unbounded" if math.isinf(high) else f"{high:{style}} or less"
    if math.isinf(high):
        return f"{low:{style}} or more" if low else "unbounded"
    return f"{low:{style}} to {high:{style}}"
