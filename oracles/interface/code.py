"""Values written as the code that builds them."""

import functools
import math
from typing import Any

import attrs
import numpy as np

from oracles.interface.families import Member

_MOST_ENTRIES = 400


def as_code(value: object, most_entries: float = _MOST_ENTRIES) -> str:
    written = functools.partial(as_code, most_entries=most_entries)
    if isinstance(value, np.ndarray) and value.size > most_entries:
        return f"<array of shape {value.shape}>"
    if isinstance(value, np.ndarray | np.generic):
        return written(value.tolist())
    if isinstance(value, float) and value.is_integer() and abs(value) < 1e15:
        return str(int(value))
    if isinstance(value, list | tuple) and not hasattr(value, "_fields"):
        return f"[{', '.join(map(written, value))}]"
    if isinstance(value, Member):
        return f"{as_code(value.family)}.at({as_code(value.w)}, {value.tolerance})"
    if attrs.has(kind := type(value)):
        fields = [field for field in attrs.fields(kind) if field.init]
        pairs = [(field, written(getattr(value, field.name))) for field in fields]
        shown = [f"{f.alias}={code}" for f, code in pairs if code != written(_default(f, value))]
        return f"{type(value).__name__}({', '.join(shown)})"
    if hasattr(value, "dist") and hasattr(value, "args") and hasattr(value, "kwds"):
        keywords = (f"{name}={as_code(each)}" for name, each in value.kwds.items())
        return f"scipy.stats.{value.dist.name}({', '.join([*map(as_code, value.args), *keywords])})"
    return repr(value)


def whole_code(value: object) -> str:
    """A ``__repr__`` for an attrs value that must replay, however long it is."""
    return as_code(value, math.inf)


def _default(field: Any, owner: object) -> object:
    return (
        field.default.factory(owner) if getattr(field.default, "takes_self", 0) else field.default
    )
