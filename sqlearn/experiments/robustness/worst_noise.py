"""A search for the instance of a family of noise that hurts a subject most."""

import itertools
import statistics
from collections.abc import Iterable, Mapping
from typing import Any, TypeAlias

import attrs
import numpy as np

from oracles import NOISE_FAMILIES, DecoyFlips, NoiseModel, Poison, RegionFlips, World
from oracles.arrays import Seed, flip_rate, whole_number
from sqlearn.display import Displayed
from sqlearn.experiments.building import Builder
from sqlearn.experiments.robustness.attacks import ADVERSARIES, Attack, Survey
from sqlearn.experiments.robustness.in_world import WorldSetting
from sqlearn.experiments.robustness.on_table import TableSetting
from sqlearn.experiments.robustness.subjects import Subject
from sqlearn.experiments.robustness.table import as_labelled_table
from sqlearn.experiments.trial import Failure, attempt

Setting: TypeAlias = WorldSetting | TableSetting
_FITS = 40
_FINALISTS = 3
_ROUNDS = 5
_STEPS = (0.5, 0.25, 0.1)
_TRIES_PER_FIT = 20  # A small family runs out of new instances.


@attrs.frozen(repr=False)
class WorstNoise(Displayed):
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
            is_region = any(self.recipe["region"]["weights"])
            return "flips in one region" if is_region else "flips everywhere"
        if self.model.transition is not None:
            return "flips by class"
        return "the family's usual instance"


def worst_noise(
    learner: Any,
    world: Any,
    noise: str = "massart",
    rate: float = 0.3,
    *,
    samples: int | None = None,
    fits: int = _FITS,
    trials: int = 10,
    rng: Seed = 0,
) -> WorstNoise:
    """Search a family for the instance at ``rate`` that gives ``learner`` the highest error.

    ``learner`` is an SQ learner or a scikit-learn classifier. ``world`` is a `World`, where each
    fit has ``samples`` examples and the error is against the target, or a table ``(X, y)``, where
    it is on untouched rows. The search makes up to ``fits`` fits, and ``trials`` more measure its
    result.

    Method
        A third of the fits try first guesses: the family's usual instance, single classes,
        regions, clusters, and the decoys that most mislead a small logistic regression. Neighbours
        of the leaders follow, at shrinking distances. Instances are compared on shared seeds, so
        that they differ by their noise alone, and the better ones on more seeds than the rest.
    """
    if not (isinstance(noise, str) and noise in ADVERSARIES):
        raise ValueError(
            f"noise={noise!r} is no family that leaves an adversary a choice. Choose one of "
            f"{', '.join(ADVERSARIES)}, or try a single instance with verify_robustness."
        )
    rate, fits = flip_rate(rate, "rate"), whole_number(fits, "fits", least=2)
    trials = whole_number(trials, "trials", least=0)
    return search(Subject(learner), as_setting(world, samples), noise, rate, rng, fits, trials)


def as_setting(given: Any, samples: int | None) -> Setting:
    if isinstance(given, World):
        return WorldSetting(given, samples)
    return TableSetting(as_labelled_table(given), samples)


def search(
    subject: Subject,
    setting: Setting,
    noise: str,
    rate: float,
    rng: Seed,
    fits: int = _FITS,
    trials: int = 0,
) -> WorstNoise:
    runs, rng = _Runs(subject, setting), np.random.default_rng(rng)
    best = _searched(runs, noise, rate, fits, rng)
    if len(runs.failures) == runs.count:
        first = runs.failures[0]
        raise ValueError(f"Every fit raised {first}") from first.error
    runs.failures.clear()
    errors = tuple(runs.error(best, seed) for seed in _seeds(trials, rng))
    return WorstNoise(best, errors, runs.count, tuple(map(str, runs.failures)))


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


@attrs.define(eq=False)
class _Candidate:
    model: NoiseModel
    attack: Attack | None
    errors: list[float] = attrs.Factory(list)
    """On the first few of the seeds that all candidates share."""


def _searched(
    runs: _Runs, noise: str, rate: float, budget: int, rng: np.random.Generator
) -> NoiseModel:
    survey, seeds = Survey.of(runs.setting.world, rng), _seeds(_ROUNDS, rng)
    tried = [_Candidate(NOISE_FAMILIES[noise](rate), None)]

    def added(attacks: Iterable[Attack], most: int) -> list[_Candidate]:
        before = len(tried)
        for attack in itertools.islice(attacks, _TRIES_PER_FIT * most):
            model = attack.model(survey, rate)
            if all(model != each.model for each in tried):
                tried.append(_Candidate(model, attack))
            if len(tried) == before + most:
                break
        return tried[before:]

    def ranked(field: list[_Candidate], rounds: int) -> list[_Candidate]:
        """By their errors on so many seeds, as far as the budget allows."""
        for done in range(rounds):
            waiting = [each for each in field if len(each.errors) == done]
            if runs.count + len(waiting) > budget:
                break
            for each in waiting:
                each.errors.append(runs.error(each.model, seeds[done]))
        shared = min(len(each.errors) for each in field)
        return sorted(field, key=lambda each: -sum(each.errors[:shared]))

    added(ADVERSARIES[noise](survey, rate, rng), max(budget // 3, min(budget - 1, 3)))

    def shortlist(field: list[_Candidate], size: int) -> list[_Candidate]:
        """The first guess is often best, so a rival's luck on a seed or two must not oust it."""
        return [*[each for each in field if each is not tried[1]][: size - 1], tried[1]]

    leaders = ranked(shortlist(ranked(tried, 1), max(budget // 8, 2)), 2)
    for step in _STEPS:
        parents = itertools.cycle([each.attack for each in leaders if each.attack][:2])
        room = min(budget // 13, budget - runs.count)
        if young := added((parent.mutated(step, rng) for parent in parents), room):
            leaders = ranked([*leaders, ranked(young, 1)[0]], 2)
    return ranked(shortlist(leaders, _FINALISTS), _ROUNDS)[0].model


def _seeds(count: int, rng: np.random.Generator) -> list[int]:
    return list(map(int, rng.integers(2**63, size=count)))


def _as_table(value: Any) -> Any:
    if not attrs.has(type(value)):
        return np.asarray(value).tolist()
    fields = attrs.asdict(value, recurse=False).items()
    return {"type": type(value).__name__} | {k: _as_table(v) for k, v in fields if v is not None}
