"""Mistakes that are easy to make in a learning algorithm, and hard to see in its curves."""

import attrs
import numpy as np
import pytest
from rlsim_plugins.agents.ppo import ProximalPolicyOptimization
from rlsim_plugins.agents.reinforce import Reinforce
from rlsim_plugins.policies.eg import EpsilonGreedy
from rlsim_plugins.policies.pg import Memory, PolicyGradient
from rlsim_plugins.policies.ucb import UpperConfidenceBound
from scipy import stats

import rlsim
from rlsim import Box, Dimension, Discrete, Environment, Outcome, Problem, Rng, RunError, Step

pytestmark = pytest.mark.long


@attrs.frozen
class Treadmill(Environment):
    """Reward 1 for ever, or until each step ends the episode."""

    ends: bool = False

    def describe(self):
        return Problem(actions=Discrete(2), discount=0.9, time_limit=5)

    def reset(self, rng):
        return 0

    def step(self, state, action, rng):
        return Outcome(0, 1.0, terminated=self.ends)


@attrs.frozen
class Doors(Environment):
    """In room r, door r is locked. Rewards are negative, so the value of a door that was never tried would win."""

    def describe(self):
        return Problem(actions=Discrete(3), observations=Discrete(3), discount=0.5, time_limit=7)

    def reset(self, rng):
        return rng.integers(3)

    def allowed(self, state, action):
        return action != state

    def step(self, state, action, rng):
        return Outcome(action, -1.0)


def taught(kind, values, **settings):
    policy = kind(problem=Problem(actions=Discrete(len(values)), discount=0), **settings).prepare()
    memory = policy.start(Rng(0))
    for action, value in enumerate(values):
        memory = policy.learn(memory, 0, action, value)
    return policy, memory


def chances(kind, values, **settings):
    policy, memory = taught(kind, values, **settings)
    return policy.probabilities(memory, 0, np.ones(len(values))).tolist()


def test_ties_share_their_probability():
    assert chances(EpsilonGreedy, [1, 0, 1], epsilon=0) == chances(UpperConfidenceBound, [1, 0, 1]) == [0.5, 0, 0.5]
    assert chances(EpsilonGreedy, [1, 0, 1], epsilon=0.3) == pytest.approx([0.45, 0.1, 0.45])


def test_exploring_may_pick_the_best_arm_too():
    played = rlsim.run("bandit", "eg", epsilon=0.2, means=[50, 0], steps=20_000, seed=0)
    action, probability = played["action"][2:], played["probability"][2:]
    assert np.allclose(probability, np.where(action == 0, 0.9, 0.1))
    assert action.mean() == pytest.approx(0.1, abs=0.01)


@pytest.mark.parametrize(
    ("policy", "settings"),
    [("eg", {"epsilon": 0.3}), ("eg", {"init": "free"}), ("ucb", {}), ("pg", {"learning_rate": 0.5, "batch": 2})],
)
def test_recorded_probabilities_match_observed_frequencies(policy, settings):
    """Runs with the same history so far have the same chances, so each action's share of them must be its chance."""
    played = rlsim.run("bandit", policy, rewards="bernoulli", means=[0.5] * 3, steps=5, runs=20_000, seed=0, **settings)
    action, probability, recordings, tested = played["action"], played["probability"], np.zeros(20_000), []
    for step, reward in enumerate(played["reward"]):
        for recording in np.unique(recordings):
            alike = recordings == recording
            _, first, counts = np.unique(action[step, alike], return_index=True, return_counts=True)
            tested += list(stats.binom.cdf(counts, alike.sum(), probability[step, alike][first]))
            tested += list(stats.binom.sf(counts - 1, alike.sum(), probability[step, alike][first]))
        recordings = recordings * 6 + action[step] * 2 + reward
    assert min(tested) > 0.001 / len(tested)


def test_full_tries_every_action_first_and_free_trusts_the_initial_value():
    def opening(policy, **settings):
        return rlsim.run("bandit", policy, offset=20, steps=10, runs=20, seed=0, **settings)["action"].T

    every_arm = [opening("eg"), opening("ucb", init="free"), opening("eg", epsilon=0, init="free", initial_value=99)]
    assert (np.sort(every_arm) == np.arange(10)).all()
    assert not np.ptp(opening("eg", epsilon=0, init="free"), axis=1).any()


def test_averages_are_plain_recent_or_discounted():
    def value(**settings):
        policy, memory = taught(EpsilonGreedy, [8.0], **settings)
        return policy.learn(policy.learn(memory, 0, 0, 4.0), 0, 0, 0.0).values[0, 0]

    assert (value(), value(step_size=0.5), value(step_size=0.5, init="free")) == (4, 3, 2)
    assert value(forgetting=0.5) == pytest.approx((8 / 4 + 4 / 2) / (1 / 4 + 1 / 2 + 1))


