"""Other measures than final performance, in comparisons, reports and plots."""

import numpy as np
import pytest
from support import cli, cli_json

import rlsim
from rlsim import InputError


def means(*recordings, **choice):
    return [entry.final.mean for entry in rlsim.compare(*recordings, **choice).entries]


@pytest.mark.long
def test_mazes_that_all_return_one_are_ranked_by_length():
    cli("sweep grid dyna-q planning=0,5,50 init=free --episodes 30 --runs 30 --seed 0 -o maze")
    found = cli_json("compare maze")
    assert [entry["name"] for entry in found["entries"]] == ["planning=50", "planning=5", "planning=0"]
    assert (
        found["lower_is_better"] and found["pairs"][1]["apart"] and found["pairs"][1]["chance_of_beating"]["mean"] > 0.5
    )
    assert "length over the last 100 episodes, and lower is better" in cli("compare maze").stdout
    assert means("maze", measure="final") == [1, 1, 1]
    assert means("maze", measure="length", better="higher") == means("maze")[::-1]
    assert [row["mean"] for row in cli_json("plot sweep maze --measure length --log-y")["data"]] == pytest.approx(
        [
            rlsim.open(f"maze/grid-eg-dyna-q_init=free_planning={steps}.h5").episodes()["length"].mean()
            for steps in (0, 5, 50)
        ]
    )
    first = rlsim.report("maze", measure="length").content.decode().split("</tr>")[1]
    assert "planning=50" in first and f"{rlsim.compare('maze').entries[0].final.mean:.0f}" in first


@pytest.mark.parametrize("keep", ["steps", "summary"])
def test_each_measure_is_what_its_name_says(keep):
    full, kept = (
        rlsim.run("rocket", "ppo", steps=3000, time_limit=20, runs=2, seed=0, keep=one) for one in ("steps", keep)
    )
    episodes = full.episodes()
    expected = {
        "reward": full["reward"].mean(),
        "final": episodes["total_reward"][-200:].mean(),
        "whole:return": episodes["total_reward"].mean(),
        "bounced": full["info/bounced"][2700:].mean(),
        "whole:bounced": full["info/bounced"].mean(),
        "entropy": episodes["learning/entropy"][-200:].mean(),
        "whole:learning/entropy": episodes["learning/entropy"].mean(),
    }
    assert {name: means(kept, measure=name)[0] for name in expected} == pytest.approx(expected)
    with pytest.raises(InputError, match="bounced"):
        rlsim.compare(kept, measure="bounce")


def test_longer_is_better_where_the_task_is_to_last():
    both = [rlsim.run("cartpole", policy, steps=100_000, runs=3, seed=0) for policy in ("random", "pg")]
    assert not rlsim.compare(both, measure="length").lower_is_better
    solving = rlsim.compare(both, measure="steps_to_solve")
    assert solving.lower_is_better and solving.entries[1].final.mean == 100_000


def test_a_clear_difference_in_regret_is_in_the_verdict():
    both = [
        rlsim.run(
            "bandit",
            "eg",
            means=[0, 1],
            epsilon=epsilon,
            final_epsilon=0.1,
            decay_steps=500,
            steps=1000,
            runs=30,
            seed=0,
        )
        for epsilon in (1, 0.1)
    ]
    assert any(note.startswith("epsilon=0.1 clearly has the least regret") for note in rlsim.compare(both).notes)
    assert rlsim.compare(both, measure="regret").pairs[0].apart


def test_each_policy_is_drawn_against_its_own_setting():
    cli("sweep bandit eg,ucb,thompson epsilon=0.01,0.1,0.3 c=0.5,2 --steps 50 --runs 3 --seed 0 -o study")
    rows = [(row["label"], row["value"]) for row in cli_json("plot sweep study --measure reward")["data"]]
    assert sorted(rows) == [
        *(("eg (epsilon)", value) for value in ("0.01", "0.1", "0.3")),
        ("thompson", ""),
        *(("ucb (c)", value) for value in ("0.5", "2")),
    ]


@pytest.mark.parametrize(("keep", "envs"), [("steps", 1), ("steps", 3), ("summary", 2)])
def test_a_number_of_each_step_is_summed_over_each_episode(keep, envs):
    played = rlsim.run("grid", "sarsa", map="cliff", episodes=60, runs=2, envs=envs, seed=0, keep=keep)
    summed = rlsim.plot("column", played, name="reward", over="episodes").data
    assert [row["mean"] for row in summed] == pytest.approx(
        [row["mean"] for row in rlsim.plot("learning", played).data]
    )
    falls = rlsim.plot("column", played, name="fell", over="episodes").data
    tables = [played.episodes(run) for run in range(2)]
    assert [row["mean"] for row in falls] == pytest.approx(
        np.mean([-(one["total_reward"] + one["length"])[:60] / 99 for one in tables], axis=0)
    )


def test_sums_over_episodes_carry_across_blocks():
    played = rlsim.run("cartpole", "random", steps=3000, runs=400, seed=0)
    assert len(list(played.blocks(["reward"]))) > 1
    summed, returns = rlsim.plot("column", played, name="reward", over="episodes"), rlsim.plot("learning", played)
    assert [row["mean"] for row in summed.data] == pytest.approx([row["mean"] for row in returns.data])


def test_returns_over_steps_stand_until_the_next_episode_ends():
    played = rlsim.run("cartpole", "random", steps=200, seed=0)
    table = played.episodes()
    ends = table["start"] + table["length"]
    rows = [row for row in rlsim.plot("learning", played, over="steps").data if row["steps"] >= ends[0]]
    assert [row["mean"] for row in rows] == table["total_reward"][
        np.searchsorted(ends, [row["steps"] for row in rows], "right") - 1
    ].tolist()


def test_smoothing_over_fewer_episodes_than_lie_between_points():
    played = rlsim.run("cartpole", "random", episodes=3000, seed=0)
    rows = rlsim.plot("learning", played, smooth=1).data
    returns = played.episodes()["total_reward"]
    assert [row["mean"] for row in rows] == [returns[row["episodes"] - 1] for row in rows]
