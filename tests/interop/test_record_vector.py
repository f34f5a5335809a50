import gymnasium
import numpy as np
import pandas
import pytest
from gym_zoo import SPACES, Echo
from gymnasium.vector import AutoresetMode, SyncVectorEnv
from support import needs

import rlsim
from rlsim.gymnasium import Record


def assert_same_as_each_alone(together, count):
    """Each copy was also recorded by itself, inside the vector."""
    steps = together.transitions(flat=True)
    alone = [rlsim.open(f"{copy}.h5") for copy in range(count)]
    assert together.envs == count and together.summary().steps == len(steps) == sum(one.steps for one in alone)
    for copy, one in enumerate(alone):
        own, theirs = steps.step_numbers % count == copy, one.transitions(flat=True)
        for name, values in theirs._arrays().items():
            np.testing.assert_array_equal(getattr(steps, name)[own], values, name)
        for name, values in theirs.info.items():
            np.testing.assert_array_equal(steps.info[name][own], values)
        table = together.episodes()
        for name in "length", "total_reward", "terminated":
            assert np.array_equal(table[name][table["start"] % count == copy], one.episodes()[name])


@pytest.mark.parametrize("mode", AutoresetMode)
@pytest.mark.parametrize("name", ["CartPole-v1", "Taxi-v4", "echo"])
def test_each_autoreset_mode_records_what_each_copy_did(name, mode):
    info = {"Taxi-v4": ["prob"], "echo": ["fate"]}.get(name, [])

    def maker(copy):
        made = Echo(SPACES["nested"], SPACES["tuple"]) if name == "echo" else gymnasium.make(name, max_episode_steps=15)
        return lambda: Record(made, f"{copy}.h5", info=info)

    with Record(SyncVectorEnv([maker(copy) for copy in range(3)], autoreset_mode=mode), "all.h5", info=info) as envs:
        envs.reset(seed=0)
        envs.action_space.seed(0)
        for step in range(100):
            ended = np.logical_or(*envs.step(envs.action_space.sample())[2:4])
            if mode == AutoresetMode.DISABLED and ended.any():
                envs.reset(options={"reset_mask": ended})
            if step in (40, 55):
                envs.reset(options={"reset_mask": np.array([True, False, step == 40])})
    assert_same_as_each_alone(rlsim.open("all.h5"), 3)


def test_idle_rows_are_no_steps_to_any_command():
    random = np.random.default_rng(0)
    with Record(gymnasium.make_vec("CartPole-v1", 4), "a.h5") as envs:
        envs.reset(seed=0)
        steps = int(sum(envs.step(random.integers(2, size=4), probability=0.5)[1].sum() for _ in range(500)))
    log = rlsim.open("a.h5")
    table = pandas.read_csv(rlsim.export(log, "a.csv"))
    assert steps < log.steps == 2000 and len(table) == steps == sum(
        row["visits"] for row in rlsim.plot("visits", log).data
    )
    assert np.array_equal(table.groupby("episode").size()[: log.episode_count], log.episodes()["length"])
    found = rlsim.evaluate(log, "random")
    assert found.steps_used + found.steps_unfinished == steps and found.lift.mean == pytest.approx(0)
    assert (
        len(log.episode(log.episode_count)) and rlsim.replay(log, steps="0:400").content and rlsim.report(log).content
    )
    assert rlsim.learn(log, "q-learning", passes=1, bin_range=[-1, 1], out="q.h5").memory().steps == steps


def test_training_with_stable_baselines3_gives_its_monitor_s_episodes():
    needs(module="stable_baselines3")
    from stable_baselines3 import PPO
    from stable_baselines3.common.env_util import make_vec_env
    from stable_baselines3.common.monitor import load_results

    made = iter(range(4))
    inner = make_vec_env(
        "CartPole-v1",
        4,
        seed=0,
        monitor_dir="monitor",
        env_kwargs={"max_episode_steps": 30},
        wrapper_class=lambda env: Record(env, f"{next(made)}.h5"),
    )
    with Record(inner, "all.h5") as envs:
        PPO("MlpPolicy", envs, n_steps=64, n_epochs=1, seed=0, device="cpu").learn(1024)
    log, monitor = rlsim.open("all.h5"), load_results("monitor")
    episodes = log.episodes()
    assert sorted(zip(episodes["length"], episodes["total_reward"], strict=True)) == sorted(
        zip(monitor["l"], monitor["r"], strict=True)
    )
    assert 0 < episodes["terminated"].mean() < 1 and log.steps == 1024
    steps = log.transitions()
    for copy in range(4):
        assert np.array_equal(steps.next_observation[copy::4], rlsim.open(f"{copy}.h5").transitions().next_observation)
