"""A Gymnasium wrapper that records someone else's loop."""

import math
import os
import weakref
from collections.abc import Iterable
from importlib.metadata import version
from pathlib import Path
from typing import Any

import gymnasium

from rlsim.contract.errors import InputError
from rlsim.interop.scribe import Scribe
from rlsim.interop.spaces import flattener, problem_of
from rlsim.recording.header import Header


class Record(gymnasium.Wrapper[Any, Any, Any, Any]):
    """Records every step to `path`, which is only replaced under `force`.

    info: the keys of `info` to keep. Each must be a number; where one is missing, NaN is recorded.
    discount: the default for analyses of the recording.

    The file is closed by `close()`, or else when the wrapper is collected or the program ends.
    """

    def __init__(
        self,
        env: gymnasium.Env[Any, Any],
        path: str | os.PathLike[str],
        *,
        info: Iterable[str] = (),
        discount: float = 0.99,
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
        self._keys = (info,) if isinstance(info, str) else tuple(dict.fromkeys(info))
        problem = problem_of(env, info=self._keys, discount=discount, endless=False)
        libraries = {name: version(name) for name in ("rlsim", "numpy", "h5py", "gymnasium")}
        self._flat_observation, self._flat_action = flattener(env.observation_space), flattener(env.action_space)
        self._observation: Any = None  # between episodes there is none
        self._scribe = Scribe(self.path, Header(problem=problem, runs=1, libraries=libraries), force)
        self._stop = weakref.finalize(self, self._scribe.stop)

    def reset(self, *, seed: int | None = None, options: dict[str, Any] | None = None) -> tuple[Any, dict[str, Any]]:
        if not self._stop.alive:
            raise gymnasium.error.ClosedEnvironmentError(f"The recording {self.path} is closed.")
        self._observation = None
        self._scribe.cut_short()
        observation, info = self.env.reset(seed=seed, options=options)
        self._observation = self._flat_observation(observation)
        return observation, info

    def step(self, action: Any, probability: float | None = None) -> tuple[Any, Any, bool, bool, dict[str, Any]]:
        """`probability` is the chance or density of the action under the policy that chose it."""
        before = self._observation
        if before is None:
            raise gymnasium.error.ResetNeeded("Call reset() before step(). Put an Autoreset wrapper outside Record.")
        taken, chance = self._flat_action(action), float(self.probability if probability is None else probability)
        # Should anything below raise, the episode cannot go on: the recording would lack a step of it.
        self._observation, self.probability = None, math.nan
        result = observation, reward, terminated, truncated, info = self.env.step(action)
        after, numbers = self._flat_observation(observation), self._numbers(info) if self._keys else ()
        self._scribe.add((before, taken, chance, float(reward), bool(terminated), bool(truncated), after, *numbers))
        self._observation = None if terminated or truncated else after
        return result

    def _numbers(self, info: dict[str, Any]) -> list[float]:
        numbers = []
        for key in self._keys:
            try:
                numbers.append(float(info.get(key, math.nan)))
            except (TypeError, ValueError):
                raise InputError(f"info[{key!r}] is {info[key]!r}, and Record keeps only single numbers.") from None
        return numbers

    def close(self) -> None:
        self._observation = None
        try:
            self._stop()
            self._scribe.close()
        finally:
            super().close()
