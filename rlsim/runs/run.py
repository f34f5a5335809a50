"""Starts a new experiment."""

import os
import secrets
import time
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from rlsim.engine.failures import PluginError
from rlsim.engine.simulation import Simulation
from rlsim.engine.sizing import runs_per_shard
from rlsim.loading.values import Count
from rlsim.runs.experiment import Experiment
from rlsim.runs.planning import inputs_of, plan
from rlsim.runs.recorder import OnCommit, Recorder, datasets_for
from rlsim.runs.recording import Recording, Source
from rlsim.runs.request import Request, is_toml, requested
from rlsim.runs.writing import record
from rlsim.storage.disk_space import require_disk
from rlsim.storage.format import chunk_steps
from rlsim.storage.lock import write_lock
from rlsim.storage.publish import new_recording


def run(
    environment: Any,
    policy: Any = None,
    *,
    agent: Any = None,
    steps: Count = None,
    episodes: Count = None,
    runs: Count = None,
    envs: Count = None,
    seed: int | str | None = None,
    out: str | os.PathLike[str] | None = None,
    force: bool | None = None,
    start_from: Source | None = None,
    at: Count = None,
    keep: str | None = None,
    snapshot_every: Count = None,
    evaluate_every: Count = None,
    evaluate_episodes: Count = None,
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
    envs: how many copies of the environment share each run's policy (1). `steps` counts the steps of all.
    seed: from 0 to 2**64 - 1; by default one is drawn and recorded.
    out: the file; by default a new one in recordings/. An existing one is only replaced under `force`.
    start_from, at: start from the policy's memory in another recording, at its end, before a step, or "best".
    keep: "steps", or "summary" for only totals and episodes.
    snapshot_every: take a snapshot every so many steps, beyond those that are taken anyway.
    evaluate_every, evaluate_episodes: every so many steps, play so many greedy test episodes (10).
    threads: by default, one for each core. Neither this nor `interpret` changes the results.
    interpret: run everything as plain Python, for debugging.
    plugins: files, classes or instances that names may refer to.
    on_commit: called with a `Commit` each time that more steps become readable.
    """
    with requested(locals() | {"settings": {**(settings or {}), **more_settings}}) as request:
        if is_toml(environment):
            plan(request)
    return launch(request, on_commit)


def _new_path(experiment: Experiment) -> Path:
    names = "-".join(experiment.refs[role].name for role in ("environment", "policy"))
    return Path("recordings", f"{names}-{time.strftime('%Y%m%d-%H%M%S')}-{secrets.token_hex(3)}.h5")


def launch(request: Request, on_commit: OnCommit | None = None, audited: bool = True) -> Recording:
    experiment, memory = plan(request)
    path = _new_path(experiment) if request.out is None else Path(request.out)
    shard_runs = runs_per_shard(request.runs, request.threads, request.envs)
    block_steps = chunk_steps(experiment.header, shard_runs) if request.keep == "steps" else 0
    types: dict[str, Any] = {}
    with write_lock(path, request.force, inputs_of(request, experiment)) as lock:
        require_disk(experiment.header, 0, lock.path)
        while True:
            try:
                with Simulation(
                    experiment, range(request.runs), shard_runs, block_steps, request.threads, types
                ) as simulation:
                    simulation.start(memory)
                    experiment = experiment.with_header(fingerprint=experiment.fingerprint(simulation))
                    datasets = datasets_for(experiment.header, simulation)
                    with new_recording(lock, path, experiment.header, datasets, shard_runs) as writer:
                        Recorder(simulation, writer).begin()
                    path = record(lock, path, experiment, simulation, on_commit, audited)
                break
            except PluginError as error:  # an int in the starting state turned into a float: start again with room
                if not error.wider:
                    raise
                types = types | error.wider
    return Recording(path, tuple(experiment.refs.values()))
