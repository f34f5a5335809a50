"""What a Gymnasium environment's wrappers do to it."""

import sys
from collections.abc import Iterator
from typing import Any

import gymnasium
from gymnasium.wrappers import TimeLimit


def layers(env: gymnasium.Env[Any, Any]) -> Iterator[gymnasium.Env[Any, Any]]:
    """The wrappers from the outside in, and then the environment itself."""
    yield env
    if isinstance(env, gymnasium.Wrapper):
        yield from layers(env.env)


def time_limit_of(env: gymnasium.Env[Any, Any]) -> int | None:
    """The limit that is applied, which `env.spec` need not be."""
    return min((layer._max_episode_steps for layer in layers(env) if isinstance(layer, TimeLimit)), default=None)


def lift_time_limits(env: gymnasium.Env[Any, Any]) -> None:
    for layer in layers(env):
        if isinstance(layer, TimeLimit):
            layer._max_episode_steps = sys.maxsize
