"""Where a subject meets the noise: a world or a table. Either runs one trial."""

import inspect
import os
from collections.abc import Callable
from pathlib import Path
from typing import Any, TypeAlias

import attrs
import numpy as np

from oracles import (
    Clean,
    Concept,
    NoiseModel,
    NoisyOracle,
    Oracle,
    TableOracle,
    UniformFlips,
    World,
)
from oracles.arrays import Ints, Seed, whole_number
from oracles.interface import Bound
from oracles.interface.concept import predicted
from sqlearn.data.frames import is_frame
from sqlearn.experiments.building import bind
from sqlearn.experiments.robustness.backend import Backend, made_oracle, takes
from sqlearn.experiments.robustness.goals import Goal
from sqlearn.experiments.robustness.subjects import Subject, as_concept
from sqlearn.experiments.robustness.table import (
    Form,
    LabelledTable,
    RecordedLabels,
    read_table,
    take,
)
from sqlearn.experiments.trial import ScoredFit, Trial
from sqlearn.learners.fit import Fit, Learner
from sqlearn.learners.wrapper import declared_visibility

MAX_DRAWN_VALUES = 5 * 10**7
TEST_SHARE = 0.3
_DRAWN_ROWS = 100_000


@attrs.frozen
class WorldSetting:
    """`verify_robustness` describes the options. ``rate`` is what the goal "rate" allows."""

    world: World
    samples: int | None = None
    baseline_samples: int | None = None
    visible: int | str | None = "declared"
    known: bool = False
    bound: Bound | None = None
    oracle: Backend | None = None
    goal: str = "target"
    rate: float = 0.0

    def run(self, subject: Subject, noise: NoiseModel, rng: Seed) -> ScoredFit:
        """One fit. Its error is the excess that the goal limits."""
        return self.trial(subject, noise, rng).run()

    def trial(self, subject: Subject, noise: NoiseModel, rng: Seed) -> Trial[Any]:
        """Quick to build, and it shows bad input."""
        own, rng = np.random.default_rng(rng).spawn(2)
        model, judge = subject.made(own), Goal(self.goal, self.world, noise, self.rate).error
        if hasattr(model, "learn"):
            return Trial(model.learn, self._oracle(model, noise, rng), judge)

        def learn(size: int) -> Fit[Concept]:
            model.fit(*self._rows(size, noise, rng))
            return Fit(as_concept(model, self.world.classes))

        return Trial(learn, self.row_count, judge)

    @property
    def row_count(self) -> int:
        """For whatever takes rows, and cannot draw what it needs."""
        most = MAX_DRAWN_VALUES // self.world.inputs.dimension
        if self.baseline_samples is None:
            return whole_number(min(self.samples or most, _DRAWN_ROWS, most), "samples")
        return whole_number(self.baseline_samples, "baseline_samples", most=most)

    def shown(self, learner: Learner) -> Any:
        """How many coordinates each example shows; None for all."""
        if self.visible == "declared":
            return (n := declared_visibility(learner)) and min(n, self.world.inputs.dimension)
        return None if self.visible == "all" else self.visible

    def _rows(self, size: int, noise: NoiseModel, rng: np.random.Generator) -> Any:
        return noise.corrupt(*self.world.sample(size, rng=rng), self.world, rng=rng)

    def _oracle(self, learner: Learner, noise: NoiseModel, rng: np.random.Generator) -> Oracle:
        world, visible = self.world, self.shown(learner)
        bound = None if self.known else _bound(noise, self.bound)

        def make(factory: Backend) -> Oracle:
            if "X" not in _parameters(factory):
                return self._simulated(factory, rng, model=noise, bound=bound, visible=visible)
            if self.known or isinstance(self.visible, int):
                raise ValueError("This oracle gets whole, noisy rows; leave out known and visible.")
            most = MAX_DRAWN_VALUES // world.inputs.dimension
            size = whole_number(self.samples or self.row_count, "samples", most=most)
            X, y = self._rows(size, noise, rng)
            offered = {"reference": world.inputs, "classes": world.classes, "bound": bound}
            return bind(factory, {}, "oracle", X=X, y=y, rng=rng, **offered)()

        return _wrapped(self.oracle, NoisyOracle, make, rng)

    def _simulated(self, factory: Backend, rng: np.random.Generator, **options: Any) -> Oracle:
        """An option that went unheeded would earn a pass on an easier problem."""
        asked = {"samples": self.samples is not None, "visible": isinstance(self.visible, int)}
        for name in ("model", *filter(asked.get, asked)):
            if not takes(factory, name):
                raise ValueError(
                    f"oracle= has no parameter {name!r}, which this sweep needs. Add one, or "
                    "choose another, such as NoisyOracle."
                )
        options |= {"corrected": self.known, "samples": self.samples}
        oracle = made_oracle(factory, self.world, rng, **options)
        if isinstance(oracle.noise, Clean) and not self.known:
            raise ValueError(
                "oracle= declares clean labels, so the learner would meet no noise. Give it "
                "the parameters 'corrected' and 'bound' and pass them on, or say known=True."
            )
        return oracle


