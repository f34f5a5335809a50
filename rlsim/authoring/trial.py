"""Short recorded runs of one pairing, for the checks to examine."""

import itertools
from functools import cached_property
from pathlib import Path
from typing import Any

import attrs
import numpy as np

from rlsim.authoring.partners import Pairing
from rlsim.contract.plugin import HELD
from rlsim.contract.rng import Rng, run_keys
from rlsim.contract.spaces import Array
from rlsim.loading.plugin_set import PluginSet, assemble
from rlsim.runs.differences import first_difference
from rlsim.runs.recording import Recording
from rlsim.runs.request import Request
from rlsim.runs.run import launch
from rlsim.storage.format import STEPS

RUNS = 2


class Failed(Exception):
    """What a check found, and what to change."""


class Skipped(Exception):
    """Why a check does not apply."""


@attrs.define(slots=False)
class Trial:
    role: str  # of the plugin that is checked
    pairing: Pairing
    steps: int
    seed: int
    folder: Path
    _numbers: Any = attrs.field(factory=itertools.count)

    def fresh_plugins(self) -> PluginSet:
        """New instances, which have seen nothing."""
        return assemble(self.pairing.plugins.refs, self.pairing.settings)

    def record(self, **changes: Any) -> Recording:
        usual = {"steps": self.steps, "runs": RUNS, "seed": self.seed, "threads": 1, "interpret": True}
        fields: dict[str, Any] = {**self.pairing.plugins.refs, **usual, **changes}
        out = self.folder / f"{next(self._numbers)}.h5"
        return launch(Request(settings=self.pairing.settings, out=out, **fields), audited=False)

    @cached_property
    def reference(self) -> Recording:
        return self.record()

    def rng(self, step: int, stream: int) -> Rng:
        """That of run 0."""
        return Rng(int(run_keys(self.seed, range(1))[0]), step, stream)


def final(recording: Recording) -> dict[str, Array]:
    """Run 0's last snapshot."""
    return recording.reader.snapshot(recording.reader.counts.snapshots - 1, range(1))


def close(ours: Any, theirs: Any, tolerance: float) -> Array:
    return np.asarray(np.isclose(ours, theirs, rtol=tolerance, atol=tolerance, equal_nan=True))


def field_that_differs(ours: dict[str, Array], theirs: dict[str, Array], tolerance: float = 0.0) -> str | None:
    for path in sorted(ours.keys() & theirs.keys()):
        if not close(ours[path], theirs[path], tolerance).all():
            role, field = path.split("/", 1)
            return f"the {role}'s {HELD.get(role, 'field')}" + (f".{field}" if field != "value" else "")
    return None


def difference(ours: Recording, theirs: Recording, tolerance: float = 0.0) -> str | None:
    """Where run 0 first differs between two recordings, in words."""
    first, second = (
        {name: np.concatenate([block[name] for _, block in one.blocks([name], 0)]) for name in one.names}
        for one in (ours, theirs)
    )
    if found := first_difference(STEPS, first, second, 0, 0, differing=lambda a, b: ~close(a, b, tolerance)):
        name = found.column.partition("/")[2].partition("[")[0]
        return f"the {name} at step {found.step} is {found.ours:.9g} and {found.theirs:.9g}"
    field = field_that_differs(final(ours), final(theirs), tolerance)
    return field and f"{field} ends up different"
