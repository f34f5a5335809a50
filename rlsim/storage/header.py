"""The two JSON attributes of a recording: what was run, and on which problem."""

import functools
import json
import math
from typing import Any, Literal

import attrs
import cattrs
from attrs.validators import ge, le, optional
from cattrs.strategies import configure_tagged_union

from rlsim.contract.plugin import ROLES
from rlsim.contract.problem import Problem
from rlsim.contract.spaces import Box, Discrete, Group, Space

MOST_RUNS = 10_000_000
MOST_ENVS = 65_536
MOST_TEST_EPISODES = 10_000
MOST_STEPS = 2**60
MOST_SEED = 2**64 - 1
_COUNT: Any = [ge(0), le(MOST_STEPS)]


@attrs.frozen
class PluginRecord:
    """One plugin as it was run. `source` is a hash of its code, and `settings` are those of step 0, resolved."""

    name: str
    distribution: str  # empty for a plugin that was not installed
    version: str
    source: str
    settings: dict[str, Any]


@attrs.frozen
class Fork:
    """From `step` on, `settings` (keyed `role.name`) are in force; `action`, if any, is forced at that step."""

    step: int = attrs.field(validator=_COUNT)
    settings: dict[str, Any]
    action: Any = None


@attrs.frozen
class Budget:
    """How long each run is meant to be: one of the two."""

    steps: int | None = attrs.field(default=None, validator=optional(_COUNT))
    episodes: int | None = attrs.field(default=None, validator=optional(_COUNT))

    def __str__(self) -> str:
        return f"{self.episodes:,} episodes" if self.episodes else f"{self.steps or 0:,} steps"

    def spent(self, steps: int, mean_episodes: float) -> float:
        """As a share of it."""
        if self.episodes:
            return min(mean_episodes / self.episodes, 1.0)
        return steps / self.steps if self.steps else 1.0


@attrs.frozen
class LearnedFrom:
    """The logged steps that a policy's starting memory was learned from. `hashes` are enough to know them again."""

    file: str
    start: int
    stop: int
    passes: int
    window: int  # the steps that a hash covers
    hashes: tuple[str, ...]

    def __str__(self) -> str:
        return f"steps {self.start:,} to {self.stop - 1:,} of {self.file}"


@attrs.frozen(kw_only=True)
class Header:
    """A file recorded from someone else's loop has no plugins, seed or budget."""

    problem: Problem
    runs: int = attrs.field(validator=[ge(1), le(MOST_RUNS)])
    environment: PluginRecord | None = None
    policy: PluginRecord | None = None
    agent: PluginRecord | None = None
    seed: int | None = attrs.field(default=None, validator=optional([ge(0), le(MOST_SEED)]))
    budget: Budget = Budget()
    keep: Literal["steps", "summary"] = "steps"
    snapshot_every: int | None = attrs.field(default=None, validator=optional(ge(1)))
    interpret: bool = False
    origin: dict[str, Any] | None = None  # the file and step from which the policy's memory came
    forks: tuple[Fork, ...] = ()
    libraries: dict[str, str] = attrs.field(factory=dict)
    # Since format 2.
    fingerprint: str | None = None  # of all that compiled code read
    envs: int = attrs.field(default=1, validator=[ge(1), le(MOST_ENVS)])  # step s belongs to copy s mod envs
    evaluate_every: int | None = attrs.field(default=None, validator=optional(ge(1)))
    evaluate_episodes: int = attrs.field(default=10, validator=[ge(1), le(MOST_TEST_EPISODES)])
    data_rows: int = attrs.field(default=0, validator=_COUNT)  # of what the environment read
    idle_rows: bool = False  # a copy that is only being reset has a row of steps, whose reward is NaN
    imported: str | None = None  # the name of the table or dataset that the steps came from
    learned_from: LearnedFrom | None = None

    @property
    def plugins(self) -> dict[str, PluginRecord]:
        return {role: plugin for role in ROLES if (plugin := getattr(self, role))}

    @property
    def simulated(self) -> bool:
        return len(self.plugins) == len(ROLES) and self.seed is not None

    @property
    def provenance(self) -> str:
        """Where a file that rlsim did not simulate is from."""
        if self.learned_from:
            return f"learned from {self.learned_from.file}"
        return f"imported from {self.imported}" if self.imported else "recorded from another program's loop"

    def settings(self, step: int = MOST_STEPS) -> dict[str, Any]:
        """Every setting in force at a step, by default the last, keyed `role.name`."""
        found = {f"{role}.{key}": value for role, one in self.plugins.items() for key, value in one.settings.items()}
        for fork in self.forks:
            if fork.step <= step:
                found |= fork.settings
        return found

    def floor(self, step: int) -> int:
        """The first of the steps that all copies of the environment take together with this one."""
        return step - step % self.envs

    def ceiling(self, steps: int) -> int:
        """The next multiple of `envs`."""
        return steps + -steps % self.envs

    def identity(self) -> dict[str, Any]:
        """What was asked for that decides the steps, but for their number. A fork that changes nothing does not."""
        forks = [jsonable(fork) for fork in self.forks if fork.settings or fork.action is not None]
        names = {role: plugin.name for role, plugin in self.plugins.items()}
        return {
            "seed": self.seed,
            "runs": self.runs,
            "envs": self.envs,
            "from": self.origin,
            "forks": forks or None,
            **names,
            **self.settings(),
        }

    def sources(self) -> dict[str, str]:
        return {f"{role} source": plugin.source for role, plugin in self.plugins.items()}

    @functools.cached_property
    def as_json(self) -> tuple[str, str]:
        """The attributes `experiment` and `problem`."""
        experiment = jsonable(self)
        problem = experiment.pop("problem")
        return json.dumps(experiment), json.dumps(problem)

    @classmethod
    def from_json(cls, experiment: str, problem: str) -> "Header":
        return _converter().structure(json.loads(experiment) | {"problem": problem}, cls)


@functools.cache
def libraries(*others: str) -> dict[str, str]:
    """Their versions, for a header."""
    from importlib.metadata import version

    return {name: version(name) for name in ("rlsim", "numpy", "numba", "h5py", *others)}


def _exactly(value: Any, kind: type) -> Any:
    if type(value) is not kind:
        raise TypeError(f"{value!r} is no {kind.__name__}")
    return value


@functools.cache
def _converter() -> cattrs.Converter:
    converter = cattrs.Converter(forbid_extra_keys=True, detailed_validation=False)
    for kind in int, str:
        converter.register_structure_hook(kind, _exactly)
    attrs.resolve_types(Group)  # whose members are spaces
    configure_tagged_union(Space, converter, tag_name="type")
    from_fields = converter.get_structure_hook(Problem)
    from_json = functools.lru_cache(16)(
        lambda text: from_fields(json.loads(text), Problem)
    )  # a sweep's files share one
    converter.register_structure_hook(Problem, lambda text, _: from_json(text))
    return converter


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
