"""The first place at which two sets of recorded values differ, bit for bit."""

from collections.abc import Iterable, Mapping
from typing import Any

import attrs
import numpy as np

from rlsim.contract.errors import InputError
from rlsim.contract.spaces import Array


@attrs.frozen
class Difference:
    """`ours` is the recorded value, or the first file's; `theirs` is the simulated one, or the second file's."""

    step: int
    run: int
    column: str
    ours: Any
    theirs: Any

    def __str__(self) -> str:
        return f"run {self.run}, step {self.step}, {self.column}"


class Departure(InputError):
    """A simulation did not repeat its recording."""

    def __init__(self, difference: Difference, notes: Iterable[str] = ()) -> None:
        self.difference = difference
        values = f"recorded {difference.ours}, simulated {difference.theirs}"
        causes = (
            " ".join(notes) or "A plugin, or something that it reads, has changed, or it draws other than from `rng`."
        )
        super().__init__(f"The simulation departs from the recording at {difference} ({values}). {causes}")


def unequal(ours: Array, theirs: Array) -> Array | None:
    """Where two arrays differ, or None if nowhere. All NaNs count as one value."""
    if ours.dtype == theirs.dtype and ours.dtype.kind == "f":
        word = f"u{ours.itemsize}"
        differs: Array = ours.view(word) != theirs.view(word)
    else:
        differs = ours != theirs
    if differs.any() and ours.dtype.kind == theirs.dtype.kind == "f":
        differs &= ~(np.isnan(ours) & np.isnan(theirs))
    return differs if differs.any() else None


def earliest(differences: Iterable[Difference | None]) -> Difference | None:
    return min(filter(None, differences), key=lambda one: (one.step, one.run), default=None)


def first_difference(
    ours: Mapping[str, Array], theirs: Mapping[str, Array], step: int, run: int, within: Array | None = None
) -> Difference | None:
    """For columns of shape (step, run, …) that start at the given step and run; only `within` a mask, if given."""
    found = []
    for name in (name for name in theirs if name in ours):
        if ours[name].shape != theirs[name].shape:
            found.append(
                Difference(step, run, name, f"shape {ours[name].shape[2:]}", f"shape {theirs[name].shape[2:]}")
            )
        elif (differs := unequal(ours[name], theirs[name])) is not None:
            if within is not None:
                differs[~within] = False
            if differs.any():
                at = tuple(map(int, np.unravel_index(differs.argmax(), differs.shape)))
                column = name + (str(list(at[2:])) if at[2:] else "")
                found.append(
                    Difference(step + at[0], run + at[1], column, ours[name][at].item(), theirs[name][at].item())
                )
    return earliest(found)


def require_equal(recorded: Mapping[str, Array], simulated: Mapping[str, Array], step: int) -> None:
    """For two snapshots or tables of runs. A plugin may have gained a field since it was recorded."""
    for path in sorted(recorded.keys() - simulated.keys()):
        raise Departure(Difference(step, 0, path, "present", "absent"))
    rows = [{path: values[None] for path, values in side.items()} for side in (recorded, simulated)]
    if found := first_difference(rows[0], rows[1], step, 0):
        raise Departure(found)


def first_episode_difference(ours: Mapping[str, Array], theirs: Mapping[str, Array]) -> Difference | None:
    """For two pieces of `episodes/` that cover the same steps. The step is that at which the episode ends."""
    sides = ours, theirs
    counts = [len(side.get("episodes/run", ())) for side in sides]
    shared = [{name: rows[: min(counts), None] for name, rows in side.items()} for side in sides]
    found = first_difference(shared[0], shared[1], 0, 0)
    if found is None and counts[0] == counts[1]:
        return None
    row = found.step if found else min(counts)
    ends = [
        (int(side["episodes/start"][row] + side["episodes/length"][row]) - 1, int(side["episodes/run"][row]))
        for side, count in zip(sides, counts, strict=True)
        if row < count
    ]
    if found:
        return attrs.evolve(found, step=min(ends)[0], run=min(ends)[1])
    return Difference(*ends[0], "episodes/run", *("an episode's end" if count > row else "none" for count in counts))
