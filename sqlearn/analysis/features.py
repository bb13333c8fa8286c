"""Named features, and the coding of their values as numbers."""

from collections.abc import Iterable, Mapping, Sequence
from itertools import pairwise
from typing import Any, TypeAlias

import attrs
import numpy as np
from numpy.typing import ArrayLike, NDArray

from oracles.arrays import Floats, as_tuple
from sqlearn.analysis.names import (
    as_number,
    code_values,
    distinct_values,
    is_missing,
    listed,
    match_columns,
    name_key,
    spellings,
    value_key,
)
from sqlearn.learners.cell_model.layout import MAX_WEIGHTS

Columns: TypeAlias = Mapping[str, ArrayLike]

MOST_LEVELS = 200
LARGEST_VALUE = 1e100  # Variances square the values, and must not overflow.


@attrs.frozen
class Feature:
    """A number, or with ``levels`` a category, coded by its position. The first is the baseline."""

    name: str
    levels: tuple[str, ...] = attrs.field(default=(), converter=as_tuple)

    def __attrs_post_init__(self) -> None:
        if len({None, *map(value_key, self.levels)}) <= len(self.levels):
            raise ValueError(f"The levels of {self.name!r} must be distinct and not blank.")

    @property
    def level_edges(self) -> Floats:
        """Edges that give each level's code a cell of its own."""
        return np.arange(1.0, len(self.levels)) - 0.5

    def code(self, column: ArrayLike) -> Floats:
        """Floats, with NaN where the value is missing."""
        return self._code_levels(column) if self.levels else _code_numbers(self.name, column)

    def describe_cells(self, edges: Sequence[float]) -> list[str]:
        """A short name for each of the cells that these inner edges make."""
        if self.levels:
            cuts = [0, *np.ceil(edges).astype(int), len(self.levels)]
            return [", ".join(self.levels[low:high]) for low, high in pairwise(cuts)]
        if len(edges) == 0:
            return ["any"]
        digits = next(n for n in range(4, 18) if len({f"{e:.{n}g}" for e in edges}) == len(edges))
        ends = [f"{float(f'{edge:.{digits}g}'):.{max(digits, 9)}g}" for edge in edges]
        inner = [f"{low} to under {high}" for low, high in pairwise(ends)]
        return [f"under {ends[0]}", *inner, f"{ends[-1]} and over"]

    def _code_levels(self, column: ArrayLike) -> Floats:
        codes, strays = code_values(column, self.levels)
        if strays:
            raise ValueError(
                f"{self.name!r} has the level {listed(strays)}, which the reference lacks; its "
                f"levels there are {listed(self.levels)}. Correct the spelling, merge the level "
                "into another, or use a reference that includes it."
            )
        return codes


def _parse_numbers(name: str, column: ArrayLike) -> Floats | None:
    """None if some value is text that is no number."""
    values = np.asarray(column)
    if values.dtype.kind in "mMc":
        raise ValueError(
            f"{name!r} holds dates, times or complex numbers. "
            "Convert it to plain numbers, or leave it out."
        )
    if values.dtype.kind in "biuf":
        return values.astype(np.float64, copy=False)
    try:
        return np.fromiter((np.nan if is_missing(v) else float(v) for v in values), np.float64)
    except ValueError:
        return None
    except TypeError as error:
        raise TypeError(f"Convert {name!r} to numbers or text, or leave it out: {error}") from None


def _code_numbers(name: str, column: ArrayLike) -> Floats:
    numbers = _parse_numbers(name, column)
    if numbers is None:
        raise ValueError(
            f"{name!r} is a number in the reference, but here it holds {listed(words(column))}. "
            "Correct those values, or leave them empty if they are unknown."
        )
    if (excessive := np.abs(numbers) > LARGEST_VALUE).any():
        raise ValueError(
            f"{name!r} holds {numbers[excessive][0]}. Infinity and values beyond "
            f"{LARGEST_VALUE:g} cannot be fitted; correct them, or leave them empty if they are "
            "unknown."
        )
    return numbers


def words(column: ArrayLike) -> list[object]:
    """The distinct values that are neither numbers nor gaps."""
    values, _ = distinct_values(column)
    return [value for value in values if not is_missing(value) and as_number(value) is None]


def holds_text(column: NDArray[Any]) -> bool:
    return column.dtype.kind in "OUT" and bool(words(column))


def describe_features(
    columns: Columns, categorical: Iterable[str] = (), weights: Floats | None = None
) -> tuple[Feature, ...]:
    """A feature for each column: a category if it holds text or is named in ``categorical``."""
    _require_few_weights(len(columns))
    named = match_columns(list(categorical), columns, "the features")
    features = []
    for position, (name, column) in enumerate(columns.items()):
        if position in named:
            features.append(_category(name, column, weights))
        elif _parse_numbers(name, column) is None:
            _refuse_stray_text(name, column)
            features.append(_category(name, column, weights))
        else:
            features.append(Feature(name))
    _require_few_weights(sum(max(len(feature.levels) - 1, 1) for feature in features))
    return tuple(features)


def _require_few_weights(weights: int) -> None:
    if weights > MAX_WEIGHTS:
        raise ValueError(
            f"These features and their levels need at least {weights:,} weights, and the limit is "
            f"{MAX_WEIGHTS:,}. Leave out some features, or merge rare levels."
        )


def _refuse_stray_text(name: str, column: ArrayLike) -> None:
    """A "<5" among measurements must not turn each measurement into a level."""
    texts = words(column)
    numbers = {as_number(value) for value in distinct_values(column)[0]} - {None}
    if len(numbers) > len(set(map(name_key, texts))):
        raise ValueError(
            f"{name!r} holds numbers, but also {listed(texts)}. Leave unknown values empty, or "
            "declare the feature categorical."
        )


def _category(name: str, column: ArrayLike, weights: Floats | None) -> Feature:
    """The commonest level is the baseline, since contrasts against it are the most precise."""
    values, rows = distinct_values(column)
    found = spellings(values, np.bincount(rows, weights))
    if len(found) > MOST_LEVELS:
        raise ValueError(
            f"{name!r} has {len(found):,} different values, and a category may have at most "
            f"{MOST_LEVELS}. Leave it out if it is an identifier or free text, or merge its levels."
        )
    keys = sorted(found, key=lambda key: (as_number(key) or 0.0, key))
    baseline = max(keys, key=lambda key: found[key][1], default=None)
    keys.sort(key=lambda key: key != baseline)
    spelled = [key if as_number(key) is not None else str(found[key][0]) for key in keys]
    return Feature(name, tuple(spelled))


def code_columns(features: Sequence[Feature], columns: Columns) -> Floats:
    """One coded column for each feature, matched by name. Other columns are ignored."""
    given = list(columns.values())
    positions = match_columns([feature.name for feature in features], columns, "the data")
    coded = [f.code(given[position]) for f, position in zip(features, positions, strict=True)]
    return np.array(coded).T
