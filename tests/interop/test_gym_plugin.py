import logging
import sys
from pathlib import Path

import gymnasium
import numpy as np
import pytest
from gym_zoo import SPACES, Echo, assert_matches_diary
from gymnasium import spaces
from PIL import Image
from support import cli, cli_json, needs

import rlsim
from rlsim.gymnasium import frame, from_gymnasium, to_gymnasium

MODULE = """
import pathlib
import gymnasium

pathlib.Path("imported").touch()
gymnasium.register("Pond-v0", "gymnasium.envs.toy_text:FrozenLakeEnv", max_episode_steps=9, kwargs={"desc": ["SFG"]})
"""


def tiny(environment, policy="random", **more):
    return rlsim.run(environment, policy, **{"steps": 60, "seed": 0, "interpret": True} | more)


@pytest.mark.parametrize("name", SPACES)
def test_every_space_is_recorded_as_the_environment_saw_it(name):
    diary, seen, done = [], SPACES[name], SPACES["offset" if name == "image" else name]
    recording = tiny(lambda: Echo(seen, done, diary))
    assert_matches_diary(recording, diary, seen, done)
    assert rlsim.verify(recording)


@pytest.mark.parametrize("name", ["image", "nested"])
def test_compiled_runs_match_too(name):
    diary, seen, done = [], SPACES[name], SPACES["offset" if name == "image" else name]
    assert_matches_diary(tiny(lambda: Echo(seen, done, diary), interpret=False), diary, seen, done)


@pytest.mark.parametrize("name", sorted(SPACES.keys() - {"nested"}))
def test_spaces_survive_the_round_trip(name):
    assert to_gymnasium(from_gymnasium(SPACES[name])) == SPACES[name]


def test_a_dict_keeps_its_declared_order():
    recording = tiny(lambda: Echo(SPACES["nested"], SPACES["offset"]))
    assert list(rlsim.open(recording.path).problem.observations.members) == ["zebra", "ant.legs", "moth"]
    assert list(to_gymnasium(recording.problem.observations)) == ["zebra", "ant.legs", "moth"]
    flat, shaped = recording.transitions(flat=True).observation, recording.column("observation", 0)
    assert np.array_equal(flat[:, 0] - 1, shaped["zebra"]) and np.array_equal(flat[:, -2:], shaped["moth"])


def test_the_command_line_runs_verifies_and_resumes():
    cli("run gym:FrozenLake-v1 eg is_slippery=false --seed 3 --steps 700 --runs 2 -o part.h5")
    cli("resume part.h5 --steps 1500")
    cli("verify part.h5")
    whole = rlsim.run("gym:FrozenLake-v1", "eg", is_slippery=False, seed=3, steps=1500, runs=2)
    part = rlsim.open("part.h5")
    for name in part.names:
        assert np.array_equal(part[name], whole[name])
    assert (part.problem.time_limit, part.problem.solved) == (100, 0.7)
    lake, steps = gymnasium.make("FrozenLake-v1", is_slippery=False).unwrapped.P, part.transitions(1)
    for at in range(len(steps)):
        (outcome,) = lake[steps.observation[at]][steps.action[at]]
        assert outcome == (1, steps.next_observation[at], steps.reward[at], steps.terminated[at])


def test_only_the_environment_is_interpreted(caplog):
    called = set()

    def note(frame, event, argument):
        called.add(Path(frame.f_code.co_filename).stem + "." + frame.f_code.co_name)

    rlsim.run("gym:FrozenLake-v1", "eg", steps=5)
    sys.setprofile(note)
    try:
        with caplog.at_level(logging.WARNING):
            compiled = rlsim.run("gym:FrozenLake-v1", "eg", steps=300, seed=1)
    finally:
        sys.setprofile(None)
    assert "frozen_lake.step" in called and not called & {"eg.act", "q_learning.learn", "tile.advance"}
    assert not caplog.records
    assert np.array_equal(compiled["action"], tiny("gym:FrozenLake-v1", "eg", steps=300, seed=1)["action"])


