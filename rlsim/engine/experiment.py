"""A header together with the plugins that it names: all that it takes to simulate any step of any run."""

from collections.abc import Iterable, Mapping
from importlib.metadata import version
from pathlib import Path
from typing import Any

import attrs
import numpy as np

from rlsim.contract import spaces
from rlsim.contract.errors import InputError
from rlsim.contract.problem import Problem
from rlsim.contract.spaces import Array, Discrete, Space
from rlsim.experiment.cast import Cast, assemble
from rlsim.experiment.discovery import Found, find
from rlsim.experiment.settings import values_of
from rlsim.experiment.source import source_hash
from rlsim.experiment.values import texts_in
from rlsim.recording.header import MOST_STEPS, Header, Stamp

_LIBRARIES: dict[str, str] = {}


def libraries() -> dict[str, str]:
    if not _LIBRARIES:
        _LIBRARIES.update({name: version(name) for name in ("rlsim", "numpy", "numba", "h5py")})
    return dict(_LIBRARIES)


def stamps(cast: Cast) -> dict[str, Any]:
    return {
        role: Stamp(
            found.name, found.distribution, found.version, source_hash(found.cls), values_of(getattr(cast, role))
        )
        for role, found in cast.found.items()
    }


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
    if not np.all(np.abs(action) <= np.finfo(np.float32).max) or np.any(action[spaces.whole_elements(space)] % 1):
        raise InputError(
            f"The action must be a list of {space.size} numbers: {', '.join(spaces.element_names(space)[:9])}."
        )
    return action.astype(spaces.zeros(space).dtype)


def find_recorded(role: str, stamp: Stamp, own: Iterable[Found], name: str) -> Found:
    """The plugin that the recording `name` stamped, among `own` and those installed."""
    mine = [one for one in own if one.role == role and (not stamp.distribution or one.distribution)]
    try:
        if not stamp.distribution and stamp.name not in [one.name for one in mine]:
            raise InputError("Pass the file that defines it with --plugin, or its class with plugins=.")
        return find(role, f"{stamp.name}@{stamp.distribution}".partition(":")[0], mine)
    except InputError as error:
        remedy = f"Install {stamp.distribution} {stamp.version}. {error}" if stamp.distribution else error
        raise InputError(f"Simulating {name} needs the {role} {stamp.name}. {remedy}") from None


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
    header: Header
    found: Mapping[str, Found]
    trusted: bool = False  # the settings are the user's own, not a recording's
    _casts: dict[int, Cast] = attrs.field(factory=dict, eq=False)

    @classmethod
    def recorded(cls, header: Header, own: Iterable[Found], name: str) -> "Experiment":
        """Plugins are looked up by name, among `own` and those installed. Nothing that the file names is imported."""
        if len(header.stamps) < 3 or header.seed is None:
            raise InputError(f"{name} was recorded from another program's loop, so rlsim cannot simulate it.")
        return cls(header, {role: find_recorded(role, stamp, own, name) for role, stamp in header.stamps.items()})

    def changes(self) -> list[str]:
        """How the plugins at hand differ from those that were recorded."""
        notes = []
        for role, stamp in self.header.stamps.items():
            found = self.found[role]
            if found.version != stamp.version:
                notes.append(f"The {role} {stamp.name} was version {stamp.version}, and is now {found.version}.")
            if source_hash(found.cls) != stamp.source:
                notes.append(f"The source of the {role} {stamp.name} has changed.")
        return notes

    def restamped(self) -> "Experiment":
        """With the versions, sources and problem that are at hand."""
        latest = self.cast(MOST_STEPS).problem
        header = attrs.evolve(self.header, problem=latest, libraries=libraries(), **stamps(self.cast(-1)))
        return attrs.evolve(self, header=header)

    def named_files(self) -> list[Path]:
        """The files that a plugin may read because a setting names them."""
        return [Path(text) for text in texts_in(self.header.settings())]

    def era(self, step: int) -> int:
        """How many forks have taken effect by a step. Step -1 is the time of the first resets, before any has."""
        return sum(fork.step <= step for fork in self.header.forks)

    def cast(self, step: int) -> Cast:
        """The plugins with the settings in force at a step."""
        if (era := self.era(step)) not in self._casts:
            cast = assemble(self.found, self.header.settings(step), self.trusted)
            now, then = _recorded_form(cast.problem), _recorded_form(self.header.problem)
            for name in now:
                if now[name] != then[name]:
                    raise InputError(
                        f"The environment's `{name}` would differ from the recording's, so it cannot go on."
                    )
            self._casts[era] = cast
        return self._casts[era]

    def forced(self, step: int) -> tuple[int, Array] | None:
        """The step and action of the latest fork at or before a step, if it forces one."""
        forks = self.header.forks[: self.era(step)]
        forcing = [fork for fork in forks if fork.step == forks[-1].step and fork.action is not None]
        return (forcing[-1].step, as_action(self.header.problem.actions, forcing[-1].action)) if forcing else None
