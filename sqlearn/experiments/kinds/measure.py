"""Sweep any function that returns named numbers."""

from collections.abc import Callable, Mapping
from typing import Any

import attrs

from sqlearn.experiments.building import Builder
from sqlearn.experiments.kinds import Kind, Row


@attrs.frozen
class Measure(Kind):
    measure: object

    def prepare(self, case: Row, builder: Builder) -> Callable[[], Mapping[str, Any]]:
        return builder.prepare(self.measure, "measure")


KIND = Measure
