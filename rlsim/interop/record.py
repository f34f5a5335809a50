"""A Gymnasium wrapper that records someone else's loop."""

import math
import os
from pathlib import Path
from typing import Any

import gymnasium
from gymnasium.envs.registration import EnvSpec

from rlsim.contract.errors import InputError
from rlsim.interop.masks import MaskReader
from rlsim.interop.outside_loop import OutsideLoop
from rlsim.interop.record_vector import VectorRecord
from rlsim.interop.spaces import rules_of


class Record(gymnasium.Wrapper[Any, Any, Any, Any]):
    """Records every step to `path`. Around a vector of environments, it gives a wrapper of that vector's own kind.

    info: the keys of `info` to keep. Each must be a number; in a step that lacks one, NaN is recorded.
    discount: the default for analyses of the recording (0.99). With 0, each step stands alone, as on a bandit.
    masked: keep the environment's action mask; by default, if it gives one at its first reset.
    force: replace the file if it exists.

    The file is closed by `close()`, or else when the wrapper is collected or the program ends.
    """

    def __new__(cls, env: Any = None, *arguments: Any, **options: Any) -> Any:
        if isinstance(env, gymnasium.vector.VectorEnv):
            return VectorRecord(env, *arguments, **options)
        if any(one.__module__.startswith("stable_baselines3.common.vec_env") for one in type(env).__mro__):
            from rlsim.interop.record_sb3 import VecRecord

            return VecRecord(env, *arguments, **options)
        return super().__new__(cls)

    def __init__(self, env: Any, path: str | os.PathLike[str], **options: Any) -> None:
        if not isinstance(env, gymnasium.Env):
            raise InputError(f"Record wraps a gymnasium.Env, a VectorEnv or a VecEnv, not a {type(env).__name__}.")
        super().__init__(env)
        self.path = Path(path)
        self.probability = math.nan  # of the next action, for a loop that cannot pass it to `step`
        spaces = env.observation_space, env.action_space
        self._loop = OutsideLoop(path, spaces, MaskReader(env.action_space, env), rules_of(env), **options)

    @property
    def spec(self) -> EnvSpec | None:  # type: ignore[override]
        """The inner environment's, so that making it again does not record over this file."""
        return self.env.spec

    def reset(self, *, seed: int | None = None, options: dict[str, Any] | None = None) -> tuple[Any, dict[str, Any]]:
        self._loop.cut_short([0])
        observation, info = self.env.reset(seed=seed, options=options)
        self._loop.begin(0, observation, info)
        return observation, info

    def step(self, action: Any, probability: float | None = None) -> tuple[Any, Any, bool, bool, dict[str, Any]]:
        """`probability` is the chance or density of the action under the policy that chose it."""
        loop = self._loop
        chosen = loop.choose(0, action, float(self.probability if probability is None else probability))
        self.probability = math.nan
        result = self.env.step(action)
        loop.add(loop.follow(0, chosen, result))
        return result

    def close(self) -> None:
        self._loop.close(super().close)
