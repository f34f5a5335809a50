from typing import Any

import attrs

from rlsim import Agent, Rng, Step, hookimpl


@attrs.frozen
class Frozen(Agent):
    """Learns nothing. With another recording's memory, it evaluates what a policy has learned."""

    learns = False

    def learn(self, notes: Any, memory: Any, step: Step, rng: Rng) -> tuple[Any, Any]:
        return notes, memory


@hookimpl
def rlsim_agent() -> type[Agent]:
    return Frozen
