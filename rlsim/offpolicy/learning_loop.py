"""A loop in which an agent learns from logged steps, and nothing acts."""

from typing import Any

import attrs

from rlsim.contract.rng import AGENT, Rng
from rlsim.contract.spaces import Array
from rlsim.engine.loop import learn_from, load_step

UNCHECKED = True  # tells the compiler that every index here is in range, and that a key may take all 64 bits


@attrs.frozen(kw_only=True, eq=False)
class LearningLoop:
    agent: Any  # from `learner`
    restricted: bool
    keys: Array
    memories: Any
    notes: Any
    steps: Any
    learned: Array  # how many steps have been, as its one element

    def advance(self, first: int, stop: int) -> int:
        for row in range(first, stop):
            self.learn(row)
            self.learned[0] += 1
        return stop

    def learn(self, row: int) -> None:
        rng = Rng(self.keys[0], self.learned[0], AGENT)
        learn_from(load_step(self.steps, row, self.restricted), self.agent, self.notes, self.memories, 0, 0, rng)
