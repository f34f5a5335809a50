"""Steps kept in arrays: a `Step` that has a row for each in every field."""

from typing import Any

import numpy as np

from rlsim.contract.agent import Step
from rlsim.contract.problem import Problem
from rlsim.contract.rows import load, mask_of, widened
from rlsim.contract.spaces import Array, Space, zeros


def _compact(space: Space, rows: int) -> Array:
    """Observations are float32 in a recording, and plugins are given no more digits than that."""
    example = zeros(space, 0)
    return np.zeros((rows, *example.shape[1:]), space.dtype if example.dtype.kind == "f" else example.dtype)


def empty_steps(problem: Problem, rows: int) -> Any:
    """If actions are never restricted, all steps share one row of each mask."""
    masks = rows if problem.restricted else min(rows, 1), problem.mask_size
    steps: Any = (
        _compact(problem.observations, rows),
        np.ones(masks, np.uint8),
        zeros(problem.actions, rows),
        np.zeros(rows),
        np.zeros(rows),
        np.zeros(rows, bool),
        np.zeros(rows, bool),
        _compact(problem.observations, rows),
        np.ones(masks, np.uint8),
    )
    return Step(*steps)


def put_step(steps: Any, row: int, step: Step) -> None:
    steps.observation[row] = step.observation
    steps.action[row] = step.action
    steps.probability[row] = step.probability
    steps.reward[row] = step.reward
    steps.terminated[row] = step.terminated
    steps.truncated[row] = step.truncated
    steps.next_observation[row] = step.next_observation
    if len(steps.allowed) == len(steps.reward):
        steps.allowed[row] = step.allowed
        steps.next_allowed[row] = step.next_allowed


def step_in(steps: Any, row: int) -> Step:
    """As the agent first met it."""
    return Step(
        widened(load(steps.observation, row)),
        mask_of(steps.allowed, row),
        load(steps.action, row),
        load(steps.probability, row),
        load(steps.reward, row),
        load(steps.terminated, row),
        load(steps.truncated, row),
        widened(load(steps.next_observation, row)),
        mask_of(steps.next_allowed, row),
    )
