"""Writes one run's steps as they are handed over, and commits them on a timer."""

import contextlib
import threading
from collections.abc import Iterator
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

_COMMIT_SECONDS = 0.5
_WAITING_BYTES = 16 << 20
_WAITING_STEPS = 4096


def _datasets(space: Space, values: Any, path: str) -> dict[str, Array]:
    return split(space, np.array(values, space.dtype), path)


class Scribe:
    """A step is a list: observation, action, probability, reward, terminated, truncated, next observation, *info.

    Observations and actions are flat. One thread adds steps; the timer is another, so an idle loop is committed too.
    """

    def __init__(self, path: Path, header: Header, force: bool) -> None:
        self._problem = header.problem
        self._waiting: list[Any] = []  # steps end to end: a list for each would keep the garbage collector busy
        self._width = 7 + len(header.problem.info)
        self._most = self._width * max(1, min(_WAITING_STEPS, _WAITING_BYTES // step_bytes(header)))
        self._steps = self._started = 0
        self._total_reward = self._episode_reward = 0.0
        self._last_observation: Any = zeros(header.problem.observations)
        self._lock, self._closed = threading.Lock(), threading.Event()
        self._failure: BaseException | None = None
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
        threading.Thread(target=self._keep_committing, name="rlsim-record", daemon=True).start()

    def add(self, step: list[Any]) -> None:
        self._waiting.extend(step)
        if len(self._waiting) >= self._most or self._failure:
            with self._writing():
                self._append_waiting()

    @contextlib.contextmanager
    def _writing(self) -> Iterator[None]:
        """A write that was cut off leaves columns of unequal length, so nothing more may be committed after it."""
        with self._lock:
            if self._failure:
                cause = str(self._failure) or type(self._failure).__name__
                raise RunError(f"{self._claim.path} ends after {self._writer.counts.steps:,} steps. {cause}")
            try:
                yield
            except BaseException as error:
                self._failure = error
                raise

    def _keep_committing(self) -> None:
        with contextlib.suppress(Exception):  # the next `add` reports it
            while not self._closed.wait(_COMMIT_SECONDS):
                with self._writing():
                    if not self._closed.is_set():
                        self._commit(final=False)

    def _append_waiting(self) -> None:
        if not (count := len(self._waiting)):  # more may arrive meanwhile
            return
        columns = [self._waiting[first : count : self._width] for first in range(self._width)]
        del self._waiting[:count]
        observation, action, probability, reward, terminated, truncated, following, *info = columns
        problem, ended = self._problem, []
        for earned, over, cut, seen in zip(reward, terminated, truncated, following, strict=True):
            self._steps += 1
            self._total_reward += earned  # one by one, as the engine adds
            self._episode_reward += earned
            if over or cut:
                ended.append((0, self._started, self._steps - self._started, self._episode_reward, over, seen))
                self._started, self._episode_reward = self._steps, 0.0
        plain = {"probability": probability, "reward": reward, "terminated": terminated, "truncated": truncated}
        plain |= {f"info/{name}": values for name, values in zip(problem.info, info, strict=True)}
        rows = {
            **_datasets(problem.observations, observation, "steps/observation"),
            **_datasets(problem.actions, action, "steps/action"),
            **{f"steps/{name}": np.array(values) for name, values in plain.items()},
        }
        self._writer.append({path: values[:, None] for path, values in rows.items()})
        if ended:
            *numbers, finals = zip(*ended, strict=True)
            names = ("run", "start", "length", "total_reward", "terminated")
            self._writer.append({f"episodes/{name}": np.array(one) for name, one in zip(names, numbers, strict=True)})
            self._writer.append(_datasets(problem.observations, finals, "episodes/final_observation"))
        self._last_observation = following[-1]

    def _runs(self) -> dict[str, Array]:
        last = _datasets(self._problem.observations, [self._last_observation], "runs/last_observation")
        return {"runs/length": np.array([self._steps]), "runs/total_reward": np.array([self._total_reward]), **last}

    def _commit(self, final: bool) -> None:
        self._append_waiting()
        if self._steps > self._writer.counts.steps:
            self._writer.commit(self._steps, self._runs(), final)

    def close(self) -> None:
        self._closed.set()
        with self._held:
            with self._writer, self._writing():
                self._commit(final=True)
                abandoned, size = self._writer.abandoned, self._writer.size
            if abandoned > size / 4:  # raw copies of part-filled chunks
                with contextlib.suppress(InputError):
                    copy_start(Reader(self._claim.path), self._claim.draft)
                    self._claim.publish()
