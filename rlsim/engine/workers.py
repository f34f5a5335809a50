"""Threads that advance shards, with a deadline so that a slow plugin cannot hold up a commit or Ctrl-C."""

import contextlib
import ctypes
import math
import os
import threading
import time
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor, wait
from typing import TYPE_CHECKING, Any, TypeVar

from rlsim.compiler.layout import aligned

if TYPE_CHECKING:
    from rlsim.compiler.program import Bound

T = TypeVar("T")

_PATIENCE = 0.3  # seconds
_LONGEST_REST = 20.0  # seconds
_GRACE = 2.0  # seconds that a step may go on for, once the run is to stop


class Stuck(BaseException):
    """Ends a step that does not end by itself. Like KeyboardInterrupt, it is not for a plugin to catch."""


def _raise_in(thread: int, error: type[BaseException] | None) -> None:
    ctypes.pythonapi.PyThreadState_SetAsyncExc(ctypes.c_ulong(thread), ctypes.py_object(error) if error else None)


def default_threads() -> int:
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


class WorkerPool:
    def __init__(self, threads: int) -> None:
        self.halt = aligned((1,), "i8")  # every loop looks at this before each step
        self._pool = ThreadPoolExecutor(threads, "rlsim")
        self.threads = threads
        self._deadline = math.inf
        self._rest = self._rest_ends = 0.0  # of the spare threads
        self._closed = threading.Event()
        self.give_up: Callable[[], bool] = lambda: False  # asked when a block overruns
        self._grace_ends = math.inf
        self._playing: set[int] = set()  # threads
        self._lock = threading.Lock()
        self._watch = threading.Thread(target=self._keep_time, name="rlsim-deadline", daemon=True)

    def _keep_time(self) -> None:
        while not self._closed.wait(_PATIENCE / 4):
            if time.monotonic() > self._deadline:
                self.halt[0] = 1
            if self.give_up():
                self._grace_ends = min(self._grace_ends, time.monotonic() + _GRACE)
            with self._lock:  # compiled code has had time to notice by itself
                if time.monotonic() > self._grace_ends + _PATIENCE:
                    for thread in self._playing:
                        _raise_in(thread, Stuck)

    def poll(self) -> None:
        """For compiled loops to call while they are told to halt."""
        if self._closed.is_set() or time.monotonic() > self._grace_ends:
            raise Stuck

    @contextlib.contextmanager
    def interruptible(self) -> Iterator[None]:
        """Python code inside may raise `Stuck`."""
        thread = threading.get_ident()
        with self._lock:
            self._playing.add(thread)
        try:
            yield
        finally:
            with self._lock:
                self._playing.discard(thread)
                if time.monotonic() > self._grace_ends:  # withdrawing one that was never sent hangs a profiler
                    _raise_in(thread, None)

    def each(self, work: Callable[[T], Any], items: Iterable[T], threaded: bool) -> None:
        """Call `work` on each item, and wait for all. Work that needs the interpreter stays on the calling thread."""
        items = list(items)
        if self._watch.ident is None:
            self._watch.start()
        self._deadline = time.monotonic() + _PATIENCE
        self.halt[0] = 0
        if not threaded or self.threads == 1 or len(items) == 1:
            for item in items:
                work(item)
            return
        futures = [self._pool.submit(work, item) for item in items]
        wait(futures)
        for future in futures:
            future.result()

    def _assist(self, compiled: "Bound", over: threading.Event) -> None:
        """On a busy machine the two threads would keep waiting for each other, so then this one rests."""
        began = time.monotonic()
        worked = time.thread_time()
        compiled.assist(lambda: not over.is_set())
        had_a_core = time.thread_time() - worked > 0.7 * (time.monotonic() - began)
        self._rest = 0.0 if had_a_core else min(4 * self._rest + 0.2, _LONGEST_REST)
        self._rest_ends = time.monotonic() + self._rest

    @contextlib.contextmanager
    def assisting(self, compiled: list["Bound"]) -> Iterator[None]:
        """Lend each a spare thread, if there are enough for all."""
        over = threading.Event()
        enough = 2 * len(compiled) <= min(self.threads, default_threads())
        for one in compiled if enough and time.monotonic() > self._rest_ends else []:
            self._pool.submit(self._assist, one, over)
        try:
            yield
        finally:
            over.set()

    def close(self) -> None:
        self.halt[0] = 1
        self._closed.set()
        self._pool.shutdown(cancel_futures=True)
