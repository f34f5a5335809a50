"""Every dataset of a recording, declared once. The writer creates these, and the reader checks a file against them."""

import bisect
import math
from collections.abc import Iterator, Mapping
from typing import Any, NamedTuple

import attrs
import numpy as np

from rlsim.contract.spaces import Array, Box, Discrete, Space, flat_shape, leaves
from rlsim.recording.header import Header

FORMAT, VERSION = "rlsim", 2

# The step counts at which `totals/` has a row: those with at most two significant digits.
MARKS = (*range(1, 10), *(digits * 10**power for power in range(18) for digits in range(10, 100)))

_AXES = {
    "steps": ("step", "run"),
    "totals": ("mark", "run"),
    "snapshots": ("snapshot", "run"),
    "episodes": ("episode",),
    "runs": ("run",),
}
_BAND_BYTES = 40 << 20  # one chunk of every column of every run, which the engine holds in memory
_CHUNK_BYTES = 2 << 20
LARGEST_CHUNK = 64 << 20  # that a reader will unpack


class Counts(NamedTuple):
    """The dataset `committed`."""

    steps: int = 0
    episodes: int = 0
    snapshots: int = 0

    def rows(self, table: str, runs: int) -> int:
        if table == "totals":
            return bisect.bisect_right(MARKS, self.steps)
        return runs if table == "runs" else int(getattr(self, table))


@attrs.frozen
class Column:
    """One dataset. `cell` is the shape after the table's own axes."""

    path: str
    dtype: Any = attrs.field(converter=np.dtype)
    description: str = ""
    cell: tuple[int, ...] = ()
    cell_axes: tuple[str, ...] = ()
    notes: Mapping[str, Any] = attrs.field(factory=dict, hash=False)  # further attributes

    @property
    def table(self) -> str:
        return self.path.partition("/")[0]

    @property
    def by_run(self) -> bool:
        """Whether the second axis is the run."""
        return len(_AXES[self.table]) == 2 and self.path != f"{self.table}/step"

    @property
    def axes(self) -> tuple[str, ...]:
        own = self.cell_axes or tuple(f"axis{index}_{length}" for index, length in enumerate(self.cell))
        return (*_AXES[self.table][: 1 + self.by_run], *own)

    @property
    def cell_bytes(self) -> int:
        return int(math.prod(self.cell) * self.dtype.itemsize)

    def row(self, runs: int) -> tuple[int, ...]:
        return (runs, *self.cell) if self.by_run else self.cell


def blank(dtype: Any) -> float:
    """What the rows past a run's end hold."""
    return {"f": math.nan, "i": -1}.get(np.dtype(dtype).kind, 0)


def _space_columns(path: str, space: Space, description: str, kind: str) -> Iterator[Column]:
    for inner, leaf, _ in leaves(space):
        notes: dict[str, Any] = {}
        if isinstance(leaf, Discrete) and leaf.labels:
            notes["labels"] = leaf.labels
        elif isinstance(leaf, Box):
            notes = {"labels": [one.name for one in leaf.dimensions], "units": [one.unit for one in leaf.dimensions]}
        axes = tuple(f"{kind}{inner.replace('/', '.')}_axis{index}" for index in range(len(leaf.shape)))
        yield Column(path + inner, leaf.dtype, description, leaf.shape, axes, notes)


