"""Functions that write a recording."""

import os
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from rlsim.api.asking import requested
from rlsim.api.recording import Recording, Source, open
from rlsim.contract.errors import log
from rlsim.engine.recorder import OnCommit
from rlsim.experiment.request import is_toml
from rlsim.experiment.values import count
from rlsim.history import fork as forking
from rlsim.history import recover as recovering
from rlsim.history import resume as resuming
from rlsim.history.launch import launch, prepare

Count = int | float | str | None


def _counted(value: Count, name: str) -> int | None:
    return None if value is None else count(value, name)


def run(
    environment: Any,
    policy: Any = None,
    *,
    agent: Any = None,
    steps: Count = None,
    episodes: Count = None,
    runs: Count = None,
    seed: int | str | None = None,
    out: str | os.PathLike[str] | None = None,
    force: bool | None = None,
    start_from: "Source | None" = None,
    at: Count = None,
    keep: str | None = None,
    snapshot_every: Count = None,
    threads: Count = None,
    interpret: bool | None = None,
    plugins: Any = (),
    on_commit: OnCommit | None = None,
    settings: Mapping[str, Any] | None = None,
    **more_settings: Any,
) -> Recording:
    """Run an experiment and record it.

    Plugins are names, classes or instances. In place of them, `environment` may be a TOML file, whose values the
    other arguments override. Settings are further keywords, or a dict for keys such as "agent.discount".

    steps, episodes: the budget of each run; by default the environment suggests one.
    runs: how many independent runs (1).
    seed: from 0 to 2**64 - 1; by default one is drawn and recorded.
    out: the file; by default a new one in recordings/. An existing one is only replaced under `force`.
    start_from, at: start from the policy's memory in another recording, at its end or before a step.
    keep: "steps", or "summary" for only totals and episodes.
    snapshot_every: take a snapshot every so many steps, beyond those that are taken anyway.
    threads: by default, one for each core. Neither this nor `interpret` changes the results.
    interpret: run everything as plain Python, for debugging.
    plugins: files, classes or instances that names may refer to.
    on_commit: called with a `Commit` each time that more steps become readable.
    """
    with requested(locals() | {"settings": {**(settings or {}), **more_settings}}) as request:
        if is_toml(environment):
            prepare(request)
    path, experiment = launch(request, on_commit)
    return Recording(path, tuple(experiment.found.values()))


def resume(
    recording: Source,
    *,
    steps: Count = None,
    episodes: Count = None,
    threads: Count = None,
    plugins: Any = (),
    on_commit: OnCommit | None = None,
) -> Recording:
    """Finish a recording's budget, or go on to a new total. The result is that of one uninterrupted run."""
    budget = _counted(steps, "steps"), _counted(episodes, "episodes")
    given = open(recording, plugins=plugins)
    path = resuming.resume(given, given.plugins, *budget, _counted(threads, "threads"), on_commit)
    return Recording(path, given.plugins)


def recover(recording: Source, *, plugins: Any = ()) -> Recording:
    """Make a killed run's file an ordinary one, which other tools can open."""
    history, needed = recovering.recover(recording, plugins)
    if not needed:
        log.info("%s was closed properly, so there is nothing to recover.", history.path)
    return Recording(history.path, history.plugins)


def fork(
    recording: Source,
    *,
    at: int | str,
    out: str | os.PathLike[str],
    action: Any = None,
    steps: Count = None,
    force: bool = False,
    threads: Count = None,
    plugins: Any = (),
    on_commit: OnCommit | None = None,
    settings: Mapping[str, Any] | None = None,
    **more_settings: Any,
) -> Recording:
    """Keep the steps before `at`, then go on under the same noise with changed settings.

    `action` is forced on every run at that step. `steps` is the fork's total; by default it has its parent's budget.
    """
    parent, changes = open(recording, plugins=plugins), {**(settings or {}), **more_settings}
    total, cores = _counted(steps, "steps"), _counted(threads, "threads")
    path = forking.fork(parent, count(at, "at", 0), Path(out), changes, action, total, force, cores, on_commit)
    return Recording(path, parent.plugins)
