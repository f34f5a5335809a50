"""The policy that is judged."""

import os
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import attrs

from rlsim.contract.errors import InputError
from rlsim.contract.policy import Policy
from rlsim.contract.spaces import Array
from rlsim.loading.discovery import find, gather
from rlsim.loading.plugin_set import prepared_policy
from rlsim.loading.settings import route
from rlsim.runs.experiment import find_recorded
from rlsim.runs.planning import require_same_spaces
from rlsim.runs.recording import At, Recording


@attrs.frozen
class Target:
    """A policy that does not learn. Without a `memory`, it has its starting one."""

    name: str
    policy: Policy
    memory: dict[str, Array] | None = None
    seed: int | None = None  # under which it learned that memory


def _is_recording(policy: Any) -> bool:
    if isinstance(policy, str):
        return policy.lower().endswith((".h5", ".hdf5")) or Path(policy).is_file()
    return isinstance(policy, os.PathLike)


def _recorded(recording: Recording, source: Recording, at: At, settings: Mapping[str, Any]) -> Target:
    if source.header.policy is None:
        raise InputError(f"{source.path} was recorded from another program's loop, so it holds no policy.")
    require_same_spaces(recording.problem, source)
    ref = find_recorded("policy", source.header.policy, gather(source.plugins), str(source.path))
    settings = source.settings_at(at) | route(settings, {"policy": ref.cls})
    policy = prepared_policy(ref, settings, recording.problem, trusted=False, frozen=True)
    memory = source.saved_memory(at, range(source.runs))
    return Target(ref.name, policy, memory, source.header.seed if memory else None)


def target_for(recording: Recording, given: Any, at: At, settings: Mapping[str, Any], plugins: Any) -> Target:
    """The policy of another recording with its memory before a step, or a new one by name, class or instance."""
    if _is_recording(given):
        return _recorded(recording, Recording(given, plugins), at, settings)
    if at is not None:
        raise InputError("`at=` picks a step of the recording given with `policy=`, so that must be a file.")
    ref = find("policy", given, gather(recording.plugins))
    settings = route(settings, {"policy": ref.cls})
    return Target(ref.name, prepared_policy(ref, settings, recording.problem, trusted=True, frozen=True))
