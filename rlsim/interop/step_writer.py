"""Writes one run's steps as they are handed over, and commits them on a timer."""

import atexit
import contextlib
import math
import threading
import time
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np

from rlsim.contract.errors import RunError
from rlsim.storage.columns import space_of
from rlsim.storage.format import step_bytes
from rlsim.storage.header import Header
from rlsim.storage.lock import write_lock
from rlsim.storage.log_writer import LogWriter
from rlsim.storage.publish import compact, new_recording
from rlsim.storage.writer import Writer

_FIELDS = "observation action probability reward terminated truncated next_observation allowed next_allowed".split()  # noqa: SIM905
_REWARD = _FIELDS.index("reward")
_TERMINATED = _FIELDS.index("terminated")
_TRUNCATED = _FIELDS.index("truncated")
_COMMIT_SECONDS = 0.4
_WAITING_BYTES = 16 << 20
_WAITING_STEPS = 4096


class StepWriter:
    """A step is a tuple of `_FIELDS` and then its info. Observations and actions are flat.
    A tick is one step of each copy of the environment, end to end.

    Only the writer's own thread touches the file, so an idle loop is committed
    too, and Ctrl-C never strikes in the middle of a write.
    """

    def __init__(self, path: Path, header: Header, force: bool) -> None:
        self._problem = header.problem
        self._waiting: list[Any] = []  # steps end to end: a tuple for each would keep the garbage collector busy
        self._width = len(_FIELDS) + len(header.problem.info)
        self._tick = self._width * header.envs
        self._most = self._width * max(header.envs, min(_WAITING_STEPS, _WAITING_BYTES // step_bytes(header)))
        self._log = LogWriter(header)
        self._wake = threading.Event()
        self._taken = threading.Event()
        self._stopping = False
        self._failure: Exception | None = None
        with contextlib.ExitStack() as stack:
            self._lock = stack.enter_context(write_lock(path, replace=force))
            with new_recording(self._lock, path, header) as empty:
                self._log.commit(empty, final=True)
            self._writer = Writer(self._lock.path, header)
            self._resources = stack.pop_all()
        self._thread = threading.Thread(target=self._work, name="rlsim-record", daemon=True)
        self._thread.start()
        atexit.register(self.close)

    @property
    def path(self) -> Path:
        return self._writer.path

    def add(self, tick: Sequence[Any]) -> None:
        self._waiting.extend(tick)
        while len(self._waiting) > self._most or self._failure:
            if self._failure or not self._thread.is_alive():
                raise self._refusal()
            self._taken.clear()
            self._wake.set()
            self._taken.wait(_COMMIT_SECONDS)

    def cut_short(self, copy: int) -> None:
        """Mark a copy's latest step as truncated, unless it ended its episode."""
        first = copy * self._width - self._tick
        if self._is_open(self._waiting[first:][: self._width]):
            self._waiting[first + _TRUNCATED] = True

    def stop(self) -> None:
        """Have the file closed, without waiting for it."""
        self._stopping = True
        self._wake.set()

    def close(self) -> None:
        atexit.unregister(self.close)
        self.stop()
        self._thread.join()
        if self._failure:
            raise self._refusal()

    def _refusal(self) -> RunError:
        cause = self._failure or "Only the process that made a Record can use it."
        return RunError(f"{self._lock.path} ends after {self._writer.counts.steps:,} steps. {cause}")

    @staticmethod
    def _is_open(step: list[Any]) -> bool:
        return bool(step) and not (step[_TERMINATED] or step[_TRUNCATED] or math.isnan(step[_REWARD]))

    def _work(self) -> None:
        try:
            with self._resources:
                with self._writer:
                    self._write_until_stopped()
                compact(self._lock, self._writer)
            atexit.unregister(self.close)
        except Exception as error:
            self._failure = error

    def _write_until_stopped(self) -> None:
        due = time.monotonic() + _COMMIT_SECONDS
        final = False
        while not final:
            self._wake.wait(due - time.monotonic())
            self._wake.clear()
            final = self._stopping
            began = time.monotonic()
            self._append_waiting(final)
            if final or began >= due:
                due = began + _COMMIT_SECONDS
                if self._log.steps > self._writer.counts.steps:
                    self._log.commit(self._writer, final)
            self._taken.set()

    def _append_waiting(self, final: bool) -> None:
        count = len(self._waiting)  # more may arrive meanwhile
        latest = (self._waiting[first : first + self._width] for first in range(count - self._tick, count, self._width))
        # Committed rows never change, so the latest tick waits until it is known whether a reset cuts it short.
        if count and not final and any(map(self._is_open, latest)):
            count -= self._tick
        if not count:
            return
        columns = [self._waiting[first : count : self._width] for first in range(self._width)]
        del self._waiting[:count]
        steps = {}
        for name, values in zip([*_FIELDS, *(f"info/{name}" for name in self._problem.info)], columns, strict=True):
            if name not in ("allowed", "next_allowed"):
                space = space_of(self._problem, name.removeprefix("next_"))
                steps[name] = np.array(values, getattr(space, "dtype", None))
            elif self._problem.restricted:
                steps[name] = np.array(values, bool).view(np.uint8)
        self._log.append(self._writer, steps)