@pytest.mark.parametrize("agent", ["q-learning", "sarsa"])
@pytest.mark.parametrize(("ends", "value"), [(False, 10), (True, 1)])
def test_a_time_limit_is_not_an_ending(agent, ends, value):
    played = rlsim.run(Treadmill(ends), "eg", agent=agent, epsilon=1, steps=1500, seed=0, interpret=True)
    assert played.read("snapshots/policy/values")[-1] == pytest.approx(value, abs=0.1)


def test_nor_is_it_for_ppos_critic():
    settings = {"rollout": 10, "critic_hidden": [], "critic_learning_rate": 0.02}
    played = rlsim.run(Treadmill(), "pg", agent="ppo", steps=1500, seed=0, interpret=True, **settings)
    critic, unit = (played.read(f"snapshots/agent/{name}")[-1, 0] for name in ("critic", "unit"))
    assert critic.sum() * unit == pytest.approx(10, abs=0.5)


@pytest.mark.parametrize(
    ("policy", "agent", "settings"),
    [
        ("eg", "q-learning", {"init": "free", "epsilon": 0.5}),
        ("eg", "sarsa", {"greedy": True}),
        ("ucb", "q-learning", {}),
        ("thompson", "sarsa", {}),
        ("pg", "reinforce", {}),
        ("pg", "ppo", {"rollout": 20, "critic_hidden": []}),
        ("random", "frozen", {}),
    ],
)
def test_locked_doors_are_recorded_and_never_used(policy, agent, settings):
    played = rlsim.run(Doors(), policy, agent=agent, steps=300, seed=0, interpret=True, **settings)
    room = played["observation"][:, 0]
    assert np.array_equal(played["allowed"][:, 0], 1 - np.eye(3)[room])
    assert (played["action"][:, 0] != room).all()
    if agent == "q-learning":  # nor does a locked door's value of 0 leak into the others'
        assert played.read("snapshots/policy/values")[-1].min() < -1.5


def test_the_unit_of_reward_changes_no_action_of_ucb():
    plain, scaled = (rlsim.run("throw", "ucb", speed=speed, steps=20_000, runs=4, seed=0) for speed in (100, 3200))
    assert np.array_equal(scaled["reward"], 1024 * plain["reward"])
    assert np.array_equal(scaled["action"], plain["action"])


@pytest.mark.parametrize("policy", ["eg", "ucb", "thompson", "pg"])
@pytest.mark.parametrize(
    "settings", [{"means": [-101, -100]}, {"means": [0.01, 0.05], "rewards": "bernoulli"}], ids=["negative", "rare"]
)
def test_awkward_rewards_are_learned(policy, settings):
    assert rlsim.run("bandit", policy, runs=100, seed=0, **settings)["optimal"][-1000:].mean(axis=0).min() > 0.5


@pytest.mark.parametrize("policy", ["eg", "ucb", "pg"])
@pytest.mark.parametrize("reward", [0, 1])
def test_equal_rewards_keep_every_arm_equally_likely(policy, reward):
    played = rlsim.run("bandit", policy, means=[reward] * 4, rewards="bernoulli", steps=1000, seed=0)
    assert np.allclose(played["probability"][4:], 0.25)


@pytest.mark.parametrize("settings", [{}, {"batch": 1}, {"standardize": "episode"}, {"standardize": "none"}], ids=str)
def test_standardising_does_not_erase_a_bandits_signal(settings):
    played = rlsim.run("bandit", "pg", means=[0.9, 0.1], rewards="bernoulli", steps=3000, runs=20, seed=0, **settings)
    assert played["optimal"][-200:].mean(axis=0).min() > 0.9


@pytest.mark.parametrize(
    ("agent", "settings"), [("reinforce", {}), ("reinforce", {"batch": 1}), ("ppo", {"rollout": 8})]
)
def test_one_step_episodes_give_no_nan(agent, settings):
    played = rlsim.run("cartpole", "pg", agent=agent, time_limit=1, steps=100, seed=0, **settings)
    assert all(np.isfinite(values).all() for values in [*played.episodes().values(), played.memory().weights])


@pytest.mark.parametrize("agent", ["reinforce", "ppo"])
def test_each_episode_records_how_learning_goes(agent):
    episodes = rlsim.run("cartpole", "pg", agent=agent, episodes=300, seed=0).episodes()
    assert episodes["learning/entropy"][0] == pytest.approx(np.log(2))
    assert 0 < episodes["learning/entropy"][-1] < 0.65
    assert episodes["learning/loss"][50:100].all()
    assert (episodes["learning/gradient_norm"][50:100] > 0).all()


