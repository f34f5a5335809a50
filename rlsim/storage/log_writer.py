"""Writes steps that rlsim did not play as one run, and works out its episodes and totals."""

import operator
from collections.abc import Iterator, Mapping
from pathlib import Path

import numpy as np

from rlsim.contract.spaces import Array, zeros
from rlsim.storage.backlog import Backlog
from rlsim.storage.columns import run_columns, step_columns
from rlsim.storage.dataset import Call
from rlsim.storage.format import EPISODES, STEPS
from rlsim.storage.header import Header
from rlsim.storage.lock import WriteLock
from rlsim.storage.publish import new_recording
from rlsim.storage.writer import Writer


class LogWriter:
    def __init__(self, header: Header, call: Call = operator.call) -> None:
        self._call = call
        self._header = header
        self._observed = ["observation", *(["allowed"] if header.problem.restricted else [])]
        self.steps = self._idle = 0
        self._total_reward = 0.0
        self._under_way: Array = np.zeros((2, header.envs))  # each copy's length and reward
        self._last = {
            "observation": zeros(header.problem.observations, header.envs),
            "allowed": np.ones((header.envs, header.problem.mask_size), np.uint8),
        }

    def append(self, writer: Writer, steps: Mapping[str, Array]) -> None:
        """Whole ticks. Besides the columns of steps, they have `next_observation`, and with masks `next_allowed`."""
        header = self._header
        played = ~np.isnan(steps["reward"])
        rewards = np.where(played, steps["reward"], 0.0)
        ended = (steps["terminated"] | steps["truncated"]) != 0
        writer.append(STEPS, {name: steps[name][:, None] for name in step_columns(header.problem)}, self._call)
        if ended.any() or not header.problem.endless:
            writer.append(EPISODES, self._episodes(steps, ended, played, rewards))
        self.steps += len(rewards)
        self._idle += len(rewards) - int(np.count_nonzero(played))
        rewards[0] += self._total_reward
        self._total_reward = rewards.cumsum()[-1]  # one by one, as the engine adds
        self._last = {name: steps[f"next_{name}"][-header.envs :] for name in self._observed}

    def _episodes(self, steps: Mapping[str, Array], ended: Array, played: Array, rewards: Array) -> dict[str, Array]:
        """Those that end in some steps."""
        envs = self._header.envs
        copies = np.arange(envs)
        endings = ended.reshape(-1, envs).cumsum(axis=0)
        episode = (endings * envs + copies).ravel() - ended * envs
        lengths, returns = sums = np.array(
            [
                np.bincount(np.append(copies, episode), np.append(before, values), (endings[-1].max() + 1) * envs)
                for before, values in zip(self._under_way, (played, rewards), strict=True)
            ]
        )
        self._under_way = sums[:, endings[-1] * envs + copies]
        last = np.flatnonzero(ended)
        lengths = lengths[episode[last]].astype(np.int64)
        return {
            "run": np.zeros(len(last), np.int32),
            "start": self.steps + last - (lengths - 1) * envs,
            "length": lengths,
            "total_reward": returns[episode[last]],
            "terminated": steps["terminated"][last],
            **{f"final_{name}": steps[f"next_{name}"][last] for name in self._observed},
        }

    def commit(self, writer: Writer, final: bool) -> None:
        last = {f"last_{name}": rows if len(rows) > 1 else rows[0] for name, rows in self._last.items()}
        run = {"length": self.steps, "total_reward": self._total_reward, "idle": self._idle, **last}
        writer.commit(self.steps, {name: np.array([run[name]]) for name in run_columns(self._header)}, final)


def write_log(lock: WriteLock, shown: Path, header: Header, blocks: Iterator[Mapping[str, Array]]) -> None:
    """The file appears once it is whole."""
    with new_recording(lock, shown, header) as writer, Backlog(threads=2) as backlog:
        log = LogWriter(header, backlog.add)
        for steps in blocks:
            log.append(writer, steps)
        backlog.finish()
        log.commit(writer, final=True)
