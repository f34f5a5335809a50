"""Goes on from a recorded step, once it is certain that the steps before it follow from today's code.

Compiled code can read nothing but its own constants, so an equal fingerprint and an equal start prove that. Python can
read anything. So in every other case the steps are simulated again, compared, and recorded anew.
"""

import contextlib
from collections.abc import Iterator

from rlsim.contract.errors import InputError, Interrupted, logger
from rlsim.engine.failures import PluginError
from rlsim.engine.simulation import Simulation
from rlsim.runs.differences import ReplayMismatch, require_equal
from rlsim.runs.experiment import Experiment
from rlsim.runs.recorder import Recorder, datasets_for
from rlsim.runs.recording import Recording
from rlsim.runs.resimulation import Resimulation
from rlsim.runs.signals import deferring_signals
from rlsim.storage.copy import copy_start, copying
from rlsim.storage.create import create
from rlsim.storage.file_locks import is_open_elsewhere
from rlsim.storage.format import SNAPSHOTS, STEPS, table_of
from rlsim.storage.header import Header
from rlsim.storage.lock import WriteLock
from rlsim.storage.writer import Writer


@contextlib.contextmanager
def _refusing(recording: Recording) -> Iterator[None]:
    try:
        yield
    except (ReplayMismatch, PluginError) as error:
        raise InputError(
            f"The steps of {recording.path} do not follow from today's code. {error} Undo the change, or run it anew."
        ) from error


@contextlib.contextmanager
def started(recording: Recording, threads: int | None = None) -> Iterator[Resimulation]:
    """One of all runs, that stands before step 0."""
    again = Resimulation(recording.reader, recording.experiment, range(recording.runs), threads, episodes="outcomes")
    with again.simulation:
        with _refusing(recording):
            again.start()
        yield again


def is_unchanged(again: Resimulation) -> bool:
    """Whether one that was just `started` is sure to repeat its recording."""
    recorded = again.reader.header.fingerprint
    if recorded is None or recorded != again.experiment.fingerprint(again.simulation):
        return False
    try:
        require_equal(SNAPSHOTS, again.reader.snapshot(0, again.runs), again.simulation.snapshot(), 0)
    except ReplayMismatch:
        return False
    return True


def require_steps_follow(recording: Recording, threads: int | None = None) -> None:
    with started(recording, threads) as again, _refusing(recording):
        if not is_unchanged(again):
            again.advance_to(recording.steps)
            again.check_runs()


def _record_anew(again: Resimulation, recording: Recording, header: Header, step: int, lock: WriteLock) -> None:
    """Snapshots and an agent's own numbers may change where no step does, so none is copied."""
    logger.info("Checking that the %s recorded steps still follow from the plugins.", f"{step:,}")
    step_chunks = {path: chunk for path, chunk in recording.reader.chunks.items() if table_of(path) == STEPS}
    with copying(recording.path):
        create(lock.draft, header, datasets_for(header, again.simulation), chunks=step_chunks)
        with deferring_signals() as stop, Writer(lock.draft, header) as writer, _refusing(recording):
            recorder = Recorder(again.simulation, writer, advance=again.advance)
            recorder.begin()
            if not recorder.record(stop, until=step, snapshot=False):
                raise Interrupted(f"Stopped while checking {recording.path}, which is unchanged.")
            again.advance_to(step)  # raises if the runs now end sooner
            if step == recording.steps:
                again.check_runs()


@contextlib.contextmanager
def continued(
    recording: Recording, successor: Experiment, step: int, lock: WriteLock, threads: int | None
) -> Iterator[tuple[Experiment, Simulation]]:
    """`successor`, which shares the recording's steps before `step`, and a simulation of it that stands there.

    Those steps are in the lock's draft, unless there is none, and the recording itself can be appended to.
    """
    with started(recording, threads) as again:
        simulation = again.simulation
        unchanged = is_unchanged(again)
        simulation.set_plan(successor := successor.updated())
        successor = successor.with_header(fingerprint=successor.fingerprint(simulation))
        if unchanged:
            again.seek(step, trust_snapshots=True)
            at_its_end = lock.path == recording.path.resolve() and step == recording.steps
            # A reader would find the file changing under it.
            if not at_its_end or recording.reader.unclosed or is_open_elsewhere(lock.path):
                copy_start(recording.reader, lock.draft, successor.header, step, simulation.run_columns())
        else:
            _record_anew(again, recording, successor.header, step, lock)
        simulation.set_plan(successor)  # a fork takes effect, or is refused
        yield successor, simulation
