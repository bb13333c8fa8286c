"""Which columns are features, and what is said about the others."""

import datetime as dt
import difflib
import re
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from typing import Any

import attrs
import numpy as np
from numpy.typing import NDArray

from sqlearn.data.codes import NO_CODES, Declarations
from sqlearn.data.features import MOST_LEVELS, require_few_weights, words
from sqlearn.data.names import as_number, is_missing, listed, name_key
from sqlearn.data.notes import Diagnostic, left_out
from sqlearn.data.source import Chunk, DataSource

_IDENTIFIER = re.compile(
    r"(?i:(.*[ _.-])?(id|uuid|date|datetime|timestamp)|index|row|rowid|unnamed: \d+)|.*[a-z]I[Dd]"
)
_MOMENT = re.compile(
    r"\d{4}-\d\d-\d\d([ T]\d\d:\d\d.*)?|\d{4}/\d\d?/\d\d?( \d\d?:\d\d.*)?"
    r"|\d\d?([./-])(\d\d?|[A-Za-z]{3})\3(\d\d|\d{4})(,? \d\d?:\d\d.*)?|\d\d:\d\d:\d\d.*"
)
_TIME_NAME = re.compile(r"(?i).*(time|date|epoch|stamp|created|updated).*|(.*[ _.])?(ts|t|at)")
_EPOCH_SECONDS = (6e8, 4e9)  # From 1989 to 2096.
_EXPECTED_TIES = 12  # Values drawn at random would then all differ with a chance under 1e-5.
_LEAST_TO_JUDGE = 50  # Fewer values can be all different, or consecutive, by chance.
_MOST_COMPARED = 100


@attrs.frozen(kw_only=True)
class Roles:
    """What the user says about columns."""

    label: str | None = None
    positive: object = None
    weight: str | None = None
    """The reference's survey weights."""
    frequency: str | None = None
    """The data's column that says how many rows each line stands for."""
    categorical: tuple[str, ...] = ()
    typed: tuple[str, ...] = ()
    """Categorical by their type in a frame, which identifiers may have too."""
    modelled: tuple[str, ...] = ()
    """Named as banded, smooth or matched."""
    ignored: tuple[str, ...] = ()
    codes: Declarations = NO_CODES

    @property
    def wanted(self) -> tuple[str, ...]:
        """Named by some option as a feature, and so never taken for an identifier."""
        return (*self.categorical, *self.modelled)

    @property
    def named(self) -> tuple[str, ...]:
        """The columns that options name, each of which must exist."""
        return (*self.wanted, *self.ignored, *self.codes.by_column)

    def candidates(self, names: Iterable[str]) -> list[str]:
        others = filter(None, (self.label, self.weight, self.frequency, *self.ignored))
        taken = set(map(name_key, others))
        return [name for name in names if name_key(name) not in taken]


def common_columns(
    data: Sequence[str], reference: Sequence[str], roles: Roles
) -> tuple[list[str], list[Diagnostic]]:
    """The columns on both sides that no option sets aside, and notes on those on one side."""
    require_known(roles.named, without([*data, *reference], ()))
    data, reference = roles.candidates(data), roles.candidates(reference)
    data_only, reference_only = without(data, reference), without(reference, data)
    if not (shared := among(reference, data)) and data != reference:
        raise ValueError(
            f"The data and the reference share no feature: the data have {listed(data)}, and "
            f"the reference has {listed(reference)}. Give each feature the same name in both."
        )
    _refuse_misspellings(data_only, reference_only, shared)
    require_few_weights(len(shared))
    return shared, [
        *left_out(data_only, "since the reference lacks them"),
        *left_out(reference_only, "since the data never show them", warn=False),
    ]


def text_columns(source: DataSource, names: Sequence[str], roles: Roles) -> list[str]:
    named = among(names, (*roles.categorical, *roles.typed))
    return among(names, [*named, *source.text_columns(without(names, named))])


def read_features(
    names: Sequence[str],
    texts: Collection[str],
    roles: Roles,
    source: DataSource,
    *,
    sparse: bool = False,
) -> Iterator[Chunk]:
    """Those of ``names`` that the source has, some as ``texts``, with its label and frequency."""
    here, frequency = list(filter(source.has, names)), filter(None, [roles.frequency])
    numbers = [*(name for name in here if name not in texts), *frequency]
    return source.chunks(numbers, [n for n in here if n in texts], roles.label, sparse=sparse)


def choose_features(
    sources: Sequence[DataSource], names: Sequence[str], roles: Roles
) -> tuple[list[str], list[str], list[Diagnostic]]:
    """The ``names`` that are no identifiers, those of them that hold text, and a note.

    Each column is judged by the first rows of the first source that has it.
    """
    texts, identifiers, unjudged = list[str](), list[str](), list(names)
    for source in sources:
        here = among(unjudged, source.names)
        texts += text_columns(source, here, roles)
        if here and source.named:
            for chunk in read_features(here, texts, Roles(label=roles.label), source):
                identifiers += find_identifiers({n: chunk.values(n) for n in here}, roles.wanted)
                unjudged = without(unjudged, here)
                break
    if not (features := [name for name in names if name not in identifiers]):
        only = f", only the identifiers {listed(names)}" if names else ""
        raise ValueError(f"There is no feature{only}. Add one.")
    return features, among(features, texts), left_out(identifiers, "as identifiers or free text")


