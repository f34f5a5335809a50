"""Where cells run: in worker processes on this machine, or on a Dask cluster.

Each place gives a function that starts a cell and calls back with its result, on any thread.
"""

import contextlib
import functools
import math
import os
import pickle
import threading
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor, wait
from pathlib import Path
from typing import Any, TypeAlias

import loky  # unlike multiprocessing, it does not run the user's script again in each worker

from rlsim.contract.errors import InputError, import_extra, logger
from rlsim.runs.worker_init import init_worker
from rlsim.sweeps.cells import Cell, Result, Task, attempt_elsewhere

Start: TypeAlias = Callable[[Cell, Callable[[Result], None]], None]

_CONNECT_SECONDS = 10
_GRACE_SECONDS = 5  # for a stopped worker to close its file; one that is killed leaves a file that resumes as well


def _deliver(cell: Cell, deliver: Callable[[Result], None], future: Any) -> None:
    try:
        result = future.result()
    except ImportError as error:
        result = Result(cell.path, "failed", f"Its worker lacks a package ({error}). Install it on every worker.")
    except BaseException as error:
        result = Result(cell.path, "failed", f"Its worker died or was lost ({type(error).__name__}).")
    deliver(result)


@contextlib.contextmanager
def processes(cells: int, cores: int, task: Task, stop_file: Path) -> Iterator[Start]:
    """Each worker is a pool of one process, so that a crash takes no other cell with it."""
    count = min(cells, cores)
    countdown = iter(range(cells, 0, -1))
    pool = ThreadPoolExecutor(count, "rlsim-sweep")
    futures = []
    workers: dict[int, Any] = {}  # one for each thread of the pool

    def work(cell: Cell, left: int) -> Any:
        thread = threading.get_ident()
        workers[thread] = workers.get(thread) or loky.ProcessPoolExecutor(
            1, initializer=init_worker, initargs=(os.getpid(),)
        )
        try:  # the last cells take the cores that the others are about to leave
            threads = math.ceil(cores / min(left, count))
            return workers[thread].submit(attempt_elsewhere, task, cell, threads, stop_file).result()
        except loky.BrokenProcessPool:
            del workers[thread]
            raise

    def start(cell: Cell, deliver: Callable[[Result], None]) -> None:
        futures.append(pool.submit(work, cell, next(countdown)))
        futures[-1].add_done_callback(functools.partial(_deliver, cell, deliver))

    try:
        yield start
    finally:
        pool.shutdown(wait=False, cancel_futures=True)
        stop_file.unlink(missing_ok=True)
        busy = wait([future for future in futures if not future.done()], _GRACE_SECONDS).not_done
        for worker in list(workers.values()):
            worker.shutdown(kill_workers=bool(busy))


@contextlib.contextmanager
def cluster(address: str, threads: int, task: Task, stop_file: Path) -> Iterator[Start]:
    """Dask gives the cell of a lost worker to another, which resumes it."""
    distributed = import_extra("distributed", "dask")
    try:
        client = distributed.Client(address, timeout=_CONNECT_SECONDS, set_as_default=False)
    except (OSError, ValueError, TypeError) as error:
        raise InputError(
            f"Cannot reach a Dask scheduler at {address} ({error}). Give the address that `dask scheduler` prints."
        ) from None
    futures = []  # Dask cancels a task once nothing refers to it
    cloudpickle = import_extra("cloudpickle", "dask")

    def run_cell(job):  # type: ignore[no-untyped-def]
        """A scheduler unpickles each task, and need not have rlsim. A local function and bytes refer to none of it."""
        return pickle.loads(job)()

    def start(cell: Cell, deliver: Callable[[Result], None]) -> None:
        job = cloudpickle.dumps(functools.partial(attempt_elsewhere, task, cell, threads, stop_file))
        futures.append(client.submit(run_cell, job, pure=False))
        futures[-1].add_done_callback(functools.partial(_deliver, cell, deliver))

    try:
        if not client.nthreads():
            logger.info("The scheduler has no workers yet. The cells wait for them.")
        yield start
    finally:
        client.close()
