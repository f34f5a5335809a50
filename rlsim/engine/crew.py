"""Threads that advance tiles, with a deadline so that a slow plugin cannot hold up a commit or Ctrl-C."""

import math
import os
import threading
import time
from collections.abc import Callable, Iterable
from concurrent.futures import ThreadPoolExecutor, wait
from typing import Any, TypeVar

from rlsim.engine.compiler.layout import aligned

T = TypeVar("T")

_PATIENCE = 0.3  # seconds


def default_threads() -> int:
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


class Crew:
    def __init__(self, threads: int) -> None:
        self.halt = aligned((1,), "i8")  # every tile looks at this before each step
        self._pool = ThreadPoolExecutor(threads, "rlsim")
        self._threads, self._deadline, self._closed = threads, math.inf, threading.Event()
        self._watch = threading.Thread(target=self._keep_time, name="rlsim-deadline", daemon=True)

    def _keep_time(self) -> None:
        while not self._closed.wait(_PATIENCE / 4):
            if time.monotonic() > self._deadline:
                self.halt[0] = 1

    def each(self, work: Callable[[T], Any], items: Iterable[T], threaded: bool) -> None:
        """Call `work` on each item, and wait for all. Work that needs the interpreter stays on the calling thread."""
        items = list(items)
        if self._watch.ident is None:
            self._watch.start()
        self._deadline, self.halt[0] = time.monotonic() + _PATIENCE, 0
        if not threaded or self._threads == 1 or len(items) == 1:
            for item in items:
                work(item)
            return
        futures = [self._pool.submit(work, item) for item in items]
        wait(futures)
        for future in futures:
            future.result()

    def close(self) -> None:
        self.halt[0] = 1
        self._closed.set()
        self._pool.shutdown(cancel_futures=True)
