"""Gymnasium's spaces as rlsim's and back, and their values as the flat ones that plugins see."""

import functools
from collections.abc import Callable, Iterable
from typing import Any

import gymnasium
import numpy as np
from gymnasium import spaces

from rlsim.contract.errors import InputError
from rlsim.contract.problem import Problem
from rlsim.contract.spaces import (
    Array,
    Box,
    Dimension,
    Discrete,
    Group,
    Space,
    dataset_name,
    integer_elements,
    is_integer,
)
from rlsim.interop.registry import registration_of
from rlsim.interop.wrappers import time_limit_of

_ALWAYS_NAMED = 32  # elements; a larger Box with equal bounds has one Dimension for all
_WIDER = {"bool": "uint8", "float16": "float32"}


def members_of(space: Any) -> dict[Any, Any]:
    """The parts of a Dict or Tuple in their declared order, by the key that indexes a value."""
    return dict(space.spaces.items() if isinstance(space, spaces.Dict) else enumerate(space.spaces))


def _box(space: Any, low: Any, high: Any, letter: str, kind: Any) -> Box:
    low, high = (np.broadcast_to(bound, space.shape).ravel() for bound in (low, high))
    if len(low) > _ALWAYS_NAMED and (low == low[0]).all() and (high == high[0]).all():
        dimensions = [Dimension(letter, low[0], high[0])]
    else:
        dimensions = [
            Dimension(f"{letter}{index}", *bounds) for index, bounds in enumerate(zip(low, high, strict=True))
        ]
    return Box(tuple(dimensions), space.shape, _WIDER.get(space.dtype.name, space.dtype), kind)


def from_gymnasium(space: Any, letter: str = "x") -> Space:
    """Gymnasium does not name a Box's elements, so they are numbered after `letter`."""
    if isinstance(space, spaces.Discrete):
        return Discrete(int(space.n), start=int(space.start))
    if isinstance(space, spaces.Box):
        return _box(space, space.low, space.high, letter, "box")
    if isinstance(space, spaces.MultiDiscrete):
        return _box(space, space.start, space.start + space.nvec - 1, letter, "multi_discrete")
    if isinstance(space, spaces.MultiBinary):
        return _box(space, 0, 1, letter, "multi_binary")
    if isinstance(space, spaces.Dict | spaces.Tuple):
        members = {dataset_name(key): from_gymnasium(one, letter) for key, one in members_of(space).items()}
        if len(members) < len(space.spaces):
            raise InputError(
                f"The keys {list(members_of(space))} do not stay distinct as names of datasets. Rename one."
            )
        return Group(members, "dict" if isinstance(space, spaces.Dict) else "tuple")
    raise InputError(
        f"A {type(space).__name__} space has no fixed size, so it cannot be recorded. "
        "Drop or encode it with a wrapper, such as gymnasium.wrappers.FilterObservation."
    )


def _bound(values: Iterable[float], space: Box) -> Array:
    numbers = list(values)
    if is_integer(space):
        limits = np.iinfo(space.dtype)
        numbers = [int(min(max(number, int(limits.min)), int(limits.max))) for number in numbers]
    return np.resize(np.array(numbers, space.dtype), space.shape)


def to_gymnasium(space: Space) -> Any:
    if isinstance(space, Discrete):
        return spaces.Discrete(space.count, start=space.start)
    if isinstance(space, Group):
        members = [(name, to_gymnasium(member)) for name, member in space.members.items()]  # a dict would be sorted
        return spaces.Dict(members) if space.kind == "dict" else spaces.Tuple(member for _, member in members)
    low, high = (_bound((getattr(one, side) for one in space.dimensions), space) for side in ("low", "high"))
    dtype: Any = np.dtype(space.dtype)
    if space.kind == "multi_binary":
        return spaces.MultiBinary(space.shape[0] if len(space.shape) == 1 else space.shape)
    if space.kind == "multi_discrete":
        return spaces.MultiDiscrete(high - low + 1, dtype, start=low)
    return spaces.Box(low, high, space.shape, dtype)


def rules_of(env: gymnasium.Env[Any, Any]) -> dict[str, Any]:
    """The fields of a problem that a Gymnasium environment gives, but for its spaces."""
    return {
        "time_limit": time_limit_of(env),
        "solved": env.spec.reward_threshold if env.spec else None,
        "registration": registration_of(env),
    }


def problem_of(env: gymnasium.Env[Any, Any], **rules: Any) -> Problem:
    """What a Gymnasium environment says about itself, with further `rules`."""
    return Problem(
        observations=from_gymnasium(env.observation_space, "x"),
        actions=from_gymnasium(env.action_space, "u"),
        **rules_of(env) | rules,
    )


def flattener(space: Any, last: bool = False) -> Callable[[Any], Any]:
    """A function from a Gymnasium value to a flat one. It copies, as environments and loops reuse their buffers.

    An episode's `last` observation may lie outside a Discrete space, as far as a recording can hold it.
    """
    ours = from_gymnasium(space)
    dtype = np.dtype(ours.dtype)
    size = ours.size
    whole = is_integer(ours)
    if isinstance(ours, Discrete):
        start = ours.start
        low, high = ours.storable if last else (0, ours.count - 1)

        def index(value: Any) -> int:
            number = int(value.item() if type(value) is np.ndarray else value)
            if number != value or not low <= number - start <= high:
                raise InputError(f"{value!r} is not in {space}")
            return number - start

        return index
    if isinstance(ours, Group):
        parts = [(key, flattener(member, last)) for key, member in members_of(space).items()]
        among_floats = np.flatnonzero(integer_elements(ours) & (dtype == np.float64))

        def joined(value: Any) -> Array:
            flat = np.concatenate([part(value[key]) for key, part in parts], None, dtype=dtype, casting="unsafe")
            if len(among_floats) and np.abs(flat[among_floats]).max() >= 2**53:
                raise InputError(f"{value!r:.200} holds an integer of 2**53 or more, which is not exact beside floats")
            return flat

        return joined

    def elements(value: Any) -> Array:
        if type(value) is np.ndarray and value.dtype is dtype and value.size == size:
            return value.flatten()
        flat = np.array(value, dtype).ravel()
        changed = whole and getattr(value, "dtype", None) is not dtype and not np.array_equal(flat, np.ravel(value))
        if changed or len(flat) != size:
            raise InputError(f"{np.array2string(np.asarray(value), threshold=12)} is not in {space}")
        return flat

    return elements


def unflattener(space: Any) -> Callable[[Any], Any]:
    """The inverse of `flattener`. Every array that it gives is a new one."""
    if isinstance(space, spaces.Discrete):
        start, kind = int(space.start), space.dtype.type  # as `sample` gives them
        return functools.lru_cache(1024)(lambda index: kind(int(index) + start))
    if not isinstance(space, spaces.Dict | spaces.Tuple):
        dtype, shape = space.dtype, space.shape
        return lambda flat: np.array(flat, dtype).reshape(shape)
    parts = {}
    at = 0
    for key, member in members_of(space).items():
        size = from_gymnasium(member).size
        parts[key] = unflattener(member), at if isinstance(member, spaces.Discrete) else slice(at, at + size)
        at += size
    if isinstance(space, spaces.Dict):
        return lambda flat: {key: part(flat[place]) for key, (part, place) in parts.items()}
    return lambda flat: tuple(part(flat[place]) for part, place in parts.values())
