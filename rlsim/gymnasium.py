"""Gymnasium in both directions. Importing this registers every installed environment as rlsim/NAME-v0.

`Record` records another program's loop, and `Adapter` gives an rlsim environment Gymnasium's interface.
The other names are what a plugin needs in order to drive a Gymnasium environment.
"""

from rlsim.contract.errors import import_extra

import_extra("gymnasium", "gymnasium")

from rlsim.interop.adapter import Adapter  # noqa: E402
from rlsim.interop.frames import frame  # noqa: E402
from rlsim.interop.info import InfoReader, never_given  # noqa: E402
from rlsim.interop.masks import MaskReader  # noqa: E402
from rlsim.interop.record import Record  # noqa: E402
from rlsim.interop.registration import register  # noqa: E402
from rlsim.interop.registry import make, vet  # noqa: E402
from rlsim.interop.seeding import GlobalGenerators, seed_spaces  # noqa: E402
from rlsim.interop.spaces import flattener, from_gymnasium, problem_of, to_gymnasium, unflattener  # noqa: E402
from rlsim.interop.wrappers import lift_time_limits  # noqa: E402

__all__ = [
    "Adapter",
    "GlobalGenerators",
    "InfoReader",
    "MaskReader",
    "Record",
    "flattener",
    "frame",
    "from_gymnasium",
    "lift_time_limits",
    "make",
    "never_given",
    "problem_of",
    "register",
    "seed_spaces",
    "to_gymnasium",
    "unflattener",
    "vet",
]

register()
