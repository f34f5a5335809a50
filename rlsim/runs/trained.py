"""A recording's policy, for use outside rlsim. Observations and actions are in the environment's own form."""

import itertools
from collections.abc import Iterator, Mapping
from typing import Any, Self

import attrs
import numpy as np

from rlsim.contract import spaces
from rlsim.contract.errors import InputError
from rlsim.contract.math import confine
from rlsim.contract.names import category, column_name
from rlsim.contract.policy import Policy, can_be_greedy
from rlsim.contract.problem import Problem
from rlsim.contract.rng import POLICY, Rng, run_keys
from rlsim.contract.rows import load
from rlsim.contract.spaces import Array, Discrete, Group, Space
from rlsim.engine.templates import Template, as_recorded
from rlsim.loading.discovery import PluginRef, gather
from rlsim.loading.plugin_set import prepared_policy
from rlsim.runs.experiment import find_recorded
from rlsim.runs.explain import assess
from rlsim.runs.memories import At, saved_memory, settings_at
from rlsim.runs.recording import Recording


def recorded_policy(recording: Recording) -> PluginRef:
    if recording.header.policy is None:
        raise InputError(f"{recording.path} was {recording.header.provenance}, so it holds no policy.")
    return find_recorded("policy", recording.header.policy, gather(recording.plugins), str(recording.path))


def _flat(space: Space, value: Any) -> Array:
    if isinstance(space, Group):
        named = value.items() if isinstance(value, Mapping) else enumerate(value)
        members = {spaces.dataset_name(key): member for key, member in named}
        return np.concatenate([_flat(member, members[name]) for name, member in space.members.items()])
    numbers = np.array(value, np.float64).reshape(space.size)
    if isinstance(space, Discrete) and not 0 <= numbers[0] - space.start < space.count:
        raise ValueError
    if np.isnan(numbers).any() or (spaces.is_integer(space) and np.any(numbers % 1)):
        raise ValueError
    return numbers - space.start if isinstance(space, Discrete) else numbers.astype(space.dtype)


def _from_row(space: Space, row: Any) -> Any:
    """The observation in a dict or a pandas Series, by the names of its columns."""
    cells = {column_name(name): row[name] for name in row.keys()}  # noqa: SIM118
    features = [one.name.partition("=") for one in space.elements]
    for column, _, _ in features:
        if column and column not in cells:
            raise InputError(f"The row lacks the column {column!r}.")
    if isinstance(space, Discrete):
        return space.labels.index(category(cells[space.name])) if space.name else 0
    return [category(cells[column]) == label if equals else cells[column] for column, equals, label in features]


def _shaped(space: Space, numbers: Iterator[Any]) -> Any:
    """As the environment receives it, so continuous values are clipped or wrapped."""
    if isinstance(space, Group):
        members = {name: _shaped(member, numbers) for name, member in space.members.items()}
        return members if space.kind == "dict" else tuple(members.values())
    if isinstance(space, Discrete):
        return int(next(numbers)) + space.start
    applied = [confine(next(numbers), one.low, one.high, one.circular) for one in space.elements]
    return np.array(applied, space.dtype).reshape(space.shape)


@attrs.frozen(eq=False)
class TrainedPolicy:
    """Call it with an observation for the greedy action. `allowed` is a mask, if the environment has one."""

    plugin: Policy = attrs.field(repr=False)
    memory: Any = attrs.field(repr=False)
    problem: Problem = attrs.field(repr=False)
    name: str
    _key: int = attrs.field(repr=False)
    _calls: Iterator[int] = attrs.field(factory=itertools.count, repr=False)

    @classmethod
    def of(cls, recording: Recording, run: int, at: At) -> Self:
        ref = recorded_policy(recording)
        settings = settings_at(recording, at) | {"policy.greedy": False}
        policy = prepared_policy(ref, settings, recording.problem, trusted=False, frozen=True)
        keys = run_keys(recording.header.seed or 0, range(run, run + 1))
        template = Template.of("policy", ref.name, policy, int(keys[0]))
        batched = template.allocate(1, as_recorded(recording.reader.snapshot_types))
        if template.can_save(batched) or at == "best":
            template.restore(batched, 1, saved_memory(recording, at, range(run, run + 1)))
            memory = load(batched, 0)
        else:
            memory = recording.memory(at if isinstance(at, int) else None, run)
        return cls(policy, memory, recording.problem, ref.name, int(keys[0]))

    def _observation(self, given: Any) -> Any:
        space = self.problem.observations
        row = spaces.zeros(space, 1)
        try:
            by_name = self.problem.from_table and hasattr(given, "keys")
            row.reshape(-1)[:] = _flat(space, _from_row(space, given) if by_name else given)
        except InputError:
            raise
        except (ValueError, TypeError, KeyError):
            names = ", ".join(spaces.element_names(space)[:12])
            wanted = f"one of {space.count}" if isinstance(space, Discrete) else names
            raise InputError(f"{given!r:.200} is not one observation of this environment ({wanted}).") from None
        return load(row, 0)

    def _mask(self, given: Any) -> Array:
        problem = self.problem
        if given is None:
            return np.ones(problem.mask_size, np.uint8)
        mask = np.ravel(given).astype(bool).view(np.uint8)
        if not (problem.restricted and len(mask) == problem.mask_size and mask.any()):
            wanted = f"{problem.mask_size} entries, not all 0" if problem.restricted else "none here"
            raise InputError(f"`allowed=` is the environment's mask of actions, which has {wanted}.")
        return mask

    def _act(self, method: Any, observation: Any, allowed: Any) -> Any:
        situation = self.memory, self._observation(observation), self._mask(allowed)
        with np.errstate(all="ignore"):
            action, _ = method(*situation, Rng(self._key, next(self._calls), POLICY))
        return _shaped(self.problem.actions, iter(np.ravel(action).tolist()))

    def __call__(self, observation: Any = 0, allowed: Any = None) -> Any:
        """A policy that cannot be greedy acts as it always does. Ties are broken at random."""
        return self._act(self.plugin.likeliest if can_be_greedy(self.plugin) else self.plugin.act, observation, allowed)

    def label(self, observation: Any = 0, allowed: Any = None) -> str:
        """The greedy action of a Discrete space, in the problem's own words."""
        if not isinstance(space := self.problem.actions, Discrete):
            raise InputError("Only Discrete actions have labels. Call the policy itself.")
        return space.label(self(observation, allowed) - space.start)

    def sample(self, observation: Any = 0, allowed: Any = None) -> Any:
        """An action drawn as in training."""
        return self._act(self.plugin.act, observation, allowed)

    def explain(self, observation: Any = 0, allowed: Any = None) -> dict[str, Any]:
        """The policy's own scores, and if it picks among finitely many "choices", their "probabilities"."""
        situation = self.memory, self._observation(observation), self._mask(allowed)
        choices, probabilities, scores = assess(self.plugin, *situation)
        return scores | ({} if probabilities is None else {"choices": choices, "probabilities": probabilities})
