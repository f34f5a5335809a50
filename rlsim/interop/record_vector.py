"""`Record` for Gymnasium's vector environments, in each autoreset mode."""

import math
import os
from pathlib import Path
from typing import Any, Self

import numpy as np
from gymnasium.vector import AutoresetMode, VectorEnv, VectorWrapper
from gymnasium.vector.utils import iterate

from rlsim.contract.errors import InputError
from rlsim.interop.masks import MASK_KEYS, MaskReader
from rlsim.interop.outside_loop import OutsideLoop


def for_each_copy(probability: Any, envs: int) -> list[float]:
    if np.size(probability) not in (1, envs):
        raise InputError(f"Give one probability for each of the {envs} environments, not {np.size(probability)}.")
    return list(np.broadcast_to(np.ravel(probability).astype(float), envs).tolist())


class VectorRecord(VectorWrapper):
    """Where a copy takes a whole `step` to reset, as it does by default, that row of the recording is idle."""

    def __init__(self, env: VectorEnv, path: str | os.PathLike[str], **options: Any) -> None:
        super().__init__(env)
        self.path = Path(path)
        self.probability: Any = math.nan  # of the next actions
        declared = env.metadata.get(
            "autoreset_mode", AutoresetMode.NEXT_STEP
        )  # which may be shared with another vector
        self._mode = AutoresetMode(getattr(env.unwrapped, "autoreset_mode", declared))
        self._resetting = np.zeros(env.num_envs, bool)
        self._loop = OutsideLoop(
            path,
            (env.single_observation_space, env.single_action_space),
            MaskReader(env.single_action_space),
            {"solved": env.spec.reward_threshold if env.spec else None},
            env.num_envs,
            self._mode == AutoresetMode.NEXT_STEP,
            **options,
        )

    def _info_of(self, infos: dict[str, Any], copy: int) -> dict[str, Any]:
        keys = infos.keys() if self._loop.info.unseen else infos.keys() & {*self._loop.info.keys, *MASK_KEYS}
        given = (key for key in keys if not key.startswith("_") and (f"_{key}" not in infos or infos[f"_{key}"][copy]))
        return {key: infos[key] if isinstance(infos[key], dict) else infos[key][copy] for key in given}

    def reset(self, *, seed: Any = None, options: dict[str, Any] | None = None) -> tuple[Any, dict[str, Any]]:
        copies = np.flatnonzero((options or {}).get("reset_mask", np.ones(self.num_envs))).tolist()
        self._loop.cut_short(copies)
        observations, infos = self.env.reset(seed=seed, options=options)
        each = list(iterate(self.observation_space, observations))
        for copy in copies:
            self._loop.begin(copy, each[copy], self._info_of(infos, copy))
        self._resetting[copies] = False
        return observations, infos

    def step(self, actions: Any, probability: Any = None) -> tuple[Any, Any, Any, Any, dict[str, Any]]:
        """`probability` has the chance or density of each action."""
        loop = self._loop
        probabilities = for_each_copy(self.probability if probability is None else probability, self.num_envs)
        each = list(iterate(self.action_space, actions))
        acting = np.flatnonzero(~self._resetting).tolist()
        chosen = {copy: loop.choose(copy, each[copy], probabilities[copy]) for copy in acting}
        self.probability = math.nan
        result = observations, rewards, terminated, truncated, infos = self.env.step(actions)
        ended = np.logical_or(terminated, truncated)
        tick: list[Any] = []
        for copy, observation in enumerate(iterate(self.observation_space, observations)):
            info = self._info_of(infos, copy)
            outcome = rewards[copy], terminated[copy], truncated[copy]
            if copy not in chosen:
                tick += loop.idle(copy, each[copy], observation, info)
            elif ended[copy] and self._mode == AutoresetMode.SAME_STEP:
                last = infos["final_obs"][copy], *outcome, self._info_of(infos["final_info"], copy)
                tick += loop.follow(copy, chosen[copy], last)
                loop.begin(copy, observation, info)
            else:
                tick += loop.follow(copy, chosen[copy], (observation, *outcome, info))
        loop.add(tick)
        self._resetting = ended & (self._mode == AutoresetMode.NEXT_STEP)
        return result

    def close(self, **options: Any) -> None:
        self._loop.close(lambda: self.env.close(**options))

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *error: object) -> None:
        self.close()
