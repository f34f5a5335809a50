"""What a Gymnasium environment's wrappers do to it."""

import sys
from collections.abc import Iterator
from typing import Any

import gymnasium
from gymnasium.wrappers import TimeLimit

from rlsim.contract.environment import KnownModel
from rlsim.contract.errors import InputError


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


def known_model(env: gymnasium.Env[Any, Any]) -> KnownModel:
    """From the table `P` of Gymnasium's text environments."""
    *wrappers, inner = layers(env)
    if not all(hasattr(inner, name) for name in ("P", "initial_state_distrib")):
        raise InputError(
            "A Gymnasium environment can only be solved from its tables P and initial_state_distrib, which this lacks. "
            "Write it as a plugin, or use a built-in one such as blackjack."
        )
    harmless = TimeLimit, gymnasium.wrappers.OrderEnforcing, gymnasium.wrappers.PassiveEnvChecker
    changes = [f"the wrapper {type(one).__name__}" for one in wrappers if type(one) not in harmless]
    if changes := changes + ["fickle_passenger"] * bool(getattr(inner, "fickle_passenger", False)):
        raise InputError(f"The table P does not allow for {changes[0]}, so solve the environment without it.")
    return KnownModel(inner.initial_state_distrib, inner.P, getattr(inner, "action_mask", None))  # type: ignore[attr-defined]
