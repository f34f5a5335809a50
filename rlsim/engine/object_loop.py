"""The loop for an environment whose state is a Python object, such as one of Gymnasium's."""

from functools import cached_property
from typing import Any

import attrs

from rlsim.contract.rng import ENVIRONMENT, Rng
from rlsim.contract.rows import store
from rlsim.engine.buffers import LANE, STREAM
from rlsim.engine.loop import BatchLoop


@attrs.frozen(kw_only=True, eq=False)
class ObjectLoop(BatchLoop):
    """Its steps always run in Python, where a call or an index of an array costs as much as a whole compiled tick."""

    @cached_property
    def addresses(self) -> list[tuple[int, int, int, int]]:
        """Each lane, the row of its state, its key, and the number that tick 0 has in its run."""
        keys = self.lanes.key.tolist()
        return [(lane, self.state_row(lane), key, self.in_run(lane, 0)) for lane, key in enumerate(keys)]

    @cached_property
    def views(self) -> tuple[Any, ...]:
        """A memoryview is quicker to index than an array, and gives Python's own numbers."""
        lanes = self.lanes
        steps = self.steps
        arrays = self.cursor, lanes.playing, lanes.applied_action, steps.reward, steps.terminated, steps.truncated
        return tuple(array.data if array.ndim == 1 else array for array in arrays)

    def step_environments(self, tick: int) -> None:
        cursor, playing, actions, rewards, terminated, truncated = self.views
        environment = self.environment
        states = self.states
        infos = self.lanes.info
        observations = self.steps.next_observation
        step = tick * self.copies
        cursor[STREAM] = ENVIRONMENT
        for lane, row, key, first in self.addresses:
            if not playing[lane]:
                continue
            cursor[LANE] = lane
            outcome = environment.step(states[row], actions[lane], Rng(key, first + step, ENVIRONMENT))
            states[row] = outcome.state
            if type(outcome.info) is not tuple or outcome.info or infos.size:
                store(infos, lane, outcome.info, "info")
            if type(outcome.reward) is float:
                rewards[lane] = outcome.reward
            else:
                store(self.steps.reward, lane, outcome.reward, "reward")
            terminated[lane] = bool(outcome.terminated)
            truncated[lane] = bool(outcome.truncated)
            store(observations, lane, environment.observe(outcome.state), "observation")
        if self.restricted:
            self.ask_all_allowed()
