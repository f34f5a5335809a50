"""dqn, sac and ppo with networks: exactness, limits, test episodes, and the use of what they learned."""

import signal
import subprocess
import time
from pathlib import Path

import attrs
import gymnasium
import h5py
import numpy as np
import pytest
from rlsim_plugins.agents.dqn import DeepQLearning
from rlsim_plugins.policies.pg import PolicyGradient
from support import RLSIM, ROOT, assert_same, cli, datasets

import rlsim
from rlsim import InputError, RunError
from rlsim.engine.simulation import Simulation
from rlsim.render.reports.commands import commands

pytestmark = pytest.mark.long

SMALL = {
    "dqn": ("cartpole", {"warmup": 30, "buffer": 100, "target_every": 25, "minibatch": 9}),
    "sac": ("pendulum", {"warmup": 30, "buffer": 100, "minibatch": 9, "time_limit": 30, "n_step": 2}),
    "ppo": ("acrobot", {"hidden": [20], "rollout": 64, "minibatch": 24, "time_limit": 30}),
}


def small(agent, **more):
    environment, settings = SMALL[agent]
    return rlsim.run(environment, agent, **{"steps": 300, "seed": 3, "envs": 2, **settings, **more})


@pytest.mark.parametrize("agent", SMALL)
def test_values_depend_on_neither_threads_runs_nor_mode(agent, caplog):
    alone = small(agent, threads=2)
    assert "interpreted" not in caplog.text
    assert_same(alone, small(agent, threads=1))
    assert_same(alone, small(agent, interpret=True))
    assert np.array_equal(small(agent, runs=3).memory().weights, alone.memory().weights)
    assert not np.array_equal(alone.memory().weights, alone.memory(0).weights)


@pytest.mark.parametrize(("agent", "settings"), [("sac", {"steps": 70}), ("ppo", {"rollout": 300, "steps": 700})])
def test_a_long_minibatch_is_summed_alike_in_both_modes(agent, settings):
    assert_same(*(small(agent, minibatch=300, interpret=mode, **settings) for mode in (False, True)))


@pytest.mark.parametrize("keep", ["steps", "summary"])
@pytest.mark.parametrize("agent", SMALL)
def test_a_resume_refills_the_buffer_and_plays_nothing_again(agent, keep, monkeypatch):
    whole, half = small(agent, runs=2, keep=keep), small(agent, runs=2, keep=keep, steps=170)
    assert any("/steps/" in name for name in datasets(half, "snapshots")) == (keep == "summary")
    played_from = []
    advance = Simulation.advance
    monkeypatch.setattr(
        Simulation, "advance", lambda self, *more: played_from.append(self.step) or advance(self, *more)
    )
    assert_same(whole, rlsim.resume(half, steps=300))
    assert min(played_from) == 170
    assert rlsim.verify(half)
    assert rlsim.explain(half, 201, run=1).probability == rlsim.open(half)["probability"][201, 1]


def test_acting_in_a_batch_is_acting_one_by_one():
    @attrs.frozen
    class Single(PolicyGradient):
        pass

    batched, single = (
        rlsim.run("rocket", one, hidden=[20], rollout=30, steps=90, envs=3, runs=2, seed=0) for one in ("pg", Single)
    )
    assert_same(batched, single)


def test_a_buffer_that_holds_other_steps_than_the_recorded_is_simulated_again():
    @attrs.frozen
    class Clipping(DeepQLearning):
        def learn(self, notes, memory, step, rng):
            return super().learn(notes, memory, step._replace(reward=0.5), rng)

    whole, half = (rlsim.run("cartpole", "eg", agent=Clipping, warmup=20, steps=steps, seed=0) for steps in (200, 90))
    assert_same(whole, rlsim.resume(half, steps=200))


