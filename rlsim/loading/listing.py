"""Which plugins there are, and what each can be given."""

import contextlib
import inspect
from typing import Any

import attrs

from rlsim.contract.errors import InputError, unknown
from rlsim.contract.problem import Problem
from rlsim.loading import discovery
from rlsim.loading.lint import lint
from rlsim.loading.plugin_set import prepared, problem_of
from rlsim.loading.settings import Setting, settings_of


@attrs.frozen
class PluginListing:
    """`broken` says why a plugin cannot be loaded. `problem` is an environment's, under its default settings."""

    role: str
    name: str
    distribution: str
    version: str
    description: str = ""
    settings: tuple[Setting, ...] = ()
    problem: Problem | None = None
    broken: str | None = None


def _listed(ref: discovery.PluginRef, asked: str | None) -> PluginListing:
    problem = None
    origin = (ref.role, ref.name, ref.distribution, ref.version)
    if asked and ref.role == "environment":
        with contextlib.suppress(InputError):  # it needs settings before it has spaces
            problem = problem_of(ref, prepared(discovery.find(ref.role, asked, [ref]), {}))
    about = inspect.cleandoc(ref.cls.__doc__ or ""), tuple(settings_of(ref.cls).values()), problem
    return PluginListing(*origin, *about, broken=lint(ref.cls))


def list_plugins(name: str | None = None, *, plugins: Any = ()) -> list[PluginListing]:
    """Every plugin, or those with one name. An environment and an agent may share a name."""
    own = discovery.gather(plugins)
    listed = []
    names = set()
    for role in discovery.GROUPS:
        for entry in discovery.installed(role, again=True):
            names.add(entry.name)
            package, version = discovery.package_of(entry)
            if name is None or discovery.is_named(entry.name, package, name):
                try:
                    listed.append(_listed(discovery.load(role, entry), name))
                except InputError as error:
                    listed.append(PluginListing(role, entry.name, package, version, broken=str(error)))
        for ref in own:
            if ref.role == role and (name is None or discovery.is_named(ref.name, ref.distribution, name)):
                listed.append(_listed(ref, name))
    if name is not None and not listed:
        raise unknown("plugin", name, names | {ref.name for ref in own})
    return listed
