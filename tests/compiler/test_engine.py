"""The default mode gives what --interpret gives, at any step of a run, and stops plugins that misbehave."""

import dataclasses
import math
import signal
import subprocess
import time
from functools import cached_property
from pathlib import Path

import attrs
import numpy as np
import pytest
from support import RLSIM, datasets

import rlsim
from rlsim import Discrete, Environment, Outcome, Problem
from rlsim.engine.shard import Shard


@attrs.frozen
class Cells(Environment):
    def describe(self):
        return Problem(actions=Discrete(4), observations=Discrete(1), time_limit=7)

    def reset(self, rng):
        return np.zeros(5)

    def restart(self, state, rng):
        return state

    def observe(self, state):
        return 0

    def step(self, state, action, rng):
        state[0] += 1
        return Outcome(state, self.reward(state, action, rng))


def paying(reward):
    return type("Paying", (Cells,), {"reward": staticmethod(reward)})


def play(environment, **options):
    return rlsim.run(environment, "eg", **{"steps": 300, "runs": 3, "seed": 1} | options)


def outcome(environment, **options):
    try:
        recording = play(environment, **options)
    except rlsim.RunError as error:
        return str(error)
    assert rlsim.verify(recording)
    return [recording[name].tolist() for name in recording.names]


def missed_branch(cells, action, rng):
    if action < 3:
        reward = 1.0
    return reward


def late_bug(cells, action, rng):
    return max(0.0, math.sqrt(250 - cells[0]))


def beyond_a_slice(cells, action, rng):
    cells[action + 1 : action + 3][1] = 1.0
    return 0.0


@pytest.mark.parametrize("reward", [missed_branch, late_bug, beyond_a_slice])
def test_a_bug_is_reported_with_its_line(reward, caplog):
    message = outcome(paying(reward))
    assert "test_engine.py, line" in message and message == outcome(paying(reward), interpret=True)
    assert "interpreted" not in caplog.text


def late_overflow(cells, action, rng):
    return int(cells[0]) * (2**56 + action) % 1000


def rare_overflow(cells, action, rng):
    return (action + 1) * 3 ** (50 if rng.random() < 0.01 else 5) % 1000


def caught(cells, action, rng):
    try:
        return 1 / action
    except ZeroDivisionError:
        return -1.0


@pytest.mark.parametrize("reward", [late_overflow, rare_overflow, caught])
@pytest.mark.parametrize(
    "options", [{}, {"runs": 20, "threads": 2, "steps": None, "episodes": 30}], ids=["few", "many"]
)
def test_a_doubted_step_is_played_in_python(reward, options, caplog):
    play(paying(reward), **options)
    assert caplog.text.count("runs interpreted at times") == 1
    assert outcome(paying(reward), **options) == outcome(paying(reward), interpret=True, **options)


def test_a_doubt_after_a_resume_and_a_fork():
    def rewards(interpret):
        first = rlsim.resume(play(paying(late_overflow), steps=100, interpret=interpret), steps=140)
        return rlsim.fork(first, at=110, out=f"{interpret}.h5", epsilon=0.5)["reward"].tolist()

    assert rewards(False) == rewards(True)


def test_every_cause_is_reported_at_once(caplog):
    def reward(cells, action, rng):
        import statistics

        return statistics.mean([1, 2]) + 0 * np.random.rand()

    play(paying(reward), runs=1)
    (message,) = [record.getMessage() for record in caplog.records if record.levelname == "WARNING"]
    assert "top of the file" in message and "Use rng" in message


@dataclasses.dataclass
class Walk:
    steps: int
    seen: np.ndarray


@attrs.frozen
class InADataclass(Cells):
    def reset(self, rng):
        return Walk(0, np.zeros(4))

    def step(self, state, action, rng):
        state.steps += 0.5
        state.seen[action] += 1
        return Outcome(state, state.seen[action] / state.steps)


@attrs.frozen
class InADict(Cells):
    def reset(self, rng):
        return {"steps": 0, "seen": np.zeros(4)}

    def step(self, state, action, rng):
        state["seen"][action] += 1
        after = {**state, "steps": state["steps"] + 0.5}
        return Outcome(after, after["seen"][action] / after["steps"])


