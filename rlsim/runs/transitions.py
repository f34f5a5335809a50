"""Steps of one run, each with the observation that followed it."""

from collections.abc import Mapping, Sequence
from typing import Any, Self

import attrs
import numpy as np

from rlsim.contract.problem import Problem
from rlsim.contract.spaces import Array, Group, Space
from rlsim.storage.columns import split


def shaped(space: Space, values: Array) -> Any:
    """Flat values as the file holds them: in their own shape, and for a Group in a dict."""
    parts = split(space, values)

    def nested(space: Space, path: str) -> Any:
        if isinstance(space, Group):
            return {name: nested(member, f"{path}/{name}") for name, member in space.members.items()}
        return parts[path]

    return nested(space, "")


@attrs.frozen(eq=False)
class Transitions:
    """Arrays with a row for each step. Where an episode ends, `next_observation` is that episode's last."""

    run: int
    steps: Any  # a range, or where idle rows are left out, an array
    observation: Any = attrs.field(repr=False)
    action: Any = attrs.field(repr=False)
    probability: Array = attrs.field(repr=False)
    reward: Array = attrs.field(repr=False)
    next_observation: Any = attrs.field(repr=False)
    terminated: Array = attrs.field(repr=False)
    truncated: Array = attrs.field(repr=False)
    info: dict[str, Array] = attrs.field(repr=False)
    allowed: Array | None = attrs.field(default=None, repr=False)  # only if the environment restricts actions
    next_allowed: Array | None = attrs.field(default=None, repr=False)

    def __len__(self) -> int:
        return len(self.steps)

    @property
    def step_numbers(self) -> Array:
        steps = self.steps
        return np.arange(steps.start, steps.stop, steps.step) if isinstance(steps, range) else np.asarray(steps)

    def played(self) -> Self:
        """Without idle rows."""
        idle = np.isnan(self.reward)
        return self.cut(~idle, self.step_numbers[~idle]) if idle.any() else self

    @property
    def total_reward(self) -> float:
        return float(np.cumsum(self.reward)[-1]) if len(self) else 0.0  # in order, as the engine adds

    def _arrays(self) -> dict[str, Any]:
        fields = attrs.asdict(self, recurse=False)
        return {name: one for name, one in fields.items() if isinstance(one, np.ndarray) and name != "steps"}

    def cut(self, index: Any, steps: Any) -> Self:
        """Flat ones, with an index applied to each array."""
        arrays = {name: values[index] for name, values in self._arrays().items()}
        return attrs.evolve(
            self, steps=steps, info={name: values[index] for name, values in self.info.items()}, **arrays
        )

    @classmethod
    def joined(cls, blocks: Sequence[Self]) -> Self:
        first = blocks[0]
        arrays: dict[str, Any] = {
            name: np.concatenate([getattr(one, name) for one in blocks]) for name in first._arrays()
        }
        info = {name: np.concatenate([block.info[name] for block in blocks]) for name in first.info}
        if all(isinstance(block.steps, range) for block in blocks):
            steps: Any = range(first.steps.start, blocks[-1].steps.stop, first.steps.step)
        else:
            steps = np.concatenate([block.step_numbers for block in blocks])
        return attrs.evolve(first, steps=steps, info=info, **arrays)

    def shaped(self, problem: Problem) -> Self:
        return attrs.evolve(
            self,
            observation=shaped(problem.observations, self.observation),
            next_observation=shaped(problem.observations, self.next_observation),
            action=shaped(problem.actions, self.action),
        )


@attrs.frozen(eq=False)
class Episode(Transitions):
    number: int = attrs.field(kw_only=True)  # within its run


def link(
    run: int,
    steps: range,
    block: Mapping[str, Array],
    after: Mapping[str, Array],
    finals: Mapping[str, Array],
    envs: int = 1,
) -> Transitions:
    """`after` starts with the `envs` rows that follow the block. `finals` has each episode that ends in it."""
    ended = {name: block[name] != 0 for name in ("terminated", "truncated")}
    fields: dict[str, Any] = {name: block[name] for name in ("action", "probability", "reward")}
    for name in {"observation", "allowed"} & block.keys():
        following = np.concatenate([block[name][envs:], after[name][:envs]])
        following[ended["terminated"] | ended["truncated"]] = finals[f"final_{name}"]
        fields |= {name: block[name], f"next_{name}": following}
    info = {name.removeprefix("info/"): values for name, values in block.items() if name.startswith("info/")}
    return Transitions(run, steps, info=info, **ended, **fields)
