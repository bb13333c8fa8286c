"""A search for the instance of a family of noise that hurts a subject most."""

import itertools
import statistics
from collections.abc import Iterator, Mapping
from typing import Any

import attrs
import numpy as np

from oracles import NOISE_FAMILIES, DecoyFlips, NoiseModel, Poison, RegionFlips
from oracles.arrays import Seed, flip_rate, whole_number
from sqlearn.experiments.building import Builder
from sqlearn.experiments.robustness.attacks import ADVERSARIES, Attack, Survey
from sqlearn.experiments.robustness.settings import Setting, as_setting
from sqlearn.experiments.robustness.subjects import Subject, as_subject
from sqlearn.experiments.trial import Failure, attempt

_FINALISTS = 3
_STEPS = (0.5, 0.25, 0.1)
_TRIES_PER_FIT = 20  # A small family runs out of new instances.


@attrs.frozen(repr=False)
class WorstNoise:
    """The most harmful instance that was found. A worse one may exist."""

    model: NoiseModel
    errors: tuple[float, ...]
    """Those of fresh trials, which had no part in the search. A fit that raised counts as 1."""
    fits: int
    """All that were made, in the search and after it."""
    failures: tuple[str, ...] = ()
    """What any of the fresh trials raised."""

    @property
    def error(self) -> float:
        """The mean over the fresh trials."""
        return statistics.fmean(self.errors) if self.errors else np.nan

    @property
    def recipe(self) -> dict[str, Any]:
        """The model as a scenario's table, which JSON can hold and `replayed` rebuilds."""
        return dict(_as_table(self.model))

    @property
    def description(self) -> str:
        if isinstance(attack := getattr(self.model, "attack", None), Poison):
            return f"a poisoned {'cluster' if attack.spread else 'point'} of class {attack.label}"
        if isinstance(self.model, DecoyFlips):
            return "labels from a decoy rule"
        if isinstance(self.model, RegionFlips):
            return (
                "flips in one region"
                if any(self.recipe["region"]["weights"])
                else "flips everywhere"
            )
        if self.model.transition is not None:
            return "flips by class"
        return "the family's usual instance"

    def __repr__(self) -> str:
        lines = [f"The worst found in {self.fits} fits is {self.description}:", f"    {self.model}"]
        if self.errors:
            lines.append(
                f"Mean error {self.error:.3g} in {len(self.errors)} fresh trials, from "
                f"{min(self.errors):.3g} to {max(self.errors):.3g}."
            )
        if self.failures:
            lines.append(f"{len(self.failures)} raised, and count as 1: {self.failures[0]}")
        return "\n".join(lines)


def has_adversary(noise: object) -> bool:
    """Whether this names a family with many instances at one rate, which `worst_noise` searches."""
    return isinstance(noise, str) and noise in ADVERSARIES


def worst_noise(
    learner: Any,
    world: Any,
    noise: str = "massart",
    rate: float = 0.3,
    *,
    samples: int | None = None,
    fits: int = 40,
    trials: int = 10,
    rng: Seed = 0,
) -> WorstNoise:
    """Search a family for the instance at ``rate`` that gives ``learner`` the highest error.

    ``learner`` is an SQ learner or a scikit-learn classifier. ``world`` is a `World`, where each
    fit has ``samples`` examples and the error is against the target, or a table ``(X, y)``, where
    it is on untouched rows. The search makes up to ``fits`` fits, and ``trials`` more measure its
    result.

    Method
        Up to half of the fits try first guesses: the family's usual instance, single classes,
        regions, clusters, and the decoys that most mislead a small logistic regression. Most of
        the rest try neighbours of the leaders. All those share a seed, so that they differ by
        their noise alone. The last sixth choose among the leaders on new seeds.
    """
    if not has_adversary(noise):
        raise ValueError(
            f"noise={noise!r} is no family that leaves an adversary a choice. Choose one of "
            f"{', '.join(ADVERSARIES)}, or try a single instance with verify_robustness."
        )
    rate, budget = flip_rate(rate, "rate"), whole_number(fits, "fits", least=2)
    trials = whole_number(trials, "trials", least=0)
    setting, rng = as_setting(world, samples), np.random.default_rng(rng)
    runs = _Runs(as_subject(learner), setting)
    replays = budget // (6 * _FINALISTS)
    leaders = _leaders(runs, noise, rate, budget - replays * _FINALISTS, rng)
    if len(runs.failures) == runs.count:
        first = runs.failures[0]
        raise ValueError(f"Every fit raised {first}") from first.error
    seeds, finalists = _seeds(replays, rng), leaders[:_FINALISTS]
    best = max(finalists, key=lambda c: c.error + sum(runs.error(c.model, s) for s in seeds))
    runs.failures.clear()
    errors = tuple(runs.error(best.model, seed) for seed in _seeds(trials, rng))
    return WorstNoise(best.model, errors, runs.count, tuple(map(str, runs.failures)))


def replayed(recipe: Mapping[str, Any]) -> NoiseModel:
    """The model that a `WorstNoise.recipe` describes."""
    model: NoiseModel = Builder(np.random.default_rng(0)).build(recipe, "noise")
    return model


@attrs.define
class _Runs:
    subject: Subject
    setting: Setting
    count: int = 0
    failures: list[Failure] = attrs.Factory(list)

    def error(self, model: NoiseModel, seed: int) -> float:
        self.count += 1
        result = attempt(lambda: self.setting.run(self.subject, model, seed).error)
        if not isinstance(result, Failure):
            return result
        if result.cause == "machine":
            raise result.error
        self.failures.append(result)
        return 1.0


@attrs.frozen
class _Candidate:
    error: float
    model: NoiseModel
    attack: Attack | None


def _leaders(
    runs: _Runs, noise: str, rate: float, budget: int, rng: np.random.Generator
) -> list[_Candidate]:
    """Every instance that was tried, the most harmful first."""
    survey, [seed] = Survey.of(runs.setting.world, rng), _seeds(1, rng)
    usual = NOISE_FAMILIES[noise](rate)
    tried = [_Candidate(runs.error(usual, seed), usual, None)]

    def proposals() -> Iterator[Attack]:
        yield from itertools.islice(ADVERSARIES[noise](survey, rate, rng), budget // 2)
        for step in itertools.cycle(_STEPS):
            parents = [each.attack for each in tried if each.attack]
            yield parents[min(rng.geometric(0.7), len(parents)) - 1].mutated(step, rng)

    for attack in itertools.islice(proposals(), _TRIES_PER_FIT * budget):
        model = attack.model(survey, rate)
        if all(model != each.model for each in tried):
            tried.append(_Candidate(runs.error(model, seed), model, attack))
            tried.sort(key=lambda each: -each.error)
        if len(tried) == budget:
            break
    return tried


def _seeds(count: int, rng: np.random.Generator) -> list[int]:
    return list(map(int, rng.integers(2**63, size=count)))


def _as_table(value: Any) -> Any:
    if not attrs.has(type(value)):
        return np.asarray(value).tolist()
    fields = attrs.asdict(value, recurse=False).items()
    return {"type": type(value).__name__} | {k: _as_table(v) for k, v in fields if v is not None}
