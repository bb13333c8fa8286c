"""The outcome that a scenario expects, and whether it held."""

import math
from collections.abc import Mapping, Sequence
from typing import Any

import attrs
import numpy as np

from sqlearn.experiments.names import suggestion
from sqlearn.experiments.rows import Row, grouped, is_number, selected

_STATISTICS: dict[str, Any] = {"mean": np.mean, "median": np.median, "min": np.min, "max": np.max}


@attrs.frozen
class Verdict:
    claim: str
    held: bool
    found: str


@attrs.frozen(kw_only=True)
class Expectation:
    """A limit on one column, which must hold for each setting that ``where`` selects.

    By default it limits the mean over a setting's trials. With ``share``, that part of the
    trials must each keep to it. ``statistic="slope"`` limits the slope of the log mean on the
    log of the column ``against``. Failed trials always count against it.
    """

    column: str
    at_least: float | None = None
    at_most: float | None = None
    equals: str | bool | float | None = None
    statistic: str = "mean"
    against: str | None = None
    share: float | None = None
    where: Mapping[str, Any] = attrs.field(factory=dict)
    table: str = "trials"

    def __attrs_post_init__(self) -> None:
        for key in ("at_least", "at_most", "share"):
            if (value := getattr(self, key)) is not None and not is_number(value):
                raise ValueError(f"{key}={value!r} must be a number.")
        for key in ("column", "statistic", "against", "table"):
            if not isinstance(value := getattr(self, key), str | None):
                raise ValueError(f"{key}={value!r} must be a name in quotes.")
        if self.at_least is None and self.at_most is None and self.equals is None:
            raise ValueError("give at_least, at_most or equals; otherwise it cannot fail.")
        if self.statistic not in (known := [*_STATISTICS, "slope"]):
            raise ValueError(f"statistic={self.statistic!r}? {suggestion(self.statistic, known)}")
        if (self.statistic == "slope") != (self.against is not None):
            raise ValueError('statistic = "slope" and against = "COLUMN" go together.')
        if self.share is not None and not (0 < self.share <= 1 and self.statistic == "mean"):
            raise ValueError(f"share={self.share} must lie in (0, 1], and takes no statistic.")
        if not isinstance(self.where, Mapping):
            raise ValueError(f"where={self.where!r} must be a table of columns and values.")

    @property
    def claim(self) -> str:
        limits = {">=": self.at_least, "<=": self.at_most, "=": self.equals}
        bounds = " and ".join(f"{sign} {v}" for sign, v in limits.items() if v is not None)
        if self._share is not None:
            text = f"{self.column} {bounds} in {self._share:.0%} of {self.table}"
        elif self.against:
            text = f"log-log slope of {self.column} on {self.against} {bounds}"
        else:
            text = f"{self.statistic + ' ' if self.table == 'trials' else ''}{self.column} {bounds}"
        return text + "".join(f", {key} = {value}" for key, value in self.where.items())

    def judge(self, tables: Mapping[str, Sequence[Row]], labels: Sequence[str]) -> Verdict:
        if self.table not in tables:
            raise ValueError(f"table={self.table!r} is unknown. {suggestion(self.table, tables)}")
        if not tables[self.table]:
            return Verdict(self.claim, False, "no results")
        rows = list(selected(tables[self.table], self.where))
        failed = sum(bool(row.get("failure")) for row in rows)
        if failed == len(rows) or (failed and self._share is None):
            return Verdict(self.claim, False, f"{failed} of {len(rows)} trials failed")
        known = {column for row in rows for column in row}
        for column in {self.column, self.against or self.column} - known:
            raise ValueError(f"there is no column {column!r}. {suggestion(column, known)}")
        if self.table == "trials" or self.against:
            groups = list(grouped(rows, [c for c in labels if c != self.against]).values())
        else:
            groups = [rows] if self.share else [[row] for row in rows]
        if self._share is not None:
            worst = min(np.mean([self._keeps(row.get(self.column)) for row in g]) for g in groups)
            return Verdict(self.claim, bool(worst >= self._share - 1e-12), f"{worst:.0%}")
        values = [self._statistic(group) for group in groups]
        low, high = f"{np.min(values):.4g}", f"{np.max(values):.4g}"
        found = low if low == high else f"{low} to {high}"
        return Verdict(self.claim, all(map(self._keeps, values)), found)

    @property
    def _share(self) -> float | None:
        return 1.0 if self.share is None and self.equals is not None else self.share

    def _keeps(self, value: Any) -> bool:
        above = self.at_least is None or (is_number(value) and value >= self.at_least)
        below = self.at_most is None or (is_number(value) and value <= self.at_most)
        return bool(above and below and (self.equals is None or value == self.equals))

    def _statistic(self, rows: Sequence[Row]) -> float:
        """NaN, which keeps to no limit, where a value is missing."""
        if not all(is_number(row.get(c)) for row in rows for c in (self.column, self.against) if c):
            return math.nan
        with np.errstate(all="ignore"):
            if self.against is None:
                return float(_STATISTICS[self.statistic]([float(r[self.column]) for r in rows]))
            groups = grouped(rows, [self.against])
            x = np.log([float(key) for (key,) in groups])
            y = np.log([np.mean([float(r[self.column]) for r in g]) for g in groups.values()])
            return float((x - x.mean()) @ y / np.sum((x - x.mean()) ** 2))
