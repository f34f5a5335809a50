import math
from collections.abc import Mapping
from functools import cached_property
from typing import Any, Self

import attrs
import numpy as np

from rlsim import AUTO, Array, InputError, Policy, Rng, hookimpl, setting
from rlsim.parts import (
    Activation,
    Inputs,
    Network,
    NetworkValues,
    Schedule,
    TablePolicy,
    argmax_with_ties,
    break_tie,
    random_argmax,
)

TABLE_SETTINGS = ("init", "initial_value", "forgetting", "bins", "bin_range", "tilings")


@attrs.frozen
class EpsilonGreedy(TablePolicy):
    """Epsilon-greedy: with chance epsilon any allowed action, else the one with the best value in this state."""

    epsilon: float = setting(0.1, "chance of a random action", at_least=0, at_most=1)
    final_epsilon: float | None = setting(
        None, "epsilon moves in a line to this over decay_steps", at_least=0, at_most=1
    )
    decay_steps: int = setting(100_000, "steps of learning until final_epsilon is reached", at_least=1)
    tilings: int = setting(
        1, "tile coding: so many shifted copies of the bins share each value", at_least=1, at_most=1024
    )
    hidden: list[int] = setting(
        [], "keep the values in a network with these hidden layers, such as [64,64]", at_least=1
    )
    activation: Activation = setting("relu", "between the layers")

    def prepare(self) -> Self:
        if not self.hidden:
            ready = super().prepare()
            _ = ready.q  # refuses what cannot be tiled
            return ready
        for name in TABLE_SETTINGS:
            if getattr(self, name) != attrs.fields_dict(type(self))[name].default:
                raise InputError(f"{name} is a setting of eg's table, but under hidden= the values are in a network.")
        if self.step_size is None:
            raise InputError("A network cannot keep a plain average. Give step_size a number.")
        step_size = 0.001 if self.step_size == AUTO else self.step_size
        ready = attrs.evolve(self, action_bins=self.resolved_action_bins() or self.action_bins, step_size=step_size)
        _ = ready.q  # refuses one that is too large
        return ready

    def value_function(self) -> Any:
        if not self.hidden:
            return self.tile_values(self.tilings) if self.tilings > 1 else super().value_function()
        inputs = Inputs.of(self.problem.observations)
        network = Network.of(inputs.size, self.hidden, self.actions.count, self.activation)
        return NetworkValues(inputs, network, self.recency)

    @cached_property
    def schedule(self) -> Schedule:
        return Schedule.of(self.epsilon, self.final_epsilon, self.decay_steps)

    def allowed_priorities(self, memory: Any, observation: Any, allowed: Array) -> Array:
        return self.masked(self.q.priorities(memory, observation, math.inf), allowed)

    def likeliest(self, memory: Any, observation: Any, allowed: Array, rng: Rng) -> tuple[Any, float]:
        values = self.masked(self.q.priorities(memory, observation, self.untried_estimate), allowed)
        action, probability = random_argmax(values, rng)
        return self.actions.point(action), probability

    def epsilon_now(self, memory: Any, highest: float) -> float:
        """It is 0 while untried actions come first."""
        return 0.0 if highest == math.inf else self.schedule.at(memory.steps)

    def act(self, memory: Any, observation: Any, allowed: Array, rng: Rng) -> tuple[Any, float]:
        values = self.allowed_priorities(memory, observation, allowed)
        best, ties = argmax_with_ties(values)
        epsilon = self.epsilon_now(memory, values[best])
        count = self.count_allowed(allowed)
        if rng.random() < epsilon:
            action = self.random_allowed(allowed, count, rng)
        else:
            action = break_tie(values, best, ties, rng)
        return self.actions.point(action), probability_of(values[action], values[best], ties, epsilon, count)

    def probabilities(self, memory: Any, observation: Any, allowed: Array) -> Array:
        values = self.allowed_priorities(memory, observation, allowed)
        best, ties = argmax_with_ties(values)
        epsilon = self.epsilon_now(memory, values[best])
        count = self.count_allowed(allowed)
        probabilities = np.zeros(len(values))
        for action, value in enumerate(values):
            probabilities[action] = probability_of(value, values[best], ties, epsilon, count)
        return probabilities

    def scores(self, memory: Any, observation: Any, allowed: Array) -> Mapping[str, Any]:
        return {**super().scores(memory, observation, allowed), "epsilon": self.schedule.at(memory.steps)}


def probability_of(value: float, highest: float, ties: int, epsilon: float, count: int) -> float:
    if value == -math.inf:  # not allowed
        return 0.0
    return epsilon / count + ((1 - epsilon) / ties if value == highest else 0.0)


@hookimpl
def rlsim_policy() -> type[Policy]:
    return EpsilonGreedy
