"""Sums of expressions at each value of some keys, in as few statements as will hold them."""

import itertools
from collections.abc import Callable, Sequence
from typing import Any, TypeAlias

import attrs
import numpy as np

from oracles.arrays import Floats, slices
from oracles.backends.database.graph import Node, Scalar
from oracles.backends.database.statements import MOST_COLUMNS, Layers, SqlDialect, aggregated

_MOST_KEYS = 100

Totals: TypeAlias = dict[Scalar, dict[int, dict[Scalar, float]]]
"""By key, by the key's value, and by summand."""


@attrs.frozen
class RowSource:
    """A SELECT of rows, and how to ``run`` a statement on it that has so many groupings."""

    dialect: SqlDialect
    select: str
    run: Callable[[str, int], list[tuple[Any, ...]]]

    def totals(self, keys: Sequence[Scalar], summands: Sequence[Scalar]) -> Totals:
        totals: Totals = {key: {} for key in keys}
        varying = [key for key in totals if isinstance(key, Node)]
        constant = [key for key in totals if not isinstance(key, Node)]
        distinct = list(dict.fromkeys(summands))
        for chunk in (distinct[part] for part in slices(len(distinct), MOST_COLUMNS - _MOST_KEYS)):
            found: list[tuple[Scalar, float, Floats]] = []
            for group in (varying[part] for part in slices(len(varying), _MOST_KEYS)):
                table = self._table(group, chunk)
                levels, sums = table[:, : len(group)], table[:, len(group) :]
                # In each line, the keys of the other groupings are NULL.
                for line, place in np.argwhere(~np.isnan(levels)).tolist():
                    found.append((group[place], levels[line, place], sums[line]))
            if constant:
                found += zip(constant, constant, itertools.repeat(self._table([], chunk)[0]))
            for key, level, values in found:
                totals[key].setdefault(int(level), {}).update(zip(chunk, values, strict=True))
        return totals

    def _table(self, keys: Sequence[Node], summands: Sequence[Scalar]) -> Floats:
        layers = Layers(self.dialect, summands, keys)
        names = [layers.sql(key) for key in keys]
        sums = ("COUNT(*)" if each == 1.0 else f"SUM({layers.sql(each)})" for each in summands)
        grouping = f"GROUPING SETS ({', '.join(names)})" if keys else ""
        sql = aggregated([*names, *sums], layers.over(self.select), grouping)
        return np.array([row[2:] for row in self.run(sql, len(keys) or 1)], dtype=np.float64)
