"""A recording as a local Minari dataset."""

import contextlib
import itertools
import json
import tempfile
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import minari
import numpy as np
from minari.data_collector import EpisodeBuffer
from minari.dataset.minari_dataset import parse_dataset_id
from minari.dataset.minari_storage import MinariStorage
from minari.namespace import create_namespace, list_local_namespaces
from minari.storage import get_dataset_path

from rlsim.contract.errors import InputError
from rlsim.contract.spaces import Array, Discrete, Group, Space
from rlsim.interop import registry
from rlsim.interop.registration import WAY_IN, spec_of
from rlsim.interop.selection import numbered_blocks
from rlsim.interop.spaces import to_gymnasium
from rlsim.loading.discovery import gather
from rlsim.runs.recording import Recording
from rlsim.runs.transitions import Transitions, shaped


def _nested(space: Space, values: Any) -> Any:
    if isinstance(space, Group):
        members = {name: _nested(member, values[name]) for name, member in space.members.items()}
        return members if space.kind == "dict" else tuple(members.values())
    return values.astype(np.int64) if isinstance(space, Discrete) else values


def _piece(recording: Recording, block: Transitions, rows: slice, number: int, opens: bool, last: bool) -> Any:
    """Consecutive steps of one episode. Its observations and infos have one more row, which comes first."""
    problem = recording.problem

    def led(first: Any, rest: Array) -> Array:
        return np.concatenate([[first], rest[rows]]) if opens else rest[rows]

    observations = led(block.observation[rows.start], block.next_observation)
    infos = {name: led(np.nan, values) for name, values in {"probability": block.probability, **block.info}.items()}
    if block.allowed is not None and block.next_allowed is not None:
        infos["action_mask"] = led(block.allowed[rows.start], block.next_allowed).astype(np.int8)
    truncations = block.truncated[rows].copy()
    truncations[-1] |= last and not block.terminated[rows][-1]  # every episode of a dataset has an end
    return EpisodeBuffer(
        id=number,
        observations=_nested(problem.observations, shaped(problem.observations, observations)),
        actions=_nested(problem.actions, shaped(problem.actions, block.action[rows])),
        rewards=block.reward[rows],
        terminations=block.terminated[rows],
        truncations=truncations,
        infos=infos,
    )


def _write_episodes(storage: Any, recording: Recording, picked: dict[int, range]) -> None:
    """An episode that spans blocks is appended piece by piece, so even an endless one fits in memory."""
    current = None
    number = -1
    length = 0
    for block, episodes in numbered_blocks(recording, picked, by_copy=True):
        edges = [0, *(np.flatnonzero(np.diff(episodes)) + 1).tolist(), len(block)]
        pieces, notes = [], []
        for start, stop in itertools.pairwise(edges):
            place = {"run": block.run, "episode": int(episodes[start])}
            if opens := place != current:
                current = place
                number = number + 1
                length = 0
            length += stop - start
            last = block.steps[stop - 1] + recording.envs > picked[block.run][-1]
            pieces.append(_piece(recording, block, slice(start, stop), number, opens, last))
            notes.append({**place, "total_steps": length})
        storage.update_episodes(pieces)
        storage.update_episode_metadata(notes, [piece.id for piece in pieces])


def _env_spec(recording: Recording) -> Any:
    """For `recover_environment`, if one environment that can be named made every step, under one set of settings."""
    problem, plugin = recording.problem, recording.header.environment
    if any(key.startswith("environment.") for fork in recording.header.forks for key in fork.settings):
        return None
    gather(recording.plugins)  # which may register it
    with contextlib.suppress(InputError, ValueError, KeyError, TypeError):
        if plugin and plugin.distribution and plugin.name != WAY_IN:
            spec = spec_of(plugin.name, plugin.settings, problem)
            registry.vet(spec.id, spec.kwargs)
        else:
            made = json.loads(problem.registration) if problem.registration else plugin and plugin.settings
            spec = registry.recorded_spec(made["id"], made["options"], problem.time_limit)  # type: ignore[index]
        spec.to_json()  # refuses an entry point that has no name
        return spec
    return None


@contextlib.contextmanager
def _draft(goal: Path) -> Iterator[Path]:
    """A hidden folder that takes the goal's place once it is whole."""
    with tempfile.TemporaryDirectory(prefix=".rlsim-", dir=get_dataset_path()) as scratch:
        draft = Path(scratch, "new")
        draft.mkdir()
        yield draft
        goal.parent.mkdir(parents=True, exist_ok=True)
        if goal.exists():
            goal.rename(Path(scratch, "old"))
        draft.rename(goal)


def write_minari(dataset_id: str, recording: Recording, picked: dict[int, range], force: bool) -> Path:
    try:
        namespace = parse_dataset_id(dataset_id)[0]
    except (ValueError, TypeError):
        raise InputError(f"{dataset_id!r} is not a Minari dataset's ID, such as cartpole/pg-v0.") from None
    goal: Path = get_dataset_path(dataset_id)
    if goal.exists() and not (goal / "data" / "metadata.json").is_file():
        raise InputError(f"{goal} exists and is not a Minari dataset. Choose another ID.")
    if recording.path.resolve().is_relative_to(goal.resolve()):
        raise InputError(
            f"{recording.path} lies in the dataset {dataset_id}, so that is never replaced. Choose another ID."
        )
    if goal.exists() and not force:
        raise InputError(
            f"The Minari dataset {dataset_id} already exists. Choose another ID, or replace it with `force=True`."
        )
    header, problem = recording.header, recording.problem
    with _draft(goal) as draft:
        spaces = to_gymnasium(problem.observations), to_gymnasium(problem.actions)
        storage = MinariStorage.new(draft / "data", *spaces, _env_spec(recording), jpeg_encoding=False)  # JPEG is lossy
        learners = " + ".join(plugin.name for plugin in (header.policy, header.agent) if plugin)
        storage.update_metadata(
            {
                "dataset_id": dataset_id,
                "minari_version": minari.__version__,
                "description": f"Exported from the rlsim recording {recording.path.name}.",
                "rlsim_experiment": header.as_json[0],
                **({"algorithm_name": learners} if learners else {}),
            }
        )
        _write_episodes(storage, recording, picked)
        if namespace and namespace not in list_local_namespaces():
            create_namespace(namespace)
    return goal
