"""Gymnasium in both directions. Importing this registers every installed environment as rlsim/NAME-v0.

`Record` records another program's loop, and `Adapter` gives an rlsim environment Gymnasium's interface.
The other names are what a plugin needs in order to drive a Gymnasium environment.
"""

# ruff: noqa: E402  (a missing extra is explained before anything needs it)

from rlsim.contract.errors import import_extra

import_extra("gymnasium", "gymnasium")

from rlsim.interop.adapter import Adapter as Adapter
from rlsim.interop.frames import frame as frame
from rlsim.interop.info import InfoReader as InfoReader
from rlsim.interop.info import never_given as never_given
from rlsim.interop.masks import MaskReader as MaskReader
from rlsim.interop.record import Record as Record
from rlsim.interop.registration import register as register
from rlsim.interop.registry import make as make
from rlsim.interop.registry import vet as vet
from rlsim.interop.seeding import GlobalGenerators as GlobalGenerators
from rlsim.interop.seeding import seed_spaces as seed_spaces
from rlsim.interop.spaces import flattener as flattener
from rlsim.interop.spaces import from_gymnasium as from_gymnasium
from rlsim.interop.spaces import problem_of as problem_of
from rlsim.interop.spaces import to_gymnasium as to_gymnasium
from rlsim.interop.spaces import unflattener as unflattener
from rlsim.interop.wrappers import known_model as known_model
from rlsim.interop.wrappers import lift_time_limits as lift_time_limits

register()
