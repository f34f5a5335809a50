import copy
import errno
import signal
import subprocess
import sys
import time
from pathlib import Path

import gymnasium
import h5py
import numpy as np
import pytest
from gym_zoo import SPACES, Echo, assert_matches_diary
from support import cli

import rlsim
from rlsim.gymnasium import Record
from rlsim.interop import step_writer
from rlsim.storage.disk_space import DiskSpace

LOOP = """
import gymnasium, sys
from rlsim.gymnasium import Record
env = Record(gymnasium.make("CartPole-v1"), "loop.h5")
env.reset(seed=0)
for step in range(int(sys.argv[1])):
    if any(env.step(step // 3 % 2)[2:4]):
        env.reset()
"""


def play(env, steps):
    env.reset(seed=0)
    env.action_space.seed(0)
    for _ in range(steps):
        if any(env.step(env.action_space.sample())[2:4]):
            env.reset()


def committed(path, steps):
    """The recording once it has that many steps."""
    for _ in range(1200):
        if Path(path).exists() and (recording := rlsim.open(path)).steps >= steps:
            return recording
        time.sleep(0.05)
    pytest.fail(f"{path} never reached {steps} steps")


@pytest.mark.parametrize("name", SPACES)
def test_every_space_is_recorded_as_it_happened(name, monkeypatch):
    monkeypatch.setattr(step_writer, "_WAITING_STEPS", 7)
    space, diary = SPACES[name], []
    with Record(Echo(space, space, diary), "a.h5") as env:
        play(env, 80)
    recording = rlsim.open("a.h5")
    assert_matches_diary(recording, diary, space, space)
    table, rewards = recording.episodes(), recording["reward"][:, 0]
    ends = [at + 1 for at, step in enumerate(diary) if any(step[-2:])]
    assert table["start"].tolist() == [0, *ends[:-1]] and (table["start"] + table["length"]).tolist() == ends
    assert np.allclose(table["total_reward"], [part.sum() for part in np.split(rewards, ends)[:-1]])
    assert table["terminated"].tolist() == [diary[end - 1][-2] for end in ends]


def test_a_reused_action_buffer_is_copied():
    action = np.zeros(1, np.float32)
    with Record(gymnasium.make("Pendulum-v1"), "a.h5") as env:
        env.reset()
        for action[0] in range(4):
            env.step(action)
    assert rlsim.open("a.h5")["action"].ravel().tolist() == [0, 1, 2, 3]


def test_an_idle_loop_is_committed_and_a_later_reset_still_truncates():
    with Record(gymnasium.make("CartPole-v1"), "a.h5") as env:
        env.reset()
        env.reset(seed=0)  # an episode with no step leaves no trace
        last = [env.step(step % 2)[0] for step in range(5)][-1]
        live = committed("a.h5", 4)
        assert (live.status, live.steps) == ("live", 4)
        env.reset()
        assert committed("a.h5", 5).episode_count == 1
        env.step(0)
    recording = rlsim.open("a.h5")
    assert recording["truncated"].ravel().tolist() == [0, 0, 0, 0, 1, 0] and not recording["terminated"].any()
    assert np.array_equal(recording.episodes()["final_observation"], [last])
    assert Path("a.h5").stat().st_size < 200_000  # the raw copies that commits made are gone
    assert [path.name for path in Path().iterdir()] == ["a.h5"]


def test_info_and_probabilities():
    with Record(Echo(SPACES["offset"], SPACES["offset"]), "a.h5", info=["fate"]) as env:
        outer, fates = gymnasium.wrappers.RecordEpisodeStatistics(env), []
        for how in range(3):
            outer.reset()
            if how == 1:
                outer.set_wrapper_attr("probability", 0.5)
            fates.append((env.step(0, probability=0.25) if how == 0 else outer.step(0))[4]["fate"])
    recording = rlsim.open("a.h5")
    np.testing.assert_equal(recording["probability"].ravel(), [0.25, 0.5, np.nan])
    assert recording["info/fate"].ravel().tolist() == fates


