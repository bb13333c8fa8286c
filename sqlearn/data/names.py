"""When two names, levels or labels are the same: letter case and stray spaces do not count."""

import math
import unicodedata
from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from oracles.arrays import Floats, Ints

MOST_LISTED = 8
MISSING_TEXT = frozenset(
    {"", "na", "n/a", "n.a.", "#n/a", "<na>", "nan", "null", r"\n", "?", "."}
    | {"missing", "unknown", "not known", "not recorded", "not stated"}
)
_SAME_TRUTH: dict[str | None, str | None] = {"true": "1", "false": "0", "1": "true", "0": "false"}


def name_key(name: object) -> str:
    return " ".join(unicodedata.normalize("NFC", str(name)).casefold().split())


def is_missing(value: Any) -> bool:
    """None, NaN, text that spells a gap, or pandas' NA, which compares to itself as NA."""
    if isinstance(value, str):
        return value.strip().lower() in MISSING_TEXT
    same = value == value
    return value is None or not isinstance(same, bool | np.bool_) or not same


def as_number(value: object) -> float | None:
    """The finite number that a value is or spells, if any."""
    if "_" in (text := str(value)):  # Python would take 1_2 for 12.
        return None
    try:
        number = float(text)
    except ValueError:
        return None
    return number if math.isfinite(number) else None


def value_key(value: object) -> str | None:
    """What a level or label is matched by: 1, 1.0 and " 1" agree. None if it is missing."""
    if is_missing(value):
        return None
    number = as_number(value)
    is_exact = number is not None and abs(number) < 2**53
    return number_text(number or 0.0) if is_exact else name_key(value)


def number_text(number: float) -> str:
    """The shortest text that reads back as the number, with no ".0"."""
    return repr(number + 0.0).removesuffix(".0")


def distinct_values(column: ArrayLike) -> tuple[list[Any], Ints]:
    """A column's distinct values as Python objects, and each row's position among them."""
    values = column if isinstance(column, np.ndarray) else np.asarray(column, dtype=object)
    if values.dtype.kind in "biuf":
        bits = values.dtype.kind in "iu" and values.size and (values.min(), values.max()) == (0, 1)
        unique = np.arange(2) if bits else np.unique(values)
        if len(unique) == 2 and unique[1] == unique[1]:  # Labels, mostly: no need to search.
            return unique.tolist(), (values == unique[1]).astype(np.int64)
        return unique.tolist(), np.searchsorted(unique, values)
    cells = values.tolist()
    positions = {value: position for position, value in enumerate(dict.fromkeys(cells))}
    plain = [value.item() if isinstance(value, np.generic) else value for value in positions]
    return plain, np.fromiter(map(positions.__getitem__, cells), np.int64, len(cells))


def code_values(column: ArrayLike, known: Sequence[object]) -> tuple[Floats, list[Any]]:
    """Each value's position in ``known``, NaN if it is missing, and the values that are neither."""
    codes = {value_key(value): float(code) for code, value in enumerate(known)} | {None: np.nan}
    # A column of True and False turns into 1 and 0 as soon as it has a gap.
    codes = {_SAME_TRUTH[key]: code for key, code in codes.items() if key in _SAME_TRUTH} | codes
    values, rows = distinct_values(column)
    keys = [value_key(value) for value in values]
    strays = [value for value, key in zip(values, keys, strict=True) if key not in codes]
    return np.array([codes.get(key, np.nan) for key in keys], dtype=np.float64)[rows], strays


def spellings(values: Sequence[Any], counts: ArrayLike) -> dict[str, tuple[Any, float]]:
    """For each key, its commonest spelling and its total count. Missing values have no key."""
    found: dict[str, tuple[Any, float]] = {}
    tallied = zip(values, np.asarray(counts).tolist(), strict=True)
    for value, count in sorted(tallied, key=lambda pair: (-pair[1], str(pair[0]))):
        if (key := value_key(value)) is not None:
            spelling, total = found.get(key, (value, 0))
            found[key] = (
                spelling.strip() if isinstance(spelling, str) else spelling,
                total + count,
            )
    return found


def listed(values: Iterable[object]) -> str:
    """A few values for a message."""
    quoted = [repr(value) for value in values]
    more = f" and {len(quoted) - MOST_LISTED:,} more" if len(quoted) > MOST_LISTED else ""
    return ", ".join(quoted[:MOST_LISTED]) + more if quoted else "none"


def match_columns(
    wanted: Sequence[object], available: Iterable[object], where: str = "the reference"
) -> list[int]:
    """The position of each wanted name. An exact match beats one that ignores case and spaces."""
    names = [str(name) for name in available]
    if list(wanted) == names and len(set(names)) == len(names):
        return list(range(len(names)))
    similar: dict[str, list[int]] = {}
    for position, name in enumerate(names):
        similar.setdefault(name_key(name), []).append(position)
    matches = {}
    for name in map(str, wanted):
        close = similar.get(name_key(name), [])
        matches[name] = [position for position in close if names[position] == name] or close
        if len(matches[name]) > 1:
            raise ValueError(
                f"{name!r} matches more than one column in {where}: "
                f"{listed(names[position] for position in matches[name])}. Rename or drop one."
            )
    if absent := [name for name, positions in matches.items() if not positions]:
        raise ValueError(
            f"There is no column {listed(absent)} in {where}, only {listed(names)}. "
            "Correct the name or add the column."
        )
    return [matches[str(name)][0] for name in wanted]
