"""Worker processes, for work on many recordings. In one process, h5py and matplotlib do one thing at a time."""

import contextlib
import os
from collections.abc import Callable, Iterator
from typing import Any

_MOST_WORKERS = 4


@contextlib.contextmanager
def mapper(worthwhile: int, chunksize: int = 1) -> Iterator[Callable[..., Iterator[Any]]]:
    """What stands for `map`, and starts at once if there are workers. So many of those are worth starting."""
    from rlsim.engine.workers import default_threads  # `info` of one file does without the engine

    if (workers := min(default_threads(), _MOST_WORKERS, worthwhile)) < 2:
        yield map
        return
    import loky  # unlike multiprocessing, it does not run the user's script again in each worker

    from rlsim.runs.worker_init import init_worker

    pool = loky.ProcessPoolExecutor(workers, initializer=init_worker, initargs=(os.getpid(),))
    try:
        yield lambda function, *items: pool.map(function, *items, chunksize=chunksize)
    finally:
        pool.shutdown(kill_workers=True)
