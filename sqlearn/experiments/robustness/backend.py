"""A user's choice of oracle, built for one trial."""

from collections.abc import Callable
from typing import Any, TypeAlias

import numpy as np

from oracles import Oracle, World
from sqlearn.experiments.building import bind, parameters

Backend: TypeAlias = Callable[..., Oracle]
"""A class or function of one of three kinds: ``make(inputs, target, rng)``, which may also take
`oracles.NoisyOracle`'s options by name; ``make(X, y)``; or ``make(oracle)``, a wrapper."""


def checked_backend(make: Any) -> Backend:
    if isinstance(make, Oracle) or not callable(make):
        raise ValueError(
            "oracle= must be a class or function that builds an oracle, since each trial needs its "
            "own: such as ExactOracle, or lambda inputs, target, rng, model: ..."
        )
    return make  # type: ignore[no-any-return]


def takes(make: Backend, option: str) -> bool:
    named = parameters(make)
    return option in named or any(each.kind is each.VAR_KEYWORD for each in named.values())


def takes_rows(make: Backend) -> bool:
    return "X" in parameters(make)


def from_world(make: Backend, world: World, rng: np.random.Generator, **options: Any) -> Oracle:
    """It gets the ``options`` that it `takes`. A caller checks first for those that it needs."""
    given = {name: value for name, value in options.items() if takes(make, name)}
    unfilled = [
        each
        for each in list(parameters(make).values())[2:]
        if each.default is each.empty and each.kind <= each.POSITIONAL_OR_KEYWORD
        if each.name not in (*given, "rng")
    ]
    # The generator may go by another name, as the third argument.
    seeds, named = ([rng], {}) if unfilled else ([], {"rng": rng} if takes(make, "rng") else {})
    return _checked(make(world.inputs, world.target, *seeds, **named, **given))


def by_name(make: Backend, **offered: Any) -> Oracle:
    return _checked(bind(make, {}, "oracle", **offered)())


def wrapped(
    make: Backend | None,
    default: Backend,
    build: Callable[[Backend], Oracle],
    rng: np.random.Generator,
) -> Oracle:
    """One that takes an ``oracle`` wraps the ``default``, unless it names another."""
    if make is None or (inner := parameters(make).get("oracle")) is None:
        return build(make or default)
    inside = wrapped(None if inner.default is inner.empty else inner.default, default, build, rng)
    return by_name(make, oracle=inside, rng=rng.spawn(1)[0])


def _checked(oracle: Oracle) -> Oracle:
    if not hasattr(oracle, "ask"):
        raise ValueError(f"oracle= gave {oracle!r}, which is not an oracle.")
    return oracle
