"""Gymnasium's registry: rlsim's environments go in, and others' come out without importing what a recording names."""

import importlib
import re
import sys
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

import gymnasium
from gymnasium.envs.registration import EnvSpec

from rlsim.contract.errors import InputError
from rlsim.experiment import discovery
from rlsim.experiment.cast import prepared
from rlsim.experiment.settings import route

_ADAPTER = "rlsim.gymnasium:Adapter"
_WAY_IN = "gym"  # the plugin that stands for Gymnasium's own environments, which need no way back
_IMPORTING = re.compile(r"\s*([\w.-]+):(?!//|\\)(.+)", re.DOTALL)  # module:name, as opposed to a URL or a drive


def spec_of(name: str, settings: Mapping[str, Any]) -> EnvSpec:
    """How Gymnasium makes one of rlsim's environments."""
    return EnvSpec(f"rlsim/{name}-v0", _ADAPTER, kwargs={**settings, "environment": name})


def register() -> None:
    """Add every installed environment as rlsim/NAME-v0. None is imported until it is made."""
    for entry in discovery.installed("environment", again=True):
        if entry.name != _WAY_IN and re.fullmatch(r"[\w.-]+", entry.name):  # Gymnasium's rule for a name
            spec = spec_of(entry.name, {})
            gymnasium.registry.setdefault(spec.id, spec)


def _is_imported(module: str, name: str) -> bool:
    """A file given to --plugin runs under another name, so it is known by its stem and by what it registered."""
    files = (vars(one).get("__file__") for one in list(sys.modules.values()) if hasattr(one, "__dict__"))
    return module in sys.modules or (
        name in gymnasium.registry and any(isinstance(file, str) and Path(file).stem == module for file in files)
    )


def make(env_id: str, **options: Any) -> gymnasium.Env[Any, Any]:
    """`gymnasium.make`, where the module of `module:Id` may also lie in the current folder."""
    module, _, name = env_id.rpartition(":")
    try:
        if module and not _is_imported(module, name):
            if str(Path.cwd()) not in sys.path:
                sys.path.append(str(Path.cwd()))
            importlib.import_module(module)
        return gymnasium.make(name, **options)
    except (gymnasium.error.Error, ImportError) as error:
        raise InputError(f"Gymnasium cannot make {env_id}. {error}") from None
    except TypeError as error:
        if keyword := re.search(r"unexpected keyword argument ('\w+')", str(error)):
            raise InputError(
                f"{keyword[1]} is neither a plugin's setting nor a keyword of {env_id}. "
                "See `rlsim list NAME` for a plugin's settings."
            ) from None
        raise


def _texts(value: Any) -> Iterator[str]:
    if isinstance(value, str):
        yield value
    elif isinstance(value, dict | list | tuple):
        for member in [*value.items()] if isinstance(value, dict) else value:
            yield from _texts(member)


def vet(env_id: str, options: Mapping[str, Any]) -> None:
    """Raise `InputError` if making this would import a module. Some environments pass an option on to `make`."""
    module, _, name = env_id.rpartition(":")
    named = [match.groups() for text in _texts(dict(options)) if (match := _IMPORTING.fullmatch(text))]
    for wanted, member in [(module, name), *named]:
        if wanted and not _is_imported(wanted, member):
            raise InputError(
                f"The recording names the module {wanted!r}, and rlsim never imports what a recording names. If you "
                "trust it, import it yourself: pass --plugin with that module's file, or with a file that imports it."
            )
    if name.startswith("rlsim/"):  # one of rlsim's own has its own rules
        settings = dict(options)
        found = discovery.find(
            "environment", settings.pop("environment", name.removeprefix("rlsim/").removesuffix("-v0"))
        )
        declared = route(settings, {"environment": found.cls}, strict=False)
        prepared(found, declared, trusted=False)