def columns(header: Header) -> list[Column]:
    """The datasets that follow from the header. Plugins add those of `episodes/learning` and `snapshots`."""
    problem = header.problem
    unit = {"units": problem.reward_unit} if problem.reward_unit else {}

    def seen(table: str, prefix: str, when: str) -> Iterator[Column]:
        path = f"{table}/{prefix}"
        yield from _space_columns(f"{path}observation", problem.observations, f"observation {when}", "observation")
        if problem.restricted:
            yield Column(f"{path}allowed", "u1", f"1 for each action allowed {when}", (problem.mask_size,), ("choice",))

    steps = [
        *seen("steps", "", "before acting"),
        *_space_columns("steps/action", problem.actions, "action as the policy drew it", "action"),
        Column("steps/probability", "f8", "chance or density of the action under the policy; NaN if unknown"),
        Column("steps/reward", "f8", "reward for the action", notes=unit),
        Column("steps/terminated", "u1", "1 if the episode reached a true ending"),
        Column("steps/truncated", "u1", "1 if the episode was cut short"),
        *(Column(f"steps/info/{name}", "f8", "the environment's own number") for name in problem.info),
    ]
    totals = [
        Column("totals/step", "i8", "steps that each total covers"),
        Column("totals/reward", "f8", "cumulative reward", notes=unit),
        *(Column(f"totals/info/{name}", "f8", "cumulative number of the environment") for name in problem.info),
    ]
    return [
        *(steps if header.keep == "steps" else totals),
        Column("episodes/run", "i4", "run of the episode"),
        Column("episodes/start", "i8", "first step"),
        Column("episodes/length", "i8", "number of steps"),
        Column("episodes/total_reward", "f8", "undiscounted return", notes=unit),
        Column("episodes/terminated", "u1", "1 for a true ending, 0 if cut short"),
        *seen("episodes", "final_", "as the episode ended"),
        Column("runs/length", "i8", "number of steps"),
        Column("runs/total_reward", "f8", "sum of all rewards", notes=unit),
        *seen("runs", "last_", "after the last step"),
        Column("snapshots/step", "i8", "steps taken before the snapshot"),
    ]


def step_bytes(header: Header) -> int:
    """The uncompressed size of one step of one run."""
    return sum(column.cell_bytes for column in columns(attrs.evolve(header, keep="steps")) if column.table == "steps")


def band_height(header: Header, width: int) -> int:
    """How many steps a chunk holds."""
    return max(1, min(_CHUNK_BYTES * (1 + (width > 64)) // width, _BAND_BYTES // header.runs) // step_bytes(header))


def chunk_shape(column: Column, header: Header, width: int) -> tuple[int, ...]:
    """`width` runs share a chunk of steps. Outer axes give way first when a chunk would be too large."""
    row = column.row(header.runs)
    if column.table == "steps":
        wanted, most = (band_height(header, width), width, *column.cell), 4 * _CHUNK_BYTES
    elif column.table == "snapshots" and column.by_run:
        wanted, most = (1, *row), _CHUNK_BYTES // 2
    else:
        rows = {"episodes": min(1 << 16, 2048 * header.runs), "runs": header.runs}.get(column.table, 16)
        wanted, most = (rows, *row), _CHUNK_BYTES // 2
    shape = [max(1, length) for length in wanted]
    for axis in range(2 * (column.table == "steps"), len(shape)):
        shape[axis] = max(1, min(shape[axis], most // (column.dtype.itemsize * math.prod(shape) // shape[axis])))
    return tuple(shape)


def split(space: Space, values: Array, path: str, axes: int = 1) -> dict[str, Array]:
    """Flat values, after `axes` leading axes, as the datasets at and below `path` hold them."""
    lead, parts = values.shape[:axes], {}
    values = values.reshape(*lead, space.size)
    for inner, leaf, place in leaves(space):
        part = values[..., place].reshape(*lead, *leaf.shape).astype(leaf.dtype, copy=False)
        parts[path + inner] = part + leaf.start if isinstance(leaf, Discrete) and leaf.start else part
    return parts


def join(space: Space, parts: Mapping[str, Array], path: str) -> Array:
    """The inverse of `split`."""
    flat = []
    for inner, leaf, _ in leaves(space):
        part = parts[path + inner]
        lead = part.shape[: part.ndim - len(leaf.shape)]
        flat.append(
            (part - leaf.start if isinstance(leaf, Discrete) and leaf.start else part).reshape(*lead, leaf.size)
        )
    joined = flat[0] if len(flat) == 1 else np.concatenate(flat, axis=-1, dtype=space.dtype)
    return joined.reshape((*lead, *flat_shape(space)))
