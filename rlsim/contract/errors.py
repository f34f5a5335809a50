"""The ways in which rlsim stops. Each message names the cause and, where there is one, the remedy.

Messages speak Python: an option is `out=` or `force=True`. The command line turns those into its own flags.
"""

import difflib
import importlib
import logging
from collections.abc import Iterable
from typing import Any

logger = logging.getLogger("rlsim")


class InputError(ValueError):
    """The request cannot be served: a wrong name, setting, pairing or file. Nothing was changed."""


class RunError(RuntimeError):
    """A run began and could not go on. What it had committed stays readable."""


class Interrupted(KeyboardInterrupt):
    """A signal stopped a run, whose file is closed and can be resumed."""


def unknown(kind: str, name: str, known: Iterable[str]) -> InputError:
    """The error for a name that is not among the known ones, with the nearest match."""
    names = sorted(known)
    nearest = difflib.get_close_matches(name, names, n=1)
    guess = f" Did you mean {nearest[0]!r}?" if nearest else ""
    return InputError(f"There is no {kind} {name!r}.{guess} Choose from: {', '.join(names) or 'nothing'}.")


def python_call(function: str, *arguments: str, **keywords: object) -> str:
    """A call of one of rlsim's functions, for a message. Empty keywords are left out."""
    words = [*map(repr, arguments), *(f"{name}={value!r}" for name, value in keywords.items() if value)]
    text = ", ".join(words).replace("`", r"\x60")
    return f"`rlsim.{function}({text})`"


def import_extra(module: str, extra: str) -> Any:
    """A module that one of rlsim's extras provides."""
    try:
        return importlib.import_module(module)
    except ImportError as error:
        command = f'pip install "rlsim[{extra}]"'
        raise InputError(f"This needs the extra {extra} ({error}). Install it with: {command}") from None
