import numpy as np
import pytest
from support import assert_same, cli, cli_json
from zoo import Corridor

import rlsim


@pytest.fixture
def parent():
    return rlsim.run("slots", "eg", steps=1000, runs=3, seed=0, out="parent.h5")


@pytest.mark.parametrize("at", [0, 1, 437, 1000])
@pytest.mark.parametrize("keep", ["steps", "summary"])
def test_with_no_change_a_fork_equals_its_parent(at, keep):
    parent = rlsim.run("cartpole", "pg", steps=1000, runs=3, seed=0, keep=keep, snapshot_every=300)
    child = rlsim.fork(parent, at=at, out="child.h5")
    assert_same(parent, child)
    assert rlsim.diff(parent, child).identical


def test_a_fork_of_uneven_runs_equals_its_parent():
    parent = rlsim.run("cartpole", "pg", episodes=20, runs=4, seed=0)
    assert_same(parent, rlsim.fork(parent, at=int(parent.lengths.min()) + 5, out="child.h5"))


def test_a_setting_takes_effect_at_the_step(parent):
    child = rlsim.fork(parent, at=400, epsilon=1, out="child.h5")
    assert np.array_equal(child["reward"][:400], parent["reward"][:400])
    assert np.all(child["probability"][400:] == 1 / 90)
    found = rlsim.diff(parent, child)
    assert (found.difference.step, found.settings["policy.epsilon"]) == (400, (0.1, 1))


def test_a_forced_action_meets_the_same_noise():
    parent = rlsim.run("throw", "ucb", steps=300, runs=2, seed=0)
    child = rlsim.fork(parent, at=200, action="10°", out="child.h5")
    assert child["action"][200].tolist() == [9, 9]
    assert child["probability"][200].tolist() == [1, 1]
    gusts = [one["reward"] / np.sin(2 * np.radians(one["action"] + 1.0)) for one in (parent, child)]
    np.testing.assert_allclose(gusts[0][200:], gusts[1][200:])
    assert rlsim.explain(child, 200).forced
    assert not rlsim.explain(child, 201).forced


def test_a_continuous_action_can_be_forced():
    rlsim.run("rocket", "pilot", steps=50, seed=0, out="a.h5")
    cli("fork a.h5 --at 7 --action [450,2] -o b.h5")
    step = rlsim.open("b.h5").transitions(steps=slice(7, 8))
    assert step.action.tolist() == [[450, 2]]  # recorded as given, and wrapped for the environment
    np.testing.assert_allclose(step.next_observation[0, 4:], [0, 2], atol=1e-6)
    assert cli_json("verify b.h5")["verified"]


def test_a_fork_verifies_resumes_and_forks_without_its_parent(parent):
    longer = rlsim.fork(parent, at=400, epsilon=0.5, action=3, steps=1500, out="longer.h5")
    child = rlsim.fork(parent, at=400, epsilon=0.5, action=3, out="child.h5")
    parent.path.unlink()
    assert_same(rlsim.resume(child, steps=1500), longer)
    assert_same(rlsim.fork(child, at=100, out="same.h5"), longer)  # its later fork still happens
    for at in (0, 100, 400, 900):
        grandchild = rlsim.fork(child, at=at, epsilon=1, spread=0.2, out=f"{at}.h5")
        assert rlsim.verify(grandchild)
        assert np.all(np.delete(grandchild["probability"], 400, axis=0)[max(at, 90) :] == 1 / 90)


def test_a_new_time_limit_applies_from_the_fork():
    child = rlsim.fork(rlsim.run("rocket", "pilot", steps=700, seed=0), at=250, time_limit=100, out="b.h5")
    assert child.episodes()["length"].tolist() == [200, 100, 100, 100, 100, 100]
    assert rlsim.verify(child)


@pytest.mark.parametrize(
    ("pairing", "change", "words"),
    [
        (("throw", "ucb"), {"angle_step": 2}, "actions"),
        (("cartpole", "pg"), {"hidden": [4]}, "shape"),
        (("throw", "ucb"), {"action": 90}, "from 0 to 89"),
        (("throw", "ucb"), {"epsilon": 0.1}, "no setting"),
        (("throw", "ucb"), {"at": 51}, "no step 51"),
        (("throw", "ucb"), {"at": 50, "c": 1}, "`steps=`"),
        (("rocket", "pilot"), {"action": [1, float("nan")]}, "2 numbers"),
        ((Corridor, "random"), {"at": 0, "action": -1}, "not allowed in run"),
    ],
)
def test_an_impossible_fork_is_refused_and_leaves_no_file(pairing, change, words, tmp_path):
    parent = rlsim.run(*pairing, steps=50, runs=20, seed=0, out="a.h5")
    with pytest.raises(rlsim.InputError, match=words):
        rlsim.fork(parent, **{"at": 10, "out": "b.h5", **change})
    assert [path.name for path in tmp_path.iterdir()] == ["a.h5"]


def test_a_file_with_other_chunks_forks_and_resumes(monkeypatch):
    whole = rlsim.run("cartpole", "random", steps=900, runs=3, seed=0)
    with monkeypatch.context() as patched:
        patched.setattr("rlsim.storage.format._CHUNK_BYTES", 5000)
        other = rlsim.run("cartpole", "random", steps=500, runs=3, seed=0)
    assert other.reader.chunks["steps/reward"][0] < 100
    assert_same(rlsim.fork(other, at=333, steps=900, out="fork.h5"), whole)
    assert_same(rlsim.resume(other, steps=900), whole)
