"""The agent decides what is learned from a step, and when."""

from collections.abc import Mapping
from typing import Any, ClassVar, NamedTuple

import attrs

from rlsim.contract.plugin import Plugin, defines
from rlsim.contract.problem import Problem
from rlsim.contract.rng import Rng
from rlsim.contract.settings import attached
from rlsim.contract.spaces import Array


class Step(NamedTuple):
    """One recorded step. Its arrays are reused, so copy what you keep.

    When the episode ends, `next_observation` is that episode's last, not the next one's first. If it lies
    outside a Discrete space, it is the nearest value inside.
    """

    observation: Any
    allowed: Array
    action: Any
    probability: float
    reward: float
    terminated: bool
    truncated: bool
    next_observation: Any
    next_allowed: Array


@attrs.frozen
class Agent(Plugin):
    """Requires `learn`. An agent keeps its own `notes`, and changes the policy's `memory` through `self.policy`."""

    problem: Problem = attached()  # these are set before `prepare`
    policy: Any = attached()
    envs: int = attached(1)  # step s of a run comes from copy s mod envs of the environment

    reports: ClassVar[tuple[str, ...]] = ()  # numbers of the notes to record with each episode
    # The fields of the notes that follow a trajectory. Each copy of the environment gets its own of those, and they
    # share the others. None means that the agent was not written for more than one copy.
    per_env: ClassVar[tuple[str, ...] | None] = None
    # The policy that it comes with when its own name stands for one, and that policy's defaults under this agent.
    usual_policy: ClassVar[str | None] = None
    policy_settings: ClassVar[Mapping[str, Any]] = {}
    learns: ClassVar[bool] = True  # False promises that the policy's memory never changes

    # For `rlsim learn`: its defaults there, and the least steps to learn from, for which a log is gone through again.
    log_settings: ClassVar[Mapping[str, Any]] = {}
    log_steps: ClassVar[int] = 0

    def is_off_policy(self) -> bool:
        """Whether, with these settings, it learns soundly from the actions of any other policy."""
        return False

    def start(self, rng: Rng) -> Any:
        """The starting notes. This is never compiled, so it may use any Python."""
        return ()

    def learn(self, notes: Any, memory: Any, step: Step, rng: Rng) -> tuple[Any, Any]:
        """The notes and the policy's memory after one step."""
        raise NotImplementedError


@attrs.frozen
class _Adapting:
    agent: Agent

    def learn(self, notes: Any, memory: Any, step: Step, rng: Rng) -> tuple[Any, Any]:
        notes, memory = self.agent.learn(notes, memory, step, rng)
        return notes, self.agent.policy.adapt_to(memory, step.observation)


def learner(agent: Agent) -> Agent | _Adapting:
    """The object whose `learn` also lets the policy adapt to what it has seen."""
    adapts = agent.learns and agent.policy is not None and defines(agent.policy, "adapt_to")
    return _Adapting(agent) if adapts else agent