def test_schedules_run_over_their_own_steps():
    played = rlsim.run("bandit", "eg", means=[50, 0], epsilon=1, final_epsilon=0.2, decay_steps=100, steps=200, seed=0)
    epsilon = 2 * np.minimum(played["probability"], 1 - played["probability"])[2:, 0]
    assert epsilon == pytest.approx(np.interp(range(2, 200), [0, 100], [1, 0.2]))
    played = rlsim.run("cartpole", "pg", final_learning_rate=0, decay_steps=1000, steps=3000, seed=0)
    assert played.memory(1000).weights.any()
    assert np.array_equal(played.memory(1000).weights, played.memory().weights)


@pytest.mark.parametrize("agent", ["reinforce", "ppo"])
def test_a_run_that_diverges_stops_and_says_so(agent):
    with pytest.raises(RunError, match=r"run 0 at step \d+.*diverged.*Lower learning_rate"):
        rlsim.run("cartpole", "pg", agent=agent, optimizer="sgd", learning_rate=1e300, seed=0)


def slopes(function, point):
    return np.array([function(point + nudge) - function(point - nudge) for nudge in 1e-6 * np.eye(len(point))]) / 2e-6


def learner(kind, **settings):
    """An agent of plain gradient steps, its policy's starting weights, and two episodes of three steps."""
    problem = Problem(actions=Discrete(3), observations=Box([Dimension("x", typical=(-1, 1))], shape=[2]), discount=0.8)
    policy = PolicyGradient(problem=problem).prepare()
    agent = kind(problem=problem, policy=policy, optimizer="sgd", learning_rate=1.0, **settings).prepare()
    random, anything = np.random.default_rng(0), np.ones(3, np.uint8)
    steps = [
        Step(seen, anything, at % 3, 1.0, random.normal(), at % 3 == 2, False, -seen, anything)
        for at, seen in enumerate(random.normal(size=(6, 2)).astype(np.float32).astype(float))
    ]
    weights = random.normal(size=policy.size)
    taken = all_chances(agent, weights, steps)[range(6), [0, 1, 2] * 2]
    return agent, weights, [step._replace(probability=one) for step, one in zip(steps, taken, strict=True)]


def all_chances(agent, weights, steps):
    return np.array([agent.policy.probabilities(Memory(weights), *step[:2]).copy() for step in steps])


@pytest.mark.parametrize("standardize", ["batch", "episode", "none"])
def test_reinforce_climbs_the_textbook_objective(standardize):
    agent, weights, steps = learner(Reinforce, batch=2, standardize=standardize, entropy_bonus=0.3)
    returns = np.reshape([step.reward for step in steps], (2, 3)) @ np.tril(0.8 ** np.subtract(*np.indices((3, 3))))
    if standardize != "none":
        returns = stats.zscore(returns, axis=1 if standardize == "episode" else None)

    def objective(weights):
        every = all_chances(agent, weights, steps)
        return np.mean(returns.ravel() * np.log(every[range(6), [0, 1, 2] * 2]) + 0.3 * stats.entropy(every, axis=1))

    notes, memory = agent.start(Rng(0)), Memory(weights.copy())
    for step in steps:
        notes, memory = agent.learn(notes, memory, step, Rng(0))
    assert memory.weights - weights == pytest.approx(slopes(objective, weights), abs=1e-7)


def test_ppo_climbs_the_clipped_objective():
    settings = {"rollout": 6, "epochs": 3, "max_gradient_norm": 1e9, "entropy_bonus": 0.3, "gae_lambda": 0.5}
    agent, weights, steps = learner(ProximalPolicyOptimization, **settings)
    rewards = np.reshape([step.reward for step in steps], (2, 3))  # the critic starts at 0
    advantage = stats.zscore((rewards @ np.tril(0.4 ** np.subtract(*np.indices((3, 3))))).ravel())

    def ratios(moved):
        return (all_chances(agent, moved, steps) / all_chances(agent, weights, steps))[range(6), [0, 1, 2] * 2]

    def objective(moved):
        clipped = np.minimum(ratios(moved) * advantage, ratios(moved).clip(0.8, 1.2) * advantage)
        return np.mean(clipped + 0.3 * stats.entropy(all_chances(agent, moved, steps), axis=1))

    expected = weights
    for _ in range(3):
        clipping = np.abs(ratios(expected) - 1).max() > 0.2
        expected = expected + slopes(objective, expected)
    notes, memory = agent.start(Rng(0)), Memory(weights.copy())
    for step in steps:
        notes, memory = agent.learn(notes, memory, step, Rng(0))
    assert clipping
    assert memory.weights == pytest.approx(expected, abs=1e-6)


def test_perfect_episodes_that_meet_the_time_limit_teach_reinforce_nothing():
    played = rlsim.run("cartpole", "pg", time_limit=5, episodes=20, seed=0)  # no pole falls so soon
    assert not played.memory().weights.any()
    assert rlsim.run("cartpole", "pg", time_limit=5, bootstrap=False, episodes=20, seed=0).memory().weights.any()
