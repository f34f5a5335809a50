"""Where cells run: in worker processes on this machine, or on a Dask cluster.

Each place gives a function that starts a cell and calls back with its result, on any thread.
"""

import contextlib
import functools
import math
import os
import queue
import signal
import threading
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any, TypeAlias

from rlsim.contract.errors import InputError, import_extra, log
from rlsim.sweeps.cells import Cell, Result, finish_elsewhere

Start: TypeAlias = Callable[[Cell, Callable[[Result], None]], None]

_CONNECT_SECONDS = 10


def _deliver(cell: Cell, done: Callable[[Result], None], future: Any) -> None:
    try:
        result = future.result()
    except BaseException as error:
        result = Result(cell.path, "failed", f"Its worker died or was lost ({type(error).__name__}).")
    done(result)


def _serve(parent: int) -> None:
    """A worker leaves Ctrl-C to the sweep, and ends with it even if that is killed."""
    import psutil

    def end_with_parent() -> None:
        psutil.Process(parent).wait()
        os._exit(1)

    signal.signal(signal.SIGINT, signal.SIG_IGN)
    threading.Thread(target=end_with_parent, daemon=True).start()


@contextlib.contextmanager
def processes(cells: int, cores: int, beacon: Path) -> Iterator[Start]:
    """Each worker is a pool of its own, so that a crash takes no other cell with it."""
    import loky  # unlike multiprocessing, it does not run the user's script again in each worker

    new_worker = functools.partial(loky.ProcessPoolExecutor, 1, initializer=_serve, initargs=(os.getpid(),))
    count, idle = min(cells, cores), queue.SimpleQueue[Any]()
    for _ in range(count):
        idle.put(new_worker())

    def work(cell: Cell, left: int) -> Any:
        worker = idle.get()
        try:  # the last cells take the cores that the others are about to leave
            return worker.submit(finish_elsewhere, cell, math.ceil(cores / min(left, count)), beacon).result()
        except loky.BrokenProcessPool:
            worker = new_worker()
            raise
        finally:
            idle.put(worker)

    def start(cell: Cell, done: Callable[[Result], None]) -> None:
        pool.submit(work, cell, next(countdown)).add_done_callback(functools.partial(_deliver, cell, done))

    pool, countdown = ThreadPoolExecutor(count, "rlsim-sweep"), iter(range(cells, 0, -1))
    try:
        yield start
    finally:
        beacon.unlink(missing_ok=True)
        pool.shutdown(cancel_futures=True)
        while not idle.empty():
            idle.get().shutdown()


@contextlib.contextmanager
def cluster(address: str, threads: int, beacon: Path) -> Iterator[Start]:
    """Dask gives the cell of a lost worker to another, which resumes it."""
    distributed = import_extra("distributed", "dask")
    try:
        client = distributed.Client(address, timeout=_CONNECT_SECONDS, set_as_default=False)
    except (OSError, ValueError, TypeError) as error:
        raise InputError(
            f"Cannot reach a Dask scheduler at {address} ({error}). Give the address that `dask scheduler` prints."
        ) from None
    futures = []  # Dask cancels a task once nothing refers to it

    def start(cell: Cell, done: Callable[[Result], None]) -> None:
        futures.append(client.submit(finish_elsewhere, cell, threads, beacon, pure=False))
        futures[-1].add_done_callback(functools.partial(_deliver, cell, done))

    try:
        if not client.nthreads():
            log.info("The scheduler has no workers yet. The cells wait for them.")
        yield start
    finally:
        client.close()
