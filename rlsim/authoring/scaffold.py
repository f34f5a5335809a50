"""Writes a package that holds one working plugin."""

import keyword
import os
import re
import tempfile
from pathlib import Path

import attrs
import jinja2

import rlsim
from rlsim.contract.errors import InputError, logger, unknown
from rlsim.loading import discovery

_EXAMPLES = {"environment": "{} eg", "policy": "bandit {}", "agent": "cartpole eg --agent {}"}
_TEMPLATES_USE = {"Any", "Memory", "Self", "State"}


@attrs.frozen
class Package:
    """`source` is the plugin's file, and `example` a command that runs it once it is installed."""

    name: str
    folder: Path
    source: Path
    example: str


def _class_name(name: str) -> str:
    words = "".join(word.capitalize() for word in name.split("-"))
    return f"My{words}" if keyword.iskeyword(words) or words in {*dir(rlsim), *_TEMPLATES_USE} else words


def new(kind: str, name: str, *, folder: str | os.PathLike[str] = ".") -> Package:
    """Write the package rlsim-NAME in a folder, with a working "environment", "policy" or "agent" and a test."""
    return _scaffold(kind, name, Path(folder))


def _scaffold(role: str, name: str, parent: Path) -> Package:
    if role not in discovery.GROUPS:
        raise unknown("kind of plugin", role, discovery.GROUPS)
    if not re.fullmatch(r"[a-z][a-z0-9]*(-[a-z0-9]+)*", name) or len(name) > 60:
        raise InputError(f"{name!r} cannot name a plugin. Use small letters, digits and dashes, as in cliff-walk.")
    distribution, module = f"rlsim-{name}", f"rlsim_{name.replace('-', '_')}"
    if module == "rlsim_plugins":
        raise InputError("The module rlsim_plugins is rlsim's own. Choose another name.")
    if (folder := parent / distribution).exists():
        raise InputError(f"{folder} exists already. Remove it, or choose another name.")
    taken = any(discovery.is_named(entry.name, "", name) for entry in discovery.installed(role))
    if taken:
        logger.warning("There is a %s %s already, so this one will go by %s@%s.", role, name, name, distribution)
    example = "rlsim run " + _EXAMPLES[role].format(f"{name}@{distribution}" if taken else name)
    words = {"role": role, "name": name, "cls": _class_name(name), "group": discovery.GROUPS[role]}
    words |= {"distribution": distribution, "module": module, "example": example}
    source = f"{module}/__init__.py"
    files = {source: f"{role}.py", f"tests/test_{module}.py": "test.py"} | {
        n: n for n in ("pyproject.toml", "README.md")
    }
    templates = jinja2.Environment(loader=jinja2.PackageLoader(__package__), keep_trailing_newline=True)
    try:
        with tempfile.TemporaryDirectory(dir=parent) as scratch:
            for path, template in files.items():
                (file := Path(scratch, distribution, path)).parent.mkdir(parents=True, exist_ok=True)
                file.write_text(templates.get_template(f"{template}.jinja").render(words), encoding="utf-8")
            Path(scratch, distribution).rename(folder)
    except OSError as error:
        raise InputError(f"Cannot write {folder}: {error.strerror}.") from None
    return Package(name, folder, folder / source, example)
