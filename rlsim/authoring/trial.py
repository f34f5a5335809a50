"""Short recorded runs of one pairing, for the checks to examine."""

import itertools
from functools import cached_property
from pathlib import Path
from typing import Any

import attrs
import numpy as np

from rlsim.authoring.partners import Pairing
from rlsim.contract.rng import Rng, run_keys
from rlsim.contract.spaces import Array
from rlsim.engine import banks
from rlsim.experiment.cast import Cast, assemble
from rlsim.experiment.request import Request
from rlsim.history.history import History
from rlsim.history.launch import launch
from rlsim.history.rebuild import read_snapshot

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

    def cast(self) -> Cast:
        """New instances, which have seen nothing."""
        return assemble(self.pairing.cast.found, self.pairing.settings)

    def record(self, **changes: Any) -> History:
        found, out = self.pairing.cast.found, self.folder / f"{next(self._numbers)}.h5"
        usual: dict[str, Any] = {
            **found,
            "steps": self.steps,
            "runs": RUNS,
            "seed": self.seed,
            "threads": 1,
            "interpret": True,
        }
        launch(Request(settings=self.pairing.settings, out=out, **usual | changes), audited=False)
        return History(out, tuple(found.values()))

    @cached_property
    def reference(self) -> History:
        return self.record()

    def rng(self, step: int, stream: int) -> Rng:
        """That of run 0."""
        return Rng(int(run_keys(self.seed, range(1))[0]), step, stream)


def final(history: History, part: str = "snapshots") -> dict[str, Array]:
    """Run 0's last snapshot."""
    return read_snapshot(history, history.counts.snapshots - 1, range(1), part)


def close(ours: Any, theirs: Any, tolerance: float) -> Array:
    return np.asarray(np.isclose(ours, theirs, rtol=tolerance, atol=tolerance, equal_nan=True))


def field_that_differs(ours: dict[str, Array], theirs: dict[str, Array], tolerance: float = 0.0) -> str | None:
    for path in sorted(ours.keys() & theirs.keys()):
        if not close(ours[path], theirs[path], tolerance).all():
            _, role, field = path.split("/", 2)
            return f"the {role}'s {banks.HELD.get(role, 'field')}" + f".{field}" * (field != "value")
    return None


def difference(ours: History, theirs: History, tolerance: float = 0.0) -> str | None:
    """Where run 0 first differs between two recordings, in words."""
    found = []
    for order, name in enumerate(ours.names):
        a, b = (np.concatenate([block[name] for _, block in one.blocks([name], 0)]) for one in (ours, theirs))
        if (places := np.argwhere(~close(a, b, tolerance))).size:
            at = tuple(places[0])
            found.append((at[0], order, f"the {name} at step {at[0]} is {a[at]!s} and {b[at]!s}"))
    if found:
        return min(found)[2]
    field = field_that_differs(final(ours), final(theirs), tolerance)
    return field and f"{field} ends up different"
