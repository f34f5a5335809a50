"""Plays a simulation into its file, and leaves an ordinary, resumable file however that ends."""

import contextlib
import inspect
from pathlib import Path

from rlsim.contract.errors import InputError, Interrupted, RunError
from rlsim.contract.shell import command_line
from rlsim.contract.spaces import Discrete, is_whole, leaves
from rlsim.engine.experiment import Experiment
from rlsim.engine.faults import Fault
from rlsim.engine.outfit import BANKS
from rlsim.engine.recorder import OnCommit, Recorder, deferring_signals
from rlsim.engine.simulation import Simulation
from rlsim.experiment.blame import blaming
from rlsim.history.rebuild import replay_from
from rlsim.recording.claim import Claim
from rlsim.recording.copy import copy_start
from rlsim.recording.header import Header
from rlsim.recording.reader import Reader
from rlsim.recording.room import NoRoom, free_bytes
from rlsim.recording.writer import Writer


def plugin_options(experiment: Experiment) -> list[str]:
    """The `--plugin FILE` words that a command on this experiment needs."""
    modules = [inspect.getmodule(found.cls) for found in experiment.found.values() if not found.distribution]
    files = dict.fromkeys(getattr(module, "__file__", None) for module in modules)
    return [word for file in files if file for word in ("--plugin", file)]


def require_disk(header: Header, done: int, path: Path) -> None:
    """Refuse a budget that cannot fit. Continuous values and a bandit's rewards hardly compress; the rest does."""
    problem = header.problem
    parts = [leaf for space in (problem.observations, problem.actions) for _, leaf, _ in leaves(space)]
    noisy = sum(4 * leaf.size for leaf in parts if not isinstance(leaf, Discrete) and not is_whole(leaf))
    each = max(0.1, noisy + 8 * (problem.bandit and not problem.binary_rewards))
    size = ((header.budget.steps or header.budget.episodes or 0) - done) * header.runs * each
    if header.keep == "steps" and size > (free := free_bytes(path)):
        raise InputError(
            f"The recording would take about {size / 1e6:,.0f} MB, and the disk has {free / 1e6:,.0f} MB free. "
            "Use fewer steps or runs, another disk, or --keep summary."
        )


def _record_up_to(fault: Fault, path: Path, simulation: Simulation) -> None:
    """Keep the steps that led to a fault, which are those that its author needs to see."""
    reader, experiment = Reader(path), simulation.experiment
    if fault.step > reader.counts.steps and (len(simulation.saveable) == len(BANKS) or not reader.counts.steps):
        with (
            contextlib.suppress(InputError, RunError),
            replay_from(reader, experiment, reader.counts.steps, simulation.runs) as replay,
            deferring_signals() as stop,
            Writer(path, experiment.header) as writer,
        ):
            Recorder(replay.simulation, writer).record(stop, until=fault.step)


def record(held: Claim, shown: Path, simulation: Simulation, on_commit: OnCommit | None) -> Path:
    """The file must be closed, and end where the simulation stands. Returns its name, which may have been changed."""
    experiment = simulation.experiment

    def name() -> Path:
        return shown if writer.path == held.path else writer.path

    def command() -> str:
        return command_line(["rlsim", "resume", name(), *plugin_options(experiment)])

    try:
        with deferring_signals() as stop, Writer(held.path, experiment.header) as writer:
            writer.write_budget()
            finished = Recorder(simulation, writer, on_commit).record(stop)
            wasteful = writer.abandoned > writer.size / 4
    except NoRoom as error:
        raise RunError(f"{error} It keeps {writer.counts.steps:,} steps. Make room, then run: {command()}") from None
    except Fault as fault:
        if not fault.widen:
            _record_up_to(fault, writer.path, simulation)
        raise
    if not finished:
        raise Interrupted(f"Stopped after {writer.counts.steps:,} steps. To go on, run: {command()}")
    if wasteful and writer.path == held.path:  # a slow run leaves behind the raw copies of its part-filled chunks
        with contextlib.suppress(InputError):
            copy_start(Reader(held.path), held.draft)
            held.publish()
    with blaming("environment", experiment.found["environment"].name):
        simulation.cast.environment.vet_ending(simulation.held("environment", run) for run in simulation.runs)
    return name()
