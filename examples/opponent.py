"""Rock, paper, scissors against an opponent who adapts.

    python examples/opponent.py

The opponent keeps the player's averages too, and has two theories of the player: that it is greedy, and that it adds a
bonus to rare moves. It beats the move that the better theory so far predicts. `ucb` and `eg` take rewards to be fixed
draws, so they can be predicted, and lose. `exp3` assumes nothing of them, and keeps close to the game's value of 0.5.
"""

from typing import NamedTuple

import attrs
import numpy as np

import rlsim
from rlsim import Array, Discrete, Outcome, Problem, Rng


class Beliefs(NamedTuple):
    plays: Array  # of each of the player's moves
    winnings: Array
    hits: Array  # of each theory


@attrs.frozen
class Opponent(rlsim.Environment):
    """A win pays 1, a draw 0.5 and a loss 0."""

    def describe(self) -> Problem:
        moves = Discrete(3, "move", labels=("rock", "paper", "scissors"))
        return Problem(actions=moves, discount=0, steps=20_000)

    def reset(self, rng: Rng) -> Beliefs:
        return Beliefs(np.zeros(3), np.zeros(3), np.zeros(2))

    def observe(self, state: Beliefs) -> int:
        return 0

    def step(self, state: Beliefs, action: int, rng: Rng) -> Outcome:
        plays = np.maximum(state.plays, 1e-9)
        averages = state.winnings / plays
        bounds = averages + np.sqrt(2 * rlsim.math.log(max(plays.sum(), 1.0)) / plays)
        predictions = np.array([np.argmax(averages), np.argmax(bounds)])
        answer = (predictions[np.argmax(state.hits)] + 1) % 3
        reward = (action - answer + 1) % 3 / 2
        state.hits[:] += predictions == action
        state.plays[action] += 1
        state.winnings[action] += reward
        return Outcome(state, reward)


PLAYERS = {"exp3": {}, "eg": {}, "ucb": {"c": 2**0.5, "scale": 1}}

if __name__ == "__main__":
    for name, settings in PLAYERS.items():
        played = rlsim.run(Opponent, name, runs=20, seed=0, keep="summary", **settings)
        print(f"{name:>4}: {played.summary().reward_per_step}")
