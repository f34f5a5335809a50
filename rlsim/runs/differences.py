"""The first place at which two sets of recorded values differ, bit for bit."""

from collections.abc import Callable, Iterable, Mapping
from typing import Any

import attrs
import numpy as np

from rlsim.contract.errors import InputError
from rlsim.contract.spaces import Array
from rlsim.storage.episodes import ends_of
from rlsim.storage.format import EPISODES, Table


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


class ReplayMismatch(InputError):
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
    table: Table,
    ours: Mapping[str, Array],
    theirs: Mapping[str, Array],
    step: int,
    run: int,
    within: Array | None = None,
    differing: Callable[[Array, Array], Array | None] = unequal,
) -> Difference | None:
    """For arrays of shape (step, run, …) that start at the given step and run; only `within` a mask, if given."""
    found = []
    for name in filter(ours.__contains__, theirs):
        first, second = ours[name], theirs[name]
        if first.shape != second.shape:
            found.append(
                Difference(step, run, table.path(name), f"shape {first.shape[2:]}", f"shape {second.shape[2:]}")
            )
        elif (differs := differing(first, second)) is not None:
            if within is not None:
                differs[~within] = False
            if differs.any():
                at = tuple(map(int, np.unravel_index(differs.argmax(), differs.shape)))
                column = table.path(name) + (str(list(at[2:])) if at[2:] else "")
                found.append(Difference(step + at[0], run + at[1], column, first[at].item(), second[at].item()))
    return earliest(found)


def require_equal(table: Table, recorded: Mapping[str, Array], simulated: Mapping[str, Array], step: int) -> None:
    """For two snapshots or tables of runs. A plugin may have gained a field since it was recorded."""
    if missing := recorded.keys() - simulated.keys():
        raise ReplayMismatch(Difference(step, 0, table.path(min(missing)), "present", "absent"))
    ours, theirs = ({name: values[None] for name, values in side.items()} for side in (recorded, simulated))
    if found := first_difference(table, ours, theirs, step, 0):
        raise ReplayMismatch(found)


def first_episode_difference(ours: Mapping[str, Array], theirs: Mapping[str, Array], envs: int) -> Difference | None:
    """For two pieces of the table that cover the same steps. The step is that at which the episode ends."""
    sides = ours, theirs
    counts = [len(side.get("run", ())) for side in sides]
    shared = [{name: rows[: min(counts), None] for name, rows in side.items()} for side in sides]
    found = first_difference(EPISODES, shared[0], shared[1], 0, 0)
    if found is None and counts[0] == counts[1]:
        return None
    row = found.step if found else min(counts)
    step, run = min(
        (int(ends_of(side, envs)[row]) - 1, int(side["run"][row]))
        for side, count in zip(sides, counts, strict=True)
        if row < count
    )
    if found:
        return attrs.evolve(found, step=step, run=run)
    return Difference(
        step, run, EPISODES.path("run"), *("an episode's end" if count > row else "none" for count in counts)
    )
