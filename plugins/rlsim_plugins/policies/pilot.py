from functools import cached_property
from typing import Any

import attrs

from rlsim import Array, InputError, Policy, Rng, hookimpl
from rlsim.math import atan2, degrees, to_float32, wrap
from rlsim.parts import element_names

SEES, SETS = ["ship x", "ship y", "target x", "target y"], ["heading", "speed"]


@attrs.frozen
class Pilot(Policy):
    """Flies straight at the rocket's target, at full speed. It learns nothing, and shows what can be reached."""

    def prepare(self) -> "Pilot":
        if element_names(self.problem.observations)[:4] != SEES or element_names(self.problem.actions) != SETS:
            raise InputError(
                "pilot needs to see a ship and a target, and to set a heading and a speed, "
                "as in `rlsim run rocket pilot`. For a baseline here, use the policy random."
            )
        return self

    @cached_property
    def full_speed(self) -> float:
        return to_float32(self.problem.actions.elements[1].span[1])

    def course(self, observation: Array) -> tuple[float, float]:
        bearing = degrees(atan2(observation[3] - observation[1], observation[2] - observation[0]))
        return to_float32(wrap(bearing, 0.0, 360.0)), self.full_speed

    def act(self, memory: tuple[()], observation: Array, allowed: Array, rng: Rng) -> tuple[Any, float]:
        return self.course(observation), 1.0

    def likeliest(self, memory: tuple[()], observation: Array, allowed: Array, rng: Rng) -> tuple[Any, float]:
        return self.act(memory, observation, allowed, rng)

    def probability(self, memory: tuple[()], observation: Array, allowed: Array, action: Array) -> float:
        return 1.0 if (action[0], action[1]) == self.course(observation) else 0.0


@hookimpl
def rlsim_policy() -> type[Policy]:
    return Pilot
