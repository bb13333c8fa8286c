"""A risk score from a case-control study's one-way tables and a weighted survey."""

import numpy as np
from scipy.optimize import root
from scipy.special import expit, softmax
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import roc_auc_score

from benchmarks.harness import main, report
from sqlearn import LikelihoodLearner
from tests.likelihood.worlds import Disease, estimates

TRIALS, SIDE, SURVEY = 300, 5_000, 10_000


def unadjusted(disease, x, y, survey):
    """Each table's own log odds ratios. A slope goes through its bands' means in the survey."""
    ratios, people, weights = [], survey.points, survey.weights
    for c, edges in enumerate(disease.EDGES):
        bands = np.digitize(x[:, c], edges)
        cases, controls = np.bincount(bands, y), np.bincount(bands, 1 - y)
        log_odds = np.log(cases / controls)
        if c in disease.BANDED + disease.CATEGORICAL:
            ratios.extend(log_odds[1:] - log_odds[0])
        else:
            located = np.digitize(people[:, c], edges)
            means = np.bincount(located, weights * people[:, c]) / np.bincount(located, weights)
            ratios.append(np.polyfit(means, log_odds, 1, w=(1 / cases + 1 / controls) ** -0.5)[0])
    return np.array(ratios)


def tilted(disease, x, y, survey):
    """For a rare disease, cases are the survey weighted by exp(log odds): match their tables."""
    people, weights = survey.points, survey.weights
    terms, of_people, of_cases = [], [], []
    for c, edges in enumerate(disease.EDGES):
        located = np.digitize(people[:, c], edges)
        if c in disease.BANDED + disease.CATEGORICAL:
            codes = np.eye(len(edges) + 1)[:, 1:]
            terms.append(codes[located])
        else:
            means = np.bincount(located, weights * people[:, c]) / np.bincount(located, weights)
            codes = means[:, None]
            terms.append(people[:, [c]])
        of_people.append(codes[located])
        of_cases.append(codes[np.digitize(x[y == 1, c], edges)].mean(axis=0))
    design, gaps = np.hstack(terms), np.hstack(of_people) - np.concatenate(of_cases)
    return root(lambda w: softmax(design @ w + np.log(weights)) @ gaps, 0 * design[0]).x


def with_both_labels(scores, risks):
    """Each person as a case and as a control, weighted by their true risk."""
    labels = np.repeat([1, 0], len(scores))
    return np.tile(scores, 2), labels, np.append(risks, 1 - risks)


def calibration_slope(scores, risks):
    scores, labels, weights = with_both_labels(scores - scores.mean(), risks)
    return LogisticRegression(C=1e6, tol=1e-8).fit(scores[:, None], labels, weights).coef_[0, 0]


def case_control(_options):
    disease, rng = Disease(), np.random.default_rng(0)
    learner = LikelihoodLearner(
        prevalence=disease.PREVALENCE, banded=disease.BANDED, categorical=disease.CATEGORICAL
    )
    people = disease.people(20_000, rng)
    risks, truth = expit(disease.log_odds(people)), disease.LOG_ODDS_RATIOS
    covered, ours, crude, theirs, slopes, auc_gaps, poor = [], [], [], [], [], [], []
    for _ in range(TRIALS):
        (x, y), survey = disease.study(SIDE, rng), disease.survey(SURVEY, rng)
        fit = learner.learn(disease.published(x, y, survey))
        values, lows, highs = estimates(fit)
        covered.append((lows <= truth) & (truth <= highs))
        ours.append((values - truth) * disease.SPREADS)
        crude.append((unadjusted(disease, x, y, survey) - truth) * disease.SPREADS)
        theirs.append((tilted(disease, x, y, survey) - truth) * disease.SPREADS)
        slopes.append(calibration_slope(fit.score.log_odds(people), risks))
        scores, labels, weights = with_both_labels(fit.score.log_odds(people), risks)
        auc_gaps.append(fit.auc - roc_auc_score(labels, scores, sample_weight=weights))
        poor.append(fit.goodness.p_value < 0.05)

    each = np.mean(covered, axis=0)
    report("coverage of the odds ratios", each.mean(), at_least=0.92, at_most=0.98)
    print("  of each:", each.round(3))
    report("calibration slope, mean", np.mean(slopes), at_least=0.9, at_most=1.1)
    report("calibration slope, lowest", np.min(slopes))
    report("calibration slope, highest", np.max(slopes))
    errors = [np.sqrt(np.mean(np.square(gaps))) for gaps in (ours, crude, theirs)]
    report("error in log odds ratios", errors[0])
    report("error of the unadjusted ones", errors[1])
    report("error of the tilted survey", errors[2])
    report("ours over the tilted survey", errors[0] / errors[2], at_most=1)
    report("implied AUC less true AUC", np.mean(auc_gaps))
    report("goodness of fit below 0.05", np.mean(poor))


if __name__ == "__main__":
    main(case_control)
