"""The kinds of experiment. ``kind = "name"`` in a scenario selects ``name.KIND``."""

import abc
from collections.abc import Callable, Mapping, Sequence
from typing import Any, TypeAlias

from sqlearn.experiments.building import Builder

Row: TypeAlias = dict[str, Any]


class Kind(abc.ABC):
    """An attrs class whose fields are the scenario's own top-level keys, at one grid point."""

    def cases(self) -> list[Row]:
        """The labels of the things that run side by side at each grid point."""
        return [{}]

    @abc.abstractmethod
    def prepare(self, case: Row, builder: Builder) -> Callable[[], Mapping[str, Any]]:
        """Build one trial, quickly, so that faults in the file show before anything runs.

        The callable runs the trial and gives its columns. One whose name starts with an
        underscore is kept for plots, and left out of ``results.csv``. ``_afterwards`` may be
        a function that gives more columns, off the clock.
        """

    def tables(self, trials: Sequence[Row], grid: Sequence[str]) -> dict[str, list[Row]]:
        """Findings across all trials, failed ones too. ``grid`` names the swept columns."""
        return {}
