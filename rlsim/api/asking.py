"""The arguments of `run` or `sweep`, with the TOML file that they may name, as one request."""

import contextlib
import os
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

import attrs

from rlsim.contract.errors import InputError
from rlsim.experiment.request import Request, is_toml, overridden, read_toml
from rlsim.recording.header import ROLES


def _require_names(fields: Mapping[str, Any], several: bool) -> None:
    for role in ROLES:
        value = fields.get(role, "")
        if not all(isinstance(one, str) for one in (value if several and isinstance(value, list) else [value])):
            remedy = " For a list of them, use `rlsim sweep`." * (isinstance(value, list) and not several)
            raise InputError(f"{role} must be a plugin's name in quotes, not {value!r}.{remedy}")


@contextlib.contextmanager
def requested(arguments: Mapping[str, Any], several: bool = False) -> Iterator[Request]:
    """Arguments that are None are left out. Check the request inside the block, where a refusal names the file.

    With `several`, the file may list plugins.
    """
    given = {name: arguments[name] for name in attrs.fields_dict(Request) if arguments.get(name) is not None}
    plugins = given.get("plugins", ())
    given["plugins"] = [plugins] if isinstance(plugins, str | os.PathLike) else list(plugins)
    unnamed: dict[str, Any] = {"environment": None, "policy": None}
    if not is_toml(given.get("environment")):
        yield Request(**unnamed | given)
        return
    path = Path(given.pop("environment"))
    fields = read_toml(path)
    for name, value in given.items():  # a wrong argument is not the file's fault
        convert: Any = attrs.fields_dict(Request)[name].converter
        if convert:
            convert(value)
    try:
        _require_names(fields, several)
        yield Request(**unnamed | overridden(fields, given), toml_file=path)
    except InputError as error:
        raise InputError(f"{path}: {error}") from None
