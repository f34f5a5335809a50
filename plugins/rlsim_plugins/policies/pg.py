import math
from collections.abc import Mapping
from functools import cached_property
from typing import Any, Literal, NamedTuple

import attrs
import numpy as np

from rlsim import AUTO, Array, Auto, Discrete, GradientPolicy, InputError, Policy, Rng, hookimpl, setting
from rlsim.parts import (
    FactoredSoftmax,
    Gaussian,
    MaskLayout,
    Network,
    RunningMoments,
    Softmax,
    Unchanged,
    add_scaled,
    head_for,
    inputs_for,
    integer_elements,
    is_integer,
    network_for,
    ranges,
    stretch,
    unknown_ranges,
)

MOST_JOINT = 64  # combinations of an action's elements that share one softmax by default
LONGEST_EPISODE = 1000  # for which it is worth waiting to learn


class Memory(NamedTuple):
    weights: Array  # the network's, then the head's own
    statistics: Array = np.zeros((0, 0))  # of the observations, under scale_inputs=observed


@attrs.frozen
class PolicyGradient(GradientPolicy):
    """Policy gradient: a network that gives a softmax over discrete actions, or a Gaussian over continuous ones.

    For two actions, no hidden layer and observations typically within ±10 of 0, it is the plain sigmoid:
    P(second action) = sigmoid(weights · observation).
    """

    hidden: list[int] = setting([], "widths of the hidden layers, such as [32,32]", at_least=1)
    weight_scale: float | Auto = setting(
        AUTO, "draw starting weights from N(0, this²); auto starts near uniform play", at_least=0
    )
    bias: bool | Auto = setting(AUTO, "give each output a constant term; auto does, but for the plain sigmoid")
    scale_inputs: bool | Literal["observed"] | Auto = setting(
        AUTO,
        "map typical observations to ±1; auto does, but for the plain sigmoid. Where there is no typical range, "
        "auto measures what is observed, and true takes the bounds",
    )
    factored: bool | Auto = setting(
        AUTO, "a softmax for each element of an action; auto has that for masks or many combinations", formerly=False
    )

    def prepare(self) -> "PolicyGradient":
        if not is_integer(self.problem.actions) and integer_elements(self.problem.actions).any():
            raise InputError("pg cannot mix whole and continuous actions. The policies eg and random can.")
        one_hot = isinstance(self.problem.observations, Discrete)  # which is its own bias
        centres, halves = ranges(self.problem.observations)
        measured = unknown_ranges(self.problem.observations).any() and self.scale_inputs in (AUTO, "observed")
        off_centre = measured or centres.any() or halves.max() > 10
        plain = self.problem.choices == 2 and not (self.hidden or one_hot or off_centre)
        combinations = math.prod(MaskLayout.of(self.problem.actions).count.tolist())
        factored = not self.problem.choices and (self.problem.restricted or combinations > MOST_JOINT)
        return attrs.evolve(
            self,
            bias=not (plain or (one_hot and not self.hidden)) if self.bias == AUTO else self.bias,
            scale_inputs="observed"
            if measured
            else not plain
            if self.scale_inputs == AUTO
            else bool(self.scale_inputs),
            factored=factored if self.factored == AUTO else self.factored,
        )

    @cached_property
    def head(self) -> Softmax | FactoredSoftmax | Gaussian:
        return head_for(self.problem, bool(self.factored))

    @cached_property
    def normalizer(self) -> RunningMoments | Unchanged:
        return RunningMoments.of(self.problem.observations) if self.scale_inputs == "observed" else Unchanged()

    @cached_property
    def network(self) -> Network:
        inputs = inputs_for(self.problem.observations, scaled=self.scale_inputs is True)
        return network_for(inputs, self.hidden, self.head.outputs, bool(self.bias))

    def default_agent(self) -> str:
        """Without a critic, returns are too noisy to steer continuous actions by, and only come as episodes end."""
        ends_soon = not self.problem.endless and (self.problem.time_limit or math.inf) <= LONGEST_EPISODE
        simple = self.problem.bandit or (is_integer(self.problem.actions) and ends_soon)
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
        if self.scale_inputs == "observed":  # these inputs are about twice as large
            return 0.05
        return 0.1 if self.scale_inputs else 0.4

    def start(self, rng: Rng) -> Memory:
        if self.weight_scale != AUTO:
            weights = np.array([rng.normal(0.0, self.weight_scale) for _ in range(self.network.size)])
        else:  # an angle needs outputs that are not both 0
            turning = self.head.outputs > self.head.own > 0
            weights = self.network.initial(rng, last_gain=0.3 if turning else 0.01 if self.hidden else 0.0)
        return Memory(np.concatenate([weights, np.zeros(self.head.own)]), self.normalizer.start())

    def outputs(self, memory: Memory, observation: Any) -> Array:
        return self.network.forward(memory.weights, self.normalizer.apply(memory.statistics, observation))

    def adapt_to(self, memory: Memory, observation: Any) -> Memory:
        self.normalizer.update(memory.statistics, observation)
        return memory

    def own(self, parameters: Array) -> Array:
        """The head's share of the weights, or of a gradient."""
        if len(parameters) < self.size:
            raise IndexError("pg was given too short a gradient")
        return stretch(parameters, self.network.size, self.head.own)

    def act(self, memory: Memory, observation: Any, allowed: Array, rng: Rng) -> tuple[Any, float]:
        return self.head.sample(self.outputs(memory, observation), self.own(memory.weights), allowed, rng)

    def likeliest(self, memory: Memory, observation: Any, allowed: Array, rng: Rng) -> tuple[Any, float]:
        return self.head.likeliest(self.outputs(memory, observation), self.own(memory.weights), allowed, rng)

    def probabilities(self, memory: Memory, observation: Any, allowed: Array) -> Array:
        return self.head.probabilities(self.outputs(memory, observation), allowed)

    def probability(self, memory: Memory, observation: Any, allowed: Array, action: Any) -> float:
        return self.head.probability(self.outputs(memory, observation), self.own(memory.weights), allowed, action)

    def log_probability(self, memory: Memory, observation: Any, allowed: Array, action: Any) -> float:
        return self.head.assess(self.outputs(memory, observation), self.own(memory.weights), allowed, action)[0]

    def add_gradient(
        self, memory: Memory, observation: Any, allowed: Array, action: Any, weight: float, bonus: float, total: Array
    ) -> tuple[float, float]:
        outputs = self.outputs(memory, observation)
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

    def listed_actions(self) -> Any:
        return self.head.listed_actions()

    def scores(self, memory: Memory, observation: Any, allowed: Array) -> Mapping[str, Any]:
        outputs, weights = self.outputs(memory, observation), memory.weights
        if self.size == len(self.listed_actions()):  # as a row, so that they are not taken for a score of each action
            weights = weights[None]
        return {**self.head.scores(outputs, self.own(memory.weights)), "weights": weights}


@hookimpl
def rlsim_policy() -> type[Policy]:
    return PolicyGradient
