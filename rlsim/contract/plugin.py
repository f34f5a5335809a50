"""What the three kinds of plugin share."""

from typing import ClassVar, Self

import attrs

ROLES = ("environment", "policy", "agent")
HELD = {"environment": "state", "policy": "memory", "agent": "notes"}  # what changes, for each role


@attrs.frozen
class Plugin:
    """A frozen attrs class whose fields are its settings.

    Methods are written for one run and one step, and never change `self`. What changes is handed to them: a number,
    a fixed-shape array, or a named tuple of those. Arrays change in place; numbers change by returning a new tuple.
    A `functools.cached_property` is a derived constant. If it is an array it can also serve as scratch space, which
    any method may overwrite and which is never stored.
    """

    compiled: ClassVar[bool] = True  # False declares up front that the methods need the interpreter

    def prepare(self) -> Self:
        """Return a copy with `auto` settings resolved, or raise `InputError` with the reason and what would work."""
        return self

    def vet(self) -> None:
        """Raise `InputError` if these settings, which come from a recording, would run code that they name."""

    def save(self, held: object) -> object:
        """Turn a state or memory that holds a foreign object into an array or a named tuple of arrays.

        With `load`, this gives the plugin snapshots. Without, its past is rebuilt by simulating from the start.
        """
        raise NotImplementedError

    def load(self, saved: object) -> object:
        """The inverse of `save`."""
        raise NotImplementedError


def defines(plugin: object, method: str) -> bool:
    """Whether a plugin has its own version of one of the contract's optional methods."""
    return not getattr(type(plugin), method).__module__.startswith("rlsim.contract")
