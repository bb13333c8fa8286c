"""From a printed label, such as "Body mass index, kg/m2", to a reference's column or level."""

import functools
import re
from collections.abc import Iterator, Sequence

import attrs
import numpy as np

from oracles.arrays import Floats
from sqlearn.data.choice import Roles, alike, text_columns
from sqlearn.data.features import Feature
from sqlearn.data.files.spelling import Notation
from sqlearn.data.names import distinct_values, is_missing, listed, spellings, value_key
from sqlearn.data.published.bands import typed_band
from sqlearn.data.published.table_one.figures import without_hints
from sqlearn.data.source import DataSource

_MOST_CODES, _MOST_SPELLINGS = 20, 1_000
_UNIT = (
    r"years?|yrs?|y|months?|mo|weeks?|wks?|days?|d|hours?|h|min|kg|g|mg|lbs?|cm|mm|m2?|ml|l|dl"
    r"|mm ?hg|bpm|[mµμun]mol|i?u|°?c|points?|score"
)
_UNITS = re.compile(
    rf"(?:[,(\[]| -| in) ?(?:{_UNIT}|[^,()\[\]]*\w ?/ ?\w[^,()\[\]]*)(?:[)\]]|$|(?=,))"
    rf"|_(?:{_UNIT})(?:_(?:{_UNIT}))?$|[,(]? ?\bper\b.*"
)
_FILLERS = {"status", "group", "groups", "category", "categories"}
_SYNONYMS = {"gender": "sex", "men": "male", "man": "male", "males": "male", "ex": "former"}
_SYNONYMS |= {"women": "female", "woman": "female", "females": "female"}
_YES, _NO = {"yes", "y", "true", "1", "present"}, {"no", "n", "false", "0", "absent"}
_SAME_LEVEL = [_YES, _NO, {"male", "m"}, {"female", "f"}]
_ROMAN = {"i": "1", "ii": "2", "iii": "3", "iv": "4", "v": "5"}
_SEXES = ("male", "female")
_UNKNOWN = re.compile(r"\(?(missing|unknown|not (reported|available)|n-?miss|none$|no data)\b.*")


@functools.lru_cache(maxsize=2**14)
def _words(text: str) -> tuple[str, ...]:
    """Signs count, since "ER+" is not "ER-", nor "<5" the same as ">5"."""
    words = re.findall(r"[^\W_]+|[<>≤≥+]|-$", text.lower())
    return tuple(
        _SYNONYMS.get(word, word) for word in words if word not in _FILLERS or not words[1:]
    )


def _bare(label: str) -> str:
    return _UNITS.sub("", without_hints(label)).strip(" ,")


def _same_stem(first: str, second: str) -> bool:
    stem = max(len(first) - 3, len(second) - 3, 4)
    return first[:stem] == second[:stem] or alike(first, second)


def is_unknown(label: str) -> bool:
    text = without_hints(label)
    return bool(text) and (is_missing(text) or bool(_UNKNOWN.fullmatch(text)))


@attrs.frozen(eq=False)
class ReferenceColumn:
    name: str
    shares: dict[str, float]
    """Of each level, or of each value if it has few."""
    values: Floats | None
    """Without gaps; None for a category."""

    @property
    def yes(self) -> str | None:
        """The level that a line with just this column's name counts."""
        keys = {str(value_key(level)): level for level in self.shares}
        if keys and keys.keys() <= _YES | _NO:
            return next((level for key, level in keys.items() if key in _YES), None)
        return None

    def level(self, label: str) -> str | None:
        """The level that a label spells, or the label itself if it is a band of numbers."""
        text = without_hints(label)
        for key in (value_key(label), value_key(text)):
            if same := [level for level in self.shares if value_key(level) == key]:
                return same[0]
        if self.yes is None and self.values is not None:
            code = text.removeprefix(self.name.lower()).strip()
            if (code := _ROMAN.get(code, code)) in self.shares:  # As in "Stage III".
                return code
            bands = (t for t in (text, re.sub(r" ?\(.*\)", "", text), _bare(label)))
            inside = re.findall(r"\((.*)\)", text)  # As in "Obese (≥30)".
            return next((t for t in (*bands, *inside) if typed_band(t, Notation())), None)
        words, own = _words(_bare(label) or label), _words(self.name)
        if self.yes and len(own) == len(words) == 1 and {*own, *words} <= {*_SEXES}:
            words = ("yes",) if own == words else ("no",)
        # "Current smoker" is the level "current" of "smoking".
        rest = tuple(word for word in words if not any(word[:4] == part[:4] for part in own))
        for said in map("".join, (words, rest)):
            keys = next((group for group in _SAME_LEVEL if said in group), {said} - {""})
            if len(same := [v for v in self.shares if "".join(_words(v)) in keys]) == 1:
                return same[0]
        return None


