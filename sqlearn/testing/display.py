"""Cases written as the code that builds them."""

from typing import Any

import attrs
import numpy as np

from oracles import Member

_MOST_ENTRIES = 400


def as_code(value: object) -> str:
    if isinstance(value, np.ndarray) and value.size > _MOST_ENTRIES:
        return f"<array of shape {value.shape}>"
    if isinstance(value, np.ndarray | np.generic):
        return as_code(value.tolist())
    if isinstance(value, float) and value.is_integer() and abs(value) < 1e15:
        return str(int(value))
    if type(value) in (list, tuple):
        assert isinstance(value, list | tuple)
        return f"[{', '.join(map(as_code, value))}]"
    if isinstance(value, Member):
        return f"{as_code(value.family)}.at({as_code(value.w)}, {value.tolerance})"
    if attrs.has(kind := type(value)):
        fields = [field for field in attrs.fields(kind) if field.init]
        pairs = [(field, as_code(getattr(value, field.name))) for field in fields]
        shown = [f"{f.alias}={code}" for f, code in pairs if code != as_code(_default(f, value))]
        return f"{type(value).__name__}({', '.join(shown)})"
    if hasattr(value, "dist") and hasattr(value, "args") and hasattr(value, "kwds"):
        keywords = (f"{name}={as_code(each)}" for name, each in value.kwds.items())
        return f"scipy.stats.{value.dist.name}({', '.join([*map(as_code, value.args), *keywords])})"
    return repr(value)


def _default(field: Any, owner: object) -> object:
    return (
        field.default.factory(owner) if getattr(field.default, "takes_self", 0) else field.default
    )
