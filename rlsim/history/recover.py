"""Makes a killed run's file an ordinary one, which every HDF5 tool opens."""

import contextlib
from typing import Any

from rlsim.contract.errors import InputError, RunError
from rlsim.engine.recorder import Recorder
from rlsim.history.continuation import is_unchanged, started
from rlsim.history.history import History, history_of
from rlsim.recording import checkpoint
from rlsim.recording.claim import claim
from rlsim.recording.copy import copy_start
from rlsim.recording.writer import Writer


def recover(given: Any, plugins: Any) -> tuple[History, bool]:
    """Also says whether there was anything to do."""
    with claim(history_of(given, plugins).path, replace=True) as held:
        history = history_of(given, plugins)
        if history.unclosed:
            copy_start(history, held.draft)
            # The final snapshot takes the plugins. The file is whole without it, as snapshots are only a cache.
            with contextlib.suppress(InputError, RunError), started(history) as replay:
                if is_unchanged(replay):
                    replay.seek(history.steps, trust_snapshots=True)
                    with Writer(held.draft, history.header) as writer:
                        Recorder(replay.simulation, writer).snapshot()
                        writer.commit(history.steps, replay.simulation.runs_table(), final=True)
            held.publish()
            checkpoint.discard(held.path)
    return history, history.unclosed