def test_a_killed_dqn_resumes_to_the_same_bits():
    line = "run cartpole dqn buffer=3000 --steps 100k --evaluate-every 7000 --seed 1"
    cli(line, "-o", "whole.h5")
    with subprocess.Popen([RLSIM, *line.split(), "-o", "killed.h5"], stderr=subprocess.DEVNULL) as process:
        steps = 0
        while steps < 10_000 and process.poll() is None:
            time.sleep(0.02)
            steps = rlsim.open("killed.h5").steps if Path("killed.h5").exists() else 0
        process.send_signal(signal.SIGKILL)
    assert rlsim.open("killed.h5").status == "killed" and rlsim.open("killed.h5").steps < 100_000
    cli("resume killed.h5")
    assert_same("whole.h5", "killed.h5")


def test_masks_hold_for_a_network_of_values():
    taxi = rlsim.run("gym:Taxi-v4", "dqn", hidden=[16], warmup=50, buffer=200, steps=400, seed=0)
    assert np.take_along_axis(taxi["allowed"], taxi["action"][..., None].astype(int), 2).all()
    assert rlsim.verify(taxi) and np.array_equal(taxi.memory(399).steps, 399)


@pytest.mark.parametrize("agent", ["q-learning", "sarsa", "bandit"])
def test_the_agents_of_tables_teach_a_network_too(agent):
    played = rlsim.run("bandit", "eg", agent=agent, means=[0, 1, -1], hidden=[16], step_size=0.01, steps=4000, seed=0)
    values = played.policy().explain()["value"]
    assert values - values[1] == pytest.approx([-1, 0, -2], abs=0.6)


@pytest.mark.parametrize(
    ("line", "status", "words"),
    [
        ("cartpole dqn buffer=1e11", 2, "A buffer of 100,000,000,000 steps needs"),
        ("cartpole dqn learning_rate=1e30", 1, "diverged"),
        ("pendulum sac learning_rate=1e30", 1, "diverged"),
        ("cartpole sac", 2, "needs continuous actions"),
        ("cartpole ucb --agent dqn", 2, "such as eg with hidden"),
        ("cartpole dqn bins=3", 2, "setting of eg's table"),
        ("cartpole dqm", 2, "the agent dqn"),
        ("cartpole frozen", 2, "no usual policy"),
        ("slots eg --evaluate-every 10", 2, "no episodes"),
        ("cartpole pg --evaluate-episodes 3", 2, "--evaluate-every"),
    ],
)
def test_what_cannot_work_says_why(line, status, words):
    assert words in cli(f"run {line} --steps 2000", status=status).stderr


def test_an_agent_stands_for_its_policy_in_a_sweep_and_in_a_report():
    cli("sweep cartpole dqn,q-learning epsilon=0.1 --steps 50 --seed 0 -o cells")
    deep = rlsim.open("cells/cartpole-eg-dqn_epsilon=0.1.h5")
    assert deep.header.settings()["policy.hidden"] == [64, 64]
    assert rlsim.open("cells/cartpole-eg-q-learning_epsilon=0.1.h5").header.settings()["policy.hidden"] == []
    cli(commands(deep)[0].removeprefix("rlsim ").rpartition(" -o ")[0], "-o", "again.h5")
    assert_same(deep, "again.h5")


# Test episodes


@pytest.mark.parametrize("keep", ["steps", "summary"])
def test_evaluations_change_nothing_and_are_verified_resumed_and_forked(keep):
    plain = small("dqn", runs=3, keep=keep)
    tested = small("dqn", runs=3, keep=keep, evaluate_every=49, evaluate_episodes=4)
    ours = datasets(tested, "steps", "totals", "episodes", "runs")
    assert all(
        np.array_equal(ours[name], values)
        for name, values in datasets(plain, "steps", "totals", "episodes", "runs").items()
    )
    tests = tested.evaluations()
    assert tests["step"].tolist() == [50, 100, 150, 200, 250, 300] and tests["length"].shape == (6, 3, 4)
    alone = small("dqn", keep=keep, evaluate_every=50, evaluate_episodes=4, interpret=True)
    assert np.array_equal(alone.evaluations()["total_reward"], tests["total_reward"][:, :1])
    assert_same(
        tested,
        rlsim.resume(small("dqn", runs=3, keep=keep, evaluate_every=50, evaluate_episodes=4, steps=130), steps=300),
    )
    heavy = rlsim.fork(tested, at=100, gravity=90, out="heavy.h5")
    assert np.array_equal(heavy.evaluations()["length"][:2], tests["length"][:2]) and rlsim.verify(heavy)
    assert not np.array_equal(heavy.evaluations()["length"][2], tests["length"][2])
    assert rlsim.verify(tested)
    with h5py.File(tested, "r+") as file:
        file["evaluations/total_reward"][3, 1, 2] += 1
    assert str(rlsim.verify(tested).difference) == "run 1, step 200, evaluations/total_reward[2]"


