"""The grid, blackjack and the continuous throw."""

from pathlib import Path

import gymnasium
import numpy as np
import pytest
from rlsim_plugins.environments.grid import Grid
from scipy import stats
from support import cli

import rlsim
from rlsim import InputError
from rlsim.exact.model import model_of


@pytest.mark.parametrize(
    ("name", "theirs", "actions"), [("lake", "FrozenLake-v1", [3, 2, 1, 0]), ("cliff", "CliffWalking-v1", range(4))]
)
def test_a_named_map_has_gymnasiums_model(name, theirs, actions):
    grid, table = Grid(map=name).prepare(), gymnasium.make(theirs).unwrapped.P
    model = model_of(grid, grid.describe())
    transitions = model.transitions.toarray().reshape(len(model.states), 4, -1)
    for number, state in enumerate(model.states):
        for ours, action in enumerate(actions):
            outcomes = table[state][action]
            going_on = [
                sum(p for p, after, _, ended in outcomes if after == other and not ended) for other in model.states
            ]
            assert transitions[number, ours] == pytest.approx(going_on)
            assert model.rewards[number, ours] == pytest.approx(sum(p * reward for p, _, reward, _ in outcomes))


@pytest.mark.parametrize(
    ("name", "diagonal", "steps"),
    [
        ("windy", False, 15),
        ("windy", True, 7),
        ("dyna", False, 14),
        ("blocking", False, 10),
        ("detour", False, 16),
        ("shortcut", False, 10),
    ],
)
def test_the_shortest_paths_of_the_book(name, diagonal, steps):
    assert rlsim.solve("grid", map=name, diagonal=diagonal, step_reward=-1, goal_reward=-1).value == -steps


@pytest.mark.parametrize("text", ["S.#\n..G\n010\n", "\ufeffS.#\r\n..G\r\n010", "\n S . #  \n\t. . G\n\n 0 1 0\n\n"])
def test_a_map_as_people_save_it_is_kept_in_the_recording(text):
    Path("my maze.txt").write_bytes(text.encode())
    played = rlsim.run("grid", "eg", map="my maze.txt", steps=50, interpret=True)
    Path("my maze.txt").unlink()
    assert played.header.environment.settings["map"] == "S.#/..G/010" and rlsim.verify(played)


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ("S..\n\n. x G", "line 3, column 3: 'x'"),
        ("S..\n.G", "line 2, column 3: this row has 2 cells"),
        ("S.\n..G", "line 2, column 3: this row has 3 cells"),
        ("S.G\n0a1", "line 2, column 2: 'a'"),
        ("..G", "no start"),
        ("", "no start"),
        ("S" * 1_000_001, "at most"),
    ],
    ids=range(7),
)
def test_a_malformed_map_is_refused_with_its_place(text, words):
    Path("a.txt").write_text(text)
    with pytest.raises(InputError, match=words):
        rlsim.run("grid", "eg", map="a.txt")


def test_a_misspelt_name_lists_the_maps():
    assert "windy" in cli("run grid eg map=windi", status=2).stderr


def test_a_fork_moves_the_walls():
    blocked = rlsim.fork(
        rlsim.run("grid", "dyna-q", map="blocking", steps=3000, seed=0), at=1000, map="detour", out="b.h5"
    )
    assert 35 in blocked["observation"][:1000] and 35 not in blocked["observation"][1010:] and rlsim.verify(blocked)


def test_blackjack_pays_as_gymnasiums_does():
    env, returns = gymnasium.make("Blackjack-v1", sab=True).unwrapped, []
    env.reset(seed=0)
    env.action_space.seed(0)
    for _ in range(20_000):
        env.reset()
        while not (outcome := env.step(env.action_space.sample()))[2]:
            pass
        returns.append(outcome[1])
    ours = rlsim.run("blackjack", "random", episodes=200_000, seed=0).episodes()["total_reward"]
    assert stats.chi2_contingency([np.unique(one, return_counts=True)[1] for one in (returns, ours)]).pvalue > 1e-3


@pytest.mark.long
def test_a_continuous_throw_is_learned():
    played = rlsim.run("throw", "pg", continuous=True, runs=4, seed=0)
    angles = np.radians(played["action"][..., 0].clip(0, 90).astype(float))
    assert played["info/regret"] == pytest.approx(1022.7659 * (1 - np.sin(2 * angles)), abs=1e-3)
    assert (played["reward"] + played["info/regret"]).mean() == pytest.approx(1022.77, abs=1)
    assert played["info/regret"][-1000:].mean() < 5
