"""The problems that are particular to one figure of Sutton and Barto."""

import attrs

from rlsim import Coordinate, Discrete, Environment, Outcome, Problem


@attrs.frozen
class Gridworld(Environment):
    """Example 3.5. Any move from A pays 10 and leads to A′, and any from B pays 5 and leads to B′."""

    def describe(self):
        x = Coordinate("x", [cell % 5 for cell in range(25)])
        y = Coordinate("y", [4 - cell // 5 for cell in range(25)])
        moves = Discrete(4, labels=("up", "right", "down", "left"))
        return Problem(observations=Discrete(25, coordinates=(x, y)), actions=moves, discount=0.9, endless=True)

    def reset(self, rng):
        return rng.integers(25)

    def step(self, state, action, rng):
        if state == 1:
            return Outcome(21, reward=10.0)
        if state == 3:
            return Outcome(13, reward=5.0)
        row = state // 5 + (-1, 0, 1, 0)[action]
        column = state % 5 + (0, 1, 0, -1)[action]
        if 0 <= row < 5 and 0 <= column < 5:
            return Outcome(5 * row + column)
        return Outcome(state, reward=-1.0)


@attrs.frozen
class Bias(Environment):
    """Example 6.7. From A, action 0 goes left to B, and 1 ends the episode. In B, all ten pay N(-0.1, 1) and end it."""

    def describe(self):
        return Problem(observations=Discrete(2, labels="AB"), actions=Discrete(10), discount=1, info=("left",))

    def reset(self, rng):
        return 0

    def allowed(self, state, action):
        return state == 1 or action < 2

    def step(self, state, action, rng):
        if state == 1:
            return Outcome(1, rng.normal(-0.1, 1.0), terminated=True, info=(0.0,))
        return Outcome(1, terminated=action == 1, info=(1.0 - action,))


@attrs.frozen
class Walk(Environment):
    """Example 7.1. A random walk over 19 states, which pays -1 at the left end and 1 at the right."""

    def describe(self):
        return Problem(observations=Discrete(21, "state"), actions=Discrete(1), discount=1)

    def reset(self, rng):
        return 10

    def step(self, state, action, rng):
        state += rng.choice((-1, 1))
        return Outcome(state, reward=float(state == 20) - float(state == 0), terminated=state in (0, 20))
