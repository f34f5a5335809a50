"""Gymnasium in both directions. Importing this registers every installed environment as rlsim/NAME-v0.

`Record` records another program's loop, and `Adapter` gives an rlsim environment Gymnasium's interface.
The other names are what a plugin needs in order to drive a Gymnasium environment.
"""

from rlsim.contract.errors import import_extra

import_extra("gymnasium", "gymnasium")

from rlsim.interop.adapter import Adapter  # noqa: E402
from rlsim.interop.frames import frame  # noqa: E402
from rlsim.interop.record import Record  # noqa: E402
from rlsim.interop.registry import make, register, vet  # noqa: E402
from rlsim.interop.spaces import flattener, from_gymnasium, problem_of, to_gymnasium, unflattener  # noqa: E402

__all__ = [
    "Adapter",
    "Record",
    "flattener",
    "frame",
    "from_gymnasium",
    "make",
    "problem_of",
    "register",
    "to_gymnasium",
    "unflattener",
    "vet",
]

register()
