"""One cell of a sweep: checking it against its file, and bringing that file to its end wherever it stands."""

import contextlib
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any, Literal, TypeAlias

import attrs
import numpy as np

from rlsim.contract.errors import InputError, Interrupted, RunError
from rlsim.loading.plugin_errors import describe
from rlsim.loading.values import as_typed
from rlsim.runs.continuation import is_unchanged, require_steps_follow, started
from rlsim.runs.memories import saved_memory
from rlsim.runs.planning import inputs_of, plan
from rlsim.runs.recorder import Commit, OnCommit
from rlsim.runs.recording import Recording
from rlsim.runs.request import Request
from rlsim.runs.resume import resume
from rlsim.runs.run import launch
from rlsim.storage.disk_space import require_disk
from rlsim.storage.header import Budget, Header
from rlsim.storage.lock import is_live, require_apart

REPLACE = "Choose another folder with `out=`, or replace such cells with `force=True`."


@attrs.frozen
class Result:
    """A cell was `skipped` if its file was already whole."""

    file: Path
    status: Literal["recorded", "resumed", "skipped", "stale", "failed"]
    error: str | None = None


def _identity(header: Header) -> dict[str, Any]:
    options = "keep", "snapshot_every", "evaluate_every", "evaluate_episodes"
    return header.identity() | {name: getattr(header, name) for name in options}


def _difference(ours: dict[str, Any], theirs: dict[str, Any]) -> str | None:
    key = next((key for key in ours if ours[key] != theirs.get(key)), None)
    return key and f"{key} is {as_typed(theirs.get(key))} there, and {as_typed(ours[key])} here"


@attrs.frozen
class Cell:
    request: Request  # with absolute paths, as another process may run it
    identity: dict[str, Any]
    sources: dict[str, Any]
    budget: Budget
    portable: bool  # another process can load its plugins
    stale: bool = False  # its file's steps do not follow from today's code, and are to be replaced

    @classmethod
    def checked(cls, request: Request) -> "Cell":
        experiment = plan(request)[0]
        require_disk(experiment.header, 0, next(place for place in request.out.parents if place.exists()) / "new")
        require_apart(request.out, inputs_of(request, experiment))
        portable = all(isinstance(given, Path) for given in request.plugins) and all(
            ref.distribution or isinstance(getattr(request, role), str | None) for role, ref in experiment.refs.items()
        )
        return cls(
            request, _identity(experiment.header), experiment.header.sources(), experiment.header.budget, portable
        )

    @property
    def path(self) -> Path:
        return Path(self.request.out)

    def _obstacle(self, recording: Recording) -> str | None:
        was, now = recording.header.budget, self.budget
        if (was.steps or 0) > (now.steps or 0) or (was.episodes or 0) > (now.episodes or 0):
            return f"the budget is {was} there, and {now} here"
        if _difference(self.identity, recorded := _identity(recording.header)):
            with contextlib.suppress(InputError):  # a plugin may have gained a setting since
                recorded = _identity(recording.experiment.updated().header)
        return _difference(self.identity, recorded)

    def _open(self) -> Recording:
        request = self.request
        given = [request.environment, request.policy, request.agent]
        return Recording(self.path, [*request.plugins, *(one for one in given if not isinstance(one, str | None))])

    def _inherits_the_same(self, recording: Recording) -> bool:
        memory = plan(self.request)[1] or {}
        recorded = saved_memory(recording, 0, range(recording.runs))
        return all(np.array_equal(rows, recorded.get(path, ()), equal_nan=True) for path, rows in memory.items())

    def is_unchanged(self) -> bool:
        """Whether its file's steps are known to follow from today's code, without simulating them."""
        recording = self._open()
        with contextlib.suppress(InputError):
            if recording.header.fingerprint:
                with started(recording, threads=1) as again:
                    return is_unchanged(again)
        return False

    def progress(self) -> Literal["new", "begun", "whole"]:
        """A file that is not this cell's start is refused, or under `force` counts as none."""
        try:
            if self.stale or not self.path.exists():
                return "new"
            recording = self._open()
            if obstacle := self._obstacle(recording):
                raise InputError(f"{self.path} holds another experiment: {obstacle}.")
            if recording.header.origin and not self._inherits_the_same(recording):
                raise InputError(f"{self.path} started from another memory than {self.request.start_from} now holds.")
        except InputError as error:
            if self.request.force:
                return "new"
            raise InputError(f"{error} {REPLACE}") from None
        return (
            "whole"
            if recording.header.budget == self.budget and recording.complete and not recording.reader.unclosed
            else "begun"
        )

    def fraction(self) -> float:
        """How much of its budget the file holds."""
        try:
            recording = self._open()
        except InputError:  # not there yet
            return 0.0
        if self._obstacle(recording):
            return 0.0
        return self.budget.spent(recording.steps, recording.episode_count / recording.runs)

    def check(self, threads: int, on_commit: OnCommit) -> Result:
        """Simulate its file again."""
        try:
            require_steps_follow(self._open(), threads)
        except InputError as error:
            return Result(self.path, "stale", str(error))
        return Result(self.path, "skipped")

    def finish(self, threads: int, on_commit: OnCommit) -> Result:
        """Safe to repeat, as Dask does when a worker dies."""
        if self.progress() == "new":
            launch(attrs.evolve(self.request, threads=threads), on_commit)
            return Result(self.path, "recorded")
        resume(
            self._open(), steps=self.budget.steps, episodes=self.budget.episodes, threads=threads, on_commit=on_commit
        )
        return Result(self.path, "resumed")


Task: TypeAlias = Callable[[Cell, int, OnCommit], Result]  # `Cell.check` or `Cell.finish`


def attempt(task: Task, cell: Cell, threads: int, on_commit: OnCommit) -> Result:
    try:
        while is_live(cell.path):  # a writer from an earlier attempt is still closing it
            time.sleep(0.2)
        header = plan(cell.request)[0].header
        if difference := _difference(cell.identity | cell.sources, _identity(header) | header.sources()):
            raise InputError(f"The worker's plugins are not this machine's: {difference}.")
        return task(cell, threads, on_commit)
    except Exception as error:
        return Result(cell.path, "failed", str(error) if isinstance(error, InputError | RunError) else describe(error))


def attempt_elsewhere(task: Task, cell: Cell, threads: int, stop_file: Path) -> Result:
    """What a worker runs. The sweep tells it to stop by removing the file `stop_file`."""

    def go_on(commit: Commit) -> None:
        if not stop_file.exists():
            raise Interrupted("The sweep was stopped.")

    if not stop_file.exists():
        return Result(
            cell.path, "failed", f"The worker cannot see {stop_file.parent}. Use a folder that all workers share."
        )
    try:
        return attempt(task, cell, threads, go_on)
    except Interrupted as error:
        return Result(cell.path, "failed", str(error))
