"""How often each Discrete action was played, and what it paid."""

from typing import NamedTuple, Self

import numpy as np

from rlsim.contract.errors import InputError
from rlsim.contract.spaces import Array
from rlsim.runs.recording import Recording

MOST_CELLS = 50_000_000  # runs times actions


class Tally(NamedTuple):
    """Arrays of shape (run, action): counts, mean rewards, and sums of squared deviations."""

    visits: Array
    means: Array
    squares: Array

    def pooled(self) -> Self:
        """All rows as one, by Chan's formula."""
        visits = self.visits.sum(axis=0)
        means = (self.visits * self.means).sum(axis=0) / np.maximum(visits, 1)
        return type(self)(visits, means, (self.squares + self.visits * (self.means - means) ** 2).sum(axis=0))


def _of_block(actions: Array, rewards: Array, choices: int) -> Tally:
    runs = actions.shape[1]
    played = ~np.isnan(rewards)
    if np.any((actions[played] < 0) | (actions[played] >= choices)):
        raise InputError("The recording is damaged: it holds an action outside its own space.")
    cells, rewards = (actions + np.arange(runs) * choices)[played], rewards[played]
    visits = np.bincount(cells, minlength=runs * choices)
    means = np.bincount(cells, rewards, runs * choices) / np.maximum(visits, 1)
    squares = np.bincount(cells, (rewards - means[cells]) ** 2, runs * choices)
    return Tally(*(values.reshape(runs, choices) for values in (visits, means, squares)))


def tally(recording: Recording, exact: bool = True) -> Tally:
    """On a bandit the last snapshot holds most or all of it. Unless `exact`, nothing is simulated to add the rest."""
    shape = recording.runs, recording.problem.choices
    latest = recording.latest_totals(*Tally._fields)
    if latest and all(values.shape == shape for values in latest[1]):
        step = latest[0]
        total = Tally(*latest[1])
    elif 0 < shape[0] * shape[1] <= MOST_CELLS:
        step = 0
        total = Tally(np.zeros(shape, np.int64), np.zeros(shape), np.zeros(shape))
    else:
        raise InputError(f"Counting actions needs Discrete ones, and at most {MOST_CELLS:,} over all runs.")
    if exact or recording.keeps_steps:
        for _, block in recording.blocks(["action", "reward"], steps=slice(step, None)):
            more = _of_block(block["action"], block["reward"], shape[1])
            total = Tally(*map(np.stack, zip(total, more, strict=True))).pooled()
    return total
