from collections.abc import Mapping
from functools import cached_property
from typing import Any, NamedTuple

import attrs
import numpy as np

from rlsim import AUTO, Array, Auto, Discrete, GradientPolicy, InputError, Policy, Rng, hookimpl, setting
from rlsim.parts import (
    Gaussian,
    Network,
    Softmax,
    add_scaled,
    head_for,
    inputs_for,
    is_whole,
    network_for,
    ranges,
    stretch,
    whole_elements,
)


class Memory(NamedTuple):
    weights: Array  # the network's, then the head's own


@attrs.frozen
class PolicyGradient(GradientPolicy):
    """Policy gradient: a network that gives a softmax over discrete actions, or a Gaussian over continuous ones.

    For two actions, no hidden layer and observations within ±10 of 0, it is the plain sigmoid:
    P(second action) = sigmoid(weights · observation).
    """

    hidden: list[int] = setting([], "widths of the hidden layers, such as [32,32]", at_least=1)
    weight_scale: float | Auto = setting(
        AUTO, "draw starting weights from N(0, this²); auto starts near uniform play", at_least=0
    )
    bias: bool | Auto = setting(AUTO, "give each output a constant term; auto does, but for the plain sigmoid")
    scale_inputs: bool | Auto = setting(AUTO, "map typical observations to ±1; auto does, but for the plain sigmoid")

    def prepare(self) -> "PolicyGradient":
        if not is_whole(self.problem.actions) and whole_elements(self.problem.actions).any():
            raise InputError("pg cannot mix whole and continuous actions. The policies eg and random can.")
        one_hot = isinstance(self.problem.observations, Discrete)  # which is its own bias
        centres, halves = ranges(self.problem.observations)
        plain = self.problem.choices == 2 and not (self.hidden or one_hot or centres.any() or halves.max() > 10)
        return attrs.evolve(
            self,
            bias=not (plain or (one_hot and not self.hidden)) if self.bias == AUTO else self.bias,
            scale_inputs=not plain if self.scale_inputs == AUTO else self.scale_inputs,
        )

    @cached_property
    def head(self) -> Softmax | Gaussian:
        return head_for(self.problem)

    @cached_property
    def network(self) -> Network:
        inputs = inputs_for(self.problem.observations, bool(self.scale_inputs))
        return network_for(inputs, self.hidden, self.head.outputs, bool(self.bias))

    def default_agent(self) -> str:
        """Without a critic, returns are too noisy to steer continuous actions by, and only come as episodes end."""
        simple = self.problem.bandit or (is_whole(self.problem.actions) and not self.problem.endless)
        return "reinforce" if simple else "ppo"

    @property
    def size(self) -> int:
        return self.network.size + self.head.own

    @property
    def stride(self) -> float:
        if self.hidden:
            return 0.01
        if self.problem.bandit or isinstance(self.head, Gaussian):  # these stop exploring if they move fast
            return 0.02
        return 0.1 if self.scale_inputs else 0.4

    def start(self, rng: Rng) -> Memory:
        if self.weight_scale != AUTO:
            weights = np.array([rng.normal(0.0, self.weight_scale) for _ in range(self.network.size)])
        else:  # an angle needs outputs that are not both 0
            turning = self.head.outputs > self.head.own > 0
            weights = self.network.initial(rng, last_gain=0.3 if turning else 0.01 if self.hidden else 0.0)
        return Memory(np.concatenate([weights, np.zeros(self.head.own)]))

    def own(self, parameters: Array) -> Array:
        """The head's share of the weights, or of a gradient."""
        if len(parameters) < self.size:
            raise IndexError("pg was given too short a gradient")
        return stretch(parameters, self.network.size, self.head.own)

    def act(self, memory: Memory, observation: Any, allowed: Array, rng: Rng) -> tuple[Any, float]:
        return self.head.sample(
            self.network.forward(memory.weights, observation), self.own(memory.weights), allowed, rng
        )

    def likeliest(self, memory: Memory, observation: Any, allowed: Array, rng: Rng) -> tuple[Any, float]:
        return self.head.likeliest(
            self.network.forward(memory.weights, observation), self.own(memory.weights), allowed, rng
        )

    def probabilities(self, memory: Memory, observation: Any, allowed: Array) -> Array:
        return self.head.probabilities(self.network.forward(memory.weights, observation), allowed)

    def probability(self, memory: Memory, observation: Any, allowed: Array, action: Any) -> float:
        return self.head.probability(
            self.network.forward(memory.weights, observation), self.own(memory.weights), allowed, action
        )

    def log_probability(self, memory: Memory, observation: Any, allowed: Array, action: Any) -> float:
        return self.head.assess(
            self.network.forward(memory.weights, observation), self.own(memory.weights), allowed, action
        )[0]

    def add_gradient(
        self, memory: Memory, observation: Any, allowed: Array, action: Any, weight: float, bonus: float, total: Array
    ) -> tuple[float, float]:
        outputs = self.network.forward(memory.weights, observation)
        log_probability, entropy = self.head.assess(outputs, self.own(memory.weights), allowed, action)
        self.head.differentiate(outputs, action, entropy, weight, bonus, self.network.output_slopes(), self.own(total))
        self.network.backward(memory.weights, total)
        return log_probability, entropy

    def ascend(self, memory: Memory, change: Array) -> Memory:
        add_scaled(memory.weights, change, 1.0)
        self.head.limit(self.own(memory.weights))
        for weight in memory.weights:
            if not abs(weight) < 1e100:
                raise ValueError("learning has diverged: a weight has overflowed. Lower learning_rate")
        return memory

    def choices(self) -> Any:
        return self.head.choices()

    def scores(self, memory: Memory, observation: Any, allowed: Array) -> Mapping[str, Any]:
        outputs, weights = self.network.forward(memory.weights, observation), memory.weights
        if self.size == len(self.choices()):  # as a row, so that they are not taken for a score of each action
            weights = weights[None]
        return {**self.head.scores(outputs, self.own(memory.weights)), "weights": weights}


@hookimpl
def rlsim_policy() -> type[Policy]:
    return PolicyGradient