def test_a_killed_loop_keeps_exactly_what_was_played():
    with subprocess.Popen([sys.executable, "-c", LOOP, "1000000000"]) as loop:
        try:
            committed("loop.h5", 1000)
            with pytest.raises(rlsim.InputError, match="being written"):
                Record(gymnasium.make("CartPole-v1"), "loop.h5", force=True)
        finally:
            loop.kill()
    killed = rlsim.open("loop.h5")
    assert killed.status == "killed"
    steps, env = killed.transitions(), gymnasium.make("CartPole-v1")
    env.reset(seed=0)
    for at in range(len(steps)):
        observation, _, terminated, truncated, _ = env.step(at // 3 % 2)
        assert observation.tobytes() == steps.next_observation[at].tobytes() and terminated == steps.terminated[at]
        if terminated or truncated:
            env.reset()
    rlsim.recover("loop.h5")
    with h5py.File("loop.h5") as file:
        assert len(file["steps/reward"]) == len(steps)


def test_a_program_that_never_closes_it_leaves_an_ordinary_file():
    subprocess.run([sys.executable, "-c", LOOP, "100"], check=True)
    assert (rlsim.open("loop.h5").status, rlsim.open("loop.h5").steps) == ("closed", 100)
    assert "100 steps" in cli("info loop.h5").stdout
    assert "another program" in cli("verify loop.h5", status=2).stderr


@pytest.mark.skipif(sys.platform == "win32", reason="Ctrl-C cannot be sent to one process")
def test_ctrl_c_leaves_an_ordinary_file():
    with subprocess.Popen([sys.executable, "-c", LOOP, "1000000000"], stderr=subprocess.PIPE, text=True) as loop:
        try:
            kept = committed("loop.h5", 1).steps
        finally:
            loop.send_signal(signal.SIGINT)
        assert loop.communicate()[1].splitlines()[-1] == "KeyboardInterrupt"
    assert rlsim.open("loop.h5").status == "closed" and len(rlsim.open("loop.h5").transitions()) >= kept


def test_each_environment_of_a_vector_gets_its_own_file():
    def maker(index):
        return lambda: Record(gymnasium.make("CartPole-v1"), f"{index}.h5")

    many = gymnasium.vector.SyncVectorEnv([maker(0), maker(1)])
    many.reset(seed=0)
    rewards = sum(many.step([0, 1])[1] for _ in range(50))
    many.close()
    assert [rlsim.open(f"{index}.h5").steps for index in range(2)] == rewards.tolist()


def test_a_failed_write_stops_the_loop_and_keeps_the_committed_steps(monkeypatch):
    def full(*arguments):
        raise OSError(errno.ENOSPC, "No space left on device")

    env = Record(Echo(SPACES["image"], SPACES["offset"]), "a.h5")
    play(env, 50)
    kept = committed("a.h5", 49).steps
    with monkeypatch.context() as patch, pytest.raises(rlsim.RunError, match="no room"):
        patch.setattr(DiskSpace, "_grow", full)
        play(env, 10**5)
    with pytest.raises(rlsim.RunError, match="ends after"):
        env.close()
    assert rlsim.open("a.h5").status == "closed" and len(rlsim.open("a.h5").transitions()) >= kept


def test_misuse_is_refused_and_harms_nothing():
    with pytest.raises(rlsim.InputError, match="not a str"):
        Record("CartPole-v1", "a.h5")
    with Record(Echo(SPACES["offset"], SPACES["offset"]), "a.h5", info="word") as env:
        with pytest.raises(gymnasium.error.ResetNeeded):
            env.step(0)
        env.reset()
        for action in 197, 0.5:
            with pytest.raises(ValueError, match="is not in"):
                env.step(action)
        with pytest.raises(rlsim.InputError, match="single numbers"):
            env.step(0)
        with pytest.raises(TypeError):
            copy.deepcopy(env)
    env.close()
    with pytest.raises(gymnasium.error.ClosedEnvironmentError):
        env.reset()
    assert rlsim.open("a.h5").steps == 0
    with pytest.raises(rlsim.InputError, match="already exists"):
        Record(gymnasium.make("CartPole-v1"), "a.h5")
    with Record(gymnasium.make("CartPole-v1"), "a.h5", force=True) as env:
        play(env, 3)
    assert rlsim.open("a.h5").steps == 3
