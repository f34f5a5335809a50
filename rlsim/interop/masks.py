"""A Gymnasium environment's action mask, in any form that Gymnasium or sb3-contrib gives it, as `allowed`."""

from typing import Any

import gymnasium
import numpy as np
from gymnasium import spaces

from rlsim.contract.errors import InputError
from rlsim.contract.masks import MaskLayout
from rlsim.contract.spaces import Array
from rlsim.interop.spaces import from_gymnasium, members_of

MASK_KEYS = ("action_mask", "action_masks")


def _size(space: Any) -> int:
    return MaskLayout.of(from_gymnasium(space)).size


def _numbers(mask: Any) -> Array:
    """The numbers of an array, or of nested tuples of arrays of any lengths."""
    if isinstance(mask, tuple | list) and mask and isinstance(mask[0], tuple | list | np.ndarray):
        return np.concatenate([_numbers(part) for part in mask])
    return np.ravel(mask)


def _entries(space: Any, mask: Any) -> Array:
    if mask is None:
        return np.ones(_size(space), bool)
    if isinstance(space, spaces.Dict | spaces.Tuple) and isinstance(mask, dict | tuple | list):
        members = members_of(space)
        if len(mask) == len(members):
            return np.concatenate([_entries(member, mask[key]) for key, member in members.items()])
    numbers = _numbers(mask)
    if isinstance(space, spaces.MultiBinary) and len(numbers) == np.prod(space.shape) and numbers.dtype != bool:
        return np.column_stack([numbers != 1, numbers != 0]).ravel()  # Gymnasium's: 0 and 1 force, and 2 leaves open
    return numbers


class MaskReader:
    def __init__(self, space: Any, env: gymnasium.Env[Any, Any] | None = None) -> None:
        self._space = space
        self.size = _size(space)
        self._env = env if env is not None and env.has_wrapper_attr("action_masks") else None

    def find(self, observation: Any, info: dict[str, Any]) -> Any:
        """The mask as the environment gives it, or None."""
        for place in info, observation:
            if isinstance(place, dict):
                for key in MASK_KEYS:
                    if key in place:
                        return place[key]
        if self._env is None:
            return None
        method = self._env.get_wrapper_attr("action_masks")
        return method() if callable(method) else method

    def read(self, observation: Any, info: dict[str, Any]) -> list[Any]:
        """A true or false value for each entry of `allowed`."""
        mask = self.find(observation, info)
        is_plain = type(mask) is np.ndarray and mask.shape == (self.size,)  # and so needs no sorting out
        entries: list[Any] = (mask if is_plain else _entries(self._space, mask)).tolist()
        if len(entries) != self.size:
            raise InputError(
                f"the action mask has {len(entries):,} entries, where {self._space} needs {self.size:,}: one for each "
                "value of each element. If it is no mask for these actions, set masked to false"
            )
        return entries
