"""Long's model: any input distribution, a random target, and labelled examples rather than SQs."""

from sqlearn.nonmalicious.conversion import ExampleFit, littlestone
from sqlearn.nonmalicious.equivalence import (
    EquivalenceLearner,
    StreamTeacher,
    Teacher,
    perceptron,
    table_teacher,
    vaidya_learner,
)
from sqlearn.nonmalicious.examples import (
    ExampleSource,
    Homogenised,
    OriginHalfspace,
    SampledExamples,
    random_target,
)
from sqlearn.nonmalicious.figure_one import algorithm_a
from sqlearn.nonmalicious.resampling import Resampled

__all__ = [
    "EquivalenceLearner",
    "ExampleFit",
    "ExampleSource",
    "Homogenised",
    "OriginHalfspace",
    "Resampled",
    "SampledExamples",
    "StreamTeacher",
    "Teacher",
    "algorithm_a",
    "littlestone",
    "perceptron",
    "random_target",
    "table_teacher",
    "vaidya_learner",
]
