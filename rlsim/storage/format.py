"""Every dataset of a recording, declared once. The writer creates these, and the reader checks a file against them."""

import math
from collections.abc import Iterator, Mapping
from typing import Any, NamedTuple

import attrs
import numpy as np

from rlsim.contract.spaces import Array, Box, Discrete, Space, leaves
from rlsim.storage.header import Header

FORMAT = "rlsim"
VERSION = 2

# `totals/` has a row whenever each copy's count of steps has at most two significant digits.
SUMMARY_TICKS = np.append(np.arange(1, 10), np.outer(10 ** np.arange(17), np.arange(10, 100)))

_CHUNK_ROW_BYTES = 40 << 20  # one chunk of every dataset of steps of every run, which the engine holds in memory
_CHUNK_BYTES = 2 << 20
LARGEST_CHUNK = 64 << 20  # that a reader will unpack


class Table(NamedTuple):
    """A group of datasets with a common first axis. Outside this package, a dataset goes by its name in its table."""

    name: str
    axes: tuple[str, ...]

    def path(self, name: str) -> str:
        return f"{self.name}/{name}"


STEPS = Table("steps", ("step", "run"))
TOTALS = Table("totals", ("mark", "run"))
SNAPSHOTS = Table("snapshots", ("snapshot", "run"))
EVALUATIONS = Table("evaluations", ("evaluation", "run"))
EPISODES = Table("episodes", ("episode",))
RUNS = Table("runs", ("run",))
DATA = Table("data", ("row",))
_TABLES = {table.name: table for table in (STEPS, TOTALS, SNAPSHOTS, EVALUATIONS, EPISODES, RUNS, DATA)}


def table_of(path: str) -> Table:
    return _TABLES[path.partition("/")[0]]


def is_in_table(path: str) -> bool:
    table, slash, _ = path.partition("/")
    return bool(slash) and table in _TABLES


