"""Short names for recordings that are shown together."""

import os
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

from rlsim.contract.errors import InputError
from rlsim.experiment.settings import special
from rlsim.experiment.values import as_typed
from rlsim.history.history import History
from rlsim.recording.header import MOST_STEPS

_LONGEST = 48


def classes_of(history: History) -> dict[str, type]:
    """The plugins' classes by role, or none if they are not all at hand."""
    try:
        return {role: found.cls for role, found in history.experiment.found.items()}
    except InputError:
        return {}


def as_named(history: History, step: int = MOST_STEPS) -> tuple[dict[str, str], dict[str, Any]]:
    """Each plugin's name as it is typed, such as gym:Taxi-v4, and the settings of a step that this leaves unsaid."""
    names, settings = {role: stamp.name for role, stamp in history.header.stamps.items()}, history.header.settings(step)
    for role, cls in classes_of(history).items():
        if text := settings.pop(f"{role}.{special(cls, 'argument')}", ""):
            names[role] += f":{text}"
    return names, settings


def title(history: History) -> str:
    """The plugins, such as "cartpole + pg + reinforce"."""
    return " + ".join(as_named(history)[0].values()) or history.path.name


def _differences(histories: Sequence[History]) -> Iterator[str]:
    """Each recording's plugins and settings where others have different ones."""
    everyone = [as_named(history) for history in histories]
    for names, settings in everyone:
        words = []
        for role, name in names.items():
            # An agent usually follows from its policy, so it only counts among those with the same.
            rivals = [one for one, _ in everyone if role != "agent" or one.get("policy") == names.get("policy")]
            alike = [theirs for one, theirs in everyone if one.get(role) == name]
            words += [name] * any(one.get(role) != name for one in rivals)
            words += [
                f"{key.partition('.')[2]}={as_typed(value)}"
                for key, value in settings.items()
                if key.startswith(f"{role}.") and any(theirs.get(key) != value for theirs in alike)
            ]
        yield " ".join(words)


def labels_for(histories: Sequence[History], given: str | Sequence[str] = ()) -> list[str]:
    """Those that are given, or else what tells the recordings apart: their settings, or their files' names."""
    given = [given] if isinstance(given, str) else list(given)
    if given and len(given) != len(histories):
        raise InputError(f"Give one --label for each of the {len(histories)} recordings, not {len(given)}.")
    if given or len(histories) == 1:
        return given or [title(histories[0])]
    for found in list(_differences(histories)), [one.path.stem for one in histories]:
        if len(set(found)) == len(found) and all(0 < len(label) <= _LONGEST for label in found):
            return found
    return short_paths(histories)


def short_paths(histories: Sequence[History]) -> list[str]:
    """The files' paths, without the folders that all of them share."""
    paths = [one.path.absolute().parts for one in histories]
    shared = len(os.path.commonprefix([parts[:-1] for parts in paths]))
    return [str(Path(*parts[shared:])) for parts in paths]


def with_unit(name: str, unit: str) -> str:
    return f"{name} ({unit})" if unit else name


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'s' * (count != 1)}"