@attrs.frozen
class InAGrowingDict(InADict):
    def step(self, state, action, rng):
        state[action] = True
        state["steps"] += 0.5
        state["seen"][action] += 1
        return Outcome(state, state["seen"][action] / state["steps"])


def test_a_dict_or_a_dataclass_as_state(caplog):
    expected = outcome(InADict, interpret=True)
    assert outcome(InADict) == outcome(InADataclass) == expected
    assert "interpreted" not in caplog.text
    assert outcome(InAGrowingDict) == expected


def draws(cells, action, rng):
    order = [0, 1, 2, 3]
    rng.shuffle(order)
    counts = rng.poisson(40.0) + rng.binomial(100, 0.3) + rng.integers(5, size=(2, 2)).sum() + rng.permutation(4)[0]
    picks = rng.choice(3, p=[0.2, 0.3, 0.5]) + rng.choice([1, 5, 7], size=2, replace=False)[1] + order[action]
    return counts + picks + rng.gamma(0.5, 2) + rng.beta(2, 3) + rng.normal(cells, 2.0)[1] + rng.random(3)[2]


def test_numpys_draws_compile(caplog):
    assert outcome(paying(draws)) == outcome(paying(draws), interpret=True)
    assert "interpreted" not in caplog.text


@pytest.mark.parametrize("interpret", [False, True])
@pytest.mark.parametrize("quiet_calls", [0, 500])
def test_runs_that_share_a_counter_are_stopped(interpret, quiet_calls):
    @attrs.frozen
    class Counting(Cells):
        @cached_property
        def calls(self):
            return np.zeros(1)

        def reward(self, cells, action, rng):
            self.calls[0] += 1
            return max(self.calls[0] - quiet_calls, 0)

    with pytest.raises(rlsim.RunError, match=r"depend on one another.*self\.calls"):
        play(Counting, interpret=interpret)


ENDLESS = """
import attrs
from rlsim import Discrete, Environment, Outcome, Problem
from rlsim.engine.shard import Shard

@attrs.frozen
class Endless(Environment):
    def describe(self):
        return Problem(actions=Discrete(2))

    def reset(self, rng):
        return 0

    def observe(self, state):
        return 0

    def step(self, state, action, rng):
        if state == 100:
            print("stuck", flush=True)
        while state == 100:
            action += 0
        return Outcome(state + 1)
"""


@pytest.mark.parametrize(("number", "mode"), [(signal.SIGINT, "--runs=40"), (signal.SIGTERM, "--interpret")])
def test_a_signal_ends_an_endless_loop(number, mode):
    Path("endless.py").write_text(ENDLESS)
    line = [RLSIM, *["run", "endless", "random", "--plugin", "endless.py", "--steps", "200", "-o", "a.h5"], mode]
    with subprocess.Popen(line, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True) as process:
        try:
            assert any("stuck" in said for said in process.stdout)
            time.sleep(0.1)
            process.send_signal(number)
            said = process.communicate(timeout=20)[0]
        finally:
            process.kill()
    assert "endless did not finish step 100" in said and "Traceback" not in said
    assert rlsim.open("a.h5").steps <= 100


@pytest.mark.parametrize("keep", ["steps", "summary"])
@pytest.mark.parametrize("halted", [0, 2])
def test_a_doubt_in_a_shard_that_is_catching_up_loses_nothing(keep, halted, monkeypatch):
    expected = play(paying(rare_overflow), interpret=True, keep=keep)
    unhalted = Shard.play
    blocks = set()

    def halted_at_first(shard, stop, *others):
        is_first = halted in shard.runs and stop not in blocks and stop > shard.step
        if is_first:
            blocks.add(stop)
        unhalted(shard, shard.step + 1 if is_first else stop, *others)

    monkeypatch.setattr(Shard, "play", halted_at_first)
    tables = "episodes", "runs", "steps" if keep == "steps" else "totals"
    found = play(paying(rare_overflow), threads=2, keep=keep)
    np.testing.assert_equal(datasets(found.path, *tables), datasets(expected.path, *tables))
