"""Statistical-query learning: one learner, on exact, fragmented, noisy or tabulated data."""

from sqlearn.display import Displayed
from sqlearn.lazy import lazy_exports

__all__, __getattr__, __dir__ = lazy_exports(
    __name__,
    {
        "chow": ["banzhaf_swings", "from_chow", "from_swings"],
        "estimators.fragment": ["FragmentClassifier"],
        "estimators.robust": ["RobustClassifier"],
        "experiments.adversary": ["against_adversary"],
        "experiments.complexity": ["sample_complexity"],
        "experiments.need": ["samples_needed"],
        "experiments.results": ["load_results"],
        "learners.box": ["BoxLearner"],
        "learners.conjunction": ["ConjunctionLearner"],
        "learners.cover": ["CoverLearner"],
        "learners.cutting_plane": ["CuttingPlaneLearner"],
        "learners.decision_list": ["DecisionListLearner"],
        "learners.fit": ["Fit", "Learner"],
        "learners.gradient": ["GradientLearner"],
        "learners.likelihood": [
            "FeatureMismatch",
            "ImpossibleCounts",
            "LikelihoodFit",
            "LikelihoodLearner",
            "OversampledCases",
        ],
        "learners.massart": ["MassartLearner"],
        "learners.noise_blind": ["NoiseBlindLearner"],
        "learners.pairwise": ["PairwiseLearner"],
        "learners.robust": ["RobustFit", "RobustLearner"],
        "learners.unknown_rate": ["UnknownRateLearner"],
        "losses.cells": ["cell_loss"],
        "losses.error_bound": ["error_bound"],
        "losses.histogram": ["histogram_loss"],
        "experiments.robustness.corruption": ["Corrupted", "corrupt"],
        "experiments.robustness.verify": ["verify_robustness"],
        "experiments.robustness.worst_case": ["worst_answers"],
        "experiments.robustness.worst_noise": ["WorstNoise", "worst_noise"],
    },
)


def _as_text(value: object) -> str:
    from sqlearn.reports.display import as_text

    return as_text(value)


def _as_html(value: object) -> str | None:
    from sqlearn.reports.display import as_html

    return as_html(value)


Displayed.as_text, Displayed.as_html = _as_text, _as_html
