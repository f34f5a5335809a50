"""A Gymnasium wrapper that records someone else's loop."""

import math
import os
import sys
import weakref
from collections.abc import Iterable
from importlib.metadata import version
from pathlib import Path
from typing import Any

import attrs
import gymnasium
import numpy as np
from gymnasium.envs.registration import EnvSpec

from rlsim.contract.errors import InputError
from rlsim.contract.policy import ROUNDING
from rlsim.contract.spaces import is_integer
from rlsim.interop.info import InfoReader, never_given
from rlsim.interop.masks import MaskReader
from rlsim.interop.spaces import flattener, problem_of
from rlsim.interop.step_writer import StepWriter
from rlsim.storage.header import Header

_PROBABILITIES = "Give a chance above 0 and at most 1, or a density: not a logarithm or a percentage."


class Record(gymnasium.Wrapper[Any, Any, Any, Any]):
    """Records every step to `path`, which is only replaced under `force`.

    info: the keys of `info` to keep. Each must be a number; in a step that lacks one, NaN is recorded.
    discount: the default for analyses of the recording. With 0, each step stands alone, as on a bandit.
    masked: keep the environment's action mask; by default, if it gives one at its first reset.

    The file is closed by `close()`, or else when the wrapper is collected or the program ends.
    """

    def __init__(
        self,
        env: gymnasium.Env[Any, Any],
        path: str | os.PathLike[str],
        *,
        info: Iterable[str] = (),
        discount: float = 0.99,
        masked: bool | None = None,
        force: bool = False,
    ) -> None:
        if not isinstance(env, gymnasium.Env):
            raise InputError(
                f"Record wraps one gymnasium.Env, not a {type(env).__name__}. "
                "For a vector of environments, wrap each with its own path before combining them."
            )
        super().__init__(env)
        self.path = Path(path)
        self.probability = math.nan  # of the next action, for a loop that cannot pass it to `step`
        keys = (info,) if isinstance(info, str) else tuple(dict.fromkeys(info))
        self._problem = problem_of(env, info=keys, discount=discount, endless=discount == 0)
        self._info = InfoReader(keys)
        self._masks = MaskReader(env)
        self._masked = masked
        self._flat_observation = flattener(env.observation_space)
        self._flat_last_observation = flattener(env.observation_space, last=True)
        self._flat_action = flattener(env.action_space)
        self._highest_probability = 1 + ROUNDING if is_integer(self._problem.actions) else sys.float_info.max
        self._observation: Any = None  # between episodes there is none
        self._allowed: Any = None
        self._stepped = False
        self._writer = StepWriter(self.path, self._header(bool(masked)), force)
        self._stop = weakref.finalize(self, self._writer.stop)

    def _header(self, restricted: bool) -> Header:
        libraries = {name: version(name) for name in ("rlsim", "numpy", "h5py", "gymnasium")}
        return Header(problem=attrs.evolve(self._problem, restricted=restricted), runs=1, libraries=libraries)

    @property
    def spec(self) -> EnvSpec | None:  # type: ignore[override]
        """The inner environment's, so that making it again does not record over this file."""
        return self.env.spec

    def reset(self, *, seed: int | None = None, options: dict[str, Any] | None = None) -> tuple[Any, dict[str, Any]]:
        if not self._stop.alive:
            raise gymnasium.error.ClosedEnvironmentError(f"The recording {self.path} is closed.")
        self._observation = None
        self._writer.cut_short()
        observation, info = self.env.reset(seed=seed, options=options)
        if self._masked is None and self._masks.size and self._masks.find(observation, info) is not None:
            self._make_room_for_masks()
        self._allowed = self._masks.read(observation, info) if self._masked else None
        self._observation = self._flat_observation(observation)
        return observation, info

    def _make_room_for_masks(self) -> None:
        """A file cannot gain a dataset, so the one that is still empty is made again."""
        if self._stepped:
            raise InputError("The environment gives an action mask, but gave none at first. Give Record masked=True.")
        self._stop()
        self._writer.close()
        self._writer = StepWriter(self._writer.path, self._header(restricted=True), force=True)
        self._stop = weakref.finalize(self, self._writer.stop)
        self._masked = True

    def step(self, action: Any, probability: float | None = None) -> tuple[Any, Any, bool, bool, dict[str, Any]]:
        """`probability` is the chance or density of the action under the policy that chose it."""
        before, allowed = self._observation, self._allowed
        if before is None:
            raise gymnasium.error.ResetNeeded("Call reset() before step(). Put an Autoreset wrapper outside Record.")
        taken = self._flat_action(action)
        given = float(self.probability if probability is None else probability)
        if given <= 0 or given > self._highest_probability:
            raise InputError(f"{given:g} cannot be the probability of an action that was taken. {_PROBABILITIES}")
        # Should anything below raise, the episode cannot go on: the recording would lack a step of it.
        self._observation = None
        self.probability = math.nan
        self._stepped = True
        result = observation, reward, terminated, truncated, info = self.env.step(action)
        ended = terminated or truncated
        after = self._flat_last_observation(observation) if ended else self._flat_observation(observation)
        earned = float(reward.item() if type(reward) is np.ndarray else reward)
        if not math.isfinite(earned):
            raise InputError(f"The environment's reward is {earned}, and a recording needs finite ones.")
        if self._masked:
            self._allowed = self._masks.read(observation, info)
        elif info and self._masked is None and self._masks.size and self._masks.find(None, info) is not None:
            self._make_room_for_masks()
        numbers = self._info.read(info, ended) if self._info.keys else ()
        flags = bool(terminated), bool(truncated)
        self._writer.add((before, taken, given, earned, *flags, after, allowed, self._allowed, *numbers))
        self._observation = None if ended else after
        return result

    def close(self) -> None:
        self._observation = None
        was_open = self._stop.alive
        try:
            self._stop()
            self._writer.close()
        finally:
            super().close()
        if was_open and sys.exception() is None and (complaint := never_given([self._info])):
            raise InputError(complaint)
