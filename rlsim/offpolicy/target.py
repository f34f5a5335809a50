"""The policy that is judged."""

import os
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import attrs

from rlsim.contract.errors import InputError
from rlsim.contract.policy import Policy
from rlsim.contract.problem import Problem
from rlsim.contract.spaces import Array
from rlsim.loading.discovery import PluginRef, find, gather
from rlsim.loading.plugin_set import prepared_policy
from rlsim.loading.settings import route
from rlsim.runs.memories import At, saved_memory, settings_at
from rlsim.runs.planning import require_same_spaces
from rlsim.runs.recording import Recording
from rlsim.runs.trained import recorded_policy


@attrs.frozen
class Target:
    """A policy that does not learn. Without a `memory`, it has its starting one."""

    name: str
    policy: Policy
    memory: dict[str, Array] | None = None
    source: Recording | None = None  # of that memory
    probabilities: Array | None = None  # for each step and action, if a table gives them


def _is_recording(policy: Any) -> bool:
    if isinstance(policy, str):
        return policy.lower().endswith((".h5", ".hdf5")) or Path(policy).is_file()
    return isinstance(policy, os.PathLike)


def policy_ref(given: Any, plugins: Any) -> PluginRef:
    """The plugin of a recording's policy, or of a name, class or instance."""
    if _is_recording(given):
        return recorded_policy(Recording(given, plugins))
    return find("policy", given, gather(plugins))


def target_for(problem: Problem, given: Any, at: At, settings: Mapping[str, Any], plugins: Any) -> Target:
    """The policy of a recording with its memory before a step, or a new one by name, class or instance."""
    source = Recording(given, plugins) if _is_recording(given) else None
    ref = recorded_policy(source) if source else policy_ref(given, plugins)
    settings = route(settings, {"policy": ref.cls})
    if source is None:
        if at is not None:
            raise InputError("`at=` picks a step of the recording given with `policy=`, so that must be a file.")
        return Target(ref.name, prepared_policy(ref, settings, problem, trusted=True, frozen=True))
    require_same_spaces(problem, source)
    policy = prepared_policy(ref, settings_at(source, at) | settings, problem, trusted=False, frozen=True)
    memory = saved_memory(source, at, range(source.runs))
    return Target(ref.name, policy, memory, source if memory else None)
