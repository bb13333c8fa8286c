"""Reaching a Dask cluster that the user has started."""

import importlib.util
from collections.abc import Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from distributed import Client

CONNECT_SECONDS = 10.0


@contextmanager
def connect(address: str) -> Iterator["Client"]:
    """A client of the scheduler at ``address``, once it has a worker. Closed on leaving."""
    if importlib.util.find_spec("distributed") is None:
        raise ValueError(
            "--scheduler needs Dask, which is not installed. Install sqlearn with its extra "
            "'dask': pip install '.[dask]' in the project's folder."
        )
    from distributed import Client
    from distributed.comm.addressing import get_address_host_port

    try:
        # Parsed first: a Client that fails on a malformed address can deadlock when collected.
        get_address_host_port(address)
        client = Client(address, timeout=CONNECT_SECONDS, set_as_default=False)
    except (OSError, ValueError) as error:
        raise ValueError(
            f"No Dask scheduler answers at {address!r} ({error}). Start one with "
            "'dask scheduler', and give the address that it prints, such as tcp://127.0.0.1:8786."
        ) from None
    with client:
        try:
            client.wait_for_workers(1, timeout=CONNECT_SECONDS)
        except TimeoutError:
            raise ValueError(
                f"The scheduler at {address!r} has no workers. Start some with "
                f"'dask worker {address}'."
            ) from None
        yield client
