"""Spreading work over processes, or over a Dask cluster that the user has started."""

import functools
import importlib.util
import itertools
import logging
import signal
import warnings
from collections.abc import Callable, Generator, Iterator, Mapping
from concurrent.futures import BrokenExecutor, CancelledError
from contextlib import contextmanager
from typing import TYPE_CHECKING, TypeVar

if TYPE_CHECKING:
    from distributed import Client

CONNECT_SECONDS = 10.0
_CLUSTER_WINDOW = 4096
T = TypeVar("T")
R = TypeVar("R")


def spread(
    work: Callable[[T], R], tasks: Mapping[int, T], jobs: int, scheduler: str | None
) -> Generator[tuple[int, R | None], None, None]:
    """Each task's number and result, as it finishes; None for a task that kills its worker."""
    if tasks and scheduler is not None:
        yield from _on_cluster(work, tasks, scheduler)
    elif jobs == 1:
        yield from ((number, work(task)) for number, task in tasks.items())
    elif tasks:
        yield from _in_processes(work, tasks, jobs)


def _in_processes(
    work: Callable[[T], R], tasks: Mapping[int, T], jobs: int
) -> Iterator[tuple[int, R | None]]:
    """One death breaks the whole pool. The tasks under way then run alone, to find the cause."""
    from joblib import Parallel, delayed

    waiting, started = dict(tasks), set[int]()

    def start(number: int) -> object:
        started.add(number)
        return delayed(lambda task: (number, work(task)))(tasks[number])

    while waiting:
        batch = [min(started)] if started else list(waiting)
        # Larger batches would hold finished tasks back. The parent alone answers Ctrl-C.
        options = {"initializer": signal.signal, "initargs": (signal.SIGINT, signal.SIG_IGN)}
        pool = Parallel(jobs, batch_size=1, return_as="generator_unordered", **options)
        try:
            with warnings.catch_warnings():
                warnings.filterwarnings("ignore", module="joblib")  # Of tasks left unfinished.
                for number, result in pool(map(start, batch)):
                    started.remove(number)
                    del waiting[number]
                    yield number, result
        except BrokenExecutor:
            if len(batch) == 1:
                started.discard(batch[0])
                del waiting[batch[0]]
                yield batch[0], None


def _on_cluster(
    work: Callable[[T], R], tasks: Mapping[int, T], address: str
) -> Iterator[tuple[int, R | None]]:
    """Keep a window of tasks submitted. The scheduler reruns those of a worker that dies."""
    with connect(address) as client:
        from distributed import KilledWorker, as_completed

        running, numbers, queue = as_completed(loop=client.loop), {}, iter(tasks.items())

        def submit(count: int) -> None:
            for number, task in itertools.islice(queue, count):
                # A partial keeps Dask from reading the task's tuples and lists as its own.
                future = client.submit(functools.partial(work, task), pure=False)
                numbers[future.key] = number
                running.add(future)

        submit(_CLUSTER_WINDOW)
        for future in running:
            number = numbers.pop(future.key)
            try:
                yield number, future.result()
            except KilledWorker:
                yield number, None
            submit(1)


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
    from distributed.comm.core import CommClosedError

    try:
        # Parsed first: a Client that fails on a malformed address can deadlock when collected.
        get_address_host_port(address)
        logging.getLogger("distributed.client").setLevel(logging.CRITICAL)  # One message will do.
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
        try:
            yield client
        except Exception as error:
            # Dask tells of a lost scheduler by several exceptions, according to the moment.
            lost = isinstance(error, CancelledError | CommClosedError)
            if client.status == "running" and not lost:
                raise
            raise ValueError(
                f"The scheduler at {address!r} stopped answering. Start it again, and repeat "
                "the command."
            ) from None
