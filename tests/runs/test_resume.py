import numpy as np
import pytest
from support import assert_all_deflated, assert_same, cli
from zoo import Corridor

import rlsim

PAIRINGS = [("cartpole", "pg"), ("throw", "ucb"), ("rocket", "pilot"), (Corridor, "random")]


@pytest.mark.parametrize("keep", ["steps", "summary"])
@pytest.mark.parametrize(("environment", "policy"), PAIRINGS)
def test_437_and_on_to_1000_equals_1000(environment, policy, keep):
    whole = rlsim.run(environment, policy, steps=1000, runs=70, seed=1, keep=keep, out="whole.h5")
    part = rlsim.run(environment, policy, steps=437, runs=70, seed=1, keep=keep, out="part.h5")
    resumed = rlsim.resume(part, steps=1000, threads=3)
    assert_same("whole.h5", "part.h5")
    assert rlsim.diff(whole, resumed).identical
    assert rlsim.verify(resumed)


def test_a_closed_file_resumes_in_place_a_step_at_a_time():
    whole = rlsim.run("throw", "ucb", steps=12, seed=1)
    part = rlsim.run("throw", "ucb", steps=1, seed=1)
    inode = part.path.stat().st_ino
    for steps in range(2, 13):
        rlsim.resume(part, steps=steps)
        assert part.path.stat().st_ino == inode
    assert_same(whole, part)
    assert part["reward"].shape == (1, 1)  # an earlier handle keeps its view


@pytest.mark.parametrize("keep", ["steps", "summary"])
@pytest.mark.parametrize(
    ("first", "then"),
    [({"episodes": 13}, {"episodes": 31}), ({"episodes": 13}, {"steps": 2000}), ({"steps": 300}, {"episodes": 40})],
)
def test_runs_of_unequal_length(first, then, keep):
    whole = rlsim.run("cartpole", "pg", runs=5, seed=2, keep=keep, **then)
    resumed = rlsim.resume(rlsim.run("cartpole", "pg", runs=5, seed=2, keep=keep, snapshot_every=90, **first), **then)
    assert_same(whole, resumed)
    assert rlsim.verify(resumed)


def test_a_smaller_total_is_refused_and_a_spent_budget_changes_nothing():
    path = rlsim.run("cartpole", "pg", episodes=20, runs=2, seed=0, out="a.h5").path
    before = path.read_bytes()
    for smaller in ({"steps": 10}, {"episodes": 19}):
        with pytest.raises(rlsim.InputError, match="already has"):
            rlsim.resume(path, **smaller)
    assert "already has its 20 episodes" in cli("resume a.h5").stderr
    assert path.read_bytes() == before


@pytest.mark.parametrize("runs", [1, 3])
def test_an_error_in_on_commit_leaves_an_ordinary_resumable_file(monkeypatch, runs):
    monkeypatch.setattr("rlsim.runs.recorder._COMMIT_ANYWHERE", 0)

    def give_up(commit):
        if commit.steps > 100:
            raise ZeroDivisionError

    with pytest.raises(ZeroDivisionError):
        rlsim.run("cartpole", "pg", episodes=200, runs=runs, seed=0, out="a.h5", on_commit=give_up)
    assert (rlsim.open("a.h5").status, rlsim.open("a.h5").complete) == ("closed", False)
    assert_all_deflated("a.h5")
    assert_same(rlsim.resume("a.h5"), rlsim.run("cartpole", "pg", episodes=200, runs=runs, seed=0))


def test_a_run_that_starts_from_another_stands_alone():
    teacher = rlsim.run("cartpole", "pg", episodes=50, runs=2, seed=0)
    weights = [teacher.memory(300, run).weights for run in (0, 1)]
    pupil = rlsim.run("cartpole", "pg", steps=200, runs=5, start_from=teacher, at=300)
    teacher.path.unlink()
    np.testing.assert_equal([pupil.memory(0, run).weights for run in range(5)], [weights[run % 2] for run in range(5)])
    assert rlsim.verify(rlsim.resume(pupil, steps=400))
