"""One trial under noise, on a user's table."""

import functools
from collections.abc import Hashable
from typing import Any, TypeAlias

import attrs
import numpy as np

from oracles import NoiseModel, Oracle, TableOracle, World
from oracles.arrays import Ints, Seed, whole_number
from oracles.interface import Bound
from oracles.interface.concept import predicted
from sqlearn.experiments.robustness import backend
from sqlearn.experiments.robustness.coded_table import Edits
from sqlearn.experiments.robustness.noises import RecordedLabels, disclosed
from sqlearn.experiments.robustness.subjects import Subject
from sqlearn.experiments.robustness.table import Form, LabelledTable, take
from sqlearn.experiments.rows import Row
from sqlearn.experiments.trial import ScoredFit, Trial, with_warning
from sqlearn.learners.fit import Fit

TEST_SHARE = 0.3
_MOST_KEPT_ROWS = 2 * 10**6
_Noise: TypeAlias = NoiseModel | RecordedLabels


@attrs.frozen(eq=False)
class _Draw:
    """What a clean fit and a noisy one have in common."""

    seed: int
    """The subject's."""
    train: Ints
    test: Ints
    guess_error: float
    """Of the commonest label, on the test rows."""


@attrs.frozen
class TableSetting:
    """Each trial splits every class at random, and corrupts only the part that is fitted."""

    table: LabelledTable
    samples: int | None = None
    """The most rows to fit."""
    bound: Bound | None = None
    oracle: backend.Backend | None = None

    @property
    def world(self) -> World:
        return self.table.world(np.arange(len(self.table.y)))

    def try_noise(self, noise: _Noise) -> None:
        self._corrupted(noise, np.concatenate([rows[:8] for rows in self.table.class_rows]), 0)

    def try_subject(self, subject: Subject, noise: _Noise) -> None:
        _ = subject.example

    def run(self, subject: Subject, noise: _Noise, rng: Seed) -> ScoredFit:
        """One fit. Its error is on the untouched rows."""
        split, rng = np.random.default_rng(rng).spawn(2)
        draw, bound = self._draw(split), disclosed(noise, self.bound)
        return self._fitted(subject, bound, draw, *self._corrupted(noise, draw.train, rng))

    def judged(
        self, subject: Subject, noise: _Noise, rng: Seed, split: tuple[int, int], owner: Hashable
    ) -> tuple[Row, Row]:
        """One fit against its clean twin, as a row of results; and the terms that it ran under.

        Trials with one ``owner`` and ``split`` seed share their rows, and their fit to the
        labels as given.
        """
        draw, truth = self._shared_draw(split, owner), self.table.y
        bound = disclosed(noise, self.bound) if subject.is_learner else None
        fitted, clean = functools.partial(self._fitted, subject, bound, draw), _clean_fits(owner)
        if (split, bound) not in clean:
            clean[split, bound] = with_warning(lambda: fitted({}, truth).error)
        clean_error, warning = clean[split, bound]
        edits, y = self._corrupted(noise, draw.train, rng)
        error = fitted(edits, y).error if edits or (y != truth).any() else clean_error
        loss = round(error - clean_error, 12)  # A loss of exactly epsilon meets the goal.
        row: Row = {"error": error, "clean_error": clean_error, "excess": loss}
        row["met"] = loss <= subject.epsilon
        row["_guess_error"] = draw.guess_error
        return row | ({"_warning": warning} if warning else {}), {"samples": len(draw.train)}

    def _shared_draw(self, split: tuple[int, int], owner: Hashable) -> _Draw:
        kept = _latest_draws(owner)
        draw = kept.get(split) or self._draw(np.random.default_rng(split))
        if len(kept) * len(self.table.y) < _MOST_KEPT_ROWS:
            kept[split] = draw
        return draw

    def _draw(self, rng: np.random.Generator) -> _Draw:
        seed, is_test = int(rng.integers(2**63)), np.zeros(len(self.table.y), dtype=bool)
        for rows in self.table.class_rows:
            is_test[rng.choice(rows, round(TEST_SHARE * len(rows)), False, shuffle=False)] = True
        train = np.flatnonzero(~is_test)
        if self.samples is not None and whole_number(self.samples, "samples") < len(train):
            train = np.sort(rng.choice(train, int(self.samples), replace=False))
        test = np.flatnonzero(is_test)
        return _Draw(
            seed, train, test, float(1 - np.bincount(self.table.y[test]).max() / len(test))
        )

    def _corrupted(self, noise: _Noise, rows: Ints, rng: Seed) -> tuple[Edits, Any]:
        if isinstance(noise, RecordedLabels):
            return {}, self.table.recorded
        return self.table.corrupted(noise, rows, rng)

    def _fitted(
        self, subject: Subject, bound: Bound | None, draw: _Draw, edits: Edits, y: Ints
    ) -> ScoredFit:
        """To the training rows of a version of the table. It is scored on the table itself."""
        table, classes, rng = self.table, self.table.classes, np.random.default_rng(draw.seed)
        model = subject.made(rng)
        form = _form(model, table)
        X, y = take(table.in_form(form, edits), draw.train), y[draw.train]
        held_out, truth = take(table.in_form(form, {}), draw.test), table.y[draw.test]
        if not hasattr(model, "learn"):
            model.fit(X, classes[y])
            wrong = np.ravel(model.predict(held_out)) != classes[truth]
            return ScoredFit(Fit(model), float(wrong.mean()))

        def build(make: backend.Backend) -> Oracle:
            if not backend.takes_rows(make):
                raise ValueError("On a table, oracle= must take X and y, or wrap an oracle.")
            return backend.by_name(make, X=X, y=y, rng=rng, classes=len(classes), bound=bound)

        return Trial(
            model.learn,
            backend.wrapped(self.oracle, TableOracle, build, rng),
            lambda rule: float(np.mean(predicted(rule, held_out, len(classes)) != truth)),
        ).run()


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


@functools.lru_cache(maxsize=64)
def _clean_fits(owner: Hashable) -> dict[object, tuple[float, str]]:
    """Kept by the process, since a worker gets a new copy of the experiment with each task."""
    return {}


@functools.lru_cache(maxsize=1)
def _latest_draws(owner: Hashable) -> dict[object, _Draw]:
    return {}
