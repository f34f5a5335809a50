"""The sources of chance that `reset(seed=)` does not reach: an environment's spaces, `random` and `np.random`."""

import contextlib
import copy
import inspect
import random
from collections.abc import Callable
from typing import Any, TypeVar

import gymnasium
import numpy as np

from rlsim.interop.wrappers import layers

T = TypeVar("T")

_WATCHED_CALLS = 50  # swapping the generators takes longer than most steps, so it ends if they go unused


def seed_spaces(env: gymnasium.Env[Any, Any], seed: int) -> None:
    """Each is copied first, since instances may share a space."""
    seeds = np.random.default_rng(seed)
    for layer in layers(env):
        for name in dir(layer):
            space = inspect.getattr_static(layer, name, None)
            if isinstance(space, gymnasium.Space):
                own = copy.deepcopy(space)
                with contextlib.suppress(NotImplementedError):
                    own.seed(int(seeds.integers(2**31)))
                setattr(layer, name, own)


def _states() -> tuple[Any, Any]:
    return random.getstate(), np.random.get_state()


def _set_states(states: tuple[Any, Any]) -> None:
    random.setstate(states[0])
    np.random.set_state(states[1])


class GlobalGenerators:
    """One run's own states of Python's and NumPy's global generators. The program's are left as they were."""

    def __init__(self, seed: int) -> None:
        self._states: Any = random.Random(seed).getstate(), np.random.RandomState(seed).get_state()
        self._calls = 0
        self._used = False
        self.needed = True

    def call(self, function: Callable[..., T], *arguments: Any, **keywords: Any) -> T:
        if not self.needed:
            return function(*arguments, **keywords)
        outside = _states()
        before: Any = self._states
        _set_states(before)
        try:
            return function(*arguments, **keywords)
        finally:
            self._states = after = _states()
            _set_states(outside)
            self._calls += 1
            self._used = self._used or after[0] != before[0] or after[1][2:] != before[1][2:]
            self._used = self._used or not np.array_equal(after[1][1], before[1][1])
            self.needed = self._used or self._calls < _WATCHED_CALLS
