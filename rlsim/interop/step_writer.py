"""Writes one run's steps as they are handed over, and commits them on a timer."""

import atexit
import contextlib
import threading
import time
from pathlib import Path
from typing import Any

import numpy as np

from rlsim.contract.errors import RunError
from rlsim.contract.spaces import Array, zeros
from rlsim.storage.columns import space_of
from rlsim.storage.format import EPISODES, STEPS, step_bytes
from rlsim.storage.header import Header
from rlsim.storage.lock import write_lock
from rlsim.storage.publish import compact, new_recording
from rlsim.storage.writer import Writer

_FIELDS = "observation action probability reward terminated truncated next_observation allowed next_allowed".split()  # noqa: SIM905
_EPISODE_FIELDS = ["run", "start", "length", "total_reward", "terminated", "final_observation", "final_allowed"]
_TERMINATED = _FIELDS.index("terminated")
_TRUNCATED = _FIELDS.index("truncated")
_COMMIT_SECONDS = 0.4
_WAITING_BYTES = 16 << 20
_WAITING_STEPS = 4096


class StepWriter:
    """A step is a tuple of `_FIELDS` and then its info. Observations and actions are flat.

    Only the writer's own thread touches the file, so an idle loop is committed
    too, and Ctrl-C never strikes in the middle of a write.
    """

    def __init__(self, path: Path, header: Header, force: bool) -> None:
        self._problem = header.problem
        self._waiting: list[Any] = []  # steps end to end: a tuple for each would keep the garbage collector busy
        self._width = len(_FIELDS) + len(header.problem.info)
        self._most = self._width * max(1, min(_WAITING_STEPS, _WAITING_BYTES // step_bytes(header)))
        self._steps = self._started = 0
        self._total_reward = self._episode_reward = 0.0
        self._last_observation: Any = zeros(header.problem.observations)
        self._last_allowed: Any = np.ones(header.problem.mask_size)
        self._wake = threading.Event()
        self._taken = threading.Event()
        self._stopping = False
        self._failure: Exception | None = None
        with contextlib.ExitStack() as stack:
            self._lock = stack.enter_context(write_lock(path, replace=force))
            with new_recording(self._lock, path, header) as empty:
                empty.commit(0, self._runs(), final=True)
            self._writer = Writer(self._lock.path, header)
            self._resources = stack.pop_all()
        self._thread = threading.Thread(target=self._work, name="rlsim-record", daemon=True)
        self._thread.start()
        atexit.register(self.close)

    @property
    def path(self) -> Path:
        return self._writer.path

    def add(self, step: tuple[Any, ...]) -> None:
        self._waiting.extend(step)
        while len(self._waiting) > self._most or self._failure:
            if self._failure or not self._thread.is_alive():
                raise self._refusal()
            self._taken.clear()
            self._wake.set()
            self._taken.wait(_COMMIT_SECONDS)

    def cut_short(self) -> None:
        """Mark the latest step as truncated, unless it ended its episode."""
        if self._is_open(self._waiting[-self._width :]):
            self._waiting[_TRUNCATED - self._width] = True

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
        return bool(step) and not (step[_TERMINATED] or step[_TRUNCATED])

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
                if self._steps > self._writer.counts.steps:
                    self._writer.commit(self._steps, self._runs(), final)
            self._taken.set()

    def _append_waiting(self, final: bool) -> None:
        count = len(self._waiting)  # more may arrive meanwhile
        # Committed rows never change, so the latest step waits until it is known whether a reset cuts it short.
        if count and not final and self._is_open(self._waiting[count - self._width : count]):
            count -= self._width
        if not count:
            return
        columns = [self._waiting[first : count : self._width] for first in range(self._width)]
        del self._waiting[:count]
        steps = dict(zip([*_FIELDS, *(f"info/{name}" for name in self._problem.info)], columns, strict=True))
        following = steps.pop("next_observation")
        next_allowed = steps.pop("next_allowed")
        ended = []
        for row, reward in enumerate(steps["reward"]):
            self._steps += 1
            self._total_reward += reward  # one by one, as the engine adds
            self._episode_reward += reward
            if steps["terminated"][row] or steps["truncated"][row]:
                outcome = self._episode_reward, steps["terminated"][row], following[row], next_allowed[row]
                ended.append((0, self._started, self._steps - self._started, *outcome))
                self._started = self._steps
                self._episode_reward = 0.0
        self._writer.append(STEPS, {name: values[:, None] for name, values in self._arrays(steps).items()})
        if ended:
            self._writer.append(
                EPISODES, self._arrays(dict(zip(_EPISODE_FIELDS, zip(*ended, strict=True), strict=True)))
            )
        self._last_observation = following[-1]
        self._last_allowed = next_allowed[-1]

    def _arrays(self, columns: dict[str, Any]) -> dict[str, Array]:
        arrays = {}
        for name, values in columns.items():
            if not name.endswith("allowed") or "/" in name:
                arrays[name] = np.array(values, getattr(space_of(self._problem, name), "dtype", None))
            elif self._problem.restricted:
                arrays[name] = np.array(values, bool).view(np.uint8)
        return arrays

    def _runs(self) -> dict[str, Array]:
        last = {"last_observation": [self._last_observation], "last_allowed": [self._last_allowed]}
        return self._arrays({"length": [self._steps], "total_reward": [self._total_reward], **last})
