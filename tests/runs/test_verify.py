from pathlib import Path

import h5py
import pytest
from support import cli, cli_json

import rlsim


def tamper(path, name, index, by=1):
    with h5py.File(path, "r+") as file:
        before = file[name][index]
        file[name][index] = before + by
    return before


@pytest.fixture
def path():
    return rlsim.run("cartpole", "pg", steps=3000, runs=70, seed=0, snapshot_every=1000, out="a.h5").path


def test_the_first_difference_is_named_with_both_values(path):
    tamper(path, "steps/reward", (2000, 3))
    tamper(path, "steps/action", (1500, 69))
    before = tamper(path, "steps/observation", (1500, 50, 2))
    found = cli_json("verify a.h5", status=1)["difference"]
    assert found == {"step": 1500, "run": 50, "column": "steps/observation[2]", "ours": before + 1, "theirs": before}


def test_every_dataset_is_compared(path):
    recording, original = rlsim.open(path), path.read_bytes()
    assert rlsim.verify(recording)
    for name, column in recording.reader.datasets.items():
        path.write_bytes(original)
        tamper(path, name, (-1 if name != "runs/length" else 0,) * len(column.axes), -1 if name == "runs/length" else 1)
        verdict = rlsim.verify(path)
        assert not verdict, name
        moves_an_end = name in ("episodes/start", "episodes/length")  # the episode may then be missed altogether
        assert verdict.difference.column.startswith("episodes/" if moves_an_end else name)


def test_a_summary_is_compared_too():
    path = rlsim.run("throw", "ucb", steps=500, runs=2, seed=0, keep="summary").path
    tamper(path, "totals/info/regret", (100, 1))
    assert str(rlsim.verify(path).difference) == "run 1, step 109, totals/info/regret"


COIN = """
import attrs, rlsim
@attrs.frozen
class Coin(rlsim.Environment):
    def describe(self):
        return rlsim.Problem(actions=rlsim.Discrete(2), discount=0)
    def reset(self, rng):
        return 0
    def step(self, state, action, rng):
        return rlsim.Outcome(0, {reward})
"""


def test_a_changed_plugin_is_reported_and_cannot_continue_the_file():
    plugin = Path("coin.py")
    plugin.write_text(COIN.format(reward="rng.random()"))
    rlsim.run("coin", "eg", steps=50, out="a.h5", plugins=plugin, interpret=True)
    plugin.write_text(COIN.format(reward="1.0 * rng.random()"))
    assert "source of the environment coin has changed" in cli("verify a.h5 --plugin coin.py").stdout
    plugin.write_text(COIN.format(reward="2.0 * rng.random()"))
    assert "run 0, step 0, steps/reward" in cli("verify a.h5 --plugin coin.py", status=1).stdout
    before = Path("a.h5").read_bytes()
    with pytest.raises(rlsim.InputError, match="departs from the recording.*has changed"):
        rlsim.resume("a.h5", steps=60, plugins=plugin)
    assert Path("a.h5").read_bytes() == before


def test_diff_shows_settings_and_the_first_step_that_parts():
    first = rlsim.run("slots", "eg", steps=400, runs=2, seed=0, out="a.h5")
    rlsim.run("slots", "eg", steps=400, runs=2, seed=0, epsilon=0.3, out="b.h5")
    found = cli_json("diff a.h5 b.h5", status=1)
    assert found["settings"] == {"policy.epsilon": [0.1, 0.3]}
    assert found["difference"]["step"] == 90  # once every pair has been tried
    shorter = rlsim.diff(first, rlsim.run("slots", "eg", steps=300, runs=70, seed=0, keep="summary"))
    assert (shorter.difference, shorter.identical, shorter.steps) == (None, False, 300)
    assert rlsim.diff(first, rlsim.run("cartpole", "random", steps=5)).difference.step == 0
    cli("diff a.h5 a.h5")
