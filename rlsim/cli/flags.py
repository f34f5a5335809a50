"""The library's messages name options and calls as Python does. This gives them in the command line's words."""

import ast
import re
from typing import Any

from rlsim.contract.shell import command_line

_FLAGS = {"out": "-o", "start_from": "--from", "plugins": "--plugin"}
_OPTION = re.compile(r"`([a-z_]+)=(True|'[^'`]*')?`")
_CALL = re.compile(r"`rlsim\.([a-z]+\([^`]*\))`")


def option_words(name: str, value: Any = True) -> list[str]:
    flag = _FLAGS.get(name, f"--{name.replace('_', '-')}")
    if value is True:
        return [flag]
    return [word for one in (value if isinstance(value, list) else [value]) for word in (flag, str(one))]


def _option(match: re.Match[str]) -> str:
    return command_line(option_words(match[1], ast.literal_eval(match[2] or "True")))


def _command(match: re.Match[str]) -> str:
    call: Any = ast.parse(match[1], mode="eval").body
    options = [word for one in call.keywords for word in option_words(one.arg, ast.literal_eval(one.value))]
    return command_line(["rlsim", call.func.id, *map(ast.literal_eval, call.args), *options])


def with_flags(message: object) -> str:
    text = str(message)
    try:
        return _CALL.sub(_command, _OPTION.sub(_option, text))
    except (SyntaxError, ValueError):  # a user's own text only looked like one of ours
        return text
