"""A run depends on its seed and number alone."""

import numpy as np
import pytest
from support import assert_same, cli, datasets
from zoo import Camera, Corridor

import rlsim

PAIRINGS = [("cartpole", "pg"), ("throw", "ucb"), ("slots", "eg"), ("rocket", "pilot"), (Corridor, "random")]


@pytest.mark.parametrize(("environment", "policy"), [*PAIRINGS, (Camera, "random")])
def test_threads_and_the_interpreter_change_nothing(environment, policy, caplog):
    common = {"steps": 260, "runs": 19, "seed": 5}
    rlsim.run(environment, policy, out="one.h5", threads=1, **common)
    rlsim.run(environment, policy, out="five.h5", threads=5, **common)
    assert "interpreted" not in caplog.text
    rlsim.run(environment, policy, out="plain.h5", interpret=True, **common)
    assert_same("one.h5", "five.h5")
    assert_same("one.h5", "plain.h5")


@pytest.mark.parametrize("pairing", ["cartpole pg", "throw ucb"])
def test_the_processor_changes_nothing(pairing):
    rlsim.run(*pairing.split(), steps=5000, runs=40, seed=1, out="native.h5")
    cli(f"run {pairing} --steps 5k --runs 40 --seed 1 -o generic.h5", env={"NUMBA_CPU_NAME": "generic"})
    assert_same("native.h5", "generic.h5")


@pytest.mark.parametrize(("environment", "policy"), PAIRINGS)
def test_a_run_is_the_same_among_any_number_of_runs(environment, policy):
    steps = [
        datasets(rlsim.run(environment, policy, steps=700, runs=runs, seed=2), "steps") for runs in (1, 3, 65, 200)
    ]
    for few, many in zip(steps, steps[1:], strict=False):
        for name, values in few.items():
            assert values.tobytes() == many[name][:, : values.shape[1]].tobytes(), name


def test_no_run_repeats_another_across_seeds():
    seeds = 0, 1, 2**64 - 1
    recordings = [rlsim.run("cartpole", "random", steps=2, runs=3000, seed=seed) for seed in seeds]
    assert [recording.header.seed for recording in recordings] == list(seeds)
    starts = np.concatenate([recording["observation"][0] for recording in recordings])
    assert len(np.unique(starts, axis=0)) == 9000


def test_two_policies_meet_the_same_noise():
    slow, fast = (rlsim.run("cartpole", policy, episodes=30, seed=3) for policy in ("random", "pg"))
    assert not np.array_equal(slow.episodes()["start"], fast.episodes()["start"])
    assert np.array_equal(*(one["observation"][one.episodes()["start"]] for one in (slow, fast)))


def test_a_summary_holds_the_same_episodes_and_exact_totals():
    whole, summary = (
        rlsim.run(Corridor, "random", steps=1234, runs=5, seed=4, keep=keep) for keep in ("steps", "summary")
    )
    kept = datasets(summary, "steps", "totals")
    marks = kept["totals/step"]
    assert marks.tolist() == [count for count in range(1, 1235) if len(str(count).rstrip("0")) <= 2]
    assert set(kept) == {"totals/step", "totals/reward", "totals/info/slip"}
    assert np.array_equal(kept["totals/info/slip"], whole["slip"].cumsum(axis=0)[marks - 1])
    np.testing.assert_equal(summary.episodes(), whole.episodes())
    np.testing.assert_equal(
        summary.column("observation", steps=slice(900, 1100)), whole.column("observation", steps=slice(900, 1100))
    )
