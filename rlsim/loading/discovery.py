"""Finds plugins: installed ones by entry point, and the user's own files, classes and instances.

Only the plugins that are named get imported.
"""

import functools
import importlib.metadata
import os
import re
from collections.abc import Iterable
from pathlib import Path
from typing import Any, TypeAlias

import attrs
import pluggy

from rlsim.contract import hooks
from rlsim.contract.agent import Agent
from rlsim.contract.environment import Environment
from rlsim.contract.errors import InputError, unknown
from rlsim.contract.plugin import Plugin
from rlsim.contract.policy import Policy
from rlsim.loading.files import import_file
from rlsim.loading.lint import lint
from rlsim.loading.plugin_errors import importing
from rlsim.loading.settings import special

BASES: dict[str, type[Plugin]] = {"environment": Environment, "policy": Policy, "agent": Agent}
GROUPS = {"environment": "rlsim.environments", "policy": "rlsim.policies", "agent": "rlsim.agents"}

Given: TypeAlias = "str | os.PathLike[str] | Plugin | type[Plugin] | PluginRef"


@attrs.frozen
class PluginRef:
    """A plugin's class and where it came from. `base` is the instance that the user gave, if any."""

    role: str
    name: str
    cls: Any
    distribution: str = ""
    version: str = ""
    base: Any = None
    text: str | None = None  # of NAME:TEXT
    data: Any = attrs.field(default=None, eq=False)  # that a recording keeps for it

    def require_sound(self) -> None:
        if mistake := lint(self.cls):
            raise InputError(f"The {self.role} {self.name} cannot be used: {mistake}.")


@functools.cache
def _scan() -> dict[str, list[importlib.metadata.EntryPoint]]:
    entries = importlib.metadata.entry_points()
    return {role: sorted(entries.select(group=group), key=lambda entry: entry.name) for role, group in GROUPS.items()}


def installed(role: str, again: bool = False) -> list[importlib.metadata.EntryPoint]:
    if again:
        _scan.cache_clear()
    return _scan()[role]


@functools.cache
def _package(distribution: Any) -> tuple[str, str]:
    metadata = distribution.metadata
    return metadata["Name"], metadata["Version"]


def package_of(entry: importlib.metadata.EntryPoint) -> tuple[str, str]:
    """The name and version of the distribution that declares an entry point."""
    return _package(entry.dist)


@functools.cache
def _hooked(role: str, module: Any) -> Any:
    manager = pluggy.PluginManager("rlsim")
    manager.add_hookspecs(hooks)
    manager.register(module)
    return getattr(manager.hook, f"rlsim_{role}")()


def load(role: str, entry: importlib.metadata.EntryPoint) -> PluginRef:
    with importing(role, entry.name):
        cls = _hooked(role, entry.load())
    if not (isinstance(cls, type) and issubclass(cls, BASES[role])):
        wanted = f"a @hookimpl function rlsim_{role} that returns a subclass of {BASES[role].__name__}"
        raise InputError(f"The {role} {entry.name} cannot be used: {entry.value} needs {wanted}.")
    return PluginRef(role, entry.name, cls, *package_of(entry))


def is_named(name: str, package: str, wanted: str) -> bool:
    """Whether `NAME`, `NAME@DISTRIBUTION` or either with `:TEXT` means the plugin of this name and distribution."""
    bare, _, chosen = wanted.partition(":")[0].partition("@")
    return _squashed(name) == _squashed(bare) and _squashed(chosen) in ("", _squashed(package))


def _squashed(name: str) -> str:
    return re.sub(r"[-_.]", "", name).lower()


def _role_of(cls: Any) -> str | None:
    return next((role for role, base in BASES.items() if isinstance(cls, type) and issubclass(cls, base)), None)


def _from_object(given: Any) -> PluginRef:
    cls, base = (given, None) if isinstance(given, type) else (type(given), given)
    if (role := _role_of(cls)) is None:
        of_gymnasium = any(one.__module__.startswith("gymnasium.") for one in cls.__mro__)
        if callable(given) and (base is not None or of_gymnasium):  # it makes a Gymnasium environment
            adapter = _by_name("environment", "gym", "rlsim", ())
            return attrs.evolve(adapter, base=adapter.cls(make=given))
        raise InputError(
            f"{given!r} is not a plugin: its class must derive from Environment, Policy or Agent. "
            "For a Gymnasium environment, pass a function that makes it."
        )
    for entry in installed(role):
        if entry.module == cls.__module__ and (ref := load(role, entry)).cls is cls:
            return attrs.evolve(ref, base=base)
    return PluginRef(role, re.sub(r"(?<=[a-z0-9])(?=[A-Z])", "-", cls.__name__).lower(), cls, base=base)


def _from_file(path: Path) -> list[PluginRef]:
    try:
        module = import_file(path.resolve())
    except OSError as error:
        raise InputError(f"Cannot read the plugin file {path}: {error.strerror}.") from None
    return [_from_object(cls) for cls in vars(module).values() if _role_of(cls) and cls.__module__ == module.__name__]


def gather(plugins: Iterable[Given]) -> tuple[PluginRef, ...]:
    """The plugins in files, classes and instances."""
    refs: list[PluginRef] = []
    for given in [plugins] if isinstance(plugins, str | os.PathLike | type | Plugin) else plugins:
        if isinstance(given, str | os.PathLike):
            refs += _from_file(Path(given))
        else:
            refs.append(given if isinstance(given, PluginRef) else _from_object(given))
    return tuple(refs)


def _by_name(role: str, name: str, package: str, own: Iterable[PluginRef]) -> PluginRef:
    of_role = [ref for ref in own if ref.role == role]
    for ref in reversed(of_role):
        if is_named(ref.name, ref.distribution, f"{name}@{package}"):
            return ref
    for again in (False, True):  # it may have been installed since this process first looked
        entries = [entry for entry in installed(role, again) if is_named(entry.name, "", name)]
        chosen = [entry for entry in entries if is_named(entry.name, package_of(entry)[0], f"{name}@{package}")]
        if len(chosen) == 1:
            return load(role, chosen[0])
    packages = sorted(f"{entry.name}@{package_of(entry)[0]}" for entry in entries)
    if chosen:
        raise InputError(f"More than one package has the {role} {name!r}. Write {' or '.join(packages)}.")
    if entries:
        raise unknown(role, f"{name}@{package}", packages)
    raise unknown(role, name, {*(entry.name for entry in installed(role)), *(ref.name for ref in of_role)})


def find(role: str, given: Any, own: Iterable[PluginRef] = ()) -> PluginRef:
    """The plugin for `NAME`, `NAME@DISTRIBUTION` or `NAME:TEXT`, or for a class or instance. `own` ones come first."""
    if isinstance(given, str | os.PathLike) and os.fspath(given).endswith(".py") and ":" not in Path(given).name:
        raise InputError(f"{given} is a file. Give it with `plugins=`, and name the {role} after its class.")
    if not isinstance(given, str):
        (ref,) = gather([given])
        if ref.role != role:
            raise InputError(f"{ref.cls.__name__} is a plugin of the kind {ref.role}, but the {role} is needed here.")
        return ref
    head, colon, text = given.partition(":")
    name, _, package = head.partition("@")
    ref = _by_name(role, name, package, own)
    if colon and not special(ref.cls, "argument"):
        raise InputError(f"The {role} {name} takes no text after a colon. Give settings as KEY=VALUE.")
    return attrs.evolve(ref, text=text) if colon else ref