def test_the_best_policy_of_each_run_is_kept():
    cli("run cartpole pg --steps 6000 --runs 4 --evaluate-every 500 --seed 0 -o a.h5")
    trained = rlsim.open("a.h5")
    means = trained.evaluations()["total_reward"].mean(axis=2)
    cli("run cartpole pg --from a.h5 --at best --agent frozen --steps 1 --runs 4 -o b.h5")
    for run, best in enumerate(500 * (1 + means.argmax(axis=0))):
        assert np.array_equal(rlsim.open("b.h5").memory(0, run).weights, trained.memory(best, run).weights)
        assert np.array_equal(trained.policy(run, "best").memory.weights, trained.memory(best, run).weights)
    assert [point["mean"] for point in rlsim.plot("evaluation", trained).data] == pytest.approx(means.mean(axis=1))
    assert "Best evaluation" in cli("info a.h5").stdout and b"greedy test episodes" in rlsim.report(trained).content
    assert "--evaluate-every" in cli("run cartpole pg --from b.h5 --at best", status=2).stderr


@attrs.frozen
class Doors(rlsim.Environment):
    """Each run has its own right door."""

    def describe(self):
        return rlsim.Problem(actions=rlsim.Discrete(5))

    def reset(self, rng):
        return rng.integers(5)

    def restart(self, state, rng):
        return state

    def observe(self, state):
        return 0

    def step(self, state, action, rng):
        return rlsim.Outcome(state, float(action == state), True)


def test_tests_are_greedy_and_meet_the_runs_own_problem():
    played = rlsim.run(Doors, "eg", epsilon=1, runs=20, steps=50, evaluate_every=50, seed=0)
    assert played.evaluations()["total_reward"].min() == 1 and played["reward"].mean() < 0.5


def test_a_failure_in_a_test_episode_is_named_as_such():
    @attrs.frozen
    class Shy(rlsim.Policy):
        def act(self, memory, observation, allowed, rng):
            return 0, 1.0

        def likeliest(self, memory, observation, allowed, rng):
            raise ValueError("not today")

    with pytest.raises(RunError, match="in run 0 in a test episode after step 20: .*not today"):
        rlsim.run(Doors, Shy, steps=50, evaluate_every=20)


# Trained policies


@pytest.mark.parametrize("policy", ["eg", "ucb", "thompson", "pg", "random", "dqn"])
def test_every_policy_can_be_called(policy):
    trained = rlsim.run("cartpole", policy, steps=1500, seed=0, interpret=policy != "dqn")
    act, observation = trained.policy(), gymnasium.make("CartPole-v1").reset(seed=0)[0]
    assert {act(observation), act.sample(observation)} <= {0, 1}
    if (probabilities := act.explain(observation).get("probabilities")) is not None:
        assert np.mean([act.sample(observation) for _ in range(600)]) == pytest.approx(probabilities[1], abs=0.1)
    with pytest.raises(InputError, match="not one observation"):
        act([1, 2, 3])


class Panel(gymnasium.Env):
    observation_space = gymnasium.spaces.Dict(
        mode=gymnasium.spaces.Discrete(3, start=5), picture=gymnasium.spaces.Box(0, 255, (2, 3), np.uint8)
    )
    action_space = gymnasium.spaces.MultiDiscrete([3, 4], start=[-1, 2])

    def reset(self, seed=None, options=None):
        super().reset(seed=seed)
        return self.step(None)[0], {}

    def step(self, action):
        picture = self.np_random.integers(256, size=(2, 3), dtype=np.uint8)
        return {"mode": self.np_random.integers(5, 8), "picture": picture}, self.np_random.random(), False, False, {}


