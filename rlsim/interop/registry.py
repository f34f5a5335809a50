"""Makes environments from Gymnasium's registry, without importing what a recording names."""

import dataclasses
import importlib
import importlib.util
import json
import re
import sys
from collections.abc import Mapping
from importlib.machinery import PathFinder
from pathlib import Path
from typing import Any

import gymnasium
from gymnasium.envs.registration import EnvSpec

from rlsim.contract.errors import InputError
from rlsim.loading import discovery
from rlsim.loading.plugin_set import prepared
from rlsim.loading.settings import route
from rlsim.loading.values import texts_in


def _is_imported(module: str, name: str) -> bool:
    """A file of plugins runs under another name, so it is known by its stem and by what it registered."""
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


def _is_importable(module: str) -> bool:
    """Finding a top-level module runs none of it."""
    top = module.partition(".")[0]
    return bool(top) and bool(top in sys.modules or importlib.util.find_spec(top) or PathFinder.find_spec(top, ["."]))


def _named_modules(options: Mapping[str, Any]) -> list[tuple[str, str]]:
    """Gymnasium imports whatever stands before a colon. Only in a web address is that harmless."""
    texts = [text for text in texts_in(dict(options)) if ":" in text and not text.startswith("http://")]
    pieces = (one.partition(":") for text in texts for one in (text, text.strip()))
    return [(module, member) for module, _, member in pieces if _is_importable(module)]


def vet(env_id: str, options: Mapping[str, Any]) -> None:
    """Raise `InputError` if making this would import a module. Some environments pass an option on to `make`."""
    module, _, name = env_id.rpartition(":")
    for wanted, member in [(module, name), *_named_modules(options)]:
        if wanted and not _is_imported(wanted, member):
            raise InputError(
                f"The recording names the module {wanted!r}, and rlsim never imports what a recording names. If you "
                "trust it, import it yourself: give `plugins=` that module's file, or a file that imports it."
            )
    if name.startswith("rlsim/"):  # one of rlsim's own has its own rules
        settings = dict(options)
        ref = discovery.find(
            "environment", settings.pop("environment", name.removeprefix("rlsim/").removesuffix("-v0"))
        )
        declared = route(settings, {"environment": ref.cls}, strict=False)
        prepared(ref, declared, trusted=False)


def registration_of(env: gymnasium.Env[Any, Any]) -> str | None:
    """Its ID and keywords as JSON, if those alone make it again. Nothing that may be a path or a secret is kept."""
    spec = env.spec
    if spec is None or spec.additional_wrappers or spec.id not in gymnasium.registry:
        return None
    usual = gymnasium.registry[spec.id].kwargs
    given = {key: value for key, value in spec.kwargs.items() if key != "render_mode"}
    try:
        text = json.dumps({key: value for key, value in given.items() if key not in usual or usual[key] != value})
    except (TypeError, ValueError):
        return None
    options = json.loads(text)
    if not all(re.fullmatch(r"\w{0,12}", word) for word in texts_in(list(options.values()))):
        return None
    return json.dumps({"id": spec.id, "options": options})


def recorded_spec(env_id: str, options: Mapping[str, Any], time_limit: int | None) -> EnvSpec:
    """The registered environment that a recording names, as it was made."""
    vet(env_id, options)
    if (name := env_id.rpartition(":")[2]) not in gymnasium.registry:
        raise InputError(f"Gymnasium knows no environment {name}.")
    registered = gymnasium.registry[name]
    own = {key: value for key, value in options.items() if key not in ("max_episode_steps", "disable_env_checker")}
    fields: dict[str, Any] = {
        field.name: getattr(registered, field.name) for field in dataclasses.fields(EnvSpec) if field.init
    }
    fields.update(kwargs={**registered.kwargs, **own}, max_episode_steps=time_limit)
    return EnvSpec(**fields)
