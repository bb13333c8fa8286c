"""From a scenario's tables to objects, with errors that say where the fault is."""

import functools
import inspect
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any, TypeVar

import attrs
import numpy as np

from sqlearn.experiments.names import resolve, suggestion
from sqlearn.learners.fit import Learner

T = TypeVar("T")
_signature = functools.lru_cache(maxsize=256)(inspect.signature)  # Each trial asks again.


class ScenarioError(ValueError):
    """A fault in a scenario file. The message starts with its place."""


@contextmanager
def located(where: str) -> Iterator[None]:
    try:
        yield
    except (ScenarioError, np.linalg.LinAlgError):
        raise
    except (ValueError, TypeError, ArithmeticError, LookupError, AttributeError) as error:
        raise ScenarioError(f"{where}: {error}") from error
    except Exception as error:  # A user's own class may raise anything.
        raise ScenarioError(f"{where}: {type(error).__name__}: {error}") from error


def as_table(value: object, where: str) -> dict[str, Any]:
    if not isinstance(value, Mapping):
        raise ScenarioError(f"{where}: {value!r} must be a table of keys and values.")
    return dict(value)


def check_table(owner: object, field: "attrs.Attribute[Any]", value: object) -> None:
    as_table(value, field.name)


def parameters(factory: Callable[..., object]) -> Mapping[str, inspect.Parameter]:
    lasting = inspect.isroutine(factory) or inspect.isclass(factory)
    return (_signature if lasting else inspect.signature)(factory).parameters


def bind(
    factory: Callable[..., T], arguments: object, where: str, /, **offered: Any
) -> Callable[[], T]:
    """Give a factory a table's keys, and whichever ``offered`` values it has parameters for."""
    given = as_table(arguments, where)
    with located(where):
        if hasattr(factory, "fit") and not hasattr(factory, "learn"):
            offered.pop("epsilon", None)  # A classifier's means something else.
        listed = parameters(factory).values()
        named = {p.name: p for p in listed if p.kind not in (p.VAR_POSITIONAL, p.VAR_KEYWORD)}
        if not any(p.kind is p.VAR_KEYWORD for p in listed):
            for key in sorted(given.keys() - named.keys()):
                raise ValueError(f"unknown key {key!r}. {suggestion(key, named.keys() - offered)}")
        given = {key: value for key, value in offered.items() if key in named} | given
        for key, parameter in named.items():
            if key not in given and parameter.default is parameter.empty:
                raise ValueError(f"the key {key!r} is missing.")
    return functools.partial(factory, **given)


def call(factory: Callable[..., T], arguments: object, where: str, /, **offered: Any) -> T:
    with located(where):
        return bind(factory, arguments, where, **offered)()


def made_learner(learner: object, offered: Mapping[str, Any]) -> Learner:
    """A learner as it is, or from a class or function, with the values that it takes."""
    if callable(learner) and (isinstance(learner, type) or not isinstance(learner, Learner)):
        learner = bind(learner, {}, "learner", **offered)()
    if not isinstance(learner, Learner):
        raise ValueError(f"{learner!r} is not a learner: it has no method learn(oracle).")
    return learner


@attrs.frozen
class Builder:
    """Builds every table that has a ``type``, giving each its own random stream."""

    rng: np.random.Generator
    place: tuple[int, ...] = (0, 0, 0)
    """The task's, in its sweep."""
    folder: Path = Path()
    """Where the files are that tables name."""
    seed: int = 0
    """The sweep's, for a stream that several tasks share."""
    first: Mapping[str, Any] | None = None
    """In a paced case, the row of its first repeat that did not fail, once there is one."""

    def build(self, value: object, where: str, **offered: Any) -> Any:
        """``offered`` values, and ``rng``, go to any factory with a parameter of that name."""
        if isinstance(value, list):
            return [self.build(item, f"{where}[{i}]", **offered) for i, item in enumerate(value)]
        if not isinstance(value, Mapping):
            return value
        if "type" not in value:
            return {k: self.build(item, f"{where}.{k}", **offered) for k, item in value.items()}
        action = self.prepare(value, where, **offered)
        with located(where):
            return action()

    def prepare(self, table: object, where: str, **offered: Any) -> Callable[[], Any]:
        """Check a table and build its arguments, but leave the call itself for later."""
        arguments = as_table(table, where)
        if "type" not in arguments:
            raise ScenarioError(f"{where}: the key 'type' is missing; it names what to build.")
        if "rng" in arguments:
            raise ScenarioError(f"{where}: leave out 'rng'; each trial's comes from the seed.")
        with located(where):
            factory = resolve(arguments.pop("type"), self.folder)
        built = self.build(arguments, where, **offered)
        return bind(factory, built, where, rng=self.rng.spawn(1)[0], **offered)
