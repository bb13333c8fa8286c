"""Fits from a printed Table 1, against fits from full counts and against the truth."""

import time
import warnings
from itertools import pairwise

import numpy as np
import pandas as pd
import statsmodels.api as sm
from scipy.special import expit
from sklearn.metrics import roc_auc_score

from benchmarks.harness import load_table, main, report
from sqlearn import FragmentClassifier

REAL = ("occupancy", "htru2", "shuttle", "dry_bean", "magic", "rice", "banknote", "heart_gaps")
HEART_CATEGORIES = ["sex", "cp", "fbs", "restecg", "exang", "slope", "thal"]
STYLES = ("means", "means alone", "medians", "odds ratios")
SEED, SPLITS, STUDIES = 2028, 5, 200


def printed(value, spread):
    """To the second digit of the spread, as a paper would round it."""
    return f"{value:.{max(1 - int(np.floor(np.log10(spread))), 0)}f}"


def summary_cell(values, style, spread):
    if style == "medians":
        return "{1} [{0}, {2}]".format(
            *(printed(q, spread) for q in values.quantile([0.25, 0.5, 0.75]))
        )
    mean = printed(values.mean(), spread)
    return mean if style == "means alone" else f"{mean} ({printed(values.std(), spread)})"


def odds_ratio_cells(design, y):
    fit = sm.Logit(y, sm.add_constant(design.astype(float))).fit(disp=0)
    ends = np.exp(np.column_stack([fit.params, fit.conf_int()]))[1:]
    return ["{:.2f} ({:.2f}-{:.2f})".format(*row) for row in ends]


def table_one(x, y, style):
    header = ["Characteristic", f"Controls (n = {sum(y == 0):,})", f"Cases (n = {sum(y):,})"]
    lines = []
    for name, column in x.items():
        groups = [column[y == label].dropna() for label in (0, 1)]
        numeric = pd.api.types.is_numeric_dtype(column)
        levels = [] if numeric else sorted(column.dropna().unique())
        if style == "odds ratios" and numeric:
            lines.append([name, "", "", *odds_ratio_cells(column, y)])
        elif style == "odds ratios":
            cells = ["Ref", *odds_ratio_cells(pd.get_dummies(column)[levels[1:]], y)]
            lines += [[name], *([v, "", "", cell] for v, cell in zip(levels, cells, strict=True))]
        elif numeric:
            kind = {"means": "mean (SD)", "means alone": "mean", "medians": "median [IQR]"}[style]
            lines.append(
                [f"{name}, {kind}", *(summary_cell(g, style, column.std()) for g in groups)]
            )
        else:
            lines += [[name], *([v, *(f"{(g == v).mean():.1%}" for g in groups)] for v in levels)]
        if column.isna().any():
            lines.append(["Missing", *(str(column[y == label].isna().sum()) for label in (0, 1))])
    header += ["Unadjusted OR"] * (style == "odds ratios")
    return pd.DataFrame([line + [""] * (len(header) - len(line)) for line in lines], columns=header)


def full_counts(x, y, reference):
    """Each number in 16 bands, as ``sqlearn tabulate`` would publish it."""
    lines = []
    for name, column in x.items():
        if pd.api.types.is_numeric_dtype(column):
            cuts = np.unique(reference[name].dropna().quantile(np.arange(1, 16) / 16, "higher"))
            edges = [-np.inf, *cuts[cuts > reference[name].min()], np.inf]
            ends = pairwise(edges)
            cells = [({"low": a, "high": b}, column.between(a, b, "left")) for a, b in ends]
        else:
            cells = [({"level": v}, column == v) for v in column.dropna().unique()]
        for place, inside in [*cells, ({"level": "unknown"}, column.isna())]:
            counts = {"controls": sum(inside & (y == 0)), "cases": sum(inside & (y == 1))}
            lines.append(
                {"feature": name, "low": None, "high": None, "level": None} | place | counts
            )
    return lines


def auc_gaps(x, y, rng, styles):
    """The full counts' AUC on a held-out third, and how far below it each style's is."""
    study, survey, held = np.array_split(rng.permutation(len(y))[:9000], 3)
    reference = x.iloc[survey]
    given = [full_counts(x.iloc[study], y[study], reference)]
    given += [table_one(x.iloc[study], y[study], style) for style in styles]
    fits = (FragmentClassifier(reference).fit_counts(each) for each in given)
    full, *others = (roc_auc_score(y[held], fit.decision_function(x.iloc[held])) for fit in fits)
    return [full, *(full - other for other in others)]


