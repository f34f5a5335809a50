"""Follows the copies of an environment through someone else's loop, and checks what is recorded of them."""

import math
import os
import sys
import weakref
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Any

import attrs
import gymnasium
import numpy as np

from rlsim.contract.errors import InputError
from rlsim.contract.policy import IMPOSSIBLE_PROBABILITY, highest_probability
from rlsim.contract.problem import Problem
from rlsim.interop.info import InfoReader, never_given
from rlsim.interop.masks import MaskReader
from rlsim.interop.spaces import flattener, from_gymnasium
from rlsim.interop.step_writer import StepWriter
from rlsim.storage.header import Header, libraries


class OutsideLoop:
    """Call `begin` after a reset. For a step, call `choose` before it, and then `add` what `follow` gives.

    `spaces` are Gymnasium's, for one copy. `rules` are further fields of the problem.
    """

    def __init__(
        self,
        path: str | os.PathLike[str],
        spaces: tuple[Any, Any],
        masks: MaskReader,
        rules: dict[str, Any],
        envs: int = 1,
        idle_rows: bool = False,
        *,
        info: Iterable[str] = (),
        discount: float = 0.99,
        masked: bool | None = None,
        force: bool = False,
    ) -> None:
        self.info = InfoReader((info,) if isinstance(info, str) else tuple(dict.fromkeys(info)))
        problem = Problem(
            observations=from_gymnasium(spaces[0], "x"),
            actions=from_gymnasium(spaces[1], "u"),
            info=self.info.keys,
            discount=discount,
            endless=discount == 0,
            restricted=bool(masked),
            **rules,
        )
        self._header = Header(problem=problem, runs=1, envs=envs, idle_rows=idle_rows, libraries=libraries("gymnasium"))
        self._masks = masks
        self._masked = masked
        self._flat_observation = flattener(spaces[0])
        self._flat_last_observation = flattener(spaces[0], last=True)
        self._flat_action = flattener(spaces[1])
        self._highest_probability = highest_probability(problem.actions)
        self._observations: list[Any] = [None] * envs  # between episodes there is none
        self._allowed: list[Any] = [None] * envs
        self._stepped = False
        self._open(Path(path), force)

    def _open(self, path: Path, force: bool) -> None:
        self._writer = StepWriter(path, self._header, force)
        self._stop = weakref.finalize(self, self._writer.stop)
        self.add = self._writer.add

    def _look_for_mask(self, observation: Any, info: dict[str, Any]) -> None:
        """A file cannot gain a dataset, so the one that is still empty is made again."""
        if not self._masks.size or self._masks.find(observation, info) is None:
            return
        if self._stepped:
            raise InputError("The environment gives an action mask, but gave none at first. Give Record masked=True.")
        self._stop()
        self._writer.close()
        self._header = attrs.evolve(self._header, problem=attrs.evolve(self._header.problem, restricted=True))
        self._open(self._writer.path, force=True)
        self._allowed = [np.ones(self._masks.size)] * len(self._allowed)
        self._masked = True

    def cut_short(self, copies: Iterable[int]) -> None:
        """Before a reset."""
        if not self._stop.alive:
            raise gymnasium.error.ClosedEnvironmentError(f"The recording {self._writer.path} is closed.")
        for copy in copies:
            self._observations[copy] = None
            self._writer.cut_short(copy)

    def begin(self, copy: int, observation: Any, info: dict[str, Any]) -> None:
        if self._masked is None:
            self._look_for_mask(observation, info)
        self._allowed[copy] = self._masks.read(observation, info) if self._masked else None
        self._observations[copy] = self._flat_observation(observation)

    def choose(self, copy: int, action: Any, probability: float) -> tuple[Any, Any, float]:
        """Should the step then fail, the episode cannot go on: the recording would lack a step of it."""
        if (before := self._observations[copy]) is None:
            raise gymnasium.error.ResetNeeded("Call reset() before step(). Put an Autoreset wrapper outside Record.")
        taken = self._flat_action(action)
        if probability <= 0 or probability > self._highest_probability:
            raise InputError(f"{probability:g} {IMPOSSIBLE_PROBABILITY}")
        self._observations[copy] = None
        self._stepped = True
        return before, taken, probability

    def follow(self, copy: int, chosen: tuple[Any, Any, float], result: Sequence[Any]) -> tuple[Any, ...]:
        """The step to record, from the result of Gymnasium's `step`."""
        observation, reward, terminated, truncated, info = result
        ended = terminated or truncated
        after = self._flat_last_observation(observation) if ended else self._flat_observation(observation)
        earned = float(reward.item() if type(reward) is np.ndarray else reward)
        if not math.isfinite(earned):
            raise InputError(f"The environment's reward is {earned}, and a recording needs finite ones.")
        allowed = self._allowed[copy]
        if self._masked:
            self._allowed[copy] = self._masks.read(observation, info)
        elif info and self._masked is None:
            self._look_for_mask(None, info)
        numbers = self.info.read(info, ended) if self.info.keys else ()
        self._observations[copy] = None if ended else after
        return *chosen, earned, bool(terminated), bool(truncated), after, allowed, self._allowed[copy], *numbers

    def idle(self, copy: int, action: Any, observation: Any, info: dict[str, Any]) -> tuple[Any, ...]:
        """The row of a copy that ignored its action, and was reset."""
        self.begin(copy, observation, info)
        first, allowed = self._observations[copy], self._allowed[copy]
        unknown = [math.nan] * len(self.info.keys)
        return first, self._flat_action(action), math.nan, math.nan, False, False, first, allowed, allowed, *unknown

    def close(self, close_environment: Any) -> None:
        self._observations = [None] * len(self._observations)
        was_open = self._stop.alive
        try:
            self._stop()
            self._writer.close()
        finally:
            close_environment()
        if was_open and sys.exception() is None and (complaint := never_given([self.info])):
            raise InputError(complaint)