def without(names: Iterable[str], others: Iterable[str]) -> list[str]:
    """Each name once, in order, but for those that match one of ``others``."""
    taken = set(map(name_key, others))
    firsts: dict[str, str] = {}
    for name in names:
        firsts.setdefault(name_key(name), name)
    return [name for key, name in firsts.items() if key not in taken]


def among(names: Iterable[str], others: Iterable[str]) -> list[str]:
    keys = set(map(name_key, others))
    return [name for name in names if name_key(name) in keys]


def find_identifiers(columns: Mapping[str, NDArray[Any]], wanted: Iterable[str]) -> list[str]:
    """Columns that name a row and do not describe it: ids, row numbers, dates, free text."""
    return [
        name
        for name in without(columns, wanted)
        if _IDENTIFIER.fullmatch(name) or _tells_rows_apart(name, columns[name])
    ]


def _tells_rows_apart(name: str, values: NDArray[Any]) -> bool:
    if values.dtype.kind in "iuf":
        numbers = values[~np.isnan(values)]
        return len(numbers) >= _LEAST_TO_JUDGE and (
            _number_rows(numbers) or _is_clock(name, numbers)
        )
    if values.dtype == object and any(
        issubclass(t, dt.date | dt.time) for t in set(map(type, values))
    ):
        return True
    texts = words(values)
    distinct = len(set(map(name_key, texts)))
    if distinct >= _LEAST_TO_JUDGE and _holds_measurements(values):
        return False
    return (
        distinct > MOST_LEVELS
        or (distinct > 0 and all(_MOMENT.fullmatch(str(text).strip()) for text in texts))
        or (distinct >= _LEAST_TO_JUDGE and distinct == sum(not is_missing(v) for v in values))
    )


def _holds_measurements(values: NDArray[Any]) -> bool:
    """Fractions among the words, as with "<0.3" or "0.27-", show a number that needs correcting."""
    fractions = sum(bool((as_number(value) or 0) % 1) for value in values[:_MOST_COMPARED])
    return 10 * fractions >= min(len(values), _MOST_COMPARED)


def _number_rows(numbers: NDArray[Any]) -> bool:
    """Whole numbers packed too closely to be all different by chance, in whatever order."""
    if (numbers[:_LEAST_TO_JUDGE] != np.rint(numbers[:_LEAST_TO_JUDGE])).any():
        return False
    ordered = np.sort(numbers).astype(np.float64)
    packed = 2 * _EXPECTED_TIES * (ordered[-1] - ordered[0]) <= len(ordered) ** 2
    return bool(packed and (np.diff(ordered) >= 1).all())


def _is_clock(name: str, numbers: NDArray[Any]) -> bool:
    """Seconds since 1970, or thousandths and so on, that are named as times or rise row by row."""
    earliest, latest = _EPOCH_SECONDS
    for unit in (1, 1e3, 1e6, 1e9):
        if earliest * unit < float(numbers[0]) < latest * unit:
            within = earliest * unit < numbers.min() < numbers.max() < latest * unit
            return bool(within and (_TIME_NAME.fullmatch(name) or (np.diff(numbers) >= 0).all()))
    return False


def _refuse_misspellings(
    data_only: Sequence[str], reference_only: Sequence[str], shared: Sequence[str]
) -> None:
    """A name that is nearly one of the reference's is probably that feature misspelled."""
    unmatched = [_letters(name) for name in reference_only[:_MOST_COMPARED]]
    spelled = {_letters(name): name for name in (*shared, *reference_only)}
    for name in data_only[:_MOST_COMPARED]:
        letters = _letters(name)
        close = [letters] if letters in spelled else [o for o in unmatched if alike(letters, o)]
        if close and not _IDENTIFIER.fullmatch(name):
            raise ValueError(
                f"The data have {name!r}, which the reference lacks, but it has "
                f"{spelled[close[0]]!r}. If they are one feature, give them one name. "
                f"If not, drop the column, or on the command line add --ignore {name!r}."
            )


def _letters(name: str) -> str:
    return "".join(filter(str.isalnum, name_key(name))) or name


def alike(first: str, second: str) -> bool:
    short, long = sorted((first[:60], second[:60]), key=len)
    abbreviated = len(short) >= 3 and long.startswith(short)
    return abbreviated or difflib.SequenceMatcher(None, short, long).ratio() >= 0.8


def require_known(named: Iterable[str], names: Sequence[str]) -> None:
    if unknown := without(named, names):
        raise ValueError(
            f"An option names {listed(unknown)}, but the columns are {listed(names)}. "
            "Correct the name."
        )