def summary_rows(header: Header, steps: int) -> int:
    """How many rows `totals/` has after so many steps."""
    return int(SUMMARY_TICKS.searchsorted(steps // header.envs, "right"))


def summary_step(header: Header, row: int) -> int:
    return int(SUMMARY_TICKS[row]) * header.envs


class Counts(NamedTuple):
    """The dataset `committed`."""

    steps: int = 0
    episodes: int = 0
    snapshots: int = 0

    def rows(self, table: Table, header: Header) -> int:
        if table == TOTALS:
            return summary_rows(header, self.steps)
        if table == EVALUATIONS:
            return self.steps // header.evaluate_every if header.evaluate_every else 0
        if table == DATA:
            return header.data_rows
        return header.runs if table == RUNS else int(getattr(self, table.name))


@attrs.frozen
class Dataset:
    """One dataset. `cell` is the shape after the table's own axes."""

    path: str
    dtype: Any = attrs.field(converter=np.dtype)
    description: str = ""
    cell: tuple[int, ...] = ()
    cell_axes: tuple[str, ...] = ()
    notes: Mapping[str, Any] = attrs.field(factory=dict, hash=False)  # further attributes

    @property
    def table(self) -> Table:
        return table_of(self.path)

    @property
    def name(self) -> str:
        return self.path.partition("/")[2]

    @property
    def by_run(self) -> bool:
        """Whether the second axis is the run."""
        return len(self.table.axes) == 2 and self.name != "step"

    @property
    def axes(self) -> tuple[str, ...]:
        own = self.cell_axes or tuple(f"axis{index}_{length}" for index, length in enumerate(self.cell))
        return (*self.table.axes[: 1 + self.by_run], *own)

    @property
    def cell_bytes(self) -> int:
        return int(math.prod(self.cell) * self.dtype.itemsize)

    def row(self, runs: int) -> tuple[int, ...]:
        return (runs, *self.cell) if self.by_run else self.cell


def _space_datasets(path: str, space: Space, description: str, kind: str) -> Iterator[Dataset]:
    for inner, leaf, _ in leaves(space):
        notes: dict[str, Any] = {}
        if isinstance(leaf, Discrete) and leaf.labels:
            notes["labels"] = leaf.labels
        elif isinstance(leaf, Box):
            notes = {"labels": [one.name for one in leaf.dimensions], "units": [one.unit for one in leaf.dimensions]}
        axes = tuple(f"{kind}{inner.replace('/', '.')}_axis{index}" for index in range(len(leaf.shape)))
        yield Dataset(path + inner, leaf.dtype, description, leaf.shape, axes, notes)


def _for_each_copy(dataset: Dataset, header: Header) -> Dataset:
    if header.envs == 1:
        return dataset
    return attrs.evolve(dataset, cell=(header.envs, *dataset.cell), cell_axes=("copy", *dataset.cell_axes))


def datasets(header: Header) -> list[Dataset]:
    """The datasets that follow from the header. Plugins add others: see `plugin_datasets`."""
    problem = header.problem
    unit = {"units": problem.reward_unit} if problem.reward_unit else {}

    def observed(table: str, prefix: str, when: str) -> Iterator[Dataset]:
        path = f"{table}/{prefix}"
        yield from _space_datasets(f"{path}observation", problem.observations, f"observation {when}", "observation")
        if problem.restricted:
            yield Dataset(
                f"{path}allowed", "u1", f"1 for each action allowed {when}", (problem.mask_size,), ("choice",)
            )

    steps = [
        *observed("steps", "", "before acting"),
        *_space_datasets("steps/action", problem.actions, "action as the policy drew it", "action"),
        Dataset("steps/probability", "f8", "chance or density of the action under the policy; NaN if unknown"),
        Dataset("steps/reward", "f8", "reward for the action", notes=unit),
        Dataset("steps/terminated", "u1", "1 if the episode reached a true ending"),
        Dataset("steps/truncated", "u1", "1 if the episode was cut short"),
        *(Dataset(f"steps/info/{name}", "f8", "the environment's own number") for name in problem.info),
    ]
    totals = [
        Dataset("totals/step", "i8", "steps that each total covers"),
        Dataset("totals/reward", "f8", "cumulative reward", notes=unit),
        *(Dataset(f"totals/info/{name}", "f8", "cumulative number of the environment") for name in problem.info),
    ]
    tests: Any = (header.evaluate_episodes,), ("test_episode",)
    evaluations = [
        Dataset("evaluations/step", "i8", "steps taken before the test episodes"),
        Dataset("evaluations/total_reward", "f8", "undiscounted return of each test episode", tests[0], tests[1], unit),
        Dataset("evaluations/length", "i8", "number of steps of each test episode", *tests),
    ]
    return [
        *(steps if header.keep == "steps" else totals),
        Dataset("episodes/run", "i4", "run of the episode"),
        Dataset("episodes/start", "i8", "first step"),
        Dataset("episodes/length", "i8", "number of steps"),
        Dataset("episodes/total_reward", "f8", "undiscounted return", notes=unit),
        Dataset("episodes/terminated", "u1", "1 for a true ending, 0 if cut short"),
        *observed("episodes", "final_", "as the episode ended"),
        Dataset("runs/length", "i8", "number of steps"),
        Dataset("runs/total_reward", "f8", "sum of all rewards", notes=unit),
        *([Dataset("runs/idle", "i8", "rows of steps in which a copy was only reset")] if header.idle_rows else []),
        *(_for_each_copy(one, header) for one in observed("runs", "last_", "after the last step")),
        Dataset("snapshots/step", "i8", "steps taken before the snapshot"),
        *(evaluations if header.evaluate_every else []),
    ]


def plugin_datasets(
    header: Header, reports: Mapping[str, str], snapshot: Mapping[str, Array], data: Mapping[str, Array]
) -> list[Dataset]:
    """The datasets that depend on the plugins. `reports` gives the role that holds each number of an episode."""
    learning = [
        Dataset(EPISODES.path(f"learning/{name}"), "f8", f"the {role}'s number as the episode ended")
        for name, role in reports.items()
    ]
    fields = [
        Dataset(SNAPSHOTS.path(name), values.dtype, f"a field of the {name.partition('/')[0]}", values.shape[1:])
        for name, values in snapshot.items()
    ]
    best = [
        Dataset(
            EVALUATIONS.path(one.name), one.dtype, "the policy's field if the test is its best yet, else 0", one.cell
        )
        for one in fields
        if header.evaluate_every and one.name.startswith("policy/")
    ]
    kept = [
        Dataset(DATA.path(name), one.dtype, "what the environment read", one.shape[1:]) for name, one in data.items()
    ]
    return learning + fields + best + kept


def step_bytes(header: Header) -> int:
    """The uncompressed size of one step of one run."""
    return sum(dataset.cell_bytes for dataset in datasets(attrs.evolve(header, keep="steps")) if dataset.table == STEPS)


def chunk_steps(header: Header, chunk_runs: int) -> int:
    """How many steps a chunk holds."""
    chunk_bytes = 4 * _CHUNK_BYTES if chunk_runs > 64 else _CHUNK_BYTES  # threads meet at the end of each
    run_bytes = min(chunk_bytes // chunk_runs, _CHUNK_ROW_BYTES // header.runs)
    return max(header.envs, header.floor(run_bytes // step_bytes(header)))


def chunk_shape(dataset: Dataset, header: Header, chunk_runs: int) -> tuple[int, ...]:
    """Outer axes give way first when a chunk would be too large, but those of step and run never do."""
    most_bytes = _CHUNK_BYTES // 2
    fixed_axes = 0
    if dataset.table == STEPS:
        wanted: tuple[int, ...] = chunk_steps(header, chunk_runs), chunk_runs, *dataset.cell
        most_bytes = 4 * _CHUNK_BYTES
        fixed_axes = 2
    elif dataset.by_run and (dataset.table == SNAPSHOTS or dataset.name.startswith("policy/")):
        wanted = 1, *dataset.row(header.runs)
    else:
        rows = {EPISODES: min(1 << 16, 2048 * header.runs), RUNS: header.runs}.get(dataset.table, 16)
        rows = min(header.data_rows, 1 << 16) if dataset.table == DATA else rows
        wanted = rows, *dataset.row(header.runs)
    shape = [max(1, length) for length in wanted]
    for axis in range(fixed_axes, len(shape)):
        slice_bytes = dataset.dtype.itemsize * math.prod(shape) // shape[axis]
        shape[axis] = max(1, min(shape[axis], most_bytes // slice_bytes))
    return tuple(shape)
