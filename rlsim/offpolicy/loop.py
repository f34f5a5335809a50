"""A loop over recorded steps that needs no environment. The behavior policy learns from them again, and the target
looks on. Like the engine's loop, it runs compiled, interpreted, or compiled but for the stages that need Python.
"""

import math
from typing import Any

import attrs

from rlsim.contract.agent import Step
from rlsim.contract.policy import ROUNDING
from rlsim.contract.rng import AGENT, POLICY, Rng
from rlsim.contract.rows import keep, load
from rlsim.contract.spaces import Array
from rlsim.engine.loop import learn_from, load_step

UNCHECKED = True  # tells the compiler that every index here is in range

STAGES = {"ask_target": ["target"], "ask_behavior": ["policy"], "learn": ["agent", "policy"]}
RUN, STEP = range(2)  # the elements of `cursor`
TARGET, BEHAVIOR, COVERED = range(3)  # the elements of `answers`
_PROBING = 7  # a stream that no run uses, so that the target's draws are independent of the recorded action


class ProbabilityMismatch(ValueError):
    """The behavior policy does not give the probability that was recorded."""


class MissingProbability(ValueError):
    """The target gives NaN for a probability."""


@attrs.frozen(kw_only=True, eq=False)
class ReplayLoop:
    """For each step, `weights` is given the ratio of the target's probability to the recorded one.

    The ratio is NaN where the target might have done something that the behavior policy could not.
    """

    query: Any  # from `query_for`
    agent: Any  # from `learner`
    weights: Any
    replayed: bool  # False if the behavior policy is only a stand-in
    restricted: bool
    forced_step: int
    copies: int

    # A row for each run.
    keys: Array
    lengths: Array
    target_memories: Any
    memories: Any
    notes: Any
    episodes: Array  # those under way, with a row for each lane

    steps: Any  # a `Step` with as many rows for each run, one run after another
    given: Array  # the target's probabilities for each of those, if a table gives them
    results: Array
    cursor: Array
    answers: Array
    target_probs: Array
    behavior_probs: Array

    def advance(self, first: int, stop: int) -> int:
        rows = len(self.steps.reward) // len(self.keys)
        for run in range(len(self.keys)):
            for tick in range(first, min(stop, self.lengths[run]), self.copies):
                self.cursor[RUN] = run
                start = run * rows - first
                left = (self.lengths[run] - tick) // self.copies
                for step in range(tick, tick + self.copies):  # all copies act before any is learned from
                    self.cursor[STEP] = step
                    row = start + step
                    if not math.isnan(self.steps.reward[row]):  # as in an idle row
                        self.weigh(row, left)
                for step in range(tick, tick + self.copies):
                    self.cursor[STEP] = step
                    self.learn(start + step)
        return stop

    def weigh(self, row: int, left: int) -> None:
        for action, probability in enumerate(self.given[row]):
            self.target_probs[action] = probability
        self.ask_target(row)
        self.ask_behavior(row)
        probabilities = self.target_probs, self.behavior_probs
        self.weights.add(
            self.episodes[self.lane()], self.step(row), self.ratio(row), *probabilities, left, self.results[row]
        )

    def step(self, row: int) -> Step:
        return load_step(self.steps, row, self.restricted)

    def lane(self) -> int:
        return int(self.cursor[STEP] % self.copies * len(self.keys) + self.cursor[RUN])

    def address(self) -> tuple[int, int]:
        return self.keys[self.cursor[RUN]], self.cursor[STEP]

    def ask_target(self, row: int) -> None:
        step = self.step(row)
        key, number = self.address()
        memory = load(self.target_memories, self.cursor[RUN])
        self.answers[TARGET] = self.query.ask_target(
            memory, step.observation, step.allowed, step.action, Rng(key, number, _PROBING), self.target_probs
        )

    def ask_behavior(self, row: int) -> None:
        step = self.step(row)
        key, number = self.address()
        memory = load(self.memories, self.cursor[RUN])
        self.answers[BEHAVIOR], self.answers[COVERED] = self.query.ask_behavior(
            memory,
            step.observation,
            step.allowed,
            step.action,
            Rng(key, number, POLICY),
            self.target_probs,
            self.behavior_probs,
        )
        keep(self.memories, self.cursor[RUN], memory, "policy")

    def learn(self, row: int) -> None:
        key, number = self.address()
        learn_from(
            self.step(row),
            self.agent,
            self.notes,
            self.memories,
            self.cursor[RUN],
            self.lane(),
            Rng(key, number, AGENT),
        )

    def ratio(self, row: int) -> float:
        recorded = self.steps.probability[row]
        if not self.answers[TARGET] >= 0:
            raise MissingProbability("the target's probability is NaN or negative")
        if self.cursor[STEP] == self.forced_step or not recorded > 0:
            return math.nan
        if self.replayed and abs(self.answers[BEHAVIOR] - recorded) > ROUNDING * recorded:
            raise ProbabilityMismatch("the behavior policy's probability is not the recorded one")
        return float(self.answers[TARGET] / recorded) if self.answers[COVERED] else math.nan
