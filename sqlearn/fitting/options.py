"""What the analyst may say about the study."""

from collections.abc import Sequence

import attrs

from oracles.arrays import as_tuple, flip_rate, probability
from sqlearn.cells.score import Kind
from sqlearn.data.features import Feature
from sqlearn.data.names import match_columns
from sqlearn.learners.fit import Learner
from sqlearn.learners.likelihood import LikelihoodLearner


def _noise(value: str | None) -> str | None:
    return LikelihoodLearner(noise=value).noise


@attrs.frozen(kw_only=True)
class Options:
    banded: tuple[str, ...] = attrs.field(default=(), converter=as_tuple)
    """Features that get one weight a band."""
    matched: tuple[str, ...] = attrs.field(default=(), converter=as_tuple)
    """Features on which controls were matched to cases."""
    case_control: bool = False
    prevalence: float | None = None
    """The population's share of positives, which a case-control study cannot reveal."""
    noise: str | None = attrs.field(default=None, converter=_noise)
    """With "uniform", one flip rate is fitted. None takes the labels as they are."""
    noise_rate: float | None = None
    """Fixes the chance that a label is flipped."""
    learner: Learner | None = None
    """None is the likelihood learner."""
    seed: int = 0
    bound_error: bool = True

    def __attrs_post_init__(self) -> None:
        if self.noise_rate is not None:
            flip_rate(self.noise_rate, "noise_rate")
        if self.prevalence is not None:
            probability(self.prevalence, "prevalence")
        if self.case_control and self.prevalence is None:
            raise ValueError(
                "A case-control study cannot reveal how common the outcome is. Give the "
                "population's share of positives: --prevalence P (prevalence=P in Python)."
            )
        if not self.case_control and (self.prevalence is not None or self.matched):
            raise ValueError(
                "A prevalence and matched features describe a case-control study. Add "
                "--case-control (case_control=True in Python), or leave them out."
            )
        if self.case_control and self.noise and self.noise_rate is None:
            raise ValueError(
                "A case-control study cannot reveal a flip rate. If you know it, give "
                "--noise-rate RATE (noise_rate= in Python); otherwise leave noise out."
            )
        if self.learner is not None and not isinstance(self.learner, Learner):
            raise ValueError(
                f"learner={self.learner!r} has no learn(oracle) method. Pass a statistical-query "
                "learner, such as CoverLearner(epsilon=0.05)."
            )

    @property
    def other_learner(self) -> Learner | None:
        return None if isinstance(self.learner, LikelihoodLearner) else self.learner

    def kinds(self, features: Sequence[Feature]) -> list[Kind]:
        banded = coordinates(self.banded, features)
        return [
            "categorical" if feature.levels else "banded" if coordinate in banded else "linear"
            for coordinate, feature in enumerate(features)
        ]


def coordinates(names: Sequence[str], features: Sequence[Feature]) -> tuple[int, ...]:
    return tuple(match_columns(names, [feature.name for feature in features], "the features"))
