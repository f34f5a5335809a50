"""Several copies of the environment for one learner."""

from pathlib import Path
from typing import NamedTuple

import attrs
import minari
import numpy as np
import pandas as pd
import pytest
import xarray
from rlsim_plugins.environments.cartpole import CartPole, Pole
from support import cli, datasets
from zoo import Corridor

import rlsim
from rlsim import Agent, InputError


def poles(**options):
    usual = {"envs": 3, "runs": 2, "steps": 1000, "seed": 5, "time_limit": 25, "out": "a.h5"}
    return rlsim.run("cartpole", "pg", **usual | options)


def same(first, second):
    ours, theirs = (datasets(one.path, "steps", "episodes", "runs") for one in (first, second))
    np.testing.assert_equal(ours, theirs)
    np.testing.assert_equal(first.memory(), second.memory())


def test_each_copy_follows_its_own_trajectory():
    recording = poles()
    assert recording.steps == 1002
    steps = recording.transitions(1)
    for index in range(len(steps)):
        after = CartPole().step(Pole(*steps.observation[index].tolist()), steps.action[index], None).state
        np.testing.assert_allclose(steps.next_observation[index], after, atol=1e-5)
    table = recording.episodes(1)
    for number in 0, 7, len(table["run"]) - 1:
        episode = recording.episode(number, 1)
        assert episode.steps == range(table["start"][number], 1002, 3)[: table["length"][number]]
        np.testing.assert_array_equal(episode.observation[1:], episode.next_observation[:-1])
        assert np.flatnonzero(episode.terminated | episode.truncated).tolist() == [len(episode) - 1]
    assert table["length"].max() == 25 and len({*steps.observation[:3, 0]}) == 3
    np.testing.assert_array_equal(
        recording.transitions(1, slice(100, 203)).next_observation, steps.next_observation[100:203]
    )
    np.testing.assert_allclose(recording.state(101, 1), steps.observation[101], atol=1e-6)
    with xarray.open_dataset("a.h5", group="runs", engine="h5netcdf") as runs:
        assert runs.last_observation.dims[:2] == ("run", "copy")


@pytest.mark.long
@pytest.mark.parametrize(
    ("environment", "policy", "agent"),
    [
        ("throw", "ucb", None),
        (Corridor, "eg", "sarsa"),
        (Corridor, "eg", "q-learning"),
        ("cartpole", "pg", "reinforce"),
        ("cartpole", "pg", "ppo"),
    ],
)
def test_values_depend_on_neither_threads_runs_mode_nor_stops(environment, policy, agent):
    def run(out, **options):
        return rlsim.run(
            environment, policy, agent=agent, out=out, **{"envs": 4, "runs": 3, "steps": 700, "seed": 2} | options
        )

    whole = run("a.h5")
    assert rlsim.verify(whole)
    same(whole, run("b.h5", threads=1, interpret=True))
    same(whole, rlsim.resume(run("c.h5", steps=301), steps=700))
    same(whole, rlsim.fork(whole, at=402, out="d.h5"))
    np.testing.assert_array_equal(run("e.h5", runs=1)["action"][:, 0], whole["action"][:, 0])
    summary = run("f.h5", keep="summary")
    assert rlsim.verify(summary)
    np.testing.assert_array_equal(summary.column("reward", 1, slice(5, 650)), whole["reward"][5:650, 1])
    assert [one.final.mean for one in rlsim.compare(whole, summary).entries] == pytest.approx(
        [rlsim.compare(whole).entries[0].final.mean] * 2
    )


def test_all_copies_act_from_one_memory_on_one_bandit():
    recording = rlsim.run("bandit", "ucb", envs=8, steps=4000, seed=0)
    np.testing.assert_equal(recording.memory(83), recording.memory(80))
    assert recording.memory(88).visits.sum() == 88
    assert rlsim.explain(recording, 83).action == recording["action"][83, 0]
    regrets = pd.DataFrame({"action": recording["action"][:, 0], "regret": recording["info/regret"][:, 0]})
    assert regrets.groupby("action").regret.nunique().max() == 1


