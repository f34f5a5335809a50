import numpy as np
import pytest
from support import cli, cli_json

import rlsim


def test_a_grid_shows_its_table_at_any_step():
    cli("run grid q-learning map=cliff step_size=1 epsilon=1 init=free time_limit=200 --steps 200k --seed 0 -o a.h5")
    played, best = rlsim.open("a.h5"), rlsim.solve("grid", map="cliff")
    rows = {(row["x"], row["y"]): row for row in cli_json("plot map a.h5 -o map.png")["data"]}
    assert [rows[cell % 12, 3 - cell // 12]["value"] for cell in best.states] == best.values.tolist()
    assert (rows[0, 0]["action"], rows[5, 1]["action"], rows[5, 0]["value"]) == (0, 1, None)
    early = rlsim.plot("map", played, at=100)
    assert sum(row["visits"] for row in early.data) == 100
    assert [row["value"] for row in early.data if (row["x"], row["y"]) == (0, 0)] == [
        played.memory(100).values[36].max()
    ]
    assert "G" in [text.get_text() for text in early.axes[0].texts]
    assert b'data-kind="map"' in rlsim.report(played).content


@pytest.mark.parametrize("settings", [{}, {"tilings": 4}, {"hidden": [8]}])
def test_tables_tiles_and_networks_over_continuous_dimensions(settings):
    played = rlsim.run("cartpole", "eg", steps=3000, seed=0, **settings)
    rows = rlsim.plot("map", played, name="angle,spin,position=0.1,velocity=0").data
    policy = played.policy()
    for row in rows[::97]:
        values = policy.explain([0.1, 0, row["x"], row["y"]])["value"]
        assert row["value"] == pytest.approx(values.max(), abs=1e-5)
    angles, spins = played["observation"][:, 0, 2:].T
    assert sum(row["visits"] for row in rows) == np.sum((abs(angles) <= 0.21) & (abs(spins) <= 3.5))


@pytest.mark.parametrize(
    ("experiment", "options", "cells"),
    [
        ("blackjack monte-carlo", "--name usable_ace=1", 100),
        ("gym:FrozenLake-v1 eg", "--name 4x4", 16),
        ("gym:Taxi-v4 eg", "", 500),
        ("pendulum ppo", "--name cos,spin", 1600),
        ("mountain-car eg --keep summary", "--name velocity --at 0", 40),
    ],
)
def test_other_spaces(experiment, options, cells):
    cli(f"run {experiment} --steps 300 --interpret -o a.h5")
    assert len(cli_json(f"plot map a.h5 {options} -o map.svg")["data"]) >= cells


@pytest.mark.parametrize(
    ("name", "words"),
    [("sun", "sum"), ("sum,dealer,usable_ace", "one or two"), ("sum=40", "No observation"), ("sum=x", "number")],
)
def test_a_wrong_choice_of_dimensions_is_named(name, words):
    with pytest.raises(rlsim.InputError, match=words):
        rlsim.plot("map", rlsim.run("blackjack", "eg", steps=10, interpret=True), name=name)
