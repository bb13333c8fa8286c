"""The parts of `CuttingPlaneLearner`: estimate the Chow vector, search for it, bound the error."""
