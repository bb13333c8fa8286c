"""What the analyst may say about the study, and the learner that follows from it."""

from collections.abc import Sequence

import attrs

from oracles.arrays import as_tuple, flip_rate, probability
from sqlearn.cells.score import Kind
from sqlearn.data.features import Feature
from sqlearn.data.names import listed, match_columns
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

    def kinds(self, features: Sequence[Feature]) -> list[Kind]:
        banded = _coordinates(self.banded, features)
        return [
            "categorical" if feature.levels else "banded" if coordinate in banded else "linear"
            for coordinate, feature in enumerate(features)
        ]

    def learner_for(self, features: Sequence[Feature]) -> Learner:
        learner, kinds = self.learner or LikelihoodLearner(rng=self.seed), self.kinds(features)
        if not isinstance(learner, LikelihoodLearner):
            name = type(learner).__name__
            if self.banded or self.case_control:
                raise ValueError(
                    f"{name} cannot fit banded features or a case-control study. Use the default "
                    "learner."
                )
            if wide := [feature.name for feature in features if len(feature.levels) > 2]:
                raise ValueError(
                    f"{name} would read the levels of {listed(wide)} as numbers. Use the default "
                    "learner, or give each level a 0/1 column of its own."
                )
            return learner
        if learner.categorical or learner.banded or learner.matched or learner.prevalence:
            raise ValueError(
                "Give categorical, banded, matched and prevalence to the estimator and not to its "
                "learner, so that they are matched to the features' names and levels."
            )
        return attrs.evolve(
            learner,
            categorical=tuple(i for i, kind in enumerate(kinds) if kind == "categorical"),
            banded=tuple(i for i, kind in enumerate(kinds) if kind == "banded"),
            matched=_coordinates(self.matched, features),
            prevalence=self.prevalence,
            noise=self.noise or learner.noise,
            noise_rate=learner.noise_rate if self.noise_rate is None else self.noise_rate,
        )


def _coordinates(names: Sequence[str], features: Sequence[Feature]) -> tuple[int, ...]:
    return tuple(match_columns(names, [feature.name for feature in features], "the features"))
