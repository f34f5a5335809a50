"""The two ways in which a policy acts for a run's copies of the environment. They give the same actions."""

from typing import Any

import attrs
import numpy as np

from rlsim.contract.policy import Policy, actor_for
from rlsim.contract.rng import Rng
from rlsim.contract.spaces import Array


@attrs.frozen
class OneByOne:
    actor: Any

    def look(self, memory: Any, observations: Array, run: int, runs: int) -> tuple[()]:
        return ()

    def act(self, memory: Any, seen: Any, copy: int, observation: Any, allowed: Array, rng: Rng) -> Any:
        return self.actor.act(memory, observation, allowed, rng)


@attrs.frozen
class InOneBatch:
    policy: Policy

    def look(self, memory: Any, observations: Array, run: int, runs: int) -> Array:
        return self.policy.outputs_for(memory, observations, np.arange(run, len(observations), runs))

    def act(self, memory: Any, seen: Any, copy: int, observation: Any, allowed: Array, rng: Rng) -> Any:
        return self.policy.act_on(memory, seen[copy], allowed, rng)


def actor_of(policy: Policy, copies: int) -> OneByOne | InOneBatch:
    """A subclass may change what `act` does, so only the class that defines the two halves is trusted with them."""
    batches = copies > 1 and not policy.greedy and "act_on" in vars(type(policy))
    return InOneBatch(policy) if batches else OneByOne(actor_for(policy))