gymnasium.register("Panel-v0", Panel, max_episode_steps=20)


@pytest.mark.parametrize(
    ("ours", "theirs", "policy", "settings"),
    [
        ("cartpole", "CartPole-v1", "dqn", {}),
        ("cartpole", "CartPole-v1", "pg", {"weight_scale": 1}),
        ("gym:Acrobot-v1", "Acrobot-v1", "ppo", {"hidden": [8], "weight_scale": 1}),
        ("gym:Taxi-v4", "Taxi-v4", "ppo", {"hidden": [8], "weight_scale": 1}),
        ("pendulum", "Pendulum-v1", "sac", {}),
        ("pendulum", "Pendulum-v1", "dqn", {}),
        ("pendulum", "Pendulum-v1", "ppo", {"hidden": [8], "weight_scale": 1}),
        ("gym:Panel-v0", "Panel-v0", "ppo", {"weight_scale": 1}),
        ("gym:Panel-v0", "Panel-v0", "ppo", {"weight_scale": 1, "factored": True}),
        ("rocket", "rlsim/rocket-v0", "ppo", {"hidden": [8], "weight_scale": 1}),
    ],
)
def test_onnxruntime_takes_the_same_actions(ours, theirs, policy, settings):
    import onnx
    import onnxruntime

    trained = rlsim.run(ours, policy, steps=1100 if policy == "dqn" else 150, seed=0, interpret=True, **settings)
    onnx.checker.check_model(rlsim.export(trained, "policy.onnx").path, full_check=True)
    session, act, env = (
        onnxruntime.InferenceSession("policy.onnx"),
        trained.policy(),
        gymnasium.make(f"rlsim.gymnasium:{theirs}"),
    )
    observation, info = env.reset(seed=0)
    env.action_space.seed(0)
    for _ in range(150):
        members = observation.items() if isinstance(observation, dict) else [("", observation)]
        feed = {f"observation/{name}".rstrip("/"): np.array([value]) for name, value in members}
        feed |= {"allowed": info["action_mask"][None]} if "action_mask" in info else {}
        (action,) = session.run(["action"], feed)[0]
        assert (
            action == pytest.approx(act(observation, info.get("action_mask")), abs=2e-3) and action in env.action_space
        )
        observation, _, *ended, info = env.step(env.action_space.sample())
        observation, info = env.reset() if any(ended) else (observation, info)


def test_the_export_command_picks_a_policy():
    cli("run cartpole pg --steps 2000 --runs 2 --evaluate-every 500 -o a.h5")
    assert "policy of run 1" in cli("export a.h5 -o a.onnx --run 1 --at best").stdout
    assert "exists" in cli("export a.h5 -o a.onnx", status=2).stderr
    assert "--at" in cli("export a.h5 -o a.csv --at 3", status=2).stderr
    cli("run cartpole eg --steps 10 -o table.h5")
    assert "no network" in cli("export table.h5 -o b.onnx", status=2).stderr


@pytest.mark.parametrize(
    ("experiment", "budget", "goal"),
    [
        ("cartpole dqn --steps 100k --evaluate-every 5k", 100_000, 475),
        ("pendulum sac --evaluate-every 1k", 20_000, -165),
        ("acrobot-dqn.toml", 100_000, -80),
        ("acrobot-ppo.toml", 1_000_000, -80),
        ("mountain-car-dqn.toml", 120_000, -112),
        ("mountain-car-ppo.toml", 1_000_000, -112),
        ("pendulum-ppo.toml", 100_000, -175),
    ],
)
def test_the_best_policy_reaches_the_published_level(experiment, budget, goal):
    words = [ROOT / "examples" / experiment] if experiment.endswith(".toml") else experiment.split()
    cli("run", *words, "--runs", 10, "--seed", 0, "-o", "trained.h5")
    trained = rlsim.open("trained.h5")
    names = trained.header.environment.name, trained.header.policy.name
    fresh = rlsim.run(*names, agent="frozen", greedy=True, start_from=trained, at="best", runs=10, episodes=100, seed=1)
    assert trained.steps <= budget and np.median(fresh.summary().final_returns) >= goal
