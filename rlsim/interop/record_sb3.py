"""`Record` for Stable-Baselines3's vector environments, which reset a copy in the step that ends its episode."""

import math
import os
from pathlib import Path
from typing import Any, Self

from gymnasium.vector.utils import batch_space, iterate
from stable_baselines3.common.vec_env import VecEnvWrapper

from rlsim.interop.masks import MaskReader
from rlsim.interop.outside_loop import OutsideLoop
from rlsim.interop.record_vector import for_each_copy


class VecRecord(VecEnvWrapper):  # type: ignore[misc]
    def __init__(self, venv: Any, path: str | os.PathLike[str], **options: Any) -> None:
        super().__init__(venv)
        self.path = Path(path)
        self.probability: Any = math.nan  # of the next actions
        self._batch = batch_space(venv.observation_space, venv.num_envs)
        self._chosen: list[Any] = []
        spec = venv.get_attr("spec", 0)[0]
        self._loop = OutsideLoop(
            path,
            (venv.observation_space, venv.action_space),
            MaskReader(venv.action_space),
            {"solved": spec.reward_threshold if spec else None},
            venv.num_envs,
            **options,
        )

    def reset(self) -> Any:
        self._loop.cut_short(range(self.num_envs))
        observations = self.venv.reset()
        for copy, observation in enumerate(iterate(self._batch, observations)):
            self._loop.begin(copy, observation, self.unwrapped.reset_infos[copy])
        return observations

    def step_async(self, actions: Any) -> None:
        probabilities = for_each_copy(self.probability, self.num_envs)
        self._chosen = [self._loop.choose(copy, actions[copy], one) for copy, one in enumerate(probabilities)]
        self.probability = math.nan
        self.venv.step_async(actions)

    def step_wait(self) -> Any:
        result = observations, rewards, ended, infos = self.venv.step_wait()
        tick: list[Any] = []
        for copy, observation in enumerate(iterate(self._batch, observations)):
            info = infos[copy]
            truncated = ended[copy] and info.get("TimeLimit.truncated", False)
            last = info["terminal_observation"] if ended[copy] else observation
            outcome = last, rewards[copy], ended[copy] and not truncated, truncated, info
            tick += self._loop.follow(copy, self._chosen[copy], outcome)
            if ended[copy]:
                self._loop.begin(copy, observation, self.unwrapped.reset_infos[copy])
        self._loop.add(tick)
        return result

    def close(self) -> None:
        self._loop.close(self.venv.close)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *error: object) -> None:
        self.close()
