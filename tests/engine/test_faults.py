"""A plugin that breaks the contract stops the run, by name, and what came before stays readable."""

import numpy as np
import pytest
from support import ROOT, cli, datasets
from zoo import Lost, Stubborn, Trap

import rlsim


def first_trapped_run():
    calm = rlsim.run(Trap, Stubborn, runs=9, seed=0, interpret=True)
    return int(np.flatnonzero(calm["allowed"][37, :, 1] == 0)[0])


@pytest.mark.parametrize("interpret", [False, True])
@pytest.mark.parametrize(
    ("settings", "words"),
    [
        ({"fault": 1}, "environment trap .* reward is not finite"),
        ({"fault": 2}, "environment trap .* IndexError"),
        ({"fault": 3}, "environment trap .* observation is outside its space"),
        ({"fault": 4}, "environment trap .* the floor gave way"),
        ({"action": 1}, "policy stubborn .* not allowed"),
    ],
)
def test_a_fault_names_plugin_run_and_step(settings, words, interpret):
    with pytest.raises(rlsim.RunError, match=words) as raised:
        rlsim.run(Trap, Stubborn, runs=9, seed=0, out="a.h5", interpret=interpret, **settings)
    assert f"run {first_trapped_run()} at step 37" in str(raised.value)
    assert datasets("a.h5", "steps")["steps/reward"].shape == (37, 9)
    assert rlsim.verify("a.h5", plugins=[Trap, Stubborn])


@pytest.mark.parametrize(
    ("action", "words"), [(2, "outside the space"), (-1, "outside the space"), (0.5, "whole number")]
)
@pytest.mark.parametrize("interpret", [False, True])
def test_an_action_must_be_in_its_space(action, words, interpret):
    with pytest.raises(rlsim.RunError, match=f"policy stubborn .* step 0: .*{words}"):
        rlsim.run(Trap, Stubborn, action=action, interpret=interpret)


def test_a_continuous_action_must_be_finite():
    with pytest.raises(rlsim.RunError, match="policy lost .* run 0 at step 0: its action is not finite"):
        rlsim.run("rocket", Lost, steps=5)


def test_the_command_fails_with_one_message():
    done = cli("run trap stubborn fault=1 --runs 9 --seed 0 -o a.h5 --plugin", ROOT / "tests/zoo.py", status=1)
    assert "at step 37" in done.stderr.splitlines()[-1]
    assert "333 steps" in cli("info a.h5").stdout
