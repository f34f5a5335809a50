"""Functions for the authors of plugins."""

import os
from collections.abc import Mapping
from pathlib import Path
from typing import TYPE_CHECKING, Any

from rlsim.authoring.scaffold import Package, scaffold
from rlsim.contract.errors import InputError, unknown
from rlsim.experiment import discovery
from rlsim.experiment.values import count

if TYPE_CHECKING:
    from rlsim.authoring.report import Report


def new(kind: str, name: str, *, folder: str | os.PathLike[str] = ".") -> Package:
    """Write the package rlsim-NAME in a folder, with a working "environment", "policy" or "agent" and a test."""
    return scaffold(kind, name, Path(folder))


def _subjects(plugin: Any, own: tuple[discovery.Found, ...], roles: list[str]) -> list[discovery.Found]:
    if not isinstance(plugin, str) or plugin.endswith(".py"):
        if found := list(discovery.gather([plugin])):
            return found
        raise InputError(f"{plugin} defines no class that derives from Environment, Policy or Agent.")
    known = {
        (role, entry.name, discovery.package_of(entry)[0])
        for role in roles
        for entry in discovery.installed(role, True)
    }
    known |= {(found.role, found.name, found.distribution) for found in own if found.role in roles}
    named = {role for role, name, package in known if discovery.is_named(name, package, plugin)}
    if not named:
        raise unknown("plugin", plugin, {name for _, name, _ in known})
    return [discovery.find(role, plugin, own) for role in roles if role in named]


def check(
    plugin: Any,
    *,
    environment: Any = None,
    policy: Any = None,
    agent: Any = None,
    steps: int | str = 600,
    seed: int | str = 0,
    interpret: bool = False,
    plugins: Any = (),
    settings: Mapping[str, Any] | None = None,
    **more_settings: Any,
) -> "Report":
    """Test a plugin against the contract. The report is true if nothing failed.

    plugin: a name, class or instance, or a file, all of whose plugins are checked.
    environment, policy, agent: its partners; by default, built-in ones that accept it.
    steps: the length of each trial run. It should be enough for the agent to learn something.
    interpret: leave out the comparison with compiled code.
    """
    from rlsim.authoring.partners import pairings
    from rlsim.authoring.report import Report, examine

    own, given = discovery.gather(plugins), {"environment": environment, "policy": policy, "agent": agent}
    length, key = count(steps, "steps", 4, 1_000_000), count(seed, "seed", 0, 2**64 - 1)
    subjects = _subjects(plugin, own, [role for role, one in given.items() if one is None])
    own, checked = (*own, *subjects), []
    partners = {role: discovery.find(role, one, own) for role, one in given.items() if one is not None}
    for subject in subjects:
        subject.require_sound()
        found = pairings(subject, partners, {**(settings or {}), **more_settings}, own)
        checked.append(examine(subject, found, length, key, interpret))
    return Report(tuple(checked))