@attrs.frozen
class TableSetting:
    """Each trial splits every class at random, and corrupts only the part that is fitted."""

    table: LabelledTable
    samples: int | None = None
    """The most rows to fit."""
    bound: Bound | None = None
    oracle: Backend | None = None

    @property
    def world(self) -> World:
        """The rows as inputs, and a rule fitted to them as the target."""
        return self.table.noisy.world

    def run(self, subject: Subject, noise: NoiseModel | RecordedLabels, rng: Seed) -> ScoredFit:
        """One fit. Its error is on the untouched rows."""
        split, rng = np.random.default_rng(rng).spawn(2)
        return self.trial(subject, noise, split).under(noise, rng)

    def trial(self, subject: Subject, noise: object, rng: np.random.Generator) -> "TableTrial":
        """Equal generators give equal splits, and seed the subject alike."""
        y, seed = self.table.y, int(rng.integers(2**63))
        is_test = np.zeros(len(y), dtype=bool)
        for rows in self.table.class_rows:
            is_test[rng.choice(rows, round(TEST_SHARE * len(rows)), False, shuffle=False)] = True
        train = np.flatnonzero(~is_test)
        if self.samples is not None and whole_number(self.samples, "samples") < len(train):
            train = np.sort(rng.choice(train, int(self.samples), replace=False))
        setting = attrs.evolve(
            self, bound=_bound(noise, self.bound) if subject.is_learner else None
        )
        return TableTrial(setting, subject, seed, train, np.flatnonzero(is_test))


@attrs.frozen(eq=False)
class TableTrial:
    setting: TableSetting
    subject: Subject
    seed: int
    train: Ints
    test: Ints

    def under(self, noise: NoiseModel | RecordedLabels, rng: Seed) -> ScoredFit:
        return self.fitted(*self.setting.table.corrupted(noise, self.train, rng))

    def fitted(self, X: Any, y: Ints) -> ScoredFit:
        """To the training rows of a version of the table. It is scored on the table itself."""
        table, rng = self.setting.table, np.random.default_rng(self.seed)
        model = self.subject.made(rng)
        form = _form(model, table)
        rows, labels = take(table.in_form(X, form), self.train), y[self.train]
        held_out, truth = take(table.in_form(table.X, form), self.test), table.y[self.test]
        if hasattr(model, "learn"):
            scored = Trial(
                model.learn,
                self._oracle(rows, labels, rng),
                lambda rule: np.mean(predicted(rule, held_out, len(table.classes)) != truth),
            ).run()
            return ScoredFit(scored.fit, float(scored.error))
        model.fit(rows, table.classes[labels])
        wrong = np.ravel(model.predict(held_out)) != table.classes[truth]
        return ScoredFit(Fit(model), float(wrong.mean()))

    def _oracle(self, X: Any, y: Ints, rng: np.random.Generator) -> Oracle:
        offered = {"classes": len(self.setting.table.classes), "bound": self.setting.bound}

        def make(factory: Backend) -> Oracle:
            if "X" not in _parameters(factory):
                raise ValueError("On a table, oracle= must take X and y, or wrap an oracle.")
            return bind(factory, {}, "oracle", X=X, y=y, rng=rng, **offered)()

        return _wrapped(self.setting.oracle, TableOracle, make, rng)


Setting: TypeAlias = WorldSetting | TableSetting


def as_setting(given: Any, samples: int | None = None) -> Setting:
    """From a `World`, or whatever `as_labelled_table` takes."""
    if isinstance(given, WorldSetting | TableSetting):
        return given
    if isinstance(given, World):
        return WorldSetting(given, samples)
    return TableSetting(as_labelled_table(given), samples)


def as_labelled_table(given: Any, label: str | None = None, noisy: Any = None) -> LabelledTable:
    """From ``(X, y)``, a frame or a file. In the last two, labels are named columns."""
    if isinstance(given, tuple | list) and len(given) == 2:
        if label is not None or isinstance(noisy, str):
            raise ValueError("Columns are named in a frame or a file. With (X, y), give arrays.")
        return LabelledTable.of(given[0], given[1], noisy)
    if not (isinstance(given, str | os.PathLike) or is_frame(given)):
        raise ValueError(
            f"The data are a {type(given).__name__}. Give a World(inputs, target), a pair (X, y), "
            "or a frame or a file with label=."
        )
    if not isinstance(noisy, str | None):
        raise ValueError("With a frame or a file, noisy_labels must be the name of a column.")
    if is_frame(given):
        return LabelledTable.of_frame(given, label or "label", noisy)
    return read_table(Path(), os.fspath(given), label or "label", noisy)


def _bound(noise: object, bound: Bound | None) -> Bound | None:
    """Only uniform flips are disclosed; by their own rate, unless there is a wider bound.
    A pair of bounds declares flips by class."""
    if isinstance(bound, tuple):
        return bound
    if not isinstance(noise, UniformFlips):
        return None
    return noise.rate if bound is None else bound


def _form(model: Any, table: LabelledTable) -> Form:
    """A pipeline prepares a file's columns itself. A bare model needs that done for it."""
    if hasattr(model, "learn"):
        return "numbers"
    if table.path is None:
        return "as given"
    if hasattr(model, "steps"):
        return "frame"
    tags = getattr(model, "__sklearn_tags__", None)
    return "numbers with gaps" if tags and tags().input_tags.allow_nan else "numbers"


def _wrapped(
    factory: Backend | None,
    default: Backend,
    make: Callable[[Backend], Oracle],
    rng: np.random.Generator,
) -> Oracle:
    """A factory that takes an ``oracle`` wraps the ``default``, unless it names another."""
    inner = None if factory is None else _parameters(factory).get("oracle")
    if factory is None or inner is None:
        oracle = make(factory or default)
    else:
        wrapped = None if inner.default is inner.empty else inner.default
        inside = _wrapped(wrapped, default, make, rng)
        oracle = bind(factory, {}, "oracle", oracle=inside, rng=rng.spawn(1)[0])()
    if not isinstance(oracle, Oracle):
        raise ValueError(f"oracle= must make an oracle, but it gave {oracle!r}.")
    return oracle


def _parameters(factory: Backend) -> Any:
    return inspect.signature(factory).parameters
