"""Published tables of cases and controls, with a weighted survey."""

import numpy as np
import pytest
from scipy.special import expit
from sklearn.metrics import roc_auc_score

from oracles import CountsOracle, Empirical
from sqlearn import FeatureMismatch, LikelihoodLearner, OversampledCases
from tests.likelihood.worlds import Disease, assert_near, count_table, estimates

DISEASE = Disease()
KINDS = {"banded": Disease.BANDED, "categorical": Disease.CATEGORICAL}
LEARNER = LikelihoodLearner(prevalence=Disease.PREVALENCE, **KINDS)


@pytest.fixture(scope="module")
def survey():
    return DISEASE.survey(20_000, np.random.default_rng(1))


@pytest.fixture(scope="module")
def study():
    return DISEASE.study(5000, np.random.default_rng(2))


def test_one_way_tables_give_adjusted_odds_ratios_and_calibrated_risks(study, survey):
    fit = LEARNER.learn(DISEASE.published(*study, survey))
    assert_near(fit, Disease.LOG_ODDS_RATIOS, width=0.5)
    assert [effect.baseline for effect in fit.score.effects] == [None, None, 0, 0]
    assert (fit.noise_rate, fit.prevalence) == (0, pytest.approx(Disease.PREVALENCE))

    # By the model's own risks on the survey, so that no sampling error enters.
    scores = fit.score.log_odds(survey.points)
    risks, labels = expit(scores), np.repeat([1, 0], len(scores))
    assert risks @ survey.weights == pytest.approx(Disease.PREVALENCE)
    weights = np.r_[risks, 1 - risks] * np.tile(survey.weights, 2)
    auc = roc_auc_score(labels, np.tile(scores, 2), sample_weight=weights)
    assert fit.auc == pytest.approx(auc, abs=1e-3)


def test_a_two_way_table_serves_both_features(study, survey):
    foci = [(0, 3), (1,), (2,)]
    tables = [count_table(*study, focus, [Disease.EDGES[c] for c in focus]) for focus in foci]
    fit = LEARNER.learn(CountsOracle(tables, reference=survey))
    assert_near(fit, Disease.LOG_ODDS_RATIOS, width=0.5)
    assert len(fit.tables[0].fitted) == 5 * 3


def test_the_tables_are_never_fitted_as_a_cohort(study, survey):
    with pytest.raises(OversampledCases, match="50% of the labelled rows"):
        LikelihoodLearner(**KINDS).learn(DISEASE.published(*study, survey))


@pytest.mark.parametrize("label", [0, 1])
def test_either_group_in_other_units_is_refused(study, survey, label):
    x, y = study
    x = x * np.where(y[:, None] == label, [1, 0.133, 1, 1], 1)
    tables = [count_table(x, y, (1,), [[40, *Disease.EDGES[1]]])]
    with pytest.raises(FeatureMismatch, match="Feature 1 "):
        LEARNER.learn(CountsOracle(tables, reference=survey))


def test_a_band_that_the_survey_never_reaches_takes_its_neighbours_weight(study, survey):
    tables = [count_table(*study, (2,), [[1, 21, 30, 500]])]
    effect = LEARNER.learn(CountsOracle(tables, reference=survey)).score.effects[2]
    assert effect.baseline == 1
    assert [weight.low is None for weight in effect.weights] == [True, True, False, False, True]
    assert effect.weights[4].value == effect.weights[3].value


def test_an_uneven_survey_widens_the_intervals(study, survey):
    uneven = survey.weights * np.random.default_rng(0).lognormal(0, 1.8, len(survey.weights))
    widths = [
        np.diff(estimates(LEARNER.learn(DISEASE.published(*study, reference)))[1:], axis=0)
        for reference in (survey, Empirical(survey.points, uneven))
    ]
    assert np.mean(widths[1] / widths[0]) > 1.2


@pytest.mark.parametrize("published", [range(4), range(1, 4)], ids=["tabulated", "left out"])
def test_a_matched_feature_gets_no_weight_and_biases_no_other(survey, published):
    x, y = DISEASE.study(5000, np.random.default_rng(4), match_ages=True)
    learner = LikelihoodLearner(prevalence=Disease.PREVALENCE, matched=[0], **KINDS)
    fit = learner.learn(DISEASE.published(x, y, survey, published))
    age = fit.score.effects[0]
    assert (age.status, age.weights[0].value, age.weights[0].low) == ("matched", 0, None)
    assert_near(fit, Disease.LOG_ODDS_RATIOS[1:], width=0.5)
    assert (len(fit.tables), fit.prevalence) == (len(published), pytest.approx(0.01))
