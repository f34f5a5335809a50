"""Calls that are left to other threads, so that the caller can go on."""

import collections
from collections.abc import Callable
from concurrent.futures import Future, ThreadPoolExecutor
from typing import Any, Self

_MOST_WAITING = 32


class Backlog:
    """They begin in the order in which they were added. What one raises comes out of a later `add` or `finish`."""

    def __init__(self, threads: int = 1) -> None:
        self._pool = ThreadPoolExecutor(threads, "rlsim-write")
        self._waiting: collections.deque[Future[None]] = collections.deque()

    def add(self, function: Callable[..., None], *arguments: Any, **keywords: Any) -> None:
        """Waits while the backlog is long. Several threads may call it at once."""
        self._waiting.append(self._pool.submit(function, *arguments, **keywords))
        self.finish(leaving=_MOST_WAITING)

    def finish(self, leaving: int = 0) -> None:
        while len(self._waiting) > leaving:
            self._waiting.popleft().result()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *error: object) -> None:
        self._pool.shutdown(cancel_futures=True)
