"""How a plugin declares its settings. The command line, TOML files, `rlsim list` and recordings all read this."""

from typing import Any, Final, Literal, TypeAlias

import attrs

Auto: TypeAlias = Literal["auto"]
AUTO: Final = "auto"


@attrs.frozen
class Declared:
    """What is known of a setting beyond its annotation. Bounds hold for a number, or for each number of a list."""

    help: str = ""
    above: float | None = None
    at_least: float | None = None
    at_most: float | None = None
    kind: Literal["setting", "argument", "options", "attached", "kept"] = "setting"
    formerly: Any = ...


def declared(field: "attrs.Attribute[Any]") -> Declared:
    found: Declared = field.metadata.get("rlsim", Declared())
    return found


def _field(default: Any, about: Declared, **options: Any) -> Any:
    if isinstance(default, list | dict):
        default = attrs.Factory(default.copy)
    return attrs.field(default=default, metadata={"rlsim": about}, **options)


def setting(
    default: Any,
    help: str,
    *,
    above: float | None = None,
    at_least: float | None = None,
    at_most: float | None = None,
    kw_only: bool = False,
    formerly: Any = ...,
) -> Any:
    """A field that users can set. Its annotation gives its type.

    `formerly` is its value in recordings from before the plugin had it, if that is not the default.
    """
    return _field(default, Declared(help, above, at_least, at_most, formerly=formerly), kw_only=kw_only)


def argument(help: str) -> Any:
    """The setting that receives TEXT when the plugin is named as `NAME:TEXT`."""
    return _field("", Declared(help, kind="argument"))


def options(help: str) -> Any:
    """The dict setting that receives every setting that no plugin declares."""
    return _field({}, Declared(help, kind="options"))


def attached(default: Any = None) -> Any:
    """A field that holds an object and is no setting: it is neither listed nor recorded."""
    return _field(default, Declared(kind="attached"), kw_only=True, repr=False, eq=False)


def static() -> Any:
    """An int or a bool of one of rlsim's own parts that is compiled in, so that each value has its own machine code."""
    return attrs.field(metadata={"static": True})


def kept() -> Any:
    """The field of an environment that holds its `Data`. A recording keeps that, and hands it back here."""
    return _field(None, Declared(kind="kept"), kw_only=True, repr=False, eq=False)
