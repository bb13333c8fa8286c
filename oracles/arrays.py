"""Array aliases, two small tools, and the checks that every constructor shares."""

import operator
from collections.abc import Iterable, Iterator
from typing import Any, TypeAlias

import attrs
import numpy as np
from numpy.typing import ArrayLike, NDArray

Floats: TypeAlias = NDArray[np.float64]
Ints: TypeAlias = NDArray[np.int64]
Bools: TypeAlias = NDArray[np.bool_]
Seed: TypeAlias = int | np.random.Generator | np.random.SeedSequence | None

MAX_CLASSES = 1_000
_SHAPES = {
    0: "a number",
    1: "a list of numbers",
    2: "a table of numbers with equal rows",
    None: "an array of numbers",
}

by_value = attrs.cmp_using(eq=np.array_equal, require_same_type=False)


def as_tuple(items: Iterable[Any]) -> tuple[Any, ...]:
    """A converter for attrs fields; mypy cannot follow ``tuple`` itself there."""
    return tuple(items)


def one_hot(codes: NDArray[Any], count: int) -> Bools:
    """Along a new last axis, whether each code is 0, 1 and so on. NaN is none of them."""
    return codes[..., None] == np.arange(count)  # type: ignore[no-any-return]


def slices(size: int, step: int) -> Iterator[slice]:
    """To go through this many rows ``step`` at a time."""
    return (slice(start, start + step) for start in range(0, size, step))


def frozen_floats(values: ArrayLike, name: str, *, ndim: int | None) -> Floats:
    """A finite, read-only copy, so that a frozen value cannot change through its arrays."""
    shape = _SHAPES[ndim]
    try:
        array = np.array(values, dtype=np.float64)
    except (TypeError, ValueError) as error:
        raise ValueError(f"{name} must be {shape}: {error}") from None
    if ndim not in (None, array.ndim):
        raise ValueError(f"{name} has shape {array.shape}, but must be {shape}.")
    if np.count_nonzero(np.isfinite(array)) < array.size:
        bad = array[~np.isfinite(array)][0]
        raise ValueError(f"{name} holds {bad}; every value must be a finite number.")
    array.flags.writeable = False
    return array


def array_field(name: str, *, ndim: int, **options: Any) -> Any:
    """An attrs field that holds a finite, read-only array and compares by value."""
    return attrs.field(
        converter=lambda values: frozen_floats(values, name, ndim=ndim),
        eq=by_value,
        hash=False,
        **options,
    )


def whole_number(value: Any, name: str, *, least: int = 1, most: float = np.inf) -> int:
    """Accept 1e6 as well as 10**6, since that is how sizes are typed."""
    if type(value) is int and least <= value <= most:  # As for every coordinate of every query.
        return value
    is_whole = isinstance(value, int | np.integer) or (
        isinstance(value, float) and value.is_integer()
    )
    if isinstance(value, bool) or not is_whole or not least <= value <= most:
        limits = f"at least {least}" if np.isinf(most) else f"from {least} to {most:,.0f}"
        raise ValueError(f"{name}={value!r} must be a whole number, {limits}.")
    return int(value) if isinstance(value, float) else operator.index(value)


def sorted_coordinates(values: Iterable[int]) -> tuple[int, ...]:
    if not isinstance(values, Iterable) or isinstance(values, str):
        raise ValueError(f"{values!r} must be a list of coordinates, such as [0, 2].")
    return tuple(sorted({whole_number(value, "a coordinate", least=0) for value in values}))


def probability(value: Any, name: str) -> float:
    """For ``epsilon`` and ``delta``, which mean nothing at 0 or 1."""
    if not (isinstance(value, int | float | np.number) and 0 < value < 1):
        raise ValueError(f"{name}={value!r} must be a number strictly between 0 and 1.")
    return float(value)


def flip_rate(value: Any, name: str) -> float:
    if not (isinstance(value, int | float | np.number) and 0 <= value < 0.5):
        raise ValueError(
            f"{name}={value!r} must lie in [0, 0.5); at 0.5, labels carry no information."
        )
    return float(value)


def class_labels(labels: ArrayLike, classes: int = 2, name: str = "y") -> Ints:
    """One of 0 to ``classes - 1`` for each row."""
    array = np.asarray(labels)
    if array.ndim != 1:
        raise ValueError(f"{name} has shape {array.shape}, but must be one label for each row.")
    if array.dtype.kind in "biu" and 0 <= array.min(initial=0) <= array.max(initial=0) < classes:
        return array.astype(np.int64)
    if (stray := ~np.isin(array, np.arange(classes)) | (array.dtype.kind in "SU")).any():
        allowed = {1: "0", 2: "0 or 1"}.get(classes, f"0 to {classes - 1}")
        raise ValueError(
            f"{name} holds the label {array[stray].tolist()[0]!r}; labels must be {allowed}. "
            "Recode them, for example with np.unique(y, return_inverse=True)[1]."
        )
    return array.astype(np.int64)
