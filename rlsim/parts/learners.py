"""The settings and checks that agents share."""

from collections.abc import Mapping
from functools import cached_property
from typing import Any, ClassVar, Literal, Self, TypeVar

import attrs

from rlsim.contract.agent import Agent
from rlsim.contract.errors import InputError
from rlsim.contract.policy import GradientPolicy, ValuePolicy
from rlsim.contract.settings import AUTO, Auto, setting
from rlsim.parts.optimizer import Optimizer
from rlsim.parts.replay import ReplayBuffer
from rlsim.parts.schedule import Schedule
from rlsim.parts.table_values import TableValues
from rlsim.parts.tile_values import TileValues

T = TypeVar("T")


def require_policy(agent: Agent, kind: type[ValuePolicy] | type[GradientPolicy]) -> None:
    """Refuse a policy that the agent cannot teach, and name an agent that can."""
    if not isinstance(agent.policy, kind):
        needs = "keeps values, such as eg or ucb" if kind is ValuePolicy else "learns along a gradient, such as pg"
        raise InputError(
            f"This agent needs a policy that {needs}. This policy works with `agent={agent.policy.default_agent()!r}`."
        )


def require_linear(agent: Agent, what: str, tiles: bool = True) -> None:
    """Refuse a policy whose values cannot be moved directly: all but a table, or `tiles`, with a step size."""
    q = getattr(agent.policy, "q", None)
    if not isinstance(q, (TableValues, TileValues) if tiles else TableValues):
        raise InputError(f"{what} needs a policy with a table{' or tiles' * tiles}, such as eg without hidden layers.")
    if not q.rate:
        raise InputError(f"{what} needs a constant step size. Give step_size a number.")


def variant(plugin: Any, subclass: type[T]) -> T:
    """For `prepare`: the plugin with the same settings, as a subclass that has other methods."""
    if isinstance(plugin, subclass):
        return plugin
    if not issubclass(subclass, type(plugin)):
        raise InputError(f"With these settings, {type(plugin).__name__} must derive from {subclass.__name__}.")
    return subclass(**attrs.asdict(plugin, recurse=False))


@attrs.frozen(kw_only=True)
class DiscountingAgent(Agent):
    discount: float | Auto = setting(
        AUTO, "worth of a reward one step later; auto is the environment's", at_least=0, at_most=1
    )

    def prepare(self) -> Self:
        return attrs.evolve(self, discount=self.problem.discount) if self.discount == AUTO else self

    @cached_property
    def gamma(self) -> float:
        """`discount`, once it is resolved."""
        return float(self.discount)


@attrs.frozen(kw_only=True)
class GradientAgent(DiscountingAgent):
    learning_rate: float | Auto = setting(AUTO, "size of an update; auto suits the policy", above=0)
    final_learning_rate: float | None = setting(None, "the rate moves in a line to this over decay_steps", at_least=0)
    decay_steps: int = setting(100_000, "steps until final_learning_rate is reached", at_least=1)
    optimizer: Literal["adam", "sgd"] = setting("adam", "sgd takes plain gradient steps")
    entropy_bonus: float = setting(0.0, "weight of the policy's entropy in what is maximised", at_least=0)

    reports: ClassVar[tuple[str, ...]] = ("loss", "entropy", "gradient_norm")

    def default_learning_rate(self) -> float:
        return float(self.policy.default_learning_rate)

    def prepare(self) -> Self:
        require_policy(self, GradientPolicy)
        return attrs.evolve(
            super().prepare(),
            learning_rate=self.default_learning_rate() if self.learning_rate == AUTO else self.learning_rate,
        )

    @cached_property
    def rate(self) -> Schedule:
        return Schedule.of(float(self.learning_rate), self.final_learning_rate, self.decay_steps)

    @cached_property
    def policy_optimizer(self) -> Optimizer:
        return Optimizer(self.policy.size, self.optimizer == "adam")


@attrs.frozen(kw_only=True)
class OffPolicyAgent(DiscountingAgent):
    """Learns from minibatches that it draws from a replay buffer."""

    minibatch: int = setting(64, "steps in each gradient", at_least=1, at_most=65_536)
    buffer: int = setting(100_000, "how many of the latest steps are kept to learn from", at_least=1)
    warmup: int = setting(1000, "steps before the first update", at_least=0)
    train_every: int = setting(1, "steps between rounds of updates", at_least=1)
    updates: int = setting(1, "updates in each round", at_least=1)
    n_step: int = setting(1, "rewards that a target sums before it trusts a value", at_least=1)

    per_env: ClassVar[tuple[str, ...] | None] = ()
    log_settings: ClassVar[Mapping[str, Any]] = {"n_step": 1, "warmup": 0}
    log_steps: ClassVar[int] = 100_000

    def is_off_policy(self) -> bool:
        """A longer return is that of the policy that acted."""
        return self.n_step == 1

    def prepare(self) -> Self:
        _ = self.replay_buffer  # refuses one that cannot fit
        return super().prepare()

    @cached_property
    def replay_buffer(self) -> ReplayBuffer:
        return ReplayBuffer.of(self, self.buffer)

    def updates_after(self, steps: int) -> int:
        """How many are due."""
        return self.updates if steps >= self.warmup and steps % self.train_every == 0 else 0
