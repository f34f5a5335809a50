"""A header together with the plugins that it names: all that it takes to simulate any step of any run."""

import hashlib
import inspect
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import TYPE_CHECKING, Any, Self

import attrs
import numpy as np

from rlsim.contract import spaces
from rlsim.contract.environment import Data
from rlsim.contract.errors import InputError
from rlsim.contract.problem import Problem
from rlsim.contract.spaces import Array, Discrete, Space
from rlsim.loading.discovery import PluginRef, find
from rlsim.loading.plugin_set import PluginSet, assemble
from rlsim.loading.settings import values_of
from rlsim.loading.source_hash import source_hash
from rlsim.loading.values import texts_in
from rlsim.storage.format import DATA, SUMMARY_TICKS
from rlsim.storage.header import MOST_STEPS, Header, PluginRecord, jsonable, libraries
from rlsim.storage.reader import Reader

if TYPE_CHECKING:
    from rlsim.engine.simulation import Simulation


def plugin_record(ref: PluginRef, plugin: Any) -> PluginRecord:
    return PluginRecord(ref.name, ref.distribution, ref.version, source_hash(ref.cls), values_of(plugin))


def plugin_records(plugins: PluginSet) -> dict[str, Any]:
    return {role: plugin_record(ref, getattr(plugins, role)) for role, ref in plugins.refs.items()}


def as_action(space: Space, given: Any) -> Array:
    """An action as a user names it, by its recorded value or its label, in the form that plugins see."""
    if isinstance(space, Discrete):
        labels = [space.label(index) for index in range(space.count)] if isinstance(given, str) else []
        if given in labels:
            return np.array(labels.index(given))
        if isinstance(given, int | np.integer) and 0 <= given - space.start < space.count:
            return np.array(given - space.start, np.int64)
        named = f", or a label such as {space.label(0)!r}" if space.labels or space.coordinates else ""
        raise InputError(f"The action must be a number from {space.start} to {space.start + space.count - 1}{named}.")
    try:
        action = np.array(given, np.float64).reshape(space.size)
    except (ValueError, TypeError):
        action = np.array([np.nan])
    if not np.all(np.abs(action) <= np.finfo(np.float32).max) or np.any(action[spaces.integer_elements(space)] % 1):
        raise InputError(
            f"The action must be a list of {space.size} numbers: {', '.join(spaces.element_names(space)[:9])}."
        )
    return action.astype(spaces.zeros(space).dtype)


def find_recorded(role: str, recorded: PluginRecord, own: Iterable[PluginRef], name: str) -> PluginRef:
    """The plugin that the recording `name` names, among `own` and those installed."""
    mine = [one for one in own if one.role == role and (not recorded.distribution or one.distribution)]
    try:
        if not recorded.distribution and recorded.name not in [one.name for one in mine]:
            raise InputError("Pass the file that defines it, or in Python its class, with `plugins=`.")
        return find(role, f"{recorded.name}@{recorded.distribution}".partition(":")[0], mine)
    except InputError as error:
        remedy = f"Install {recorded.distribution} {recorded.version}. {error}" if recorded.distribution else error
        raise InputError(f"Simulating {name} needs the {role} {recorded.name}. {remedy}") from None


def _recorded_form(problem: Problem) -> dict[str, Any]:
    """What the datasets of a recording depend on. Labels, units and ranges may change."""
    form: dict[str, Any] = {name: getattr(problem, name) for name in ("info", "restricted", "bandit")}
    for name, space in ("observations", problem.observations), ("actions", problem.actions):
        form[name] = [
            (path, leaf.shape, leaf.dtype, (leaf.start, leaf.count) if isinstance(leaf, Discrete) else None)
            for path, leaf, _ in spaces.leaves(space)
        ]
    return form