def real_tables(options):
    for name in REAL if options.data else ():
        names, x, y = load_table(options.data, name)
        x, rng = pd.DataFrame(x, columns=names), np.random.default_rng(SEED)
        for column in HEART_CATEGORIES * (name == "heart_gaps"):
            x[column] = x[column].map("code {:g}".format, na_action="ignore")
        x = x.drop(columns=["ca", "thal", "slope"], errors="ignore")  # Mostly gaps.
        gaps = np.array([auc_gaps(x, y, rng, ("means", "medians")) for _ in range(SPLITS)])
        report(f"{name}, AUC from full counts", gaps[:, 0].mean())
        report("  lost with means and percentages", gaps[:, 1].mean(), at_most=0.01)
        report("  in the worst split", gaps[:, 1].max())
        report("  lost with medians and percentages", gaps[:, 2].mean())


def people(rows, strength, rng):
    """Correlated features (two normal, one skewed, one category), their scores and the weights."""
    z = np.sqrt(0.4) * rng.normal(size=(rows, 1)) + np.sqrt(0.6) * rng.normal(size=(rows, 4))
    habit = np.digitize(z[:, 3], [0, 0.7])
    x = pd.DataFrame({"age": 60 + 10 * z[:, 0], "bmi": 27 + 4 * z[:, 1]})
    x["crp"], x["smoking"] = np.exp(0.7 * z[:, 2]), np.array(["never", "former", "current"])[habit]
    weights = strength * np.array([0.04, -0.05, 0.3, 0.7, 0.3])
    design = np.column_stack([x.age - 60, x.bmi - 27, x.crp - 1, habit == 2, habit == 1])
    return x, design @ weights, weights


def simulated(options):
    designs = {
        "cohort of 2,000": (2_000, 1.0, False),
        "cohort of 2,000, strong effects": (2_000, 2.5, False),
        "500 cases and 1,500 controls": (60_000, 1.0, True),
    }
    for title, (rows, strength, case_control) in designs.items():
        rng, found = np.random.default_rng(SEED), {style: [] for style in ("counts", *STYLES)}
        held, held_scores, truth = people(20_000, strength, rng)
        intercept, seconds = -4.5 if case_control else -1.5, 0.0
        prevalence = expit(intercept + held_scores).mean() if case_control else None
        held_y = rng.random(len(held)) < expit(intercept + held_scores)
        for study in range(STUDIES):
            x, scores, _ = people(rows, strength, rng)
            y = (rng.random(rows) < expit(intercept + scores)).astype(int)
            if case_control:
                chosen = np.r_[np.flatnonzero(y)[:500], np.flatnonzero(1 - y)[:1500]]
                x, y = x.iloc[chosen], y[chosen]
            reference = people(4_000, strength, rng)[0]
            model = FragmentClassifier(reference, case_control=case_control, prevalence=prevalence)
            for style, results in found.items():
                given = (
                    full_counts(x, y, reference) if style == "counts" else table_one(x, y, style)
                )
                start = time.process_time()
                terms = model.fit_counts(given).findings_.terms
                seconds += (time.process_time() - start) * (style == "means")
                ends = np.array(
                    [(t.weight.low, t.weight.high) for t in terms if t.status == "fitted"]
                )
                covered = (ends[:, 0] <= truth) & (truth <= ends[:, 1])
                auc = roc_auc_score(held_y, model.decision_function(held)) if study < 20 else np.nan
                width = np.mean(np.ptp(ends, axis=1) / np.abs(truth))
                results.append((covered.mean(), width, auc, covered[2]))
        _, width, auc, _ = np.nanmean(found["counts"], axis=0)
        for style, results in found.items():
            own = np.nanmean(results, axis=0)
            report(f"{title}, {style}: coverage", own[0], at_least=0.92, at_most=0.98)
            report("  of the skewed feature", own[3], at_least=0.9)
            if style != "counts":
                report("  width over that from full counts", own[1] / width)
                report("  AUC lost", auc - own[2], at_most=0.01)
        report("CPU time of a fit from means", 1000 * seconds / STUDIES, unit=" ms")


if __name__ == "__main__":
    warnings.simplefilter("ignore", UserWarning)
    main(real_tables, simulated)
