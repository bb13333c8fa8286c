"""Named features, and the coding of their values as numbers."""

from collections.abc import Iterable, Mapping, Sequence
from itertools import pairwise
from typing import Any, TypeAlias

import attrs
import numpy as np
from numpy.typing import ArrayLike

from oracles.arrays import Bools, Floats, as_tuple
from sqlearn.cells.layout import MAX_WEIGHTS
from sqlearn.data.codes import NO_CODES, Codes, Declarations, Ends, likely_codes
from sqlearn.data.names import (
    as_number,
    code_values,
    distinct_values,
    is_missing,
    listed,
    match_columns,
    name_key,
    number_text,
    spellings,
    value_key,
)
from sqlearn.data.precision import as_written

Columns: TypeAlias = Mapping[str, ArrayLike]

MOST_LEVELS = 200
LARGEST_VALUE = 1e100  # Variances square the values, and must not overflow.


@attrs.frozen
class Feature:
    """A number, or with ``levels`` a category, coded by its position. The first is the baseline."""

    name: str
    levels: tuple[str, ...] = attrs.field(default=(), converter=as_tuple)
    codes: Codes = Codes()
    span: tuple[float, float] | None = attrs.field(default=None, eq=False)
    """A number beyond this is far from all of the reference's. None if that is not known."""

    def __attrs_post_init__(self) -> None:
        if len({None, *map(value_key, self.levels)}) <= len(self.levels):
            raise ValueError(f"The levels of {self.name!r} must be distinct and not blank.")

    @property
    def width(self) -> int:
        """Its weights in a linear rule: one for a number, or for each level but the baseline."""
        return max(len(self.levels) - 1, 1)

    @property
    def level_edges(self) -> Floats:
        """Edges that give each level's code a cell of its own."""
        return np.arange(1.0, len(self.levels)) - 0.5

    def code(self, column: ArrayLike) -> Floats:
        """Floats, with NaN where the value is missing."""
        column = self.codes.apply(column)
        return self._code_levels(column) if self.levels else _code_numbers(self.name, column)

    def is_far(self, values: Floats) -> Bools:
        """Which values lie far outside the reference's, and were not declared to be real."""
        low, high = self.span or (-np.inf, np.inf)
        far = (values < low) | (values > high)
        return far & ~np.isin(values, self._real_values()) if far.any() else far

    def refuse_codes(self, ends: Ends, where: str) -> None:
        """Raise ValueError if a column of numbers with these ends seems to hold a code."""
        if self.span and not self.is_far(np.array(list(ends))).any():
            return
        real = self._real_values()
        found = likely_codes({value: rows for value, rows in ends.items() if value not in real})
        if codes := [code for code in found if not self.span or self.is_far(np.array(code))]:
            seen = " and ".join(f"{number_text(code)} in {ends[code]:,.0f} rows" for code in codes)
            first = number_text(codes[0])
            raise ValueError(
                f"In {where}, {self.name!r} is {seen}, far outside its other values, as a code "
                f"for a missing value would be. If it is one, add --missing {first} "
                f"(missing=[{first}] in Python), or --missing {f'{self.name}={first}'!r} for this "
                f"column alone. If it is a real value, add --not-missing {first} "
                f"(not_missing=[{first}])."
            )

    def _real_values(self) -> list[float]:
        return [n for value in self.codes.not_missing if (n := as_number(value)) is not None]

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


def _as_float(value: Any) -> float:
    if is_missing(value):
        return np.nan
    if isinstance(value, str) and "_" in value:
        raise ValueError(f"{value!r} is no number, though Python would read it as one.")
    return float(str(value) if isinstance(value, np.floating) else value)


