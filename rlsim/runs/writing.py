"""Plays a simulation into its file, and leaves an ordinary, resumable file however that ends."""

import contextlib
import itertools
from pathlib import Path

from rlsim.contract.errors import InputError, Interrupted, RunError, python_call
from rlsim.engine.failures import PluginError
from rlsim.engine.simulation import Simulation
from rlsim.loading.plugin_errors import blaming
from rlsim.runs.experiment import Experiment
from rlsim.runs.recorder import OnCommit, Recorder
from rlsim.runs.resimulation import resimulation_at
from rlsim.runs.signals import deferring_signals
from rlsim.storage.disk_space import DiskFull
from rlsim.storage.lock import WriteLock
from rlsim.storage.publish import compact
from rlsim.storage.reader import Reader
from rlsim.storage.writer import Writer


def _record_up_to(step: int, path: Path, experiment: Experiment, simulation: Simulation) -> None:
    """Keep the steps that led to an error, which are those that its author needs to see."""
    reader = Reader(path)
    if step > reader.counts.steps and (simulation.can_snapshot or not reader.counts.steps):
        with (
            contextlib.suppress(InputError, RunError),
            resimulation_at(reader, experiment, reader.counts.steps, simulation.runs) as again,
            deferring_signals() as stop,
            Writer(path, experiment.header) as writer,
        ):
            Recorder(again.simulation, writer).record(stop, until=step)


def record(
    lock: WriteLock,
    shown: Path,
    experiment: Experiment,
    simulation: Simulation,
    on_commit: OnCommit | None,
    audited: bool = True,
) -> Path:
    """The file must be closed, and end where the simulation stands. Returns its name, which may have been changed."""

    def name() -> Path:
        return shown if writer.path == lock.path else writer.path

    def resume() -> str:
        return python_call("resume", str(name()), plugins=experiment.plugin_files())

    try:
        with deferring_signals() as stop, Writer(lock.path, experiment.header) as writer:
            writer.write_budget()
            finished = Recorder(simulation, writer, on_commit, audited=audited).record(stop)
    except DiskFull as error:
        raise RunError(f"{error} It keeps {writer.counts.steps:,} steps. Make room, then run: {resume()}") from None
    except PluginError as error:
        if not error.wider:
            _record_up_to(error.step, writer.path, experiment, simulation)
        raise
    if not finished:
        raise Interrupted(f"Stopped after {writer.counts.steps:,} steps. To go on, run: {resume()}")
    compact(lock, writer)
    with blaming("environment", experiment.refs["environment"].name):
        copies = itertools.product(simulation.runs, range(simulation.copies))
        simulation.plugins.environment.vet_ending(simulation.held("environment", *copy) for copy in copies)
    return name()
