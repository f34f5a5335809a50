"""Goes on from a recorded step, once it is certain that the steps before it follow from today's code.

Compiled code can read nothing but its own constants, so an equal fingerprint and an equal start prove that. Python can
read anything. So in every other case the steps are simulated again, compared, and recorded anew.
"""

import contextlib
from collections.abc import Iterator

from rlsim.contract.errors import InputError, Interrupted, log
from rlsim.engine.experiment import Experiment
from rlsim.engine.faults import Fault
from rlsim.engine.recorder import Recorder, deferring_signals, plugin_columns
from rlsim.engine.simulation import Simulation
from rlsim.history.compare import Departure, require_equal
from rlsim.history.history import History
from rlsim.history.rebuild import Replay, read_snapshot
from rlsim.recording.claim import Claim
from rlsim.recording.copy import copy_start
from rlsim.recording.create import create
from rlsim.recording.file_locks import is_open_elsewhere
from rlsim.recording.room import NoRoom
from rlsim.recording.writer import Writer


@contextlib.contextmanager
def started(history: History, threads: int | None = None) -> Iterator[Replay]:
    """A replay of all runs that stands before step 0."""
    replay = Replay(history, history.experiment, range(history.runs), threads, episodes="outcomes")
    with replay.simulation:
        with _refusing(history):
            replay.start()
        yield replay


def is_unchanged(replay: Replay) -> bool:
    """Whether a replay that was just `started` is sure to repeat its recording."""
    recorded = replay.reader.header.fingerprint
    if recorded is None or recorded != replay.simulation.fingerprint():
        return False
    try:
        require_equal(read_snapshot(replay.reader, 0, replay.runs), replay.simulation.snapshot(), 0)
    except Departure:
        return False
    return True


@contextlib.contextmanager
def _refusing(history: History) -> Iterator[None]:
    try:
        yield
    except (Departure, Fault) as error:
        raise InputError(
            f"The steps of {history.path} do not follow from today's code. {error} Undo the change, or run it anew."
        ) from error


def require_steps_follow(history: History, threads: int | None = None) -> None:
    with started(history, threads) as replay, _refusing(history):
        if not is_unchanged(replay):
            replay.advance_to(history.steps)
            replay.check_runs()


def _record_anew(replay: Replay, history: History, step: int, held: Claim) -> None:
    """Snapshots and an agent's own numbers may change where no step does, so none is copied."""
    simulation = replay.simulation
    header = simulation.experiment.header
    log.info("Checking that the %s recorded steps still follow from the plugins.", f"{step:,}")
    step_chunks = {path: history.chunks[path] for path in history.below("steps")}
    try:
        create(held.draft, header, plugin_columns(simulation), chunks=step_chunks)
        with deferring_signals() as stop, Writer(held.draft, header) as writer, _refusing(history):
            recorder = Recorder(simulation, writer, advance=replay.advance)
            recorder.commit(final=True)
            if not recorder.record(stop, until=step, snapshot=False):
                raise Interrupted(f"Stopped while checking {history.path}, which is unchanged.")
            replay.advance_to(step)  # raises if the runs now end sooner
            if step == history.steps:
                replay.check_runs()
    except (OSError, NoRoom) as error:
        raise InputError(f"Cannot make a copy of {history.path}, which is unchanged. {error}") from None


@contextlib.contextmanager
def continued(
    history: History, successor: Experiment, step: int, held: Claim, threads: int | None
) -> Iterator[Simulation]:
    """A simulation of `successor`, which shares the recording's steps before `step`, and stands there.

    Those steps are in the claim's draft, unless there is none, and the recording itself can be appended to.
    """
    with started(history, threads) as replay:
        simulation = replay.simulation
        unchanged = is_unchanged(replay)
        simulation.recast(successor.restamped())
        simulation.sign()
        if not unchanged:
            _record_anew(replay, history, step, held)
        else:
            replay.seek(step, trust_snapshots=True)
            appendable = held.path == history.path.resolve() and step == history.steps and not history.unclosed
            if not appendable or is_open_elsewhere(held.path):  # a reader would find the file changing under it
                copy_start(history, held.draft, simulation.experiment.header, step, simulation.runs_table())
        simulation.recast(simulation.experiment)  # a fork takes effect, or is refused
        yield simulation
