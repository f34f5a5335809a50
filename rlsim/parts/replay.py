"""A buffer of the latest steps. A recording already has those, so its snapshots leave them out."""

from typing import Any, NamedTuple, Self

import attrs
import numpy as np

from rlsim.contract.agent import Agent, Step
from rlsim.contract.errors import InputError
from rlsim.contract.problem import Problem
from rlsim.contract.rng import Rng
from rlsim.contract.spaces import Array
from rlsim.parts.steps import empty_steps, put_step

_SURELY_FITS = 100 << 20  # bytes


class Replay(NamedTuple):
    """What an agent keeps in its notes. Step s is in row s modulo the capacity."""

    steps: Any  # from `empty_steps`
    added: Array  # how many have been, as its one element


class Returns(NamedTuple):
    """For each sample: its target is reward + discount · the value of what follows the step in the row `last`."""

    reward: Array
    discount: Array
    last: Array


def _require_room(needed: int, capacity: int) -> None:
    import psutil

    if needed > (free := psutil.virtual_memory().available):
        raise InputError(
            f"A buffer of {capacity:,} steps needs {needed / 1e9:,.1f} GB of memory, and {free / 1e9:,.1f} GB is free. "
            "Make it smaller."
        )


@attrs.frozen
class ReplayBuffer:
    problem: Problem
    capacity: int
    envs: int

    @classmethod
    def of(cls, agent: Agent, capacity: int) -> Self:
        fields: Any = empty_steps(agent.problem, 1)
        if (needed := capacity * sum(field.nbytes for field in fields)) > _SURELY_FITS:
            _require_room(needed, capacity)
        return cls(agent.problem, capacity, agent.envs)

    def start(self) -> Replay:
        return Replay(empty_steps(self.problem, self.capacity), np.zeros(1, np.int64))

    def add(self, replay: Replay, step: Step) -> int:
        """Returns how many steps have been added by now."""
        put_step(replay.steps, replay.added[0] % self.capacity, step)
        replay.added[0] += 1
        return int(replay.added[0])

    def sample(self, replay: Replay, count: int, rng: Rng) -> Array:
        """Rows of the buffer, uniformly and with replacement."""
        filled = min(int(replay.added[0]), self.capacity)
        rows = np.zeros(count, np.int64)
        for index in range(count):
            rows[index] = rng.integers(filled)
        return rows

    def returns(self, replay: Replay, rows: Array, gamma: float, n_step: int = 1) -> Returns:
        """Over up to `n_step` steps of each row's own copy of the environment, within its episode."""
        steps = replay.steps
        newest = (int(replay.added[0]) - 1) % self.capacity
        returns = Returns(np.zeros(len(rows)), np.zeros(len(rows)), rows.copy())
        for index, row in enumerate(rows):
            reward = steps.reward[row]
            discount = gamma
            for _ in range(n_step - 1):
                if steps.terminated[row] or steps.truncated[row] or (newest - row) % self.capacity < self.envs:
                    break
                row = (row + self.envs) % self.capacity
                reward += discount * steps.reward[row]
                discount *= gamma
            returns.reward[index] = reward
            returns.discount[index] = 0.0 if steps.terminated[row] else discount  # a time limit is no ending
            returns.last[index] = row
        return returns
