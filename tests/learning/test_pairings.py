import itertools

import numpy as np
import pytest
from support import paths_below

import rlsim
from rlsim import InputError

ENVIRONMENTS = ["bandit", "cartpole", "rocket", "slots", "throw"]
TEACHERS = {
    "eg": ["bandit", "q-learning", "sarsa"],
    "ucb": ["bandit", "q-learning", "sarsa"],
    "thompson": ["bandit", "q-learning", "sarsa"],
    "pg": ["reinforce", "ppo"],
    "random": [],
    "pilot": [],
}
AGENTS = ["bandit", "q-learning", "sarsa", "reinforce", "ppo", "frozen"]


@pytest.mark.parametrize(("environment", "policy"), list(itertools.product(ENVIRONMENTS, TEACHERS)))
def test_every_policy_runs_on_every_environment_or_says_what_would(environment, policy):
    if policy == "pilot" and environment != "rocket":
        with pytest.raises(InputError, match="needs to see a ship.*rlsim run rocket pilot"):
            rlsim.run(environment, policy)
    else:
        assert np.isfinite(rlsim.run(environment, policy, steps=30, seed=0, interpret=True)["reward"]).sum() == 30


@pytest.mark.parametrize(("policy", "agent"), list(itertools.product(TEACHERS, AGENTS)))
def test_every_agent_teaches_every_policy_or_says_what_would(policy, agent):
    small = {"bins": 2} if "sarsa" in TEACHERS[policy] else {"rollout": 8} if (policy, agent) == ("pg", "ppo") else {}
    if agent in (*TEACHERS[policy], "frozen"):
        small["closing_bonus"] = 1  # so that rewards differ
        played = rlsim.run("rocket", policy, agent=agent, time_limit=4, steps=24, seed=0, interpret=True, **small)
        changed = [np.ptp(played.read(path), axis=0).any() for path in paths_below(played, "snapshots/policy")]
        assert any(changed) == (agent != "frozen")
    else:
        with pytest.raises(InputError, match=f"works with `agent='({'|'.join(TEACHERS[policy]) or 'frozen'})'`"):
            rlsim.run("rocket", policy, agent=agent)


@pytest.mark.parametrize(
    ("environment", "policy", "settings"),
    [
        ("bandit", "eg", {"drift": 0.1, "switch_every": 20, "step_size": 0.2, "final_epsilon": 0, "decay_steps": 99}),
        ("bandit", "ucb", {"forgetting": 0.99}),
        ("bandit", "thompson", {}),
        ("bandit", "thompson", {"rewards": "bernoulli"}),
        ("bandit", "pg", {"hidden": [5, 1, 3], "entropy_bonus": 0.1}),
        ("slots", "eg", {}),
        ("throw", "ucb", {}),
        ("cartpole", "eg", {}),
        ("cartpole", "pg", {"batch": 2}),
        ("cartpole", "pg", {"agent": "ppo", "rollout": 50, "minibatch": 16, "critic_hidden": [9]}),
        ("rocket", "pg", {"rollout": 50, "minibatch": 16, "critic_hidden": [9], "time_limit": 30, "max_turn": 90}),
        ("rocket", "eg", {"bins": 2}),
        ("rocket", "pilot", {}),
    ],
)
def test_compiled_equals_interpreted_bit_for_bit(environment, policy, settings):
    compiled, interpreted = (
        rlsim.run(environment, policy, steps=160, runs=2, seed=0, interpret=mode, **settings) for mode in (False, True)
    )
    for path in paths_below(compiled, "steps", "episodes", "snapshots/policy"):
        assert compiled.read(path).tobytes() == interpreted.read(path).tobytes(), path


def test_a_table_that_is_too_large_is_refused_with_its_size():
    with pytest.raises(InputError, match="1,836,000,000,000 entries"):
        rlsim.run("rocket", "eg", bins=[100, 100, 100, 100, 1, 1], action_bins=[360, 51])
