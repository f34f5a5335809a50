"""What a user asks `run` for, from arguments or from a TOML file."""

import contextlib
import os
import tomllib
from collections.abc import Callable, Iterator, Mapping
from pathlib import Path
from typing import Any, Literal

import attrs

from rlsim.contract.errors import InputError, unknown
from rlsim.contract.plugin import ROLES
from rlsim.loading.values import optional_count, step_or_best
from rlsim.storage.header import MOST_ENVS, MOST_RUNS, MOST_SEED, MOST_TEST_EPISODES


def _counted(name: str, least: int = 1, most: int = 2**60) -> Callable[[Any], Any]:
    return lambda value: optional_count(value, name, least, most)


def _one_of(name: str, *choices: Any) -> Callable[[Any], Any]:
    def check(value: Any) -> Any:
        if not any(value == choice and type(value) is type(choice) for choice in choices):
            raise InputError(f"{name} must be {' or '.join(str(choice).lower() for choice in choices)}, not {value!r}.")
        return value

    return check


def _field(default: Any, converter: Callable[[Any], Any]) -> Any:
    return attrs.field(default=default, converter=converter)


@attrs.frozen(kw_only=True)
class Request:
    """See `rlsim.run` for what each field means."""

    environment: Any
    policy: Any
    agent: Any = None
    settings: Mapping[str, Any] = attrs.field(factory=dict)
    steps: int | None = _field(None, _counted("steps"))
    episodes: int | None = _field(None, _counted("episodes"))
    runs: int = _field(1, _counted("runs", most=MOST_RUNS))
    envs: int = _field(1, _counted("envs", most=MOST_ENVS))
    seed: int | None = _field(None, _counted("seed", 0, MOST_SEED))
    out: Any = None
    force: bool = _field(False, _one_of("force", True, False))
    start_from: Any = None
    at: int | Literal["best"] | None = _field(None, step_or_best)
    keep: Literal["steps", "summary"] = _field("steps", _one_of("keep", "steps", "summary"))
    snapshot_every: int | None = _field(None, _counted("snapshot_every"))
    evaluate_every: int | None = _field(None, _counted("evaluate_every"))
    evaluate_episodes: int | None = _field(None, _counted("evaluate_episodes", most=MOST_TEST_EPISODES))
    threads: int | None = _field(None, _counted("threads", most=4096))
    interpret: bool = _field(False, _one_of("interpret", True, False))
    plugins: Any = ()
    toml_file: Path | None = None  # that the other fields came from

    def __attrs_post_init__(self) -> None:
        if self.environment is None or self.policy is None:
            raise InputError(
                "Name an environment and a policy, as in `rlsim run cartpole pg`. `rlsim list` shows them."
            )
        if self.at is not None and self.start_from is None:
            raise InputError("`at=` picks a step of the recording given with `start_from=`, so it needs that too.")
        if self.evaluate_episodes and not self.evaluate_every:
            raise InputError(
                "`evaluate_episodes=` is the size of the tests of `evaluate_every=`, so it needs that too."
            )


def is_toml(given: Any) -> bool:
    return isinstance(given, str | os.PathLike) and os.fspath(given).lower().endswith(".toml")


def read_toml(path: Path) -> dict[str, Any]:
    """The file's fields for a `Request`, unchecked but for their names. Paths in it are relative to the file."""
    try:
        fields = tomllib.loads(path.read_text(encoding="utf-8-sig"))
    except OSError as error:
        raise InputError(f"Cannot read {path}: {error.strerror}.") from None
    except UnicodeDecodeError:
        raise InputError(f"{path} is not UTF-8 text. Save it as UTF-8.") from None
    except tomllib.TOMLDecodeError as error:
        raise InputError(f"{path} is not valid TOML: {error}.") from None
    known = {"from" if name == "start_from" else name for name in attrs.fields_dict(Request)} - {"force", "toml_file"}
    for key in sorted(fields.keys() - known):
        raise InputError(f"{path}: {unknown('key', key, known)} A plugin's settings go under [settings].")
    for key, kind, words in (
        ("settings", dict, "a table"),
        ("plugins", list, "a list"),
        ("from", str, "text"),
        ("out", str, "text"),
    ):
        if not isinstance(fields.get(key, kind()), kind):
            raise InputError(f"{path}: {key} must be {words}, not {fields[key]!r}.")
    settings: dict[str, Any] = {}
    for key, value in fields.get("settings", {}).items():
        qualified = key in ("env", "environment", "policy", "agent") and isinstance(value, dict)
        settings |= {f"{key}.{name}": inner for name, inner in value.items()} if qualified else {key: value}
    paths = {
        name: path.parent / fields.pop(key) for key, name in (("from", "start_from"), ("out", "out")) if key in fields
    }
    return (
        fields
        | paths
        | {"settings": settings, "plugins": [path.parent / str(one) for one in fields.get("plugins", ())]}
    )


def overridden(fields: Mapping[str, Any], overrides: Mapping[str, Any]) -> dict[str, Any]:
    """A file's fields, with those that the user also gave in their place."""
    if overrides.keys() & {"steps", "episodes"}:
        fields = {key: value for key, value in fields.items() if key not in ("steps", "episodes")}
    merged = {
        "settings": {**fields.get("settings", {}), **overrides.get("settings", {})},
        "plugins": [*fields.get("plugins", ()), *overrides.get("plugins", ())],
    }
    return {**fields, **overrides, **merged}


def _require_names(fields: Mapping[str, Any], several: bool) -> None:
    for role in ROLES:
        value = fields.get(role, "")
        if not all(isinstance(one, str) for one in (value if several and isinstance(value, list) else [value])):
            remedy = " For a list of them, use `rlsim sweep`." if isinstance(value, list) and not several else ""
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
