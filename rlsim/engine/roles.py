"""The templates of an experiment's three plugins, applied to a shard together."""

from collections.abc import Iterable, Mapping
from typing import Any, Self

import attrs

from rlsim.contract.plugin import ROLES
from rlsim.contract.spaces import Array
from rlsim.engine.shard import Shard, shares_state
from rlsim.engine.templates import Snapshot, Template, copy_fields, require_same_shapes
from rlsim.loading.plugin_set import PluginSet


@attrs.frozen(eq=False)
class Roles:
    templates: dict[str, Template]
    copies: dict[str, int]  # of the environment, that each role may hold something for

    @classmethod
    def of(cls, plugins: PluginSet, key: int, copies: int) -> Self:
        templates = {role: Template.of(role, plugins.refs[role].name, getattr(plugins, role), key) for role in ROLES}
        states = 1 if shares_state(plugins.problem) else copies
        return cls(templates, dict.fromkeys(ROLES, copies) | {"environment": states})

    @property
    def size(self) -> int:
        """In bytes, for one run."""
        state, memory, notes = (template.size for template in self.templates.values())
        return state * self.copies["environment"] + memory + notes

    def require_shapes_of(self, earlier: Self) -> None:
        for role, template in self.templates.items():
            require_same_shapes(role, template.shapes, earlier.templates[role].shapes)

    def allocate(self, runs: int, types: Mapping[str, Any]) -> dict[str, Any]:
        return {role: template.allocate(runs, types, self.copies[role]) for role, template in self.templates.items()}

    def start(self, shard: Shard, memory: Snapshot | None) -> None:
        """The loop itself resets the environments."""
        self.templates["policy"].start(shard.batched["policy"], shard.keys, memory)
        self.templates["agent"].start(shard.batched["agent"], shard.keys)
        shard.prepare(0, reset=True)

    def restore(self, shard: Shard, step: int, snapshot: Snapshot) -> None:
        for role, template in self.templates.items():
            template.restore(shard.batched[role], len(shard.runs), snapshot)
        copy_fields("engine", shard.engine_fields(), snapshot)
        shard.prepare(step, reset=False)

    def saveable(self, shard: Shard) -> list[str]:
        return [role for role, template in self.templates.items() if template.can_save(shard.batched[role])]

    def save(self, shard: Shard, roles: Iterable[str]) -> dict[str, Array]:
        fields: dict[str, Array] = {}
        for role in roles:
            fields |= self.templates[role].save(shard.batched[role], len(shard.runs))
        return fields
