"""What a user should know about how their data were read and fitted."""

from collections.abc import Sequence
from typing import Literal, TypeAlias

import attrs

DiagnosticKind: TypeAlias = Literal[
    "reference",
    "reading",
    "gaps",
    "left out",
    "shared rows",
    "unobserved",
    "constant",
    "duplicate",
    "matched",
    "one class",
    "offset",
    "poor fit",
    "not converged",
    "separation",
    "shrunk",
    "sources",
    "sources disagree",
    "reference differs",
]


@attrs.frozen
class Diagnostic:
    kind: DiagnosticKind
    features: tuple[str, ...]
    message: str
    """Whole sentences, which name the features."""
    warn: bool = attrs.field(default=False, eq=False, repr=False)
    """Whether an estimator, which prints no notes, should give it as a warning."""


def left_out(names: Sequence[str], reason: str, *, warn: bool = True) -> list[Diagnostic]:
    """Every name is spelled out, however many there are."""
    message = f"Left out, {reason}: {', '.join(map(repr, names))}."
    return [Diagnostic("left out", tuple(names), message, warn)] if names else []


def rows_left_out(count: float, lack: str) -> list[Diagnostic]:
    rows = "1 row was" if count == 1 else f"{count:,.0f} rows were"
    return [Diagnostic("left out", (), f"{rows} left out for having no {lack}.")] if count else []
