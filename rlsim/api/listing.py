"""Which plugins there are, and what each can be given."""

import contextlib
import inspect
from typing import Any

import attrs

from rlsim.contract.errors import InputError, unknown
from rlsim.contract.problem import Problem
from rlsim.experiment import discovery
from rlsim.experiment.cast import prepared, problem_of
from rlsim.experiment.mistakes import mistake_in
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


def _listed(found: discovery.Found, asked: str | None) -> Listed:
    problem, origin = None, (found.role, found.name, found.distribution, found.version)
    if asked and found.role == "environment":
        with contextlib.suppress(InputError):  # it needs settings before it has spaces
            problem = problem_of(found, prepared(discovery.find(found.role, asked, [found]), {}))
    about = inspect.cleandoc(found.cls.__doc__ or ""), tuple(settings_of(found.cls).values()), problem
    return Listed(*origin, *about, broken=mistake_in(found.cls))


def list_plugins(name: str | None = None, *, plugins: Any = ()) -> list[Listed]:
    """Every plugin, or those with one name. An environment and an agent may share a name."""
    own, listed, names = discovery.gather(plugins), [], set()
    for role in discovery.GROUPS:
        for entry in discovery.installed(role, again=True):
            names.add(entry.name)
            package, version = discovery.package_of(entry)
            if name is None or discovery.is_named(entry.name, package, name):
                try:
                    listed.append(_listed(discovery.load(role, entry), name))
                except InputError as error:
                    listed.append(Listed(role, entry.name, package, version, broken=str(error)))
        for found in own:
            if found.role == role and (name is None or discovery.is_named(found.name, found.distribution, name)):
                listed.append(_listed(found, name))
    if name is not None and not listed:
        raise unknown("plugin", name, names | {found.name for found in own})
    return listed
