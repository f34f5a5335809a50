import numpy as np
import pytest
from support import ROOT, needs

import rlsim

FILE = ROOT / "examples/torch_policy.py"


@pytest.fixture(autouse=True)
def with_torch():
    needs(module="torch")


def test_it_keeps_the_contract():
    report = rlsim.check(FILE, environment="cartpole", steps=200)
    assert report and report.having("skipped").keys() == {"compiled"}, report


def test_any_moment_can_be_revisited():
    run = rlsim.run("cartpole", "torch-policy", steps=600, seed=0, snapshot_every=200, plugins=FILE, out="a.h5")
    weights = run.read("snapshots/policy/weights")[:, 0]
    assert weights.shape == (4, 226) and not np.array_equal(weights[0], weights[2])

    why = rlsim.explain(run, 450)
    assert why.probabilities[why.action] == run["probability"][450, 0]

    assert np.array_equal(rlsim.fork(run, at=450, out="same.h5")["probability"], run["probability"])
    bolder = rlsim.fork(run, at=250, out="b.h5", learning_rate=0.5)["probability"]
    assert np.array_equal(bolder[:250], run["probability"][:250]) and not np.array_equal(bolder, run["probability"])

    heir = rlsim.run("cartpole", "torch-policy", start_from=run, at=450, steps=1, plugins=FILE)
    inherited, then = heir.memory(0).state_dict(), run.memory(450).state_dict()
    assert all(inherited[name].equal(then[name]) for name in then)
