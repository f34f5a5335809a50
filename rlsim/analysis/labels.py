"""Short names for recordings that are shown together."""

import collections
import os
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

from rlsim.contract.errors import InputError
from rlsim.contract.plugin import ROLES
from rlsim.loading.settings import special
from rlsim.loading.values import as_typed
from rlsim.runs.recording import Recording
from rlsim.storage.header import MOST_STEPS

_LONGEST = 64


def plugin_classes(recording: Recording) -> dict[str, type]:
    """The plugins' classes by role, or none if they are not all at hand."""
    try:
        return {role: ref.cls for role, ref in recording.experiment.refs.items()}
    except InputError:
        return {}


def as_named(recording: Recording, step: int = MOST_STEPS) -> tuple[dict[str, str], dict[str, Any]]:
    """Each plugin's name as it is typed, such as gym:Taxi-v4, and the settings of a step that this leaves unsaid."""
    names = {role: plugin.name for role, plugin in recording.header.plugins.items()}
    settings = recording.header.settings(step)
    for role, cls in plugin_classes(recording).items():
        if text := settings.pop(f"{role}.{special(cls, 'argument')}", ""):
            names[role] += f":{text}"
    return names, settings


def title(recording: Recording) -> str:
    """The plugins, such as "cartpole + pg + reinforce"."""
    return " + ".join(as_named(recording)[0].values()) or recording.path.name


def _since(recording: Recording, key: str) -> str:
    steps = [fork.step for fork in recording.header.forks if key in fork.settings]
    return f" from step {steps[-1]:,}" if steps and steps[-1] else ""


def _differences(recordings: Sequence[Recording]) -> Iterator[str]:
    """Each recording's plugins and settings where others have different ones."""
    everyone = [as_named(recording) for recording in recordings]

    def rivals(names: dict[str, str], role: str) -> tuple[str, str | None]:
        """An agent usually follows from its policy, so it only counts among those with the same."""
        return role, names.get("policy") if role == "agent" else None

    seen = collections.defaultdict(set)
    for names, settings in everyone:
        for role in ROLES:
            seen[rivals(names, role)].add(names.get(role))
        for key, value in settings.items():
            seen[key, names[key.partition(".")[0]]].add(as_typed(value))
    envs_differ = len({one.envs for one in recordings}) > 1
    for recording, (names, settings) in zip(recordings, everyone, strict=True):
        words = []
        for role, name in names.items():
            words += [name] if len(seen[rivals(names, role)]) > 1 else []
            words += [
                f"{key.partition('.')[2]}={as_typed(value)}{_since(recording, key)}"
                for key, value in settings.items()
                if key.startswith(f"{role}.") and len(seen[key, name]) > 1
            ]
        yield " ".join(words + [f"envs={recording.envs}"] * envs_differ)


def labels_for(recordings: Sequence[Recording], given: str | Sequence[str] = ()) -> list[str]:
    """Those that are given, or else what tells the recordings apart: their settings, or their files' names."""
    given = [given] if isinstance(given, str) else list(given)
    if given and len(given) != len(recordings):
        raise InputError(f"Give one `label=` for each of the {len(recordings)} recordings, not {len(given)}.")
    if given or len(recordings) == 1:
        return given or [title(recordings[0])]
    for found in list(_differences(recordings)), [one.path.stem for one in recordings]:
        if len(set(found)) == len(found) and all(0 < len(label) <= _LONGEST for label in found):
            return found
    return short_paths(recordings)


def short_paths(recordings: Sequence[Recording]) -> list[str]:
    """The files' paths, without the folders that all of them share."""
    paths = [one.path.absolute().parts for one in recordings]
    shared = len(os.path.commonprefix([parts[:-1] for parts in paths]))
    return [str(Path(*parts[shared:])) for parts in paths]


def with_unit(name: str, unit: str) -> str:
    return f"{name} ({unit})" if unit else name
