"""What only the environment itself can tell. A picture does without it if the plugin is not at hand."""

from typing import Any

import numpy as np

from rlsim.contract.environment import Environment
from rlsim.contract.errors import InputError, log
from rlsim.contract.plugin import defines
from rlsim.contract.rng import Rng
from rlsim.contract.spaces import Array
from rlsim.experiment.blame import blaming
from rlsim.history.history import History

_DRAWS = 4000


def environment_with(history: History, method: str, step: int) -> Environment | None:
    """The environment with the settings of a step, if it defines an optional method."""
    if history.header.seed is None:
        return None
    try:
        environment = history.experiment.cast(step).environment
    except InputError as error:
        log.warning("Drawn without the environment's %s(). %s", method, error)
        return None
    return environment if defines(environment, method) else None


def blaming_environment(history: History) -> Any:
    return blaming("environment", history.experiment.found["environment"].name)


def true_means(history: History, run: int) -> Array | None:
    """Each action's expected reward after a run's last step."""
    if not (environment := environment_with(history, "expected_reward", history.steps - 1)):
        return None
    state = history.state(None, run)
    with blaming_environment(history):
        return np.array(
            [environment.expected_reward(state, action) for action in range(history.problem.choices)], float
        )


def reward_samples(history: History, run: int) -> dict[str, Array]:
    """Draws from each of the environment's named sources of reward, after a run's last step."""
    if not (environment := environment_with(history, "reward_samples", history.steps - 1)):
        return {}
    state = history.state(None, run)
    with blaming_environment(history):
        draws = [environment.reward_samples(state, Rng(0, index)) for index in range(_DRAWS)]
        return {str(name): np.array([draw[name] for draw in draws], float) for name in draws[0]}
