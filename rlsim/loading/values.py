"""Values as people type them, turned into the type that a setting or an option declares."""

import contextlib
import math
import tomllib
import types
import typing
from collections.abc import Iterable, Iterator, Sequence
from decimal import Decimal
from typing import Any, Literal

from rlsim.contract.errors import InputError

Count = int | float | str | None  # as in 100000, 1e5 or "100k"
_SUFFIXES = {"k": 10**3, "K": 10**3, "M": 10**6, "G": 10**9}
_SETS = (set, frozenset)
_LISTS = (list, tuple, Sequence, *_SETS)


def parse_value(text: str) -> Any:
    """A TOML value or a bare word."""
    with contextlib.suppress(ValueError):
        return tomllib.loads(f"value = {text}")["value"]
    return {"True": True, "False": False}.get(text, text)


def parse_assignments(words: Iterable[str]) -> dict[str, Any]:
    """KEY=VALUE words."""
    settings = {}
    for word in words:
        key, equals, text = word.partition("=")
        if not key or not equals:
            raise InputError(f"{word!r} is not a setting. Write KEY=VALUE, with no spaces.")
        if key in settings:
            raise InputError(f"{key} is given twice. Keep one.")
        settings[key] = parse_value(text)
    return settings


def _integer(value: Any) -> int:
    """100000, 100_000, 1e5 and 100k."""
    if isinstance(value, str):
        digits, scale = (value[:-1], _SUFFIXES[value[-1]]) if value[-1:] in _SUFFIXES else (value, 1)
        value = Decimal(digits) * scale
    if isinstance(value, bool) or not abs(value) < 2**70 or value != int(value):
        raise ValueError
    return int(value)


def count(value: Any, name: str, least: int = 1, most: int = 2**60) -> int:
    with contextlib.suppress(ValueError, TypeError, ArithmeticError):
        if least <= (number := _integer(value)) <= most:
            return number
    bounds = f"of at least {least}" if most == 2**60 else f"from {least} to {most:,}"
    raise InputError(f"{name} must be a whole number {bounds}, such as {max(least, min(100, most))}, not {value!r}.")


def optional_count(value: Any, name: str, least: int = 1, most: int = 2**60) -> int | None:
    return None if value is None else count(value, name, least, most)


def _options(kind: Any) -> tuple[Any, ...]:
    return typing.get_args(kind) if typing.get_origin(kind) in (typing.Union, types.UnionType) else (kind,)


def _hashable(value: Any) -> Any:
    return tuple(map(_hashable, value)) if isinstance(value, list) else value


def refined(kind: Any, example: Any) -> Any:
    """A loose kind, such as `list`, with the collections and keys of an example.

    TOML and JSON have no tuples, sets or whole keys, so a value that has been through them needs those back.
    """
    own = type(example)
    if kind not in (Any, own, *(_SETS if own in _SETS else ())) or own not in (dict, *_LISTS) or not example:
        return kind
    members = {refined(Any, one) for one in (example.values() if own is dict else example)}
    member = members.pop() if len(members) == 1 else Any
    if own is dict:
        return types.GenericAlias(dict, (int if all(type(key) is int for key in example) else Any, member))
    return types.GenericAlias(own, (member, ...) if own is tuple else member)


def _convert(value: Any, kind: Any) -> Any:
    origin = typing.get_origin(kind) or kind
    inner = typing.get_args(kind)
    listed = isinstance(value, list | tuple | set | frozenset)
    if kind is int:
        return _integer(value)
    if kind is float and not isinstance(value, bool):
        return float(value)
    if kind is str and isinstance(value, str | int | float):
        return str(value).lower() if isinstance(value, bool) else str(value)
    if kind is type(None) and value in (None, "none", "None"):
        return None
    if origin is Literal and value in inner:
        return inner[inner.index(value)]
    if origin is tuple and inner and ... not in inner and listed:
        return tuple(convert(member, one) for member, one in zip(value, inner, strict=True))
    if origin in _LISTS and (origin is not tuple or ... in inner or not inner):
        members = [convert(member, inner[0] if inner else Any) for member in (value if listed else [value])]
        return (tuple if origin is Sequence else origin)(map(_hashable, members) if origin in _SETS else members)
    if origin is dict and inner and isinstance(value, dict):
        return {convert(key, inner[0]): convert(member, inner[1]) for key, member in value.items()}
    if origin in (bool, dict) and isinstance(value, origin):
        return value
    if origin in (float, str, bool, dict, tuple, Literal, type(None)):
        raise ValueError
    return value  # a type of the plugin's own


