"""A loop over recorded steps that needs no environment. The logger learns from them again, while a target looks on.

Like the loop in `tile`, it runs compiled, interpreted, or compiled but for the stages that need the interpreter.
"""

import math
from typing import Any

import attrs

from rlsim.contract.agent import Step
from rlsim.contract.policy import ROUNDING
from rlsim.contract.rng import AGENT, POLICY, Rng
from rlsim.contract.rows import keep, load, store
from rlsim.contract.spaces import Array

STAGES = ("ask_target", "ask_logger", "learn")

# The elements of `cursor`.
LANE, STEP = range(2)
# The elements of `found`.
TARGET, LOGGER, COVERED = range(3)

_PROBING = 7  # a stream that no run uses, so that the target's draws are independent of the logged action


class Astray(ValueError):
    """The logger does not give the probability that was recorded."""


class Unstated(ValueError):
    """The target gives NaN for a probability."""


@attrs.frozen(kw_only=True, eq=False)
class Hindsight:
    """For each step, `ledger.enter` is given the ratio of the target's probability to the recorded one.

    The ratio is NaN where the target might have done something that the logger could not.
    """

    inquiry: Any
    agent: Any  # from `learner`
    ledger: Any
    replayed: bool  # False if the logger is only a stand-in
    restricted: int  # 1 or 0; without restrictions all steps share one row of `allowed`
    forced_step: int
    height: int

    # A row for each lane.
    keys: Array
    lengths: Array
    target_memories: Any
    memories: Any
    notes: Any
    books: Any

    # A stretch of steps: `height` rows for the first lane, then as many for the second.
    observation: Array
    allowed: Array
    action: Array
    probability: Array
    reward: Array
    terminated: Array
    truncated: Array
    next_observation: Array
    next_allowed: Array

    cursor: Array
    found: Array
    wanted: Array
    offered: Array

    def advance(self, first: int, stop: int) -> int:
        for lane in range(len(self.keys)):
            for step in range(first, min(stop, self.lengths[lane])):
                self.cursor[LANE], self.cursor[STEP] = lane, step
                row = lane * self.height + step - first
                self.ask_target(row)
                self.ask_logger(row)
                ratio, left = self.ratio(row), self.lengths[lane] - step
                self.ledger.enter(load(self.books, lane), self.taken(row), ratio, self.wanted, self.offered, left)
                self.learn(row)
        return stop

    def taken(self, row: int) -> Step:
        return Step(
            load(self.observation, row),
            load(self.allowed, row * self.restricted),
            load(self.action, row),
            load(self.probability, row),
            load(self.reward, row),
            load(self.terminated, row) != 0,
            load(self.truncated, row) != 0,
            load(self.next_observation, row),
            load(self.next_allowed, row * self.restricted),
        )

    def ask_target(self, row: int) -> None:
        lane, step = self.cursor[LANE], self.taken(row)
        memory, rng = load(self.target_memories, lane), Rng(self.keys[lane], self.cursor[STEP], _PROBING)
        self.found[TARGET] = self.inquiry.ask_target(
            memory, step.observation, step.allowed, step.action, rng, self.wanted
        )

    def ask_logger(self, row: int) -> None:
        lane, step = self.cursor[LANE], self.taken(row)
        memory, rng = load(self.memories, lane), Rng(self.keys[lane], self.cursor[STEP], POLICY)
        self.found[LOGGER], self.found[COVERED] = self.inquiry.ask_logger(
            memory, step.observation, step.allowed, step.action, rng, self.wanted, self.offered
        )
        keep(self.memories, lane, memory, "policy")

    def learn(self, row: int) -> None:
        lane = self.cursor[LANE]
        rng = Rng(self.keys[lane], self.cursor[STEP], AGENT)
        notes, memory = self.agent.learn(load(self.notes, lane), load(self.memories, lane), self.taken(row), rng)
        store(self.notes, lane, notes, "agent")
        store(self.memories, lane, memory, "policy")

    def ratio(self, row: int) -> float:
        recorded = self.probability[row]
        if not self.found[TARGET] >= 0:
            raise Unstated("the target's probability is NaN or negative")
        if self.cursor[STEP] == self.forced_step or not recorded > 0:
            return math.nan
        if self.replayed and abs(self.found[LOGGER] - recorded) > ROUNDING * recorded:
            raise Astray("the logger's probability is not the recorded one")
        return float(self.found[TARGET] / recorded) if self.found[COVERED] else math.nan
