"""What the analyst may say about the study, and the learner that follows from it."""

from collections.abc import Sequence
from typing import Any

import attrs

from oracles.arrays import as_tuple, probability
from sqlearn.cells.score import Kind
from sqlearn.data.features import Feature
from sqlearn.data.names import listed, match_columns, name_key
from sqlearn.learners.fit import NOISE_KINDS, Learner
from sqlearn.learners.likelihood import LikelihoodLearner

FLIPS = ("uniform", "class-conditional")
"""The `NOISE_KINDS` that the likelihood learner fits too."""


def _noise(value: str | None) -> str | None:
    kind = value if value is None else name_key(value).replace("_", "-").replace(" ", "-")
    if kind is not None and kind not in NOISE_KINDS:
        raise ValueError(
            f"noise={value!r} is not a kind of noise that can be fitted. Give one of "
            f"{listed(NOISE_KINDS)}."
        )
    return kind


def _noise_rate(value: Any) -> float | tuple[float, float] | None:
    return LikelihoodLearner(noise_rate=value).noise_rate


@attrs.frozen(kw_only=True)
class Options:
    banded: tuple[str, ...] = attrs.field(default=(), converter=as_tuple)
    """Features that get one weight a band."""
    smooth: tuple[str, ...] = attrs.field(default=(), converter=as_tuple)
    """Features whose effect is a curve."""
    matched: tuple[str, ...] = attrs.field(default=(), converter=as_tuple)
    """Features on which controls were matched to cases."""
    case_control: bool = False
    prevalence: float | None = None
    """The population's share of positives, which a case-control study cannot reveal."""
    noise: str | None = attrs.field(default=None, converter=_noise)
    """One of `NOISE_KINDS`. None takes the labels as they are."""
    noise_rate: float | tuple[float, float] | None = attrs.field(
        default=None, converter=_noise_rate
    )
    """Fixes the chance that a label is flipped, or those of true negatives and true positives."""
    whole_rows: bool | None = False
    """Whether the robust learner is to fit. None leaves that to the noise and the data."""
    learner: Learner | None = None
    """None is the likelihood learner."""
    seed: int = 0
    bound_error: bool = True

    def __attrs_post_init__(self) -> None:
        if self.whole_rows is False and self.noise not in (None, *FLIPS):
            raise ValueError(
                f"noise={self.noise!r} needs whole rows, and RobustClassifier. For fragments and "
                f"counts, give one of {listed(FLIPS)}."
            )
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
    def by_class(self) -> bool:
        """Whether each class has a flip rate of its own."""
        if self.noise_rate is None:
            return self.noise == "class-conditional"
        return isinstance(self.noise_rate, tuple)

    @property
    def modelled(self) -> tuple[str, ...]:
        """The features that are named, and so are no identifiers."""
        return (*self.banded, *self.smooth, *self.matched)

    def kinds(self, features: Sequence[Feature]) -> list[Kind]:
        kinds: list[Kind] = ["categorical" if feature.levels else "linear" for feature in features]
        for c in _coordinates(self.banded, features):
            kinds[c] = "categorical" if features[c].levels else "banded"
        matched = _coordinates(self.matched, features)
        for c in set(_coordinates(self.smooth, features)):
            if kinds[c] != "linear" or c in matched:
                raise ValueError(
                    f"{features[c].name!r} is {'matched' if c in matched else kinds[c]}, so it "
                    "cannot be smooth too. Leave it out of --smooth (smooth= in Python)."
                )
            kinds[c] = "smooth"
        return kinds

    def learner_for(self, features: Sequence[Feature]) -> Learner:
        learner, kinds = self.learner or LikelihoodLearner(rng=self.seed), self.kinds(features)
        if not isinstance(learner, LikelihoodLearner):
            name = type(learner).__name__
            if self.banded or self.smooth or self.case_control or self.by_class:
                raise ValueError(
                    f"{name} cannot fit banded or smooth features, a case-control study or a flip "
                    "rate for each class. Use the default learner."
                )
            if wide := [feature.name for feature in features if len(feature.levels) > 2]:
                raise ValueError(
                    f"{name} would read the levels of {listed(wide)} as numbers. Use the default "
                    "learner, or give each level a 0/1 column of its own."
                )
            return learner
        named = learner.categorical or learner.banded or learner.smooth or learner.matched
        if named or learner.prevalence:
            raise ValueError(
                "Give categorical, banded, smooth, matched and prevalence to the estimator and not "
                "to its learner, so that they are matched to the features' names and levels."
            )
        return attrs.evolve(
            learner,
            categorical=tuple(i for i, kind in enumerate(kinds) if kind == "categorical"),
            banded=tuple(i for i, kind in enumerate(kinds) if kind == "banded"),
            smooth=tuple(i for i, kind in enumerate(kinds) if kind == "smooth"),
            matched=_coordinates(self.matched, features),
            prevalence=self.prevalence,
            noise=self.noise or learner.noise,
            noise_rate=learner.noise_rate if self.noise_rate is None else self.noise_rate,
        )


def _coordinates(names: Sequence[str], features: Sequence[Feature]) -> tuple[int, ...]:
    return tuple(match_columns(names, [feature.name for feature in features], "the features"))
