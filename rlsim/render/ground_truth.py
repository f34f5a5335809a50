"""What only the environment itself can tell. A picture does without it if the plugin is not at hand."""

from typing import Any

import numpy as np

from rlsim.contract.environment import Environment
from rlsim.contract.errors import InputError, logger
from rlsim.contract.plugin import defines
from rlsim.contract.rng import Rng
from rlsim.contract.spaces import Array
from rlsim.loading.plugin_errors import blaming
from rlsim.runs.recording import Recording

_DRAWS = 4000


def environment_with(recording: Recording, method: str, step: int) -> Environment | None:
    """The environment with the settings of a step, if it defines an optional method."""
    if not recording.header.simulated:
        return None
    try:
        environment = recording.experiment.plugins_at(step).environment
    except InputError as error:
        logger.warning("Drawn without the environment's %s(). %s", method, error)
        return None
    return environment if defines(environment, method) else None


def blaming_environment(recording: Recording) -> Any:
    return blaming("environment", recording.experiment.refs["environment"].name)


def true_means(recording: Recording, run: int) -> Array | None:
    """Each action's expected reward after a run's last step."""
    if not (environment := environment_with(recording, "expected_reward", recording.steps - 1)):
        return None
    state = recording.state(None, run)
    with blaming_environment(recording):
        return np.array(
            [environment.expected_reward(state, action) for action in range(recording.problem.choices)], float
        )


def reward_samples(recording: Recording, run: int) -> dict[str, Array]:
    """Draws from each of the environment's named sources of reward, after a run's last step."""
    if not (environment := environment_with(recording, "reward_samples", recording.steps - 1)):
        return {}
    state = recording.state(None, run)
    with blaming_environment(recording):
        draws = [environment.reward_samples(state, Rng(0, index)) for index in range(_DRAWS)]
        return {str(name): np.array([draw[name] for draw in draws], float) for name in draws[0]}