def test_a_run_does_not_depend_on_the_others_and_episodes_differ():
    two, three = (tiny("gym:CartPole-v1", runs=runs, episodes=3, steps=None) for runs in (2, 3))
    assert np.array_equal(two.column("observation", 1), three.column("observation", 1))
    starts = [tuple(three.episode(number, run).observation[0]) for run in range(3) for number in range(3)]
    assert len(set(starts)) == 9


def test_forks_and_the_past_are_rebuilt_by_simulation():
    parent = tiny("gym:CliffWalking-v1", "eg", steps=200)
    assert parent.state(77).env.unwrapped.s == parent["observation"][77, 0]
    child = rlsim.fork(parent, at=100, out="child.h5", epsilon=1.0)
    assert np.array_equal(child["action"][:100], parent["action"][:100])
    assert not np.array_equal(child["action"], parent["action"]) and rlsim.verify(child)
    with pytest.raises(rlsim.InputError, match="cannot change"):
        rlsim.fork(parent, at=100, out="other.h5", is_slippery=True)


def test_an_environment_that_ignores_its_seed_fails_verification():
    draws = np.random.default_rng(0)
    recording = tiny(
        lambda: gymnasium.wrappers.TransformReward(gymnasium.make("CartPole-v1"), lambda _: draws.random())
    )
    assert not rlsim.verify(recording)


def test_taxis_mask_is_obeyed_and_recorded():
    steps, taxi = tiny("gym:Taxi-v4", steps=250).transitions(), gymnasium.make("Taxi-v4").unwrapped
    assert np.array_equal(steps.allowed, [taxi.action_mask(state) for state in steps.observation.tolist()])
    assert np.array_equal(steps.next_allowed, [taxi.action_mask(state) for state in steps.next_observation.tolist()])
    assert steps.allowed[np.arange(250), steps.action].all()
    assert np.allclose(steps.probability, 1 / steps.allowed.sum(axis=1))
    free = tiny("gym:Taxi-v4", masked=False)
    assert not free.problem.restricted and free["reward"].min() == -10


class MaskByMethod(Echo):
    def action_masks(self):
        return [False, True, True]


def masked_by_observation():
    env = Echo(spaces.Discrete(2), spaces.Discrete(3, start=5))
    space = spaces.Dict(action_mask=spaces.MultiBinary(3), seen=env.observation_space)
    return gymnasium.wrappers.TransformObservation(env, lambda seen: {"action_mask": [0, 1, 1], "seen": seen}, space)


@pytest.mark.parametrize(
    "make", [masked_by_observation, lambda: MaskByMethod(spaces.Discrete(2), spaces.Discrete(3, start=5))]
)
def test_other_conventions_for_masks(make):
    assert set(tiny(make)["action"].ravel()) == {6, 7}


def test_time_limits_and_info():
    assert set(tiny("gym:Pendulum-v1", time_limit=250, steps=500).episodes()["length"]) == {250}
    assert set(tiny("gym:Pendulum-v1", max_episode_steps=7).episodes()["length"]) == {7}
    recording = tiny("gym:FrozenLake-v1", info=["prob"])
    assert np.allclose(recording["info/prob"], 1 / 3)


def test_a_function_takes_settings_and_is_needed_again_to_simulate():
    def scaled(factor=1):
        return gymnasium.wrappers.TransformReward(gymnasium.make("CartPole-v1"), lambda reward: factor * reward)

    path = tiny(scaled, factor=3).path
    assert set(rlsim.open(path)["reward"].ravel()) == {3}
    with pytest.raises(rlsim.InputError, match=r"function scaled\(\).*plugins="):
        rlsim.verify(path)
    assert rlsim.resume(path, steps=90, plugins=[scaled]).steps == 90
    assert rlsim.verify(path, plugins=[scaled])


def test_a_module_is_imported_from_the_command_line_but_never_from_a_recording():
    Path("ponds.py").write_text(MODULE)
    cli("run gym:ponds:Pond-v0 random --steps 30 --interpret -o pond.h5")
    Path("imported").unlink()
    for line in "verify pond.h5", "resume pond.h5 --steps 40":
        assert "--plugin" in cli(line, status=2, env={"PYTHONPATH": "."}).stderr
    assert cli_json("export pond.h5 -o pond.csv")["steps"] == 30
    assert not Path("imported").exists()
    assert "Overriding" not in cli("verify pond.h5 --plugin ponds.py").stderr


