"""The environment's state at each point of a stretch of one run, including the state in which an episode ends."""

from collections.abc import Generator
from typing import Any

from rlsim.runs.recording import Recording
from rlsim.runs.resimulation import resimulation_at


def _states(recording: Recording, run: int, steps: range) -> Generator[Any, int, None]:
    """Each count of the steps that is sent in is answered with the state after those."""
    runs = range(run, run + 1)
    with resimulation_at(recording.reader, recording.experiment, steps.start, runs, last_step=steps[-1] + 1) as again:
        while True:
            count = yield again.simulation.held("environment", run, steps.start)
            again.advance_to(recording.header.floor(steps.start) + count * recording.header.envs)


class States:
    """The steps are all of one episode. Nothing is simulated until a state is asked for."""

    def __init__(self, recording: Recording, run: int, steps: range) -> None:
        self._arguments = recording, run, steps
        self._states: Generator[Any, int, None] | None = None
        self._count = 0

    def after(self, count: int) -> Any:
        """The state after the first `count` of the steps. A later call may change it in place."""
        if self._states is None or count < self._count:
            self._states = _states(*self._arguments)
            next(self._states)
        self._count = count
        return self._states.send(count)
