"""A recording read as columns, episodes and transitions. Steps that the file does not keep are simulated again."""

import functools
import os
from collections.abc import Iterable, Iterator, Mapping
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal, Self, TypeAlias

import attrs
import numpy as np

from rlsim.contract.errors import InputError, unknown
from rlsim.contract.spaces import Array, dataset_name
from rlsim.loading.values import integer, step_or_best, step_range
from rlsim.runs.memories import held_at
from rlsim.runs.picking import pick_episode
from rlsim.runs.streaming import transition_blocks
from rlsim.runs.transitions import Episode, Transitions, link, shaped
from rlsim.storage.columns import join_columns, space_of, step_columns
from rlsim.storage.episodes import episode_blocks
from rlsim.storage.format import EPISODES, EVALUATIONS, RUNS, SNAPSHOTS, STEPS, TOTALS, datasets, step_bytes
from rlsim.storage.reader import Reader

if TYPE_CHECKING:
    from rlsim.analysis.summary import Summary
    from rlsim.runs.experiment import Experiment
    from rlsim.runs.trained import TrainedPolicy

Source: TypeAlias = str | os.PathLike[str]  # which a Recording is too
Runs: TypeAlias = int | range | None  # one, some neighbours, or all
_BLOCK_BYTES = 16 << 20