@pytest.mark.parametrize(
    ("name", "options"),
    [
        ("ponds:Pond-v0", {}),
        ("ponds:CartPole-v1", {}),
        ("GymV26Environment-v0", {"env_id": "ponds:Pond-v0"}),
        ("CartPole-v1", {"deep": [{"entry_point": "ponds:Pond"}]}),
        ("CartPole-v1", {"inner": "ponds://x"}),
        ("CartPole-v1", {"inner": "ponds:"}),
        ("CartPole-v1", {"inner": "ponds.deep:\\x"}),
        ("rlsim/gym-v0", {"id": "ponds:Pond-v0"}),
    ],
)
def test_no_route_from_recorded_settings_imports_a_module(name, options, monkeypatch):
    from rlsim_plugins.environments.gym import Gym

    Path("ponds.py").write_text(MODULE)
    monkeypatch.syspath_prepend(".")
    with pytest.raises(rlsim.InputError, match="never imports"):
        Gym(id=name, options=options).vet()
    assert not Path("imported").exists()


@pytest.mark.parametrize(
    ("environment", "settings", "message"),
    [
        ("gym", {}, "after a colon"),
        ("gym:FrozenLak-v1", {}, "Did you mean.*FrozenLake"),
        ("gym:no_such_module:Pond-v0", {}, "no_such_module"),
        ("gym:FrozenLake-v1", {"slipery": False}, "'slipery' is neither"),
        (lambda env=Echo(spaces.Discrete(2), spaces.Discrete(2)): env, {}, "new environment at each call"),  # noqa: B008
        ("gym:FrozenLake-v1", {"masked": True}, "no mask"),
        (lambda: Echo(spaces.Text(5), spaces.Discrete(2)), {}, "Text space.*wrapper"),
        (lambda: gymnasium.make_vec("CartPole-v1", 2), {}, "one gymnasium.Env"),
    ],
)
def test_bad_input_is_explained(environment, settings, message):
    with pytest.raises(rlsim.InputError, match=message):
        tiny(environment, out="never.h5", **settings)
    assert not Path("never.h5").exists()


def test_without_the_extra_the_plugin_is_listed_and_names_it():
    Path("gymnasium.py").write_text("raise ImportError('not installed')")
    hidden = {"PYTHONPATH": "."}
    assert "time_limit" in cli("list gym", env=hidden).stdout
    assert 'pip install "rlsim[gymnasium]"' in cli("run gym:Taxi-v4 eg", status=2, env=hidden).stderr


def test_replay_shows_the_environments_own_frames():
    needs(module="pygame")
    steps = tiny("gym:FrozenLake-v1", is_slippery=False, out="lake.h5", steps=200).episode("first")
    done = cli("replay lake.h5 --episode first -o lake.gif", env={"DISPLAY": ""})
    assert "pygame" not in done.stdout and "error" not in done.stderr
    lake = gymnasium.make("FrozenLake-v1", is_slippery=False, render_mode="rgb_array_list")
    lake.reset()
    for action in steps.action.tolist():
        lake.step(action)
    first, *_, last = lake.render()
    recording = rlsim.open("lake.h5")
    assert np.array_equal(frame(recording.state(0).env), first) and not np.array_equal(first, last)
    with Image.open("lake.gif") as gif:
        gif.seek(gif.n_frames - 1)
        shown = np.asarray(gif.convert("RGB").crop((0, 0, gif.width, gif.width)).resize(last.shape[:2]), float)
    assert np.abs(shown - last).mean() < np.abs(shown - first).mean() - 0.5
    assert frame(Echo(SPACES["box"], SPACES["box"])) is None


def test_text_with_a_colon_that_names_no_module_is_let_through():
    rlsim.gymnasium.vet("CartPole-v1", {"texts": ["https://example.org/a", "http://example.org", "12:30", "C:\\maps"]})
