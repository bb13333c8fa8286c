"""How results can show themselves, though formatting lies in a layer above them.

This is the socket. ``sqlearn/__init__.py``, which stands above every layer, plugs in `reports`.
"""

from collections.abc import Callable
from typing import ClassVar


class Displayed:
    __slots__ = ()
    as_text: ClassVar[Callable[[object], str]] = object.__repr__
    as_html: ClassVar[Callable[[object], str | None]] = lambda value: None

    def __repr__(self) -> str:
        return Displayed.as_text(self)

    def _repr_html_(self) -> str | None:
        return Displayed.as_html(self)