@attrs.frozen
class Experiment:
    """It is the engine's `Plan`."""

    header: Header
    refs: Mapping[str, PluginRef]
    trusted: bool = False  # the settings are the user's own, not a recording's
    _plugin_sets: dict[int, PluginSet] = attrs.field(factory=dict, eq=False)  # by fork index

    @classmethod
    def recorded(cls, reader: Reader, own: Iterable[PluginRef]) -> Self:
        """Plugins are looked up by name, among `own` and those installed. Nothing that the file names is imported."""
        header = reader.header
        if not header.simulated:
            raise InputError(f"{reader.path} was {header.provenance}, so rlsim cannot simulate it.")
        refs = {role: find_recorded(role, plugin, own, str(reader.path)) for role, plugin in header.plugins.items()}
        if header.data_rows:
            data = Data(header.problem, reader.read(DATA, reader.declared(DATA)))
            refs["environment"] = attrs.evolve(refs["environment"], data=data)
        return cls(header, refs)

    @property
    def seed(self) -> int:
        return self.header.seed or 0

    @property
    def copies(self) -> int:
        return self.header.envs

    @property
    def interpret(self) -> bool:
        return self.header.interpret

    @property
    def keeps_steps(self) -> bool:
        return self.header.keep == "steps"

    @property
    def marks(self) -> Array:
        return SUMMARY_TICKS[:0] if self.keeps_steps else SUMMARY_TICKS

    @property
    def episode_budget(self) -> int | None:
        return self.header.budget.episodes

    @property
    def fork_steps(self) -> list[int]:
        return [self.header.floor(fork.step) for fork in self.header.forks]

    def fork_index(self, step: int) -> int:
        """How many forks have taken effect by a step."""
        return sum(fork_step <= step for fork_step in self.fork_steps)

    def plugins_at(self, step: int) -> PluginSet:
        """With the settings in force at a step."""
        if (index := self.fork_index(step)) not in self._plugin_sets:
            plugins = assemble(self.refs, self.header.settings(step), self.trusted, self.copies)
            recorded = _recorded_form(self.header.problem)
            for name, form in _recorded_form(plugins.problem).items():
                if form != recorded[name]:
                    raise InputError(
                        f"The environment's `{name}` would differ from the recording's, so it cannot go on."
                    )
            self._plugin_sets[index] = plugins
        return self._plugin_sets[index]

    def forced_at(self, step: int) -> tuple[int, Array] | None:
        """The step and action of the latest fork at or before a step, if it forces one."""
        forks = self.header.forks[: self.fork_index(step)]
        forcing = [fork for fork in forks if fork.step == forks[-1].step and fork.action is not None]
        if not forcing:
            return None
        return forcing[-1].step, as_action(self.header.problem.actions, forcing[-1].action)

    def with_header(self, **changes: Any) -> Self:
        return attrs.evolve(self, header=attrs.evolve(self.header, **changes))

    def updated(self) -> Self:
        """With the versions, sources and problem that are at hand."""
        problem = self.plugins_at(MOST_STEPS).problem
        return self.with_header(problem=problem, libraries=libraries(), **plugin_records(self.plugins_at(-1)))

    def fingerprint(self, simulation: "Simulation") -> str | None:
        """A hash of all that decides the steps, given the first snapshot. None if any of them runs in Python."""
        digest = hashlib.sha256(libraries()["rlsim"].encode())
        for step in -1, *self.fork_steps:
            if (code := simulation.code_hash(step)) is None:
                return None
            digest.update(repr((code, jsonable(self.plugins_at(step).problem))).encode())
        return digest.hexdigest()[:32]

    def changes(self) -> list[str]:
        """How the plugins at hand differ from those that were recorded."""
        notes = []
        for role, recorded in self.header.plugins.items():
            ref = self.refs[role]
            if ref.version != recorded.version:
                notes.append(f"The {role} {recorded.name} was version {recorded.version}, and is now {ref.version}.")
            if source_hash(ref.cls) != recorded.source:
                notes.append(f"The source of the {role} {recorded.name} has changed.")
        if notes and (version := self.header.libraries.get("rlsim")) not in (None, libraries()["rlsim"]):
            notes.append(
                f"It was recorded by rlsim {version}, which can verify and resume it if its arithmetic differs."
            )
        return notes

    def named_files(self) -> list[Path]:
        """The files that a plugin may read because a setting names them."""
        return [Path(text) for text in texts_in([self.header.settings(), [ref.text for ref in self.refs.values()]])]

    def plugin_files(self) -> list[str]:
        """Those that define the plugins that are not installed."""
        modules = [inspect.getmodule(ref.cls) for ref in self.refs.values() if not ref.distribution]
        return list(dict.fromkeys(file for module in modules if (file := getattr(module, "__file__", None))))