class Matcher:
    def __init__(self, reference: DataSource, roles: Roles) -> None:
        self._reference, self._roles = reference, roles
        self._names = attrs.evolve(roles, ignored=()).candidates(reference.names)
        self._texts = text_columns(reference, self._names, roles)
        self._columns: dict[str, ReferenceColumn] = {}
        self._by_key: dict[str, list[str]] = {}
        for name in self._names:
            keys = {"".join(_words(text)) for text in (name, _UNITS.sub("", name.lower()))}
            for key in keys - {""}:
                self._by_key.setdefault(key, []).append(name)
        self._load(self._texts)

    def column(self, name: str) -> ReferenceColumn:
        if name not in self._columns:
            self._load([name])
        return self._columns[name]

    def named(self, label: str) -> ReferenceColumn | None:
        """The column that a label names, with or without units, or by its initials."""
        bare = _bare(label)
        spelled = [label, without_hints(label), bare]
        if short := re.fullmatch(r"(.*) \((\w+)\)", bare):  # "Body mass index (BMI)".
            spelled += [short[1], short[2]] * (short[2][0] == bare[0] and len(_words(bare)) > 2)
        keys = ["".join(_words(text)) for text in spelled]
        if len(words := _words(bare)) > 2:
            keys.append("".join(word[0] for word in words))
        if len(words) > 1:  # "Systolic BP" and "systolic blood pressure" are both "sbp".
            keys += [words[0][0] + "bp"] * (words[1:] == ("bp",))
        if words == ("sex",):
            keys += _SEXES
        for key in keys:
            if names := self._by_key.get(key):
                exact = [name for name in names if "".join(_words(name)) == key] or names
                return self._only([self.column(name) for name in exact], label)
        return None

    def with_level(self, label: str) -> tuple[ReferenceColumn, str] | None:
        """A line that stands alone: "sex = f", "Age ≥65", "Male sex" or "Current smoker"."""
        text = without_hints(label)
        for split in re.finditer(r" ?[=:,(] ?| ?(?=[<>≤≥])| ", text):
            before, after = text[: split.start()], text[split.end() :].rstrip(")")
            for name, level in ((before, after), (after, before)):
                column = self.named(name) if name and level else None
                if column and (found := column.level(level)):
                    return column, found
        generic = "".join(_words(text)) in _YES | _NO | {"other", "none"} or not text[:1].isalpha()
        sexes = [name for key in _SEXES for name in self._by_key.get(key, ())]
        owners = [self.column(name) for name in dict.fromkeys([*self._texts, *sexes])]
        if generic or not (owners := [column for column in owners if column.level(label)]):
            return None
        column = self._only(owners, label)
        return column, str(column.level(label))

    def resembling(self, label: str, taken: Sequence[str]) -> Iterator[str]:
        """The unused columns that a label may mean, though it matches none."""
        words = _words(_bare(label))
        words += ("sex",) * bool({*words} & {*_SEXES})
        for name in self._roles.candidates(self._names):
            own = _words(_UNITS.sub("", name.lower()))
            stems = own and all(any(_same_stem(part, word) for word in words) for part in own)
            if name not in taken and words and (stems or alike("".join(own), "".join(words))):
                yield name

    def _only(self, columns: Sequence[ReferenceColumn], label: str) -> ReferenceColumn:
        wanted = [column for column in columns if self._roles.candidates([column.name])]
        if len(wanted) > 1:
            raise ValueError(
                f"{label!r} could belong to any of {listed(c.name for c in wanted)} in the "
                "reference. Write the column's name, as in 'sex = male'"
            )
        return (wanted or columns)[0]

    def _load(self, names: Sequence[str]) -> None:
        texts = [name for name in names if name in self._texts]
        numbers = [name for name in names if name not in texts]
        for name, cells in (self._reference.whole(numbers, texts) if names else {}).items():
            values = None if name in texts else Feature(name).code(cells)
            if values is not None:
                cells = values = values[~np.isnan(values)]
            distinct, rows = distinct_values(cells)
            few = len(distinct) <= (_MOST_SPELLINGS if values is None else _MOST_CODES)
            found = spellings(distinct, np.bincount(rows)) if few and distinct else {}
            total = sum(count for _, count in found.values())
            shares = {(v if isinstance(v, str) else k): n / total for k, (v, n) in found.items()}
            self._columns[name] = ReferenceColumn(name, shares, values)
