"""Statistical-query learning: one learner, on exact, fragmented, noisy or tabulated data."""

from sqlearn.lazy import lazy_exports

__all__, __getattr__, __dir__ = lazy_exports(
    __name__,
    {
        "chow": ["banzhaf_swings", "from_chow", "from_swings"],
        "estimator": ["FragmentClassifier"],
        "experiments.complexity": ["sample_complexity"],
        "experiments.need": ["samples_needed"],
        "experiments.results": ["load_results"],
        "learners.box": ["BoxLearner"],
        "learners.cell_model.errors": ["FeatureMismatch", "OversampledCases"],
        "learners.cell_model.result": ["LikelihoodFit"],
        "learners.conjunction": ["ConjunctionLearner"],
        "learners.cover": ["CoverLearner"],
        "learners.cutting_plane": ["CuttingPlaneLearner"],
        "learners.decision_list": ["DecisionListLearner"],
        "learners.fit": ["Fit", "Learner"],
        "learners.gradient": ["GradientLearner"],
        "learners.likelihood": ["LikelihoodLearner"],
        "learners.noise_blind": ["NoiseBlindLearner"],
        "learners.pairwise": ["PairwiseLearner"],
        "learners.unknown_rate": ["UnknownRateLearner"],
        "losses.cells": ["cell_loss"],
        "losses.error_bound": ["error_bound"],
        "losses.histogram": ["histogram_loss"],
        "robustness.verify": ["verify_robustness"],
        "robustness.worst_case": ["worst_answers"],
    },
)