def test_a_fork_forces_one_step_but_changes_settings_between_ticks():
    recording = poles()
    forced = rlsim.fork(recording, at=100, action=1 - int(recording["action"][100, 0]), out="b.h5")
    assert rlsim.diff(recording, forced).difference.step == 100 and rlsim.verify(forced)
    assert [rlsim.explain(forced, step).forced for step in (99, 100, 101)] == [False, True, False]
    with pytest.raises(InputError, match="Fork at 102 or 99"):
        rlsim.fork(recording, at=100, gravity=20, out="c.h5")
    assert rlsim.diff(recording, rlsim.fork(recording, at=99, gravity=20, out="c.h5")).difference.step == 102


def test_a_budget_of_episodes_ends_each_run_with_the_tick_that_spends_it():
    recording = poles(steps=None, episodes=20, runs=6, time_limit=10)
    assert recording.complete and rlsim.verify(recording)
    assert set(recording.episode_counts()) <= {20, 21, 22}
    same(rlsim.resume(recording, episodes=50), poles(steps=None, episodes=50, runs=6, time_limit=10, out="b.h5"))


class Tally(NamedTuple):
    own: int = 0
    everyone: int = 0


@attrs.frozen
class Counting(Agent):
    reports = Tally._fields

    def start(self, rng):
        return Tally()

    def learn(self, notes, memory, step, rng):
        return Tally(notes.own + 1, notes.everyone + 1), memory


def test_an_agent_must_say_what_it_keeps_apart():
    def run(**declared):
        return rlsim.run(
            "cartpole", "random", agent=type("Mine", (Counting,), declared), envs=3, runs=2, steps=300, time_limit=5
        )

    with pytest.raises(InputError, match="mix up.*per_env"):
        run()
    with pytest.raises(InputError, match="'trace' in per_env"):
        run(per_env=("trace",))
    table = run(per_env=("own",)).episodes(1)
    assert table["learning/own"][:6].tolist() == [5, 5, 5, 10, 10, 10]
    assert table["learning/everyone"][:6].tolist() == [15, 15, 15, 30, 30, 30]


def test_reinforce_learns_from_many_copies():
    recording = rlsim.run("cartpole", "pg", envs=8, runs=20, episodes=1500, keep="summary", seed=0)
    assert np.median(recording.summary().final_returns) > 475


def test_exports_keep_episodes_apart(monkeypatch):
    monkeypatch.setenv("MINARI_DATASETS_PATH", str(Path("minari").absolute()))
    recording = poles(runs=1)
    rows = pd.read_csv(rlsim.export(recording, "a.csv"))
    assert (rows.env == rows.step % 3).all() and rows.groupby("episode").env.nunique().max() == 1
    assert rows[rows.episode == 9].step.tolist() == list(recording.episode(9).steps)
    assert pd.read_csv(rlsim.export(recording, "b.csv", episode=9)).step.tolist() == list(recording.episode(9).steps)
    rlsim.export(recording, minari="poles-v0")
    episodes = list(minari.load_dataset("poles-v0"))
    assert sorted(map(len, episodes)) == sorted(rows.groupby("episode").size())
    assert all(one.terminations[-1] or one.truncations[-1] for one in episodes)
    np.testing.assert_array_equal(episodes[0].actions, rows.action[(rows.env == 0)][: len(episodes[0])])


def test_off_policy_estimates_follow_each_copy():
    log = poles(time_limit=10, steps=9000)
    truth = rlsim.run("cartpole", "random", time_limit=10, episodes=20_000, seed=0).episodes()["total_reward"].mean()
    found = rlsim.evaluate(log, "random")
    assert found.low < truth < found.high and found.steps_used > 17_000


def test_the_commands_on_a_gymnasium_environment():
    assert "of 4 environments" in cli("run gym:CartPole-v1 pg --envs 4 --steps 400 --runs 2 -o a.h5").stdout
    cli("resume a.h5 --steps 600")
    for line in (
        "verify a.h5",
        "explain a.h5 --step 77",
        "replay a.h5 -o a.gif",
        "plot trajectory a.h5",
        "report a.h5 -o a.html",
    ):
        assert "Left out" not in cli(line).stderr
    assert " env " in cli("replay a.h5 --steps 3:9").stdout
    assert "--envs 4" in Path("a.html").read_text(encoding="utf-8")
