"""rlsim's environments in Gymnasium's registry, with their time limits and thresholds where Gymnasium keeps them."""

import contextlib
import functools
import re
from collections.abc import Mapping
from typing import Any

import gymnasium
from gymnasium.envs.registration import EnvSpec, WrapperSpec
from gymnasium.wrappers import TimeLimit

from rlsim.contract.errors import InputError
from rlsim.contract.problem import Problem
from rlsim.loading import discovery
from rlsim.loading.plugin_set import prepared, problem_of

WAY_IN = "gym"  # the plugin that stands for Gymnasium's own environments, which need no way back

_ADAPTER = "rlsim.interop.adapter:UnlimitedAdapter"
_RULES = WrapperSpec("apply_rules", f"{__name__}:apply_rules", {})


class _DefaultLimit(int):
    """A time limit that nobody asked for, so that a setting may replace it."""


@functools.cache
def _default_problem(name: str) -> Problem | None:
    with contextlib.suppress(InputError):
        ref = discovery.find("environment", name)
        return problem_of(ref, prepared(ref, {}))
    return None


class _LazySpec(EnvSpec):
    """Only asking for the limit or the threshold imports the plugin."""

    def __getattribute__(self, name: str) -> Any:
        value = super().__getattribute__(name)
        if value is not None or name not in ("max_episode_steps", "reward_threshold"):
            return value
        if (problem := _default_problem(self.name)) is None:
            return None
        if name == "reward_threshold":
            return problem.solved
        return problem.time_limit and _DefaultLimit(problem.time_limit)


def apply_rules(env: Any) -> Any:
    """The last thing that `gymnasium.make` does. Settings decide the time limit, unless `max_episode_steps` has."""
    inner = env.unwrapped
    inner.spec.reward_threshold = inner.problem.solved
    if isinstance(env, TimeLimit):
        if not isinstance(env._max_episode_steps, _DefaultLimit):
            return env
        env = env.env
    elif getattr(_default_problem(inner.spec.kwargs["environment"]), "time_limit", None):
        return env  # max_episode_steps=-1
    return TimeLimit(env, inner.problem.time_limit) if inner.problem.time_limit else env


def spec_of(name: str, settings: Mapping[str, Any], problem: Problem) -> EnvSpec:
    """How Gymnasium makes one of rlsim's environments with certain settings."""
    kwargs = {**settings, "environment": name}
    return EnvSpec(f"rlsim/{name}-v0", _ADAPTER, problem.solved, max_episode_steps=problem.time_limit, kwargs=kwargs)


def register() -> None:
    """Add every installed environment as rlsim/NAME-v0. None is imported until it is needed."""
    for entry in discovery.installed("environment", again=True):
        if entry.name != WAY_IN and re.fullmatch(r"[\w.-]+", entry.name):  # Gymnasium's rule for a name
            kwargs = {"environment": entry.name}
            spec = _LazySpec(f"rlsim/{entry.name}-v0", _ADAPTER, kwargs=kwargs, additional_wrappers=(_RULES,))
            gymnasium.registry.setdefault(spec.id, spec)
