"""The environment's state at each point of a stretch of one run, including the state in which an episode ends.

The engine resets as soon as an episode ends, so this takes only the first state from it, and then folds the recorded
actions over that.
"""

from typing import Any

import numpy as np

from rlsim.contract.errors import InputError
from rlsim.contract.math import confine
from rlsim.contract.rng import ENVIRONMENT, Rng, run_keys
from rlsim.contract.spaces import Discrete, Space, zeros
from rlsim.history.history import History
from rlsim.history.transitions import Transitions


def _applied(space: Space, action: Any) -> Any:
    """A recorded action as the environment received it."""
    if isinstance(space, Discrete):
        return int(action)
    pairs = zip(space.elements, action.tolist(), strict=True)
    return np.array([confine(x, one.low, one.high, one.circular) for one, x in pairs], zeros(space).dtype)


class States:
    """`moves` are flat, and all of one episode. Nothing is simulated until a state is asked for."""

    def __init__(self, history: History, moves: Transitions) -> None:
        self._history, self._moves = history, moves
        self._state: Any = None
        self._taken: int | None = None

    def after(self, count: int) -> Any:
        """The state after the first `count` of the moves. A later call may change it in place."""
        history, moves = self._history, self._moves
        if self._taken is None or count < self._taken:
            self._state, self._taken = history.state(moves.steps.start, moves.run), 0
        key = int(run_keys(history.header.seed or 0, history.pick_runs(moves.run))[0])
        for index in range(self._taken, count):
            step, action = moves.steps[index], _applied(history.problem.actions, moves.action[index])
            outcome = history.experiment.cast(step).environment.step(self._state, action, Rng(key, step, ENVIRONMENT))
            if not np.isclose(outcome.reward, moves.reward[index], rtol=1e-4):
                raise InputError(
                    f"At step {step:,} the environment now pays {outcome.reward:g}, where {history.path} has "
                    f"{moves.reward[index]:g}, so its state cannot be drawn. `rlsim verify` says more."
                )
            self._state, self._taken = outcome.state, index + 1
        return self._state
