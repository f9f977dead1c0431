"""Runs trials or recordings in this process, in a local process pool, or on a Dask cluster."""

import logging
import signal
from collections.abc import Callable, Generator, Iterator, Mapping
from concurrent.futures import Executor, as_completed
from contextlib import contextmanager
from typing import TypeVar

import loky

from pirlink.comparison.code_digest import get_code_digest
from pirlink.errors import DeviceError, SettingsError, ToolchainError
from pirlink.models.validation import require_integer

logger = logging.getLogger(__name__)

_CONNECT_TIMEOUT_S = 10
# Idle workers exit after this time, so that they do not outlive a killed parent.
_IDLE_TIMEOUT_S = 10
_Task = TypeVar("_Task")
_Outcome = TypeVar("_Outcome")


def get_worker_code_digest(scheduler: str | None) -> str | None:
    """Return the digest of the code that trials will run: the cluster's, or this process's."""
    if not scheduler:
        return get_code_digest()
    with _open_cluster(scheduler) as executor:
        return executor.submit(get_code_digest).result()


def run_tasks(
    function: Callable[[_Task], _Outcome],
    tasks: Mapping[str, _Task],
    jobs: int | None,
    scheduler: str | None,
) -> Generator[tuple[str, _Outcome], None, None]:
    """Yield the key of each of `tasks` with `function(task)`, in order of completion.

    Args:
        function: A module-level function.
        tasks: Its arguments, by key.
        jobs: Maximum number of local processes; None for one per core.
        scheduler: Address of a Dask scheduler, which takes precedence over `jobs`.
    """
    max_process_count = loky.cpu_count() if jobs is None else require_integer("--jobs", jobs, 1)
    process_count = min(max_process_count, len(tasks))
    logger.debug("Running %d tasks on %s", len(tasks), scheduler or f"{process_count} processes")
    if not scheduler and process_count <= 1:
        yield from ((key, function(task)) for key, task in tasks.items())
        return
    with _open_cluster(scheduler) if scheduler else _open_process_pool(process_count) as executor:
        keys = {executor.submit(function, task): key for key, task in tasks.items()}
        yield from ((keys[future], future.result()) for future in as_completed(keys))


@contextmanager
def _open_process_pool(process_count: int) -> Iterator[Executor]:
    # Unlike multiprocessing, loky needs no `__main__` guard in the caller's script.
    # Workers ignore SIGINT, which the parent handles.
    executor = loky.ProcessPoolExecutor(
        process_count,
        timeout=_IDLE_TIMEOUT_S,
        initializer=signal.signal,
        initargs=(signal.SIGINT, signal.SIG_IGN),
        env={"OMP_NUM_THREADS": "1", "OPENBLAS_NUM_THREADS": "1"},
    )
    try:
        yield executor
    except loky.BrokenProcessPool as error:
        raise DeviceError(
            f"One of {process_count} worker processes was killed, possibly for lack of memory; "
            "run again with fewer --jobs."
        ) from error
    finally:
        executor.shutdown(kill_workers=True)


@contextmanager
def _open_cluster(address: str) -> Iterator[Executor]:
    try:
        from distributed import Client, KilledWorker
    except ImportError as error:
        raise ToolchainError(
            "--scheduler requires Dask; install pirlink with its `cluster` extra."
        ) from error
    try:
        client = Client(address, timeout=_CONNECT_TIMEOUT_S, set_as_default=False)
    except (OSError, ValueError) as error:
        raise SettingsError(
            f"No Dask scheduler responds at --scheduler {address}; check the address and that the "
            "scheduler is running."
        ) from error
    with client:
        try:
            yield client.get_executor(pure=False)
        except KilledWorker as error:
            raise DeviceError(
                "Every worker that ran a trial was killed; check that the workers have this "
                "version of pirlink and enough memory."
            ) from error
