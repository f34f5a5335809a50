"""A recording read as columns, episodes and transitions. Steps that the file does not keep are simulated again."""

import copy
import functools
import os
from collections.abc import Iterable, Iterator
from typing import TYPE_CHECKING, Any

import attrs
import numpy as np

from rlsim.contract.errors import InputError, unknown
from rlsim.contract.problem import Problem
from rlsim.contract.spaces import Array, Space, dataset_name, leaves
from rlsim.experiment.values import integer, step_range
from rlsim.history.episodes import EpisodeCursor, episode_blocks
from rlsim.history.transitions import Episode, Transitions, link, shaped
from rlsim.recording.format import columns, join, step_bytes
from rlsim.recording.reader import Reader

if TYPE_CHECKING:
    from rlsim.engine.experiment import Experiment

_BLOCK_BYTES = 16 << 20


class History(Reader):
    """`plugins` are the files, classes or instances of any plugins that are not installed."""

    def __init__(self, path: str | os.PathLike[str], plugins: Any = ()) -> None:
        super().__init__(path)
        self.plugins = plugins

    @property
    def problem(self) -> Problem:
        return self.header.problem

    @property
    def runs(self) -> int:
        return self.header.runs

    @property
    def steps(self) -> int:
        """The length of the longest run."""
        return self.counts.steps

    @property
    def complete(self) -> bool:
        """Whether every run has spent its budget."""
        budget = self.header.budget
        return (
            self.counts.episodes == budget.episodes * self.runs
            if budget.episodes
            else self.steps >= (budget.steps or 0)
        )

    @functools.cached_property
    def experiment(self) -> "Experiment":
        """The recording with its plugins, which only simulating needs."""
        from rlsim.engine.experiment import Experiment
        from rlsim.experiment.discovery import gather

        return Experiment.recorded(self.header, gather(self.plugins), str(self.path))

    @property
    def names(self) -> list[str]:
        """The columns that each step has."""
        allowed, info = ["allowed"] * self.problem.restricted, [f"info/{name}" for name in self.problem.info]
        return ["observation", *allowed, "action", "probability", "reward", "terminated", "truncated", *info]

    def pick_runs(self, run: int | None) -> range:
        """One run, or all."""
        run = None if run is None else integer(run, "run")
        if run is not None and not 0 <= run < self.runs:
            raise InputError(f"There is no run {run}: {self.path} has runs 0 to {self.runs - 1}.")
        return range(self.runs) if run is None else range(run, run + 1)

    def pick_steps(self, steps: slice | range | None, run: int | None = None) -> range:
        """Those of the steps that a run has, or that any run has."""
        runs = self.pick_runs(run)
        picked = range(int(self.lengths[runs.start : runs.stop].max()))
        picked = picked if steps is None else picked[step_range(steps)]
        return range(picked.start, max(picked.start, picked.stop))

    def _space(self, name: str) -> Space | None:
        return {"observation": self.problem.observations, "action": self.problem.actions}.get(name)

    def _paths(self, name: str) -> list[str]:
        if name not in self.names:
            raise unknown("column", name, self.names)
        space = self._space(name)
        return [f"steps/{name}{inner}" for inner, _, _ in leaves(space)] if space else [f"steps/{name}"]

    def _named(self, names: Iterable[str], datasets: dict[str, Array]) -> dict[str, Array]:
        return {
            name: join(space, datasets, f"steps/{name}") if (space := self._space(name)) else datasets[f"steps/{name}"]
            for name in names
        }

    def blocks(
        self, names: Iterable[str], run: int | None = None, steps: slice | range | None = None
    ) -> Iterator[tuple[range, dict[str, Array]]]:
        """Columns in constant memory: each block's steps, and its arrays of shape (step, run, …).

        Observations and actions are flat and count from 0, as plugins see them.
        """
        names, runs, rows = list(names), self.pick_runs(run), self.pick_steps(steps, run)
        paths = [path for name in names for path in self._paths(name)]
        if self.header.keep == "summary":
            from rlsim.history.rebuild import regenerated

            for span, datasets in regenerated(self, self.experiment, rows, runs) if rows else ():
                yield span, self._named(names, datasets)
            return
        for span in self.spans("steps/reward", rows, _BLOCK_BYTES // (step_bytes(self.header) * len(runs))):
            yield span, self._named(names, self.read_many(paths, span, runs))

    def _no_steps(self, names: Iterable[str], runs: int) -> dict[str, Array]:
        declared = columns(attrs.evolve(self.header, keep="steps"))
        return self._named(names, {one.path: np.zeros((0, runs, *one.cell), one.dtype) for one in declared})

    def column(self, name: str, run: int | None = None, steps: slice | range | None = None) -> Any:
        """One column, such as "reward" or "info/hit", of shape (step, run, …); for one run, (step, …).

        Values are as the file holds them, so a Group's come as a dict.
        """
        if name not in self.names and (key := dataset_name(name.removeprefix("info/"))) in self.problem.info:
            name = f"info/{key}"
        rows, at = self.pick_steps(steps, run), 0
        self._paths(name)
        empty = self._no_steps([name], len(self.pick_runs(run)))[name]
        values = np.empty((len(rows), *empty.shape[1:]), empty.dtype)
        for span, block in self.blocks([name], run, rows):
            values[at : (at := at + len(span))] = block[name]
        values = values if run is None else values[:, 0]
        return shaped(space, values, 1 + (run is None)) if (space := self._space(name)) else values

    def episodes(self, run: int | None = None, names: Iterable[str] | None = None) -> dict[str, Array]:
        """The finished episodes of one run or all, as columns such as "total_reward" and "learning/entropy"."""
        paths = self.below("episodes") if names is None else [f"episodes/{name}" for name in names]
        pieces = [self.read_many(paths, range(0))]
        run = None if run is None else self.pick_runs(run).start
        for block in episode_blocks(self, [*paths, "episodes/run"]):
            pieces.append(
                {path: block[path] if run is None else block[path][block["episodes/run"] == run] for path in paths}
            )
        return {path.removeprefix("episodes/"): np.concatenate([piece[path] for piece in pieces]) for path in paths}

    def locate(self, which: int | str = "last", run: int = 0) -> tuple[int, range]:
        """The number and steps of an episode: "first", "last", "best", "worst", or a number.

        "last" is the last finished one, if there is any. The unfinished one follows it, and has a number too.
        """
        run = self.pick_runs(run).start
        if not isinstance(which, str) or which.removeprefix("-")[:1].isdecimal():
            which = integer(which, "episode")
        table = self.episodes(run, ["length", "total_reward"] if which in ("best", "worst") else ["length"])
        ends, length = np.cumsum(table["length"]), int(self.lengths[run])
        finished = len(ends)
        count = finished + (length > (ends[-1] if finished else 0))
        if which in ("best", "worst") and finished:
            which = int(table["total_reward"].argmax() if which == "best" else table["total_reward"].argmin())
        named = {"first": 0, "last": max(finished - 1, 0), "best": 0, "worst": 0}
        number = named.get(which, -1) if isinstance(which, str) else which + finished * (which < 0)
        if not 0 <= number < count:
            choices = (
                f"a number from 0 to {count - 1}, or first, last, best or worst" if count else "a run that has steps"
            )
            raise InputError(f"Run {run} has no episode {which}. Choose {choices}.")
        return number, range(int(ends[number - 1]) if number else 0, int(ends[number]) if number < finished else length)

    def select(
        self, run: int, episode: int | str | None, steps: slice | range | None, latest: int
    ) -> tuple[int | None, range]:
        """The episode's number and the steps that `--episode` or `--steps` pick, of which there is at least one.

        With neither, it is the last episode; where none has ended, it is the `latest` steps.
        """
        if episode is not None and steps is not None:
            raise InputError("Give --episode or --steps, not both.")
        if episode is not None or (steps is None and self.counts.episodes):
            return self.locate("last" if episode is None else episode, run)
        if rows := self.pick_steps(slice(-latest, None) if steps is None else steps, run):
            return None, rows
        raise InputError(
            f"There are no such steps: run {run} has {len(self.pick_steps(None, run)):,}, numbered from 0."
        )

    def episode(self, which: int | str = "last", run: int = 0, flat: bool = False) -> Episode:
        """The transitions of one episode. See `locate`."""
        number, steps = self.locate(which, run)
        return Episode(**attrs.asdict(self.transitions(run, steps, flat), recurse=False), number=number)

    def transition_blocks(self, run: int = 0, steps: slice | range | None = None) -> Iterator[Transitions]:
        """`transitions(flat=True)` in constant memory."""
        rows, run = self.pick_steps(steps, run), self.pick_runs(run).start
        seen = ["observation", *["allowed"] * self.problem.restricted]

        def flattened(rows: dict[str, Array], prefix: str) -> dict[str, Array]:
            allowed = {"allowed": rows[f"{prefix}allowed"]} if self.problem.restricted else {}
            return {"observation": join(self.problem.observations, rows, f"{prefix}observation"), **allowed}

        final_paths = [path for name in seen for path in self.below(f"episodes/final_{name}")]
        cursor = EpisodeCursor(self, rows.start, self.pick_runs(run), final_paths)
        after = flattened(self.read_many(self.below("runs"), self.pick_runs(run)), "runs/last_")
        held: tuple[range, dict[str, Array]] | None = None
        # One step more is read, for the last next observation.
        for span, wide in self.blocks(self.names, run, range(rows.start, rows.stop + 1)) if rows else ():
            block = {name: values[:, 0] for name, values in wide.items()}
            if held:
                yield link(run, *held, block, flattened(cursor.until(held[0].stop), "episodes/final_"))
            kept = range(span.start, min(span.stop, rows.stop))
            held = (kept, {name: values[: len(kept)] for name, values in block.items()}) if kept else None
            after = {name: block[name][-1:] for name in seen} if span.stop > rows.stop else after
        if held:
            yield link(run, *held, after, flattened(cursor.until(held[0].stop), "episodes/final_"))

    def transitions(self, run: int = 0, steps: slice | range | None = None, flat: bool = False) -> Transitions:
        """One run's (observation, action, reward, next observation) and more. With `flat`, as plugins see them."""
        blocks = list(self.transition_blocks(run, steps))
        if not blocks:
            none = {name: values[:, 0] for name, values in self._no_steps(self.names, 1).items()}
            blocks = [link(run, range(0), none, none, none)]
        joined = Transitions.joined(blocks)
        return joined if flat else joined.shaped(self.problem)

    def _held(self, role: str, step: int | None, run: int) -> Any:
        from rlsim.history.rebuild import replay_from

        length = len(self.pick_steps(None, run))
        step, run = length if step is None else integer(step, "step"), self.pick_runs(run).start
        if not 0 <= step <= length:
            raise InputError(f"There is no step {step}: run {run} has {length:,} steps, numbered from 0.")
        with replay_from(self, self.experiment, step, self.pick_runs(run)) as replay:
            held = replay.simulation.held(role, run)
            return copy.deepcopy(held) if role in replay.simulation.saveable else held

    def state(self, step: int | None = None, run: int = 0) -> Any:
        """The environment's state before a step; by default, after the last."""
        return self._held("environment", step, run)

    def memory(self, step: int | None = None, run: int = 0) -> Any:
        """The policy's memory before a step; by default, after the last."""
        return self._held("policy", step, run)


def history_of(given: "History | str | os.PathLike[str]", plugins: Any = ()) -> History:
    """The file as it stands now, with the plugins that were given here or earlier."""
    return History(given.path, plugins or given.plugins) if isinstance(given, History) else History(given, plugins)
