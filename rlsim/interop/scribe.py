"""Writes one run's steps as they are handed over, and commits them on a timer."""

import atexit
import contextlib
import threading
import time
from pathlib import Path
from typing import Any

import numpy as np

from rlsim.contract.errors import InputError, RunError
from rlsim.contract.spaces import Array, Space, zeros
from rlsim.recording.claim import claim
from rlsim.recording.copy import copy_start
from rlsim.recording.create import create
from rlsim.recording.format import split, step_bytes
from rlsim.recording.header import Header
from rlsim.recording.reader import Reader
from rlsim.recording.writer import Writer

_TERMINATED, _TRUNCATED = 4, 5  # their places in a step
_COMMIT_SECONDS = 0.4
_WAITING_BYTES = 16 << 20
_WAITING_STEPS = 4096


def _datasets(space: Space, values: Any, path: str) -> dict[str, Array]:
    return split(space, np.array(values, space.dtype), path)


class Scribe:
    """A step is a tuple: observation, action, probability, reward, terminated, truncated, next observation, mask, next
    mask, *info.

    Observations and actions are flat. Only the scribe's own thread touches the file, so an idle loop is committed
    too, and Ctrl-C never strikes in the middle of a write.
    """

    def __init__(self, path: Path, header: Header, force: bool) -> None:
        self._problem = header.problem
        self._waiting: list[Any] = []  # steps end to end: a tuple for each would keep the garbage collector busy
        self._width = 9 + len(header.problem.info)
        self._most = self._width * max(1, min(_WAITING_STEPS, _WAITING_BYTES // step_bytes(header)))
        self._steps = self._started = 0
        self._total_reward = self._episode_reward = 0.0
        self._last_observation: Any = zeros(header.problem.observations)
        self._last_allowed: Any = np.ones(header.problem.mask_size)
        self._wake, self._taken, self._stopping = threading.Event(), threading.Event(), False
        self._failure: Exception | None = None
        with contextlib.ExitStack() as stack:
            self._claim = stack.enter_context(claim(path, replace=force))
            try:
                create(self._claim.draft, header)
                with Writer(self._claim.draft, header) as empty:
                    empty.commit(0, self._runs(), final=True)
            except OSError as error:
                raise InputError(f"Cannot write {path}: {error.strerror}. Choose another place.") from None
            self._claim.publish()
            self._writer = Writer(self._claim.path, header)
            self._held = stack.pop_all()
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
        return RunError(f"{self._claim.path} ends after {self._writer.counts.steps:,} steps. {cause}")

    @staticmethod
    def _is_open(step: list[Any]) -> bool:
        return bool(step) and not (step[_TERMINATED] or step[_TRUNCATED])

    def _work(self) -> None:
        try:
            with self._held:
                with self._writer:
                    self._write_until_stopped()
                    wasteful = self._writer.abandoned > self._writer.size / 4
                if (
                    wasteful and self._writer.path == self._claim.path
                ):  # commits leave behind the raw copies of part-filled chunks
                    with contextlib.suppress(InputError):
                        copy_start(Reader(self._claim.path), self._claim.draft)
                        self._claim.publish()
            atexit.unregister(self.close)
        except Exception as error:
            self._failure = error

    def _write_until_stopped(self) -> None:
        due, final = time.monotonic() + _COMMIT_SECONDS, False
        while not final:
            self._wake.wait(due - time.monotonic())
            self._wake.clear()
            final, began = self._stopping, time.monotonic()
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
        observation, action, probability, reward, terminated, truncated, following, allowed, next_allowed, *info = (
            columns
        )
        problem, ended = self._problem, []
        for earned, over, cut, seen, mask in zip(reward, terminated, truncated, following, next_allowed, strict=True):
            self._steps += 1
            self._total_reward += earned  # one by one, as the engine adds
            self._episode_reward += earned
            if over or cut:
                ended.append((0, self._started, self._steps - self._started, self._episode_reward, over, seen, mask))
                self._started, self._episode_reward = self._steps, 0.0
        plain = {"probability": probability, "reward": reward, "terminated": terminated, "truncated": truncated}
        plain |= {f"info/{name}": values for name, values in zip(problem.info, info, strict=True)}
        rows = {
            **_datasets(problem.observations, observation, "steps/observation"),
            **_datasets(problem.actions, action, "steps/action"),
            **{f"steps/{name}": np.array(values) for name, values in plain.items()},
        }
        rows |= self._masks(allowed, "steps/allowed")
        self._writer.append({path: values[:, None] for path, values in rows.items()})
        if ended:
            *numbers, finals, final_masks = zip(*ended, strict=True)
            names = ("run", "start", "length", "total_reward", "terminated")
            self._writer.append({f"episodes/{name}": np.array(one) for name, one in zip(names, numbers, strict=True)})
            self._writer.append(_datasets(problem.observations, finals, "episodes/final_observation"))
            self._writer.append(self._masks(final_masks, "episodes/final_allowed"))
        self._last_observation, self._last_allowed = following[-1], next_allowed[-1]

    def _masks(self, masks: Any, path: str) -> dict[str, Array]:
        return {path: np.array(masks, bool).view(np.uint8)} if self._problem.restricted else {}

    def _runs(self) -> dict[str, Array]:
        last = _datasets(self._problem.observations, [self._last_observation], "runs/last_observation")
        last |= self._masks([self._last_allowed], "runs/last_allowed")
        return {"runs/length": np.array([self._steps]), "runs/total_reward": np.array([self._total_reward]), **last}
