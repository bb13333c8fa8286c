"""Holding the numerical libraries to one thread."""

import functools
import sys
from contextlib import AbstractContextManager, nullcontext
from typing import Any

from threadpoolctl import ThreadpoolController


def one_thread() -> AbstractContextManager[object]:
    """Cheap inside another, so hold one around a loop whose steps each need it."""
    controller = _controller(len(sys.modules))
    if all(pool.num_threads == 1 for pool in controller.lib_controllers):
        return nullcontext()
    limit: AbstractContextManager[object] = controller.limit(limits=1)
    return limit


@functools.lru_cache(maxsize=1)
def _controller(modules_loaded: int) -> Any:
    """Finding the thread pools is slow, and only a new import can add one."""
    return ThreadpoolController()
