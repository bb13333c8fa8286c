"""Consecutive rows of a file, by column."""

from collections.abc import Callable
from typing import Any

import attrs
import numpy as np
from numpy.typing import NDArray

from oracles.arrays import Bools, Floats, Ints
from sqlearn.data.names import is_missing
from sqlearn.data.tally import Shown


@attrs.frozen(eq=False)
class Texts:
    """A column of text as its distinct cells, and each row's position among them."""

    cells: list[str]
    codes: Ints

    def distinct(self) -> list[str | None]:
        """The cells, with None for each spelling of a gap."""
        return [None if is_missing(cell) else cell for cell in self.cells]

    def values(self) -> NDArray[np.object_]:
        return np.array(self.distinct(), dtype=object)[self.codes]

    def filled(self) -> Bools:
        return np.array([not is_missing(cell) for cell in self.cells], dtype=bool)[self.codes]

    def typed(self) -> list[str]:
        """Each row's cell, with "unknown" and the like left as they are."""
        return [self.cells[code] for code in self.codes.tolist()]

    def only(self, wanted: Bools) -> "Texts":
        """The same column, with the other rows emptied."""
        if wanted.all():
            return self
        used = np.bincount(self.codes[wanted], minlength=len(self.cells)) > 0
        cells = [cell if kept else "" for cell, kept in zip(self.cells, used, strict=True)]
        return Texts([*cells, ""], np.where(wanted, self.codes, len(cells)))


@attrs.frozen(eq=False)
class Batch:
    """Columns go by the names that were asked for."""

    rows: int
    shown: dict[str, Shown]
    """The columns of numbers."""
    texts: dict[str, Texts]
    done: float
    """The share of the file read so far."""
    place: Callable[[int], str]
    """Where a row of this batch is in the file, for messages."""

    def numbers(self, name: str) -> Floats:
        """A value for each row, with NaN for a gap."""
        return self.shown[name].spread(self.rows)

    def columns(self) -> dict[str, NDArray[Any]]:
        numbers = {name: self.numbers(name) for name in self.shown}
        return numbers | {name: texts.values() for name, texts in self.texts.items()}

    def coded(self, texts: Texts, code: Callable[[Any], Floats]) -> Floats:
        """Apply ``code`` to a text column's distinct cells, and say where it first fails."""
        cells = texts.distinct()
        try:
            return code(cells)[texts.codes]
        except ValueError:
            for row in np.sort(np.unique(texts.codes, return_index=True)[1]).tolist():
                try:
                    code([cells[texts.codes[row]]])
                except ValueError as error:
                    raise ValueError(f"{self.place(row)}: {error}") from None
            raise
