"""A user's choice of oracle, built for one trial."""

import inspect
from collections.abc import Callable
from typing import Any, TypeAlias

import numpy as np

from oracles import Oracle, World

Backend: TypeAlias = Callable[..., Oracle]
"""``make(inputs, target, rng)``, which may also take `oracles.NoisyOracle`'s options by name."""


def takes(make: Backend, option: str) -> bool:
    if isinstance(make, Oracle) or not callable(make):
        raise ValueError(
            "oracle= must be a class or function that builds a new oracle for each run, such as "
            "ExactOracle or lambda inputs, target, rng, model: ..."
        )
    parameters = inspect.signature(make).parameters.values()
    return any(each.name == option or each.kind is each.VAR_KEYWORD for each in parameters)


def made_oracle(make: Backend, world: World, rng: np.random.Generator, **options: Any) -> Oracle:
    """It gets the ``options`` that it `takes`. A caller checks first for those that it needs."""
    given = {name: value for name, value in options.items() if takes(make, name)}
    parameters = inspect.signature(make).parameters
    unfilled = [
        each
        for each in list(parameters.values())[2:]
        if each.default is each.empty and each.kind <= each.POSITIONAL_OR_KEYWORD
        if each.name not in (*given, "rng")
    ]
    # The generator may go by another name, as the third argument.
    seeds, named = ([rng], {}) if unfilled else ([], {"rng": rng} if takes(make, "rng") else {})
    oracle = make(world.inputs, world.target, *seeds, **named, **given)
    if not hasattr(oracle, "ask"):
        raise ValueError(f"oracle= gave {oracle!r}, which is not an oracle.")
    return oracle
