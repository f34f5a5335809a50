"""Finds plugins: installed ones by entry point, and the user's own files, classes and instances.

Only the plugins that are named get imported.
"""

import functools
import hashlib
import importlib.metadata
import os
import re
import sys
from collections.abc import Iterable
from pathlib import Path
from types import ModuleType
from typing import Any, TypeAlias

import attrs
import pluggy

from rlsim.contract import hooks
from rlsim.contract.agent import Agent
from rlsim.contract.environment import Environment
from rlsim.contract.errors import InputError, unknown
from rlsim.contract.plugin import Plugin
from rlsim.contract.policy import Policy
from rlsim.experiment.blame import blaming
from rlsim.experiment.settings import special

BASES: dict[str, type[Plugin]] = {"environment": Environment, "policy": Policy, "agent": Agent}
GROUPS = {"environment": "rlsim.environments", "policy": "rlsim.policies", "agent": "rlsim.agents"}

Given: TypeAlias = "str | os.PathLike[str] | Plugin | type[Plugin] | Found"


@attrs.frozen
class Found:
    """A plugin's class and where it came from. `base` is the instance that the user gave, if any."""

    role: str
    name: str
    cls: type[Any]
    distribution: str = ""
    version: str = ""
    base: Any = None
    text: str | None = None  # of NAME:TEXT

    def __attrs_post_init__(self) -> None:
        undeclared = [name for name, value in vars(self.cls).items() if type(value) is type(attrs.field())]
        if undeclared or ("__init__" in vars(self.cls) and "__attrs_attrs__" not in vars(self.cls)):
            raise InputError(f"{self.cls.__name__} needs @attrs.frozen above it, with settings in place of __init__.")


@functools.cache
def _scan() -> importlib.metadata.EntryPoints:
    return importlib.metadata.entry_points()


def installed(role: str, again: bool = False) -> list[importlib.metadata.EntryPoint]:
    if again:
        _scan.cache_clear()
    return sorted(_scan().select(group=GROUPS[role]), key=lambda entry: entry.name)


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


def load(role: str, entry: importlib.metadata.EntryPoint) -> Found:
    with blaming(role, entry.name):
        cls = _hooked(role, entry.load())
    if not (isinstance(cls, type) and issubclass(cls, BASES[role])):
        wanted = f"a @hookimpl function rlsim_{role} that returns a subclass of {BASES[role].__name__}"
        raise InputError(f"The {role} {entry.name} cannot be used: {entry.value} needs {wanted}.")
    return Found(role, entry.name, cls, *package_of(entry))


def _squashed(name: str) -> str:
    return re.sub(r"[-_.]", "", name).lower()


def _role_of(cls: Any) -> str | None:
    return next((role for role, base in BASES.items() if isinstance(cls, type) and issubclass(cls, base)), None)


def _from_object(given: Any) -> Found:
    cls, base = (given, None) if isinstance(given, type) else (type(given), given)
    if (role := _role_of(cls)) is None:
        raise InputError(f"{given!r} is not a plugin: its class must derive from Environment, Policy or Agent.")
    for entry in installed(role):
        if entry.module == cls.__module__ and (found := load(role, entry)).cls is cls:
            return attrs.evolve(found, base=base)
    return Found(role, re.sub(r"(?<=[a-z0-9])(?=[A-Z])", "-", cls.__name__).lower(), cls, base=base)


@functools.cache
def _import_file(path: Path, text: bytes) -> ModuleType:
    module = ModuleType(f"rlsim_file_{path.stem}_{hashlib.sha256(os.fsencode(path)).hexdigest()[:8]}")
    module.__file__, sys.modules[module.__name__] = str(path), module
    if str(path.parent) not in sys.path:  # its helpers lie beside it, as a script's do
        sys.path.append(str(path.parent))
    with blaming("plugin file", path.name):
        exec(compile(text, path, "exec", dont_inherit=True), vars(module))
    return module


def _from_file(path: Path) -> list[Found]:
    try:
        module = _import_file(path.resolve(), path.read_bytes())
    except OSError as error:
        raise InputError(f"Cannot read the plugin file {path}: {error.strerror}.") from None
    return [_from_object(cls) for cls in vars(module).values() if _role_of(cls) and cls.__module__ == module.__name__]


def gather(plugins: Iterable[Given]) -> tuple[Found, ...]:
    """The plugins in files, classes and instances."""
    found: list[Found] = []
    for given in [plugins] if isinstance(plugins, str | os.PathLike) else plugins:
        if isinstance(given, str | os.PathLike):
            found += _from_file(Path(given))
        else:
            found.append(given if isinstance(given, Found) else _from_object(given))
    return tuple(found)


def _by_name(role: str, name: str, package: str, own: Iterable[Found]) -> Found:
    ours = [found for found in own if found.role == role]
    for found in reversed(ours):
        if _squashed(found.name) == _squashed(name) and _squashed(package) in ("", _squashed(found.distribution)):
            return found
    for again in (False, True):  # it may have been installed since this process first looked
        entries = [entry for entry in installed(role, again) if entry.name == name]
        chosen = [entry for entry in entries if _squashed(package) in ("", _squashed(package_of(entry)[0]))]
        if len(chosen) == 1:
            return load(role, chosen[0])
    packages = [f"{name}@{package_of(entry)[0]}" for entry in entries]
    if chosen:
        raise InputError(f"More than one package has the {role} {name!r}. Write {' or '.join(packages)}.")
    if entries:
        raise unknown(role, f"{name}@{package}", packages)
    raise unknown(role, name, {*(entry.name for entry in installed(role)), *(found.name for found in ours)})


def find(role: str, given: Any, own: Iterable[Found] = ()) -> Found:
    """The plugin for `NAME`, `NAME@DISTRIBUTION` or `NAME:TEXT`, or for a class or instance. `own` ones come first."""
    if not isinstance(given, str):
        (found,) = gather([given])
        if found.role != role:
            raise InputError(
                f"{found.cls.__name__} is a plugin of the kind {found.role}, but the {role} is needed here."
            )
        return found
    head, colon, text = given.partition(":")
    name, _, package = head.partition("@")
    found = _by_name(role, name, package, own)
    if colon and not special(found.cls, "argument"):
        raise InputError(f"The {role} {name} takes no text after a colon. Give settings as KEY=VALUE.")
    return attrs.evolve(found, text=text) if colon else found
