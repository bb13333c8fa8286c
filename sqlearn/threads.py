"""Holding the numerical libraries to one thread."""

import functools
import sys
from contextlib import AbstractContextManager
from typing import Any

from threadpoolctl import ThreadpoolController


def one_thread() -> AbstractContextManager[object]:
    limit: AbstractContextManager[object] = _controller(len(sys.modules)).limit(limits=1)
    return limit


@functools.lru_cache(maxsize=1)
def _controller(modules_loaded: int) -> Any:
    """Finding the thread pools is slow, and only a new import can add one."""
    return ThreadpoolController()
