"""Which columns are features, and what is said about the others."""

import difflib
import re
from collections.abc import Iterable, Sequence

import attrs
import numpy as np

from sqlearn.analysis.features import MOST_LEVELS
from sqlearn.analysis.findings import Diagnostic
from sqlearn.analysis.names import listed, name_key
from sqlearn.tables.arrays import Columns
from sqlearn.tables.spelling import tidy

_IDENTIFIER = re.compile(
    r"(?i:(.*[ _.-])?(id|uuid|date|datetime|timestamp)|index|row|rowid)|.*[a-z]I[Dd]"
)
_LEAST_TO_JUDGE = 50  # Fewer values can be all different, or consecutive, by chance.
_MOST_COMPARED = 100


@attrs.frozen(kw_only=True)
class Roles:
    """What the command line says about columns."""

    label: str | None = None
    positive: str | None = None
    weight: str | None = None
    categorical: tuple[str, ...] = ()
    modelled: tuple[str, ...] = ()
    """Named by --banded or --matched."""
    ignored: tuple[str, ...] = ()

    @property
    def wanted(self) -> tuple[str, ...]:
        """Named by some option as a feature, and so never taken for an identifier."""
        return (*self.categorical, *self.modelled)

    def candidates(self, names: Iterable[str]) -> list[str]:
        return without(names, [n for n in (self.label, self.weight, *self.ignored) if n])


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


def left_out(names: Sequence[str], reason: str) -> list[Diagnostic]:
    """Every name is spelled out, however many there are."""
    message = f"Left out, {reason}: {', '.join(map(repr, names))}."
    return [Diagnostic("left out", tuple(names), message)] if names else []


def find_identifiers(columns: Columns, roles: Roles) -> list[str]:
    """Columns that name a row and do not describe it: ids, row numbers, dates, free text."""
    return [
        name
        for name in without(columns, roles.wanted)
        if _IDENTIFIER.fullmatch(name) or _tells_rows_apart(columns[name])
    ]


def _tells_rows_apart(values: np.ndarray) -> bool:
    if values.dtype == object:
        filled = [value for value in values.tolist() if value is not None]
        distinct = len(set(map(name_key, set(filled))))
        return distinct > MOST_LEVELS or distinct == len(filled) >= _LEAST_TO_JUDGE
    return len(values) >= _LEAST_TO_JUDGE and values[0] in (0, 1) and (np.diff(values) == 1).all()


def refuse_misspellings(
    data_only: Sequence[str], reference_only: Sequence[str], shared: Sequence[str]
) -> None:
    """A name that is nearly one of the reference's is probably that feature misspelled."""
    unmatched = [_letters(name) for name in reference_only[:_MOST_COMPARED]]
    spelled = {_letters(name): name for name in (*shared, *reference_only)}
    for name in data_only[:_MOST_COMPARED]:
        letters = _letters(name)
        close = [letters] if letters in spelled else [o for o in unmatched if _alike(letters, o)]
        if close and not _IDENTIFIER.fullmatch(name):
            raise ValueError(
                f"The data have {name!r}, which the reference lacks, but it has "
                f"{spelled[close[0]]!r}. If they are one feature, give them one name. "
                f"If not, add --ignore {name!r}."
            )


def _letters(name: str) -> str:
    return "".join(filter(str.isalnum, tidy(name))) or name


def _alike(first: str, second: str) -> bool:
    short, long = sorted((first[:60], second[:60]), key=len)
    abbreviated = len(short) >= 3 and long.startswith(short)
    return abbreviated or difflib.SequenceMatcher(None, short, long).ratio() >= 0.8


def require_known(named: Iterable[str], names: Sequence[str]) -> None:
    if unknown := without(named, names):
        raise ValueError(
            f"An option names {listed(unknown)}, but the columns are {listed(names)}. "
            "Correct the name."
        )
