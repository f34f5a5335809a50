"""An rlsim environment behind Gymnasium's interface."""

import math
from typing import Any

import gymnasium
import numpy as np

from rlsim.contract import spaces
from rlsim.contract.masks import MaskLayout
from rlsim.contract.math import confine
from rlsim.contract.rng import ENVIRONMENT, MASK, RESET, Rng, run_keys
from rlsim.contract.rows import load, store
from rlsim.interop.spaces import flattener, to_gymnasium, unflattener
from rlsim.loading.discovery import find
from rlsim.loading.plugin_set import prepared, problem_of
from rlsim.loading.settings import route


class Adapter(gymnasium.Env[Any, Any]):
    """`environment` is a name, a class or an instance, and the other keywords are its settings.

    After `reset(seed=s)`, the same actions meet the same noise as in run 0 of an experiment with that seed.
    """

    applies_time_limit = True

    def __init__(self, environment: Any, render_mode: str | None = None, **settings: Any) -> None:
        del render_mode  # there are none, as gymnasium.make warns, but some libraries always ask for one
        ref = find("environment", environment)
        self.environment = prepared(ref, route(settings, {"environment": ref.cls}))
        self.problem = problem_of(ref, self.environment)
        self.observation_space = to_gymnasium(self.problem.observations)
        self.action_space = to_gymnasium(self.problem.actions)
        self._mask = MaskLayout.of(self.problem.actions)
        self.state: Any = None
        self._key: int | None = None
        self._step = self._episode = self._started = 0
        self._bind()

    def _bind(self) -> None:
        self._flatten = flattener(self.action_space)
        self._unflatten = unflattener(self.observation_space)

    def __getstate__(self) -> dict[str, Any]:
        return {name: value for name, value in vars(self).items() if name not in ("_flatten", "_unflatten")}

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update(state)
        self._bind()

    def reset(self, *, seed: int | None = None, options: dict[str, Any] | None = None) -> tuple[Any, dict[str, Any]]:
        super().reset(seed=seed)
        if seed is not None or self._key is None:
            seed = int(self.np_random.integers(2**63)) if seed is None else seed
            self._key = int(run_keys(seed & MASK, range(1))[0])
            self._step = 0
            self._episode = 0
            self.state = self.environment.reset(Rng(self._key, 0, RESET))
        else:
            self._episode += 1
            self.state = self.environment.restart(self.state, Rng(self._key, self._episode, RESET))
        self._started = self._step
        return self._observation(), self._mask_info()

    def step(self, action: Any) -> tuple[Any, float, bool, bool, dict[str, Any]]:
        if self._key is None:
            raise gymnasium.error.ResetNeeded("Call reset() before step().")
        problem = self.problem
        applied = self._applied(action)
        rng = Rng(self._key, self._step, ENVIRONMENT)
        self._step += 1
        late = self.applies_time_limit and self._step - self._started >= (problem.time_limit or math.inf)
        if problem.restricted and not self._mask.permits(self.action_masks(), np.ravel(applied)):
            # Gymnasium's masks are advice, so the action must be accepted; the plugin is promised never to see it.
            return self._observation(), 0.0, False, late, self._mask_info()
        with np.errstate(all="ignore"):  # as in compiled code
            self.state, reward, terminated, truncated, numbers = self.environment.step(self.state, applied, rng)
        info = dict(zip(problem.info, map(float, numbers), strict=True)) | self._mask_info()
        return self._observation(), float(reward), bool(terminated), bool(truncated or late), info

    def action_masks(self) -> spaces.Array:
        """1 for each action that is allowed now."""
        return np.array([self.environment.allowed(self.state, one) for one in range(self._mask.size)], np.int8)

    def _mask_info(self) -> dict[str, Any]:
        return {"action_mask": self.action_masks()} if self.problem.restricted else {}

    def _observation(self) -> Any:
        row = spaces.zeros(self.problem.observations, 1)
        store(row, 0, self.environment.observe(self.state), "observation")
        return self._unflatten(load(row, 0))

    def _applied(self, action: Any) -> Any:
        """The action as the engine would hand it over: checked, and clipped or wrapped where it is continuous."""
        space = self.problem.actions
        flat = self._flatten(action)
        if self.problem.choices:
            return flat
        applied = spaces.zeros(space)
        places = zip(flat.tolist(), space.elements, spaces.integer_elements(space), strict=True)
        for index, (value, one, whole) in enumerate(places):
            if not np.isfinite(value) or (whole and not one.low <= value <= one.high):
                raise ValueError(f"{action!r} is not in {self.action_space}")
            applied[index] = confine(value, one.low, one.high, one.circular)
        return applied


class UnlimitedAdapter(Adapter):
    """For `gymnasium.make`, which puts a `TimeLimit` around it."""

    applies_time_limit = False
