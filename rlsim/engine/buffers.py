"""The arrays of the loop. They are allocated once, and filled in place.

A run has one policy memory, and one or more copies of the environment. Each copy of each run has a lane, which is its
place in the vectors: copy c of run r is in lane c · runs + r. In one tick, every lane takes a step.
"""

from typing import Any, NamedTuple, Self

import numpy as np

from rlsim.compiler.layout import aligned
from rlsim.contract.agent import Step
from rlsim.contract.problem import Problem
from rlsim.contract.spaces import Array, Space, flat_shape, nearest, zeros

# The elements of `cursor`, which says where the loop is in case it raises. STREAM is that of the plugin last called.
STREAM, TICK, LANE = range(3)
# The elements of `counts`: runs that are playing, lanes that wait for a reset, episodes in the table, `spans`, and
# the marks that have been passed.
PLAYING, ENDED, FINISHED, SPANS, MARKS = range(5)

MARKS_HELD = 8
_EPISODE_BYTES = 1 << 20


def _rows(count: int, dtype: Any, *shape: int) -> Any:
    return aligned((count, *shape), dtype)


def _as_seen(count: int, space: Space) -> Any:
    return _rows(count, zeros(space, 0).dtype, *flat_shape(space))


def _as_recorded(count: int, space: Space) -> Any:
    return _rows(count, space.dtype, *flat_shape(space))


def _recorded_mask(problem: Problem) -> int:
    return problem.mask_size if problem.restricted else 0


class Runs(NamedTuple):
    """A row for each run."""

    playing: Array
    episodes: Array
    total_reward: Array
    total_info: Array
    # On a bandit: each action's count, mean reward, and sum of squared deviations.
    visits: Array
    means: Array
    squares: Array

    @classmethod
    def allocate(cls, problem: Problem, runs: int) -> Self:
        actions = problem.choices if problem.bandit else 0
        tally = (_rows(runs, dtype, actions) for dtype in ("i8", "f8", "f8"))
        return cls(
            _rows(runs, "u1"), _rows(runs, "i8"), _rows(runs, "f8"), _rows(runs, "f8", len(problem.info)), *tally
        )


class Lanes(NamedTuple):
    """A row for each lane."""

    key: Array  # its run's
    copy: Array
    playing: Array
    started: Array  # the tick at which its episode began
    episodes: Array
    episode_reward: Array
    info: Array
    applied_action: Array  # clipped or wrapped, for the environment
    recorded_action: Array  # these two have the types of their datasets
    recorded_observation: Array
    ended: Array  # not by lane: a list of those that wait for a reset
    spans: Array  # not by lane: a list of (first, stop) for each unbroken range of those that are playing

    @classmethod
    def allocate(cls, problem: Problem, keys: Array, copies: int) -> Self:
        lanes = len(keys) * copies
        return cls(
            key=np.tile(keys, copies),
            copy=np.arange(copies).repeat(len(keys)),
            playing=_rows(lanes, "u1"),
            started=_rows(lanes, "i8"),
            episodes=_rows(lanes, "i8"),
            episode_reward=_rows(lanes, "f8"),
            info=_rows(lanes, "f8", len(problem.info)),
            applied_action=_as_seen(lanes, problem.actions),
            recorded_action=_as_recorded(lanes, problem.actions),
            recorded_observation=_as_recorded(lanes, problem.observations),
            ended=_rows(lanes, "i8"),
            spans=_rows(lanes, "i8", 2),
        )


def by_run(lanes: Array, runs: int) -> Array:
    """A view of shape (run, copy, …) of an array with a row for each lane. With one copy, that axis is left out."""
    return lanes if len(lanes) == runs else lanes.reshape(-1, runs, *lanes.shape[1:]).swapaxes(0, 1)


def allocate_steps(problem: Problem, count: int) -> Step:
    """A `Step` with so many rows in each field. If actions are never restricted, all share one row of `allowed`."""
    masks = count if problem.restricted else 1
    steps = Step(
        observation=_as_seen(count, problem.observations),
        allowed=_rows(masks, "u1", problem.mask_size),
        action=_as_seen(count, problem.actions),
        probability=_rows(count, "f8"),
        reward=_rows(count, "f8"),
        terminated=_rows(count, "u1"),
        truncated=_rows(count, "u1"),
        next_observation=_as_seen(count, problem.observations),
        next_allowed=_rows(masks, "u1", problem.mask_size),
    )
    steps.allowed[:] = steps.next_allowed[:] = 1
    return steps


class Block(NamedTuple):
    """Steps to be recorded, with a row for each lane of each tick. That is the order (step, run) of their datasets."""

    observation: Array
    allowed: Array
    action: Array
    probability: Array
    reward: Array
    terminated: Array
    truncated: Array
    info: tuple[Array, ...]

    @classmethod
    def allocate(cls, problem: Problem, rows: int) -> Self:
        return cls(
            observation=_as_recorded(rows, problem.observations),
            allowed=_rows(rows, "u1", _recorded_mask(problem)),
            action=_as_recorded(rows, problem.actions),
            probability=_rows(rows, "f8"),
            reward=_rows(rows, "f8"),
            terminated=_rows(rows, "u1"),
            truncated=_rows(rows, "u1"),
            info=tuple(_rows(rows, "f8") for _ in problem.info),
        )


class Episodes(NamedTuple):
    """A row for each episode that has finished since the table was last emptied."""

    run: Array
    start: Array
    length: Array
    total_reward: Array
    terminated: Array
    final_observation: Array
    final_allowed: Array
    learning: tuple[Array, ...]

    @classmethod
    def allocate(cls, problem: Problem, lanes: int, reports: int) -> Self:
        row_bytes = 40 + problem.observations.size * np.dtype(problem.observations.dtype).itemsize
        rows = 2 * lanes + _EPISODE_BYTES // (row_bytes + _recorded_mask(problem))
        return cls(
            run=_rows(rows, "i4"),
            start=_rows(rows, "i8"),
            length=_rows(rows, "i8"),
            total_reward=_rows(rows, "f8"),
            terminated=_rows(rows, "u1"),
            final_observation=_as_recorded(rows, problem.observations),
            final_allowed=_rows(rows, "u1", _recorded_mask(problem)),
            learning=tuple(_rows(rows, "f8") for _ in range(reports)),
        )


class Totals(NamedTuple):
    """A row for each run at each of the latest marks. Mark m has the place m % MARKS_HELD."""

    reward: Array
    info: Array

    @classmethod
    def allocate(cls, problem: Problem, runs: int) -> Self:
        return cls(_rows(MARKS_HELD * runs, "f8"), _rows(MARKS_HELD * runs, "f8", len(problem.info)))


def as_columns(table: Block | Episodes, names: Any) -> dict[str, Array]:
    """By the names that they are recorded under. `names` are those of the arrays in the table's last field."""
    *plain, (group, members) = table._asdict().items()
    columns = {name: values for name, values in plain if values.shape[1:] != (0,)}
    return columns | {f"{group}/{name}": values for name, values in zip(names, members, strict=True)}


def fill_steps(steps: Any, problem: Problem, recorded: Any) -> None:
    """Copy recorded transitions of shape (step, run, …) into `allocate_steps`, each run's to the start of its share."""
    for name, goal in steps._asdict().items():
        if (values := getattr(recorded, name)) is not None:
            values = nearest(problem.observations, values) if name == "next_observation" else values
            goal.reshape(values.shape[1], -1, *goal.shape[1:])[:, : len(values)] = values.swapaxes(0, 1)
