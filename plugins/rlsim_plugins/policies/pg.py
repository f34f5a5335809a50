import math
from collections.abc import Callable, Mapping
from functools import cached_property
from typing import Any, Literal, NamedTuple

import attrs
import numpy as np

from rlsim import AUTO, Array, Auto, Discrete, GradientPolicy, InputError, Policy, Rng, hookimpl, setting
from rlsim.parts import (
    Activation,
    Gaussian,
    Head,
    Inputs,
    Linear,
    MaskLayout,
    Network,
    Parameters,
    SquashedGaussian,
    head_for,
    integer_elements,
    is_finite,
    is_integer,
    load,
    ranges,
    total_of,
    unknown_ranges,
)

MOST_JOINT = 64  # combinations of an action's elements that share one softmax by default
LONGEST_EPISODE = 1000  # for which it is worth waiting to learn


class Memory(NamedTuple):
    weights: Array  # the network's, then a Gaussian's log-deviations
    statistics: Array = np.zeros((0, 0))  # of the observations, under scale_inputs=observed


@attrs.frozen
class PolicyGradient(GradientPolicy):
    """Policy gradient: a network that gives a softmax over discrete actions, or a Gaussian over continuous ones.

    For two actions, no hidden layer and observations typically within ±10 of 0, it is the plain sigmoid:
    P(second action) = sigmoid(weights · observation).
    """

    hidden: list[int] = setting([], "widths of the hidden layers, such as [32,32]", at_least=1)
    activation: Activation = setting("tanh", "between the layers")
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
    squash: bool = setting(False, "continuous actions are the tanh of a Gaussian whose deviation the network gives too")

    def prepare(self) -> "PolicyGradient":
        if not is_integer(self.problem.actions) and integer_elements(self.problem.actions).any():
            raise InputError("pg cannot mix whole and continuous actions. The policies eg and random can.")
        observations = self.problem.observations
        one_hot = isinstance(observations, Discrete)  # which is its own bias
        centres, halves = ranges(observations)
        measured = unknown_ranges(observations).any() and self.scale_inputs in (AUTO, "observed")
        off_centre = measured or centres.any() or halves.max() > 10
        plain_sigmoid = self.problem.choices == 2 and not (self.hidden or one_hot or off_centre)
        combinations = math.prod(MaskLayout.of(self.problem.actions).count.tolist())
        usual: dict[str, Any] = {
            "bias": not (plain_sigmoid or (one_hot and not self.hidden)),
            "scale_inputs": not plain_sigmoid,
            "factored": not self.problem.choices and (self.problem.restricted or combinations > MOST_JOINT),
        }
        ready = attrs.evolve(self, **{name: value for name, value in usual.items() if getattr(self, name) == AUTO})
        return attrs.evolve(ready, scale_inputs="observed" if measured else bool(ready.scale_inputs))

    @cached_property
    def head(self) -> Head:
        return SquashedGaussian.of(self.problem.actions) if self.squash else head_for(self.problem, bool(self.factored))

    @cached_property
    def inputs(self) -> Inputs:
        scale: Any = self.scale_inputs
        return Inputs.of(self.problem.observations, scale, np.float32 if self.hidden else np.float64)

    @cached_property
    def network(self) -> Network:
        kind = Network if self.hidden else Linear
        return kind.of(self.inputs.size, self.hidden, self.head.output_count, self.activation, bool(self.bias))

    def default_agent(self) -> str:
        """Without a critic, returns are too noisy to steer continuous actions by, and only come as episodes end."""
        ends_soon = not self.problem.endless and (self.problem.time_limit or math.inf) <= LONGEST_EPISODE
        simple = is_integer(self.problem.actions) and (self.problem.bandit or ends_soon)
        return "reinforce" if simple else "ppo"

    @property
    def size(self) -> int:
        return self.network.size + self.head.log_std_count

    @property
    def gradient_type(self) -> Any:
        return self.network.dtype

    @property
    def default_learning_rate(self) -> float:
        if self.hidden:
            return 0.01
        if self.problem.bandit or isinstance(
            self.head, Gaussian | SquashedGaussian
        ):  # these stop exploring if they move fast
            return 0.02
        if self.scale_inputs == "observed":  # these inputs are about twice as large
            return 0.05
        return 0.1 if self.scale_inputs else 0.4

    def start(self, rng: Rng) -> Memory:
        if self.weight_scale != AUTO:
            weights = np.array([rng.normal(0.0, self.weight_scale) for _ in range(self.network.size)])
        elif self.head.output_count > self.head.log_std_count > 0:  # an angle needs outputs that are not both 0
            weights = self.network.initial(rng, last_gain=0.3)
        else:
            weights = self.network.initial(rng, last_gain=0.01 if self.hidden else 0.0)
        weights = np.concatenate([weights, np.zeros(self.head.log_std_count)])
        return Memory(weights.astype(self.network.dtype), self.inputs.start())

    def adapt_to(self, memory: Memory, observation: Any) -> Memory:
        self.inputs.update(memory.statistics, observation)
        return memory

    def forward(self, memory: Memory, observation: Any) -> Any:
        return self.network.forward(memory.weights, self.inputs.one(memory.statistics, observation))

    def log_std(self, parameters: Array) -> Array:
        """The head's share of the weights, or of a gradient."""
        return parameters[self.network.size :]

    def parameters(self, memory: Memory, outputs: Array, allowed: Array) -> Parameters:
        """Heads work in float64."""
        return Parameters(np.asarray(outputs, float), np.asarray(self.log_std(memory.weights), float), allowed)

    def distribution(self, memory: Memory, observation: Any, allowed: Array) -> Parameters:
        return self.parameters(memory, self.forward(memory, observation).outputs[0], allowed)

    def act(self, memory: Memory, observation: Any, allowed: Array, rng: Rng) -> tuple[Any, float]:
        return self.head.sample(self.distribution(memory, observation, allowed), rng)

    def outputs_for(self, memory: Memory, observations: Array, rows: Array) -> Array:
        return self.network.forward(memory.weights, self.inputs.batch(memory.statistics, observations, rows)).outputs

    def act_on(self, memory: Memory, outputs: Array, allowed: Array, rng: Rng) -> tuple[Any, float]:
        return self.head.sample(self.parameters(memory, outputs, allowed), rng)

    def likeliest(self, memory: Memory, observation: Any, allowed: Array, rng: Rng) -> tuple[Any, float]:
        return self.head.mode(self.distribution(memory, observation, allowed), rng)

    def probabilities(self, memory: Memory, observation: Any, allowed: Array) -> Array:
        return self.head.probabilities(self.distribution(memory, observation, allowed))

    def probability(self, memory: Memory, observation: Any, allowed: Array, action: Any) -> float:
        return self.head.probability(self.distribution(memory, observation, allowed), action)

    def log_probability(self, memory: Memory, observation: Any, allowed: Array, action: Any) -> float:
        return self.head.log_probability(self.distribution(memory, observation, allowed), action)

    def add_gradient(
        self, memory: Memory, observation: Any, allowed: Array, action: Any, weight: float, bonus: float, total: Array
    ) -> tuple[float, float]:
        forward = self.forward(memory, observation)
        distribution = self.parameters(memory, forward.outputs[0], allowed)
        gradients = self.head.backward(distribution, action, weight, bonus, self.log_std(total))
        self.network.add_backward(memory.weights, forward, gradients.by_outputs.reshape(1, -1), total)
        return gradients.log_probability, gradients.entropy

    def add_gradients(
        self, memory: Memory, steps: Any, rows: Array, weigh: Callable[[Array], Array], bonus: float, total: Array
    ) -> float:
        forward = self.network.forward(memory.weights, self.inputs.batch(memory.statistics, steps.observation, rows))
        # All that a sample needs is gathered first, so that the loops check no index.
        outputs = np.asarray(forward.outputs, float).reshape(len(rows), self.network.layers[-1].outputs)
        log_std = np.asarray(self.log_std(memory.weights), float)
        actions = steps.action[rows]
        allowed = steps.allowed[np.minimum(rows, len(steps.allowed) - 1)]
        log_probabilities = np.zeros(len(rows))
        for sample in range(len(rows)):
            distribution = Parameters(outputs[sample], log_std, allowed[sample])
            log_probabilities[sample] = self.head.log_probability(distribution, load(actions, sample))
        weights = weigh(log_probabilities).reshape(len(rows))
        by_outputs = np.zeros(outputs.shape, self.network.dtype)
        by_log_std = self.log_std(total)
        entropies = np.zeros(len(rows))
        for sample in range(len(rows)):
            distribution = Parameters(outputs[sample], log_std, allowed[sample])
            gradients = self.head.backward(distribution, load(actions, sample), weights[sample], bonus, by_log_std)
            by_outputs[sample] = gradients.by_outputs
            entropies[sample] = gradients.entropy
        self.network.add_backward(memory.weights, forward, by_outputs, total)
        return total_of(entropies)

    def ascend(self, memory: Memory, change: Array) -> Memory:
        weights = memory.weights
        weights += change
        self.head.clip_log_std(self.log_std(weights))
        if not is_finite(weights * weights):
            raise ValueError("learning has diverged: a weight has overflowed. Lower learning_rate")
        return memory

    def listed_actions(self) -> Any:
        return self.head.listed_actions()

    def scores(self, memory: Memory, observation: Any, allowed: Array) -> Mapping[str, Any]:
        weights = memory.weights
        if self.size == len(self.listed_actions()):  # as a row, so that they are not taken for a score of each action
            weights = weights[None]
        return {**self.head.scores(self.distribution(memory, observation, allowed)), "weights": weights}


@hookimpl
def rlsim_policy() -> type[Policy]:
    return PolicyGradient
