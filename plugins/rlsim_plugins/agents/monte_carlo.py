"""On-policy Monte Carlo control: as an episode ends, each action in it is taught the return that followed."""

from functools import cached_property
from typing import Any, NamedTuple, Self

import attrs
import numpy as np

from rlsim import Agent, Array, Rng, Step, ValuePolicy, hookimpl, setting
from rlsim.parts import DiscountingAgent, empty_steps, put_step, require_policy, step_in


class Notes(NamedTuple):
    episode: Any
    length: int = 0


def rows_agree(values: Array, first: int, second: int) -> bool:
    return np.array_equal(values[first : first + 1], values[second : second + 1])


@attrs.frozen
class MonteCarlo(DiscountingAgent):
    """An action is worth the discounted return that followed it, to the end of its episode."""

    first_visit: bool = setting(True, "learn only from an episode's first time at each observation and action")
    longest_episode: int = setting(1000, "a longer one is learned from in pieces", at_least=1, at_most=1_000_000)

    per_env = Notes._fields
    usual_policy = "eg"
    policy_settings = {"step_size": None}

    def prepare(self) -> Self:
        require_policy(self, ValuePolicy)
        return super().prepare()

    @cached_property
    def capacity(self) -> int:
        return min(self.longest_episode, self.problem.time_limit or self.longest_episode)

    def start(self, rng: Rng) -> Notes:
        return Notes(empty_steps(self.problem, self.capacity))

    def came_earlier(self, episode: Any, time: int) -> bool:
        for earlier in reversed(range(time)):
            if rows_agree(episode.observation, earlier, time) and rows_agree(episode.action, earlier, time):
                return True
        return False

    def learn(self, notes: Notes, memory: Any, step: Step, rng: Rng) -> tuple[Notes, Any]:
        put_step(notes.episode, notes.length, step)
        length = notes.length + 1
        if not (step.terminated or step.truncated or length == self.capacity):
            return notes._replace(length=length), memory
        total = 0.0  # G
        if not step.terminated:  # the rest was not seen, so its estimate stands in
            total = self.policy.best_value(memory, step.next_observation, step.next_allowed)
        for time in reversed(range(length)):
            past = step_in(notes.episode, time)
            total = self.gamma * total + past.reward
            if not (self.first_visit and self.came_earlier(notes.episode, time)):
                memory = self.policy.learn(memory, past.observation, past.action, total)
        return notes._replace(length=0), memory


@hookimpl
def rlsim_agent() -> type[Agent]:
    return MonteCarlo
