"""The two JSON attributes of a recording: what was run, and on which problem."""

import functools
import json
import math
from typing import Any, Literal

import attrs
from attrs.validators import deep_iterable, ge, in_, instance_of, le, optional

from rlsim.contract.problem import Problem
from rlsim.contract.spaces import Box, Coordinate, Dimension, Discrete, Group, Space

ROLES = ("environment", "policy", "agent")
MOST_RUNS = 10_000_000
MOST_STEPS = 2**60

_TEXT = instance_of(str)
_COUNT: Any = [instance_of(int), ge(0), le(MOST_STEPS)]


@attrs.frozen
class Stamp:
    """One plugin as it was run. `source` is a hash of its code, and `settings` are those of step 0, resolved."""

    name: str = attrs.field(validator=_TEXT)
    distribution: str = attrs.field(validator=_TEXT)  # empty for a plugin that was not installed
    version: str = attrs.field(validator=_TEXT)
    source: str = attrs.field(validator=_TEXT)
    settings: dict[str, Any] = attrs.field(validator=instance_of(dict))


@attrs.frozen
class Fork:
    """From `step` on, `settings` (keyed `role.name`) are in force; `action`, if any, is forced at that step."""

    step: int = attrs.field(validator=_COUNT)
    settings: dict[str, Any] = attrs.field(validator=instance_of(dict))
    action: Any = None


@attrs.frozen
class Budget:
    """How long each run is meant to be: one of the two."""

    steps: int | None = attrs.field(default=None, validator=optional(_COUNT))
    episodes: int | None = attrs.field(default=None, validator=optional(_COUNT))

    def __str__(self) -> str:
        return f"{self.episodes:,} episodes" if self.episodes else f"{self.steps or 0:,} steps"


@attrs.frozen(kw_only=True)
class Header:
    """A file recorded from someone else's loop has no plugins, seed or budget."""

    problem: Problem
    runs: int = attrs.field(validator=[instance_of(int), ge(1), le(MOST_RUNS)])
    environment: Stamp | None = None
    policy: Stamp | None = None
    agent: Stamp | None = None
    seed: int | None = attrs.field(default=None, validator=optional([instance_of(int), ge(0), le(2**64 - 1)]))
    budget: Budget = Budget()
    keep: Literal["steps", "summary"] = attrs.field(default="steps", validator=in_(("steps", "summary")))
    snapshot_every: int | None = attrs.field(default=None, validator=optional([instance_of(int), ge(1)]))
    interpret: bool = attrs.field(default=False, validator=instance_of(bool))
    origin: dict[str, Any] | None = attrs.field(default=None, validator=optional(instance_of(dict)))  # of `--from`
    forks: tuple[Fork, ...] = attrs.field(default=(), validator=deep_iterable(instance_of(Fork)))
    libraries: dict[str, str] = attrs.field(factory=dict, validator=instance_of(dict))
    # Since format 2.
    fingerprint: str | None = attrs.field(default=None, validator=optional(_TEXT))  # of all that compiled code read

    @property
    def stamps(self) -> dict[str, Stamp]:
        return {role: stamp for role in ROLES if (stamp := getattr(self, role))}

    def settings(self, step: int = MOST_STEPS) -> dict[str, Any]:
        """Every setting in force at a step, by default the last, keyed `role.name`."""
        found = {f"{role}.{key}": value for role, stamp in self.stamps.items() for key, value in stamp.settings.items()}
        for fork in self.forks:
            found |= fork.settings if fork.step <= step else {}
        return found

    def to_json(self) -> tuple[str, str]:
        """The attributes `experiment` and `problem`."""
        return self._json

    @functools.cached_property
    def _json(self) -> tuple[str, str]:
        experiment = jsonable(self)
        return json.dumps({k: v for k, v in experiment.items() if k != "problem"}), json.dumps(experiment["problem"])

    @classmethod
    def from_json(cls, experiment: str | bytes, problem: str | bytes) -> "Header":
        given, rules = json.loads(experiment), json.loads(problem)
        spaces = {name: _space(rules[name]) for name in ("actions", "observations")}
        parts = {
            "problem": Problem(**rules | spaces),
            "budget": Budget(**given["budget"]),
            "forks": tuple(Fork(**fork) for fork in given["forks"]),
            **{role: Stamp(**given[role]) for role in ROLES if given[role]},
        }
        return cls(**given | parts)


def jsonable(value: Any) -> Any:
    """The value in strict JSON's terms. Infinities and NaN become the text that `float` reads back."""
    if attrs.has(type(value)):
        tag = {"type": type(value).__name__} if isinstance(value, Discrete | Box | Group) else {}
        return tag | jsonable(attrs.asdict(value, recurse=False))
    if hasattr(value, "tolist"):
        return jsonable(value.tolist())
    if isinstance(value, dict):
        return {key: jsonable(member) for key, member in value.items()}
    if isinstance(value, list | tuple):
        return [jsonable(member) for member in value]
    return str(value) if isinstance(value, float) and not math.isfinite(value) else value


def _space(given: dict[str, Any]) -> Space:
    fields = dict(given)
    kind = fields.pop("type")
    if kind == "Group":
        return Group({name: _space(member) for name, member in fields.pop("members").items()}, **fields)
    if kind == "Box":
        return Box(tuple(Dimension(**dimension) for dimension in fields.pop("dimensions")), **fields)
    return Discrete(coordinates=tuple(Coordinate(**axis) for axis in fields.pop("coordinates")), **fields)
