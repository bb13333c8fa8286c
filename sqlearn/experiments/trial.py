"""One fit, judged; and the one rule for work that raises or warns."""

import warnings
from collections.abc import Callable
from typing import Generic, Literal, TypeVar

import attrs
import numpy as np

from oracles import Concept, UnanswerableQuery
from sqlearn.learners.fit import Fit

T = TypeVar("T")
Data = TypeVar("Data")


@attrs.frozen
class ScoredFit:
    fit: Fit[Concept]
    error: float


@attrs.frozen
class Trial(Generic[Data]):
    """Such as ``Trial(learner.learn, oracle, world.error)``. ``attempt(trial.run)`` runs it."""

    learn: Callable[[Data], Fit[Concept]]
    data: Data
    """An oracle, or whole rows for a classifier that takes examples."""
    judge: Callable[[Concept], float]

    def run(self) -> ScoredFit:
        fit = self.learn(self.data)
        if not isinstance(fit, Fit):
            raise TypeError(
                f"learn returned {type(fit).__name__}; it must return sqlearn.Fit(hypothesis)."
            )
        return ScoredFit(fit, self.judge(fit.hypothesis))


@attrs.frozen
class Failure:
    """Work that raised. It has missed its goal, unless the ``cause`` is the machine."""

    error: BaseException
    cause: Literal["oracle refused", "learner refused", "crash", "machine"]

    def __str__(self) -> str:
        return f"{type(self.error).__name__}: {self.error}"


def attempt(work: Callable[[], T]) -> T | Failure:
    """What ``work`` gives, or why it gave nothing. Only an interruption passes through."""
    try:
        return work()
    except (Exception, SystemExit) as error:
        chain: list[BaseException] = [error]
        while (earlier := chain[-1].__cause__ or chain[-1].__context__) and earlier not in chain:
            chain.append(earlier)
        if any(isinstance(each, KeyboardInterrupt) for each in chain):  # DuckDB wraps it.
            raise KeyboardInterrupt from None
        if any(isinstance(each, OSError | ImportError | MemoryError) for each in chain):
            return Failure(error, "machine")
        if isinstance(error, UnanswerableQuery):
            return Failure(error, "oracle refused")
        refused = isinstance(error, ValueError) and not isinstance(error, np.linalg.LinAlgError)
        return Failure(error, "learner refused" if refused else "crash")


def with_warning(work: Callable[[], T]) -> tuple[T, str]:
    """Hundreds of fits would repeat a warning, so the results count it instead."""
    with warnings.catch_warnings(record=True) as caught:
        result = work()
    texts = (f"{each.category.__name__}: {each.message}".strip() for each in caught)
    return result, next(texts, "").partition("\n")[0]
