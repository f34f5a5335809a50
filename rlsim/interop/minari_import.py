"""A local Minari dataset as a recording, with its episodes end to end in one run."""

from collections.abc import Iterator
from pathlib import Path
from typing import Any

import minari
import numpy as np

from rlsim.contract.errors import InputError, unknown
from rlsim.contract.policy import IMPOSSIBLE_PROBABILITY, highest_probability
from rlsim.contract.problem import Problem
from rlsim.contract.spaces import Array, Discrete, Group, Space, dataset_name
from rlsim.interop.spaces import from_gymnasium
from rlsim.storage.header import Budget, Header, libraries
from rlsim.storage.lock import WriteLock
from rlsim.storage.log_writer import write_log

_BLOCK_CELLS = 1 << 20


def _flat(space: Space, values: Any) -> Array:
    if isinstance(space, Group):
        named = values.items() if isinstance(values, dict) else enumerate(values)
        members = {dataset_name(key): member for key, member in named}
        return np.column_stack([_flat(one, members[name]) for name, one in space.members.items()]).astype(space.dtype)
    if isinstance(space, Discrete):
        return (np.ravel(values) - space.start).astype(space.dtype)
    return np.asarray(values, space.dtype).reshape(-1, space.size)


def _steps(problem: Problem, episode: Any) -> dict[str, Array]:
    """Observations have one more row, which comes first, and infos may have too."""
    count = len(episode.rewards)
    observations = _flat(problem.observations, episode.observations)
    infos = episode.infos or {}
    last = np.arange(count) == count - 1
    terminated = last & np.asarray(episode.terminations, bool)
    steps = {
        "observation": observations[:-1],
        "next_observation": observations[1:],
        "action": _flat(problem.actions, episode.actions),
        "reward": np.asarray(episode.rewards, float),
        "terminated": terminated,
        "truncated": last & (np.asarray(episode.truncations, bool) | ~terminated),
    }
    for name in "probability", *(f"info/{name}" for name in problem.info):
        steps[name] = np.asarray(infos.get(name.removeprefix("info/"), np.full(count, np.nan)), float)[-count:]
    if problem.restricted:
        masks = (np.asarray(infos["action_mask"]) != 0).view(np.uint8)
        steps |= {"allowed": masks[:-1], "next_allowed": masks[1:]}
    if not np.isfinite(steps["reward"]).all():
        raise InputError(f"Episode {episode.id} has a reward that is not finite.")
    if np.any((steps["probability"] <= 0) | (steps["probability"] > highest_probability(problem.actions))):
        raise InputError(f"In episode {episode.id}, a number in infos['probability'] {IMPOSSIBLE_PROBABILITY}")
    if problem.choices and not 0 <= steps["action"].min() <= steps["action"].max() < problem.choices:
        raise InputError(f"Episode {episode.id} has an action outside its space.")
    return steps


def _blocks(problem: Problem, dataset: Any) -> Iterator[dict[str, Array]]:
    held = []
    cells = 0
    for left, episode in zip(reversed(range(len(dataset))), dataset.iterate_episodes(), strict=True):
        if len(episode.rewards):
            held.append(_steps(problem, episode))
            cells += held[-1]["observation"].size
        if held and (cells > _BLOCK_CELLS or not left):
            yield {name: np.concatenate([steps[name] for steps in held]) for name in held[0]}
            held = []
            cells = 0


def _problem(dataset: Any, discount: float) -> Problem:
    actions = from_gymnasium(dataset.action_space, "u")
    first = dataset[0]
    shapes = {key: one.shape for key, one in (first.infos or {}).items() if isinstance(one, np.ndarray)}
    rows = len(first.rewards)
    spec = dataset.env_spec
    return Problem(
        observations=from_gymnasium(dataset.observation_space, "x"),
        actions=actions,
        discount=discount,
        endless=False,
        time_limit=spec and spec.max_episode_steps,
        solved=spec and spec.reward_threshold,
        info=[
            key
            for key, shape in shapes.items()
            if shape in ((rows,), (rows + 1,)) and key != "probability" and first.infos[key].dtype.kind in "biuf"
        ],
        restricted=isinstance(actions, Discrete) and shapes.get("action_mask") == (rows + 1, actions.count),
    )


def import_minari(dataset_id: str, discount: float, lock: WriteLock, shown: Path) -> None:
    try:
        dataset = minari.load_dataset(dataset_id)
    except (FileNotFoundError, ValueError) as error:
        if dataset_id in (local := minari.list_local_datasets()):
            raise InputError(f"Cannot read the Minari dataset {dataset_id}: {error}") from None
        raise InputError(
            f"{unknown('local Minari dataset', dataset_id, local)} `minari download` fetches one."
        ) from None
    if not dataset.total_steps:
        raise InputError(f"The Minari dataset {dataset_id} has no steps.")
    problem = _problem(dataset, discount)
    header = Header(
        problem=problem,
        runs=1,
        budget=Budget(episodes=dataset.total_episodes),
        imported=dataset_id,
        libraries=libraries("minari"),
    )
    write_log(lock, shown, header, _blocks(problem, dataset))