class Recording:
    """A recording as it was committed when it was opened. It holds no file open, so it needs no closing."""

    def __init__(self, path: Source, plugins: Any = (), thorough: bool = True) -> None:
        self.reader = Reader(path, thorough)
        self.path = self.reader.path
        self.plugins: Any = plugins or getattr(path, "plugins", ())  # files, classes or instances, if not installed
        self.header = self.reader.header
        self.problem = self.header.problem
        self.runs = self.header.runs
        self.envs = self.header.envs
        self.steps = self.reader.counts.steps  # of the longest run
        self.lengths = self.reader.lengths
        self.episode_count = self.reader.counts.episodes  # those finished, over all runs
        self.keeps_steps = self.header.keep == "steps"
        self.names = step_columns(self.problem)

    @property
    def status(self) -> Literal["closed", "live", "killed"]:
        return self.reader.status

    @property
    def spent(self) -> float:
        """The share of its budget."""
        return self.header.budget.spent(self.steps, self.episode_count / self.runs)

    @property
    def condition(self) -> str:
        """Its status, or if it is closed, whether it is "complete" or "stopped"."""
        return status if (status := self.status) != "closed" else "complete" if self.complete else "stopped"

    @property
    def complete(self) -> bool:
        """Whether every run has spent its budget."""
        budget = self.header.budget
        spent = self.spent >= 1
        if spent and budget.episodes and self.envs > 1:  # several episodes may end at once, and hide a run's lack
            return bool(self.episode_counts().min() >= budget.episodes)
        return spent

    @functools.cached_property
    def experiment(self) -> "Experiment":
        """The recording with its plugins, which only simulating needs."""
        from rlsim.loading.discovery import gather
        from rlsim.runs.experiment import Experiment

        return Experiment.recorded(self.reader, gather(self.plugins))

    def summary(self) -> "Summary":
        """What was learned."""
        from rlsim.analysis.summary import summarize

        return summarize(self)

    def read(self, path: str, rows: range | None = None, runs: range | None = None) -> Array:
        """Some or all committed rows of any dataset of the format."""
        dataset = self.reader.dataset(path)
        return self.reader.read(dataset.table, [dataset.name], rows, runs)[dataset.name]

    # Picking

    def pick_runs(self, run: Runs) -> range:
        if run is None or isinstance(run, range):
            return range(self.runs) if run is None else range(self.runs)[run.start : run.stop]
        if not 0 <= (run := integer(run, "run")) < self.runs:
            raise InputError(f"There is no run {run}: {self.path} has runs 0 to {self.runs - 1}.")
        return range(run, run + 1)

    def pick_steps(self, steps: slice | range | None, run: Runs = None) -> range:
        """Those of the steps that a run has, or that any run has."""
        runs = self.pick_runs(run)
        picked = range(int(self.lengths[runs.start : runs.stop].max()))
        if steps is not None:
            picked = picked[step_range(steps)]
        return range(picked.start, max(picked.start, picked.stop))

    # Steps

    def _known(self, names: Iterable[str]) -> list[str]:
        for name in (names := list(names)):
            if name not in self.names:
                raise unknown("column", name, self.names)
        return names

    def blocks(
        self, names: Iterable[str], run: Runs = None, steps: slice | range | None = None
    ) -> Iterator[tuple[range, dict[str, Array]]]:
        """Columns in constant memory: each block's steps, and its arrays of shape (step, run, …).

        Observations and actions are flat and count from 0, as plugins see them.
        """
        names = self._known(names)
        runs = self.pick_runs(run)
        rows = self.pick_steps(steps, run)
        if self.keeps_steps:
            for span in self.reader.spans(STEPS, "reward", rows, _BLOCK_BYTES // (step_bytes(self.header) * len(runs))):
                yield span, self.reader.read_columns(STEPS, names, span, runs)
        elif rows:
            from rlsim.runs.resimulation import resimulated_blocks

            yield from resimulated_blocks(self.reader, self.experiment, names, rows, runs)

    def _no_steps(self, names: Iterable[str], runs: int) -> dict[str, Array]:
        declared = [one for one in datasets(attrs.evolve(self.header, keep="steps")) if one.table == STEPS]
        parts = {one.name: np.zeros((0, runs, *one.cell), one.dtype) for one in declared}
        return join_columns(self.problem, parts, self._known(names))

    def column(self, name: str, run: int | None = None, steps: slice | range | None = None) -> Any:
        """One column, such as "reward" or "info/hit", of shape (step, run, …); for one run, (step, …).

        Values are as the file holds them, so a Group's come as a dict.
        """
        if name not in self.names and (key := dataset_name(name.removeprefix("info/"))) in self.problem.info:
            name = f"info/{key}"
        rows = self.pick_steps(steps, run)
        empty = self._no_steps([name], len(self.pick_runs(run)))[name]
        values = np.empty((len(rows), *empty.shape[1:]), empty.dtype)
        for span, block in self.blocks([name], run, rows):
            values[span.start - rows.start : span.stop - rows.start] = block[name]
        if run is not None:
            values = values[:, 0]
        return shaped(space, values) if (space := space_of(self.problem, name)) else values

    def transitions(self, run: int = 0, steps: slice | range | None = None, flat: bool = False) -> Transitions:
        """One run's (observation, action, reward, next observation) and more. With `flat`, as plugins see them."""
        if not (blocks := list(transition_blocks(self, run, steps))):
            none = {name: values[:, 0] for name, values in self._no_steps(self.names, 1).items()}
            blocks = [link(run, range(0), none, none, {f"final_{name}": values for name, values in none.items()})]
        joined = Transitions.joined(blocks)
        return joined if flat else joined.shaped(self.problem)

    # Episodes and totals

    @property
    def reports(self) -> list[str]:
        """The plugins' own numbers of each episode, as in "learning/entropy"."""
        return self.reader.names(EPISODES, "learning")

    def episode_blocks(self, names: Iterable[str], backward: bool = False) -> Iterator[dict[str, Array]]:
        """`episodes` of all runs, in constant memory."""
        for block in episode_blocks(self.reader, names, backward=backward):
            if "run" in block and not 0 <= block["run"].min() <= block["run"].max() < self.runs:
                raise InputError(f"{self.path} is damaged: it holds an episode of a run that it does not have.")
            yield block

    def episode_counts(self) -> Array:
        """How many each run has finished."""
        counts = (np.bincount(block["run"], minlength=self.runs) for block in self.episode_blocks(["run"]))
        return sum(counts, np.zeros(self.runs, int))

    def episode_spans(self, run: int, finished: Mapping[str, Array] | None = None) -> tuple[Array, Array]:
        """The first step and the length of each episode of a run: those `finished`, and then those under way."""
        table = finished or self.episodes(run, ["start", "length"])
        starts = np.arange(self.envs)
        np.maximum.at(starts, table["start"] % self.envs, table["start"] + table["length"] * self.envs)
        begun = starts[starts < self.lengths[run]]
        if self.header.idle_rows:
            begun[np.isnan([self.column("reward", run, range(at, at + 1))[0] for at in begun])] += self.envs
            begun = begun[begun < self.lengths[run]]
        lengths = -((begun - self.lengths[run]) // self.envs)
        return np.concatenate([table["start"], begun]), np.concatenate([table["length"], lengths])

    def episodes(self, run: Runs = None, names: Iterable[str] | None = None) -> dict[str, Array]:
        """The finished episodes of one run or all, as columns such as "total_reward" and "learning/entropy"."""
        names = list(self.reader.declared(EPISODES) if names is None else names)
        pieces = [self.reader.read(EPISODES, names, range(0))]
        runs = self.pick_runs(run)
        for block in self.episode_blocks([*names, "run"]):
            rows = slice(None) if run is None else (block["run"] >= runs.start) & (block["run"] < runs.stop)
            pieces.append({name: block[name][rows] for name in names})
        return {name: np.concatenate([piece[name] for piece in pieces]) for name in names}

    def episode(self, which: int | str = "last", run: int = 0, flat: bool = False) -> Episode:
        """The transitions of one episode. It is "first", "last", "best", "worst" or a number."""
        number, steps = pick_episode(self, which, run)
        return Episode(**attrs.asdict(self.transitions(run, steps, flat), recurse=False), number=number)

    @property
    def played(self) -> Array:
        """Each run's steps, without its idle rows."""
        return self.lengths - self.reader.read(RUNS, ["idle"])["idle"] if self.header.idle_rows else self.lengths

    @property
    def total_rewards(self) -> Array:
        return self.reader.read(RUNS, ["total_reward"])["total_reward"]

    @functools.cached_property
    def summary_steps(self) -> Array:
        """Those at which a file that keeps no steps has the totals so far."""
        return self.reader.read(TOTALS, ["step"])["step"]

    def total_at(self, name: str, step: int) -> Array:
        """Each run's sum of "reward" or of an "info/…" before one of `summary_steps`."""
        row = int(np.searchsorted(self.summary_steps, step))
        return np.asarray(self.reader.read(TOTALS, [name], range(row, row + 1))[name][0])

    def latest_totals(self, *names: str) -> tuple[int, list[Array]] | None:
        """The step of the last snapshot, and some of the sums that the engine keeps in it, if it has those."""
        fields = [f"engine/{name}" for name in names]
        if not self.reader.counts.snapshots or not all(self.reader.has(SNAPSHOTS.path(name)) for name in fields):
            return None
        index, step = self.reader.snapshot_before(self.steps)
        return step, [rows[0] for rows in self.reader.read(SNAPSHOTS, fields, range(index, index + 1)).values()]

    def evaluations(self) -> dict[str, Array]:
        """The "step" of each, and the "total_reward" and "length" of its test episodes: (evaluation, run, episode)."""
        if not self.header.evaluate_every or self.steps < self.header.evaluate_every:
            raise InputError(f"{self.path} has no test episodes. Record them with `evaluate_every=`.")
        return self.reader.read(EVALUATIONS, ["step", "total_reward", "length"])

    def best_evaluations(self) -> Array:
        """For each run, the number of the first evaluation with its highest mean return."""
        return np.asarray(self.evaluations()["total_reward"].mean(axis=2).argmax(axis=0))

    # Going back

    def state(self, step: int | None = None, run: int = 0) -> Any:
        """The environment's state before a step; by default, after the last."""
        return held_at(self, "environment", step, run)

    def memory(self, step: int | None = None, run: int = 0) -> Any:
        """The policy's memory before a step; by default, after the last."""
        return held_at(self, "policy", step, run)

    def policy(self, run: int = 0, at: int | str | None = None) -> "TrainedPolicy":
        """A function from an observation to the greedy action: at the end, before a step, or at its "best"."""
        from rlsim.runs.trained import TrainedPolicy

        return TrainedPolicy.of(self, self.pick_runs(run).start, step_or_best(at))

    def __getitem__(self, name: str) -> Any:
        return self.column(name)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *error: object) -> None:
        pass

    def __fspath__(self) -> str:
        return str(self.path)

    def __repr__(self) -> str:
        names = " + ".join(plugin.name for plugin in self.header.plugins.values()) or self.header.provenance
        return f"<Recording {self.path}: {names}, {self.runs:,} × {self.steps:,} steps>"

    def _repr_html_(self) -> str:
        from rlsim.render.report import short_form

        return short_form(self)


def open(path: Source, *, plugins: Any = ()) -> Recording:
    """Open a recording, which may be live or killed.

    `plugins` are the files, classes or instances of any that are not installed. Only simulating needs them.
    """
    return Recording(path, plugins)


def open_all(sources: Iterable[Any], plugins: Any) -> list[Recording]:
    """A source is a recording, a file, a folder of them, or a list of those."""
    recordings = []
    for source in sources:
        if isinstance(source, list | tuple):
            recordings += open_all(source, plugins)
        elif not Path(source).is_dir():
            recordings.append(Recording(source, plugins, thorough=False))
        elif files := sorted(Path(source).glob("*.h5")):
            recordings += open_all(files, plugins)
        else:
            raise InputError(f"{source} holds no recordings (*.h5). Name a file, or a folder that does.")
    if not recordings:
        raise InputError("Name at least one recording.")
    return recordings