def _is_word(kind: Any) -> bool:
    return kind is type(None) or typing.get_origin(kind) is Literal


def convert(value: Any, kind: Any) -> Any:
    """Raises `ValueError` if the value is not of that kind."""
    if hasattr(value, "tolist") and kind is not Any and not isinstance(value, kind if isinstance(kind, type) else ()):
        value = value.tolist()
    for option in sorted(_options(kind), key=_is_word, reverse=True):
        with contextlib.suppress(ValueError, TypeError, ArithmeticError):
            return _convert(value, option)
    raise ValueError


def type_in_words(kind: Any) -> str:
    """What a value of this kind looks like."""
    words: list[str] = []
    for option in _options(kind):
        origin = typing.get_origin(option) or option
        inner = typing.get_args(option)
        if origin is Literal:
            words += map(str, inner)
        elif origin in _LISTS:
            words.append(f"a list (each {type_in_words(inner[0])})" if inner and inner[0] is not Any else "a list")
        else:
            names = {int: "a whole number", float: "a number", bool: "true or false", str: "text", type(None): "none"}
            words.append(names.get(origin, "a table" if origin is dict else "any value"))
    return " or ".join(words)


def as_typed(value: Any) -> str:
    """The text that `parse_value` and `convert` turn back into this value."""
    if isinstance(value, list | tuple | set | frozenset):
        return f"[{','.join(_quoted(member) for member in value)}]"
    if isinstance(value, dict):
        return f"{{{','.join(f'{_quoted(str(key))}={_quoted(member)}' for key, member in value.items())}}}"
    if isinstance(value, float) and math.isfinite(value) and value == int(value) and abs(value) < 1e15:
        return str(int(value))
    return str(value).lower() if value is None or isinstance(value, bool) else str(value)


def _quoted(value: Any) -> str:
    return '"' + value.replace("\\", "\\\\").replace('"', '\\"') + '"' if isinstance(value, str) else as_typed(value)


def texts_in(value: Any) -> Iterator[str]:
    """Every text in a value, keys included."""
    if isinstance(value, str):
        yield value
    elif isinstance(value, dict | list | tuple):
        for member in [*value.items()] if isinstance(value, dict) else value:
            yield from texts_in(member)


def step_range(given: Any) -> slice:
    """A slice, a range, a pair, or the text A:B."""
    ends: Any = (given.start, given.stop) if isinstance(given, slice | range) else given
    if isinstance(given, slice | range) and given.step not in (None, 1):
        raise InputError("Steps are picked as start:stop, with no stride.")
    if isinstance(given, str):
        ends = [count(end, "each end of steps", 0) if end.strip() else None for end in given.split(":")]
    if not isinstance(ends, tuple | list) or len(ends) != 2:
        raise InputError(f"{given!r} is not a range of steps. Write A:B for those from A up to B, such as 0:20.")
    return slice(*(None if end is None else integer(end, "each end of steps") for end in ends))


def integer(value: Any, name: str) -> int:
    """Of either sign."""
    try:
        return _integer(value)
    except (ValueError, TypeError, ArithmeticError):
        raise InputError(f"{name} must be a whole number, not {value!r}.") from None


def share(value: Any, name: str) -> float:
    with contextlib.suppress(ValueError, TypeError):
        if 0 <= float(value) <= 1:
            return float(value)
    raise InputError(f"{name} must be from 0 to 1, not {value!r}.")


def step_or_best(value: Any) -> Any:
    """A step, "best" or None, as `at` takes them."""
    return value if isinstance(value, str) and value == "best" else optional_count(value, "at", 0)
