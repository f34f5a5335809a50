"""Which plugins there are, and what each can be given."""

import inspect
from typing import Any

import attrs

from rlsim.contract.errors import InputError, unknown
from rlsim.contract.problem import Problem
from rlsim.experiment import discovery
from rlsim.experiment.cast import prepared, problem_of
from rlsim.experiment.settings import Setting, settings_of


@attrs.frozen
class Listed:
    """`broken` says why a plugin cannot be loaded. `problem` is an environment's, under its default settings."""

    role: str
    name: str
    distribution: str
    version: str
    description: str = ""
    settings: tuple[Setting, ...] = ()
    problem: Problem | None = None
    broken: str | None = None


def _listed(found: discovery.Found, detailed: bool) -> Listed:
    problem = None
    if detailed and found.role == "environment":
        try:
            problem = problem_of(found, prepared(found, {}))
        except InputError:  # it needs settings before it has spaces
            problem = None
    about = inspect.cleandoc(found.cls.__doc__ or ""), tuple(settings_of(found.cls).values()), problem
    return Listed(found.role, found.name, found.distribution, found.version, *about)


def list_plugins(name: str | None = None, *, plugins: Any = ()) -> list[Listed]:
    """Every plugin, or those with one name. An environment and an agent may share a name."""
    own, listed, names = discovery.gather(plugins), [], set()
    bare, _, package = (name or "").partition(":")[0].partition("@")
    for role in discovery.GROUPS:
        for entry in discovery.installed(role, again=True):
            names.add(entry.name)
            if name is None or (entry.name == bare and package in ("", discovery.package_of(entry)[0])):
                try:
                    listed.append(_listed(discovery.load(role, entry), name is not None))
                except InputError as error:
                    listed.append(Listed(role, entry.name, *discovery.package_of(entry), broken=str(error)))
        listed += [
            _listed(found, name is not None) for found in own if found.role == role and name in (None, found.name)
        ]
    if name is not None and not listed:
        raise unknown("plugin", name, names | {found.name for found in own})
    return listed
