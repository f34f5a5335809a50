"""A plugin's settings: listing them, checking values for them, and finding which plugin a key belongs to."""

import functools
import json
import math
import typing
from collections.abc import Iterator, Mapping
from typing import Any

import attrs
import numpy as np

from rlsim.contract.errors import InputError, unknown
from rlsim.contract.settings import Declared, declared
from rlsim.loading.values import as_typed, convert, refined, type_in_words

_PREFIXES = {"env": "environment", "environment": "environment", "policy": "policy", "agent": "agent"}


@attrs.frozen
class Setting:
    name: str
    kind: Any
    default: Any  # attrs.NOTHING if a value must be given
    about: Declared

    @property
    def bounds(self) -> str:
        limits = {"above": self.about.above, "at least": self.about.at_least, "at most": self.about.at_most}
        return " and ".join(f"{word} {as_typed(limit)}" for word, limit in limits.items() if limit is not None)

    def accept(self, value: Any, owner: str) -> Any:
        """The value in the declared type."""
        try:
            converted = convert(value, self.kind)
        except ValueError:
            raise self._refusal(owner, type_in_words(self.kind), value) from None
        about = self.about
        for number in _numbers(converted):
            if not math.isfinite(number) and number not in _numbers(self.default):
                raise self._refusal(owner, "a finite number", value)
            low = (about.above is not None and number <= about.above) or (
                about.at_least is not None and number < about.at_least
            )
            if low or (about.at_most is not None and number > about.at_most):
                raise self._refusal(owner, self.bounds, value)
            if isinstance(number, int) and abs(number) >= 2**63:
                raise self._refusal(owner, "below 2**63", value)
        return np.array(converted) if isinstance(self.default, np.ndarray) else converted

    def _refusal(self, owner: str, wanted: str, value: Any) -> InputError:
        return InputError(f"{self.name} must be {wanted}, not {as_typed(value) or 'empty'}. See `rlsim list {owner}`.")


def _numbers(value: Any) -> Iterator[float]:
    if isinstance(value, list | tuple):
        for member in value:
            yield from _numbers(member)
    elif isinstance(value, int | float) and not isinstance(value, bool):
        yield value


@functools.cache
def settings_of(cls: type) -> dict[str, Setting]:
    try:
        hints = typing.get_type_hints(cls)
    except (NameError, TypeError, AttributeError):  # postponed annotations that cannot be evaluated here
        hints = {}
    found = {}
    for field in attrs.fields(cls):
        default: Any = field.default
        if hasattr(default, "factory"):
            default = attrs.NOTHING if default.takes_self else default.factory()
        if field.init and declared(field).kind not in ("attached", "kept"):
            kind = hints.get(field.name, type(default) if isinstance(default, int | float | str) else Any)
            found[field.name] = Setting(field.name, refined(kind, default), default, declared(field))
    inherited = {field.name for field in attrs.fields(cls) if field.inherited}
    return dict(sorted(found.items(), key=lambda item: item[0] in inherited))


def special(cls: type, kind: str) -> str | None:
    """The name of the class's `argument` or `options` setting."""
    return next((name for name, setting in settings_of(cls).items() if setting.about.kind == kind), None)


def kept_field(cls: type) -> str | None:
    return next((field.name for field in attrs.fields(cls) if declared(field).kind == "kept"), None)


def former_values(cls: type, role: str) -> dict[str, Any]:
    """What a recording means where it lacks a setting, keyed `role.name`."""
    settings = settings_of(cls).values()
    return {f"{role}.{one.name}": one.about.formerly for one in settings if one.about.formerly is not ...}


def as_json_value(value: Any) -> Any:
    """The value as JSON holds it. Raises `TypeError` for an object that JSON cannot hold."""

    def listed(values: Any) -> Any:
        if isinstance(values, set | frozenset):
            return sorted(values)
        if not isinstance(values, np.ndarray | np.generic):
            raise TypeError
        return values.tolist()

    return json.loads(json.dumps(value, default=listed), parse_constant=lambda word: str(float(word)))


def values_of(plugin: Any) -> dict[str, Any]:
    """Those settings of a plugin that a recording can hold."""
    found = {}
    for name in settings_of(plugin.__class__):
        try:
            found[name] = as_json_value(getattr(plugin, name))
        except TypeError:
            continue
    return found


def owners(key: str, classes: Mapping[str, type]) -> list[str]:
    """The full keys, `role.name`, that a key may mean."""
    prefix, dot, name = key.rpartition(".")
    roles = [role for role in classes if not dot or _PREFIXES.get(prefix) == role]
    return [f"{role}.{name}" for role in roles if name in settings_of(classes[role])]


def route(given: Mapping[str, Any], classes: Mapping[str, type], strict: bool = True) -> dict[str, Any]:
    """The settings under their full keys. Unless `strict`, a key that is not of these classes is left out."""
    routed: dict[str, Any] = {}
    for key, value in given.items():
        full = owners(key, classes)
        prefix, dot, name = key.rpartition(".")
        open_to = [
            f"{role}.{field}"
            for role, cls in classes.items()
            if (field := special(cls, "options")) and (not dot or _PREFIXES.get(prefix) == role)
        ]
        if len(full) > 1:
            choices = " or ".join(one.replace("environment.", "env.") for one in full)
            raise InputError(f"More than one plugin has a setting {key!r}. Write {choices}.")
        if full and full[0] in routed and full[0] not in open_to:
            raise InputError(f"{name} is given twice. Keep one.")
        if full:
            routed[full[0]] = value
        elif open_to:
            routed[open_to[0]] = {**routed.get(open_to[0], {}), name: value}
        elif strict:
            for cls in classes.values():
                if isinstance(getattr(cls, name, None), int | float | str | list | tuple) and name in vars(cls):
                    raise InputError(
                        f"{cls.__name__}.{name} is a constant. To make it a setting, give it a type annotation, "
                        "and put @attrs.frozen above the class."
                    )
            raise unknown("setting", key, {name for cls in classes.values() for name in settings_of(cls)})
    return routed