def _code_numbers(name: str, column: ArrayLike) -> Floats:
    if (values := np.asarray(column)).dtype.kind in "mMc":
        raise ValueError(
            f"{name!r} holds dates, times or complex numbers. "
            "Convert it to plain numbers, or leave it out."
        )
    try:
        plain = values.dtype.kind in "biuf"
        numbers = as_written(values) if plain else np.fromiter(map(_as_float, values), np.float64)
    except TypeError as error:
        raise TypeError(f"Convert {name!r} to numbers or text, or leave it out: {error}") from None
    except ValueError:
        raise ValueError(
            f"{name!r} is a number in the reference, but here it holds {listed(words(values))}. "
            "Correct those values, or leave them empty if they are unknown."
        ) from None
    if (excessive := (numbers > LARGEST_VALUE) | (numbers < -LARGEST_VALUE)).any():
        raise ValueError(
            f"{name!r} holds {numbers[excessive][0]}. Infinity and values beyond "
            f"{LARGEST_VALUE:g} cannot be fitted; correct them, or leave them empty if they are "
            "unknown."
        )
    return numbers


def words(column: ArrayLike) -> list[Any]:
    """The distinct texts that are neither numbers nor gaps."""
    if (values := np.asarray(column, getattr(column, "dtype", object))).dtype.kind not in "OUT":
        return []
    texts = dict.fromkeys(value for value in values.tolist() if isinstance(value, str | bytes))
    return [text for text in texts if not is_missing(text) and as_number(text) is None]


def holds_levels(column: ArrayLike) -> bool:
    """A "<5" among measurements must not turn each measurement into a level."""
    if not (texts := set(map(name_key, words(column)))):
        return False
    return len({as_number(value) for value in distinct_values(column)[0]} - {None}) <= len(texts)


def describe_features(
    columns: Columns,
    categorical: Iterable[str] = (),
    weights: Floats | None = None,
    codes: Declarations = NO_CODES,
) -> tuple[Feature, ...]:
    """A feature for each column: a category if it holds text or is named in ``categorical``."""
    require_few_weights(len(columns))
    named = match_columns(list(categorical), columns, "the features")
    features = []
    for position, (name, column) in enumerate(columns.items()):
        column = (own := codes.for_column(name)).apply(column)
        levels: tuple[str, ...] = ()
        if position in named or holds_levels(column):
            levels = _levels(name, column, weights)
        elif texts := words(column):
            raise ValueError(
                f"{name!r} holds numbers, but also {listed(texts)}. Leave unknown values empty, or "
                "declare the feature categorical."
            )
        features.append(Feature(name, levels, own))
    require_few_weights(sum(feature.width for feature in features))
    return tuple(features)


def require_few_weights(weights: int) -> None:
    if weights > MAX_WEIGHTS:
        raise ValueError(
            f"These features and their levels need at least {weights:,} weights, and the limit is "
            f"{MAX_WEIGHTS:,}. Leave out some features, or merge rare levels."
        )


def _levels(name: str, column: ArrayLike, weights: Floats | None) -> tuple[str, ...]:
    """The commonest level is the baseline, since contrasts against it are the most precise."""
    values, rows = distinct_values(column)
    found = spellings(values, np.bincount(rows, weights))
    if len(found) > MOST_LEVELS:
        slips = [key for key in found if as_number(key) is None]
        if 0 < len(slips) < len(found):
            raise ValueError(
                f"{name!r} holds numbers, but also {listed(slips)}, and has too many values for "
                "a category. Correct those, or leave unknown values empty."
            )
        raise ValueError(
            f"{name!r} has {len(found):,} different values, and a category may have at most "
            f"{MOST_LEVELS}. Leave it out if it is an identifier or free text, or merge its levels."
        )
    keys = sorted(found, key=lambda key: (as_number(key) or 0.0, key))
    baseline = max(keys, key=lambda key: found[key][1], default=None)
    keys.sort(key=lambda key: key != baseline)
    return tuple(key if as_number(key) is not None else str(found[key][0]) for key in keys)


def code_columns(features: Sequence[Feature], columns: Columns) -> Floats:
    """One coded column for each feature, matched by name. Other columns are ignored."""
    given = list(columns.values())
    positions = match_columns([feature.name for feature in features], columns, "the data")
    coded = [f.code(given[position]) for f, position in zip(features, positions, strict=True)]
    return np.array(coded).T
