"""The learners of Sutton and Barto against their boxes in the book, and the figures against reference values."""

import collections
import runpy
import subprocess
import sys

import numpy as np
import pytest
from support import ROOT, assert_same, cli

import rlsim
from rlsim import InputError

pytestmark = pytest.mark.long

ALPHA, GAMMA = 0.5, 0.9


def episodes_and_table(agent, **settings):
    """Finished episodes of (state, action, reward), which all terminate, and what was learned from them."""
    settings = {"map": "S.H/..G", "slip": 0.3, "init": "free", "step_size": ALPHA, "discount": GAMMA, **settings}
    played = rlsim.run("grid", agent, episodes=30, epsilon=0.3, seed=0, **settings)
    episodes = map(played.episode, range(30))
    return [list(zip(one.observation, one.action, one.reward, strict=True)) for one in episodes], played.memory().values


def discounted(steps):
    return sum(GAMMA**age * reward for age, (_, _, reward) in enumerate(steps))


@pytest.mark.parametrize(("n", "expected"), [(1, True), (3, False), (3, True), (50, False)])
def test_n_step_and_expected_sarsa(n, expected):
    episodes, ours = episodes_and_table("sarsa", n_step=n, expected=expected)
    q = np.zeros((6, 4))
    for steps in episodes:
        for time, (state, action, _) in enumerate(steps):
            target = discounted(steps[time : time + n])
            if time + n < len(steps):
                later, taken, _ = steps[time + n]
                target += GAMMA**n * (0.7 * q[later].max() + 0.3 * q[later].mean() if expected else q[later, taken])
            q[state, action] += ALPHA * (target - q[state, action])
    assert ours == pytest.approx(q)


@pytest.mark.parametrize("replacing", [True, False])
def test_sarsa_lambda(replacing):
    episodes, ours = episodes_and_table("sarsa", trace_decay=0.7, replacing=replacing)
    q = np.zeros((6, 4))
    for steps in episodes:
        trace = np.zeros_like(q)
        for (state, action, reward), later in zip(steps, [*steps[1:], None], strict=True):
            error = reward + (GAMMA * q[later[:2]] if later else 0) - q[state, action]
            trace[state, action] = 1 if replacing else trace[state, action] + 1
            q += ALPHA * error * trace
            trace *= GAMMA * 0.7
    assert ours == pytest.approx(q)


@pytest.mark.parametrize("first_visit", [True, False])
def test_monte_carlo_averages_returns(first_visit):
    episodes, ours = episodes_and_table("monte-carlo", first_visit=first_visit, step_size=None)
    returns = collections.defaultdict(list)
    for steps in episodes:
        pairs = [step[:2] for step in steps]
        for time, pair in enumerate(pairs):
            if not (first_visit and pair in pairs[:time]):
                returns[pair].append(discounted(steps[time:]))
    assert [ours[pair] for pair in returns] == pytest.approx([np.mean(one) for one in returns.values()])


def test_dyna_without_planning_is_q_learning_and_with_it_finds_the_values():
    assert np.array_equal(episodes_and_table("dyna-q", planning=0)[1], episodes_and_table("q-learning")[1])
    memory = rlsim.run("grid", "dyna-q", planning=50, epsilon=1, step_size=1, steps=20_000, seed=0).memory()
    best = rlsim.solve("grid", discount=0.95)
    assert memory.values[best.states].max(axis=1) == pytest.approx(best.values) and memory.visits.sum() == 20_000


def test_both_estimates_of_double_q_learning_reach_the_values():
    played = rlsim.run("grid", "q-learning", double=True, epsilon=1, step_size=0.5, steps=1_000_000, seed=0)
    best = rlsim.solve("grid", discount=0.95)
    assert played.memory().values[best.states].max(axis=1) == pytest.approx(best.values, abs=1e-4)
    assert np.abs(played.read("snapshots/agent/half_gap")[-1]).max() < 1e-3


def test_tiles_generalise_to_neighbours_only():
    policy = rlsim.run("mountain-car", "eg", tilings=8, bins=8, steps=1, step_size=0.5, interpret=True).policy().plugin
    memory = policy.learn(policy.start(None), np.array([-0.299, 0.0]), 1, 2.0)
    tile = 1.8 / 8
    values = [policy.value(memory, np.array([-0.299 + tiles * tile, 0.0]), 1) for tiles in (0.001, 0.251, 0.501, 1.01)]
    assert values == pytest.approx([1, 0.75, 0.5, 0], abs=1e-9)


LEARNERS = [
    ("blackjack", "monte-carlo", {}),
    ("grid", "dyna-q", {"map": "lake"}),
    ("grid", "sarsa", {"map": "windy", "n_step": 4, "expected": True, "time_limit": 30}),
    ("mountain-car", "sarsa", {"tilings": 4, "trace_decay": 0.9, "time_limit": 30}),
    ("cartpole", "q-learning", {"tilings": 4, "double": True}),
    ("throw", "reinforce", {"continuous": True, "standardize": "baseline"}),
]


@pytest.mark.parametrize(("environment", "agent", "settings"), LEARNERS)
def test_it_compiles_verifies_resumes_and_forks(environment, agent, settings, caplog):
    def run(steps, **more):
        return rlsim.run(environment, agent, steps=steps, runs=2, envs=2, seed=0, **settings, **more)

    whole = run(200)
    assert "interpreted" not in caplog.text and rlsim.verify(whole)
    assert_same(whole, run(200, interpret=True))
    assert_same(whole, rlsim.resume(run(86), steps=200))
    assert_same(whole, rlsim.fork(whole, at=50, out="fork.h5"))


@pytest.mark.parametrize(
    ("policy", "agent", "settings", "words"),
    [
        ("thompson", "sarsa", {"expected": True}, "knows its probabilities"),
        ("eg", "sarsa", {"n_step": 2, "trace_decay": 0.5}, "not both"),
        ("eg", "sarsa", {"hidden": [4], "trace_decay": 0.5}, "table or tiles"),
        ("eg", "dyna-q", {"step_size": None}, "constant step size"),
        ("eg", "q-learning", {"tilings": 2}, "Discrete"),
        ("pg", "monte-carlo", {}, "keeps values"),
    ],
)
def test_what_does_not_combine_says_why(policy, agent, settings, words):
    with pytest.raises(InputError, match=words):
        rlsim.run("grid", policy, agent=agent, **settings)


# Each figure's numbers, in the order that the example gives them, and how far off each may be.
REFERENCE = {
    "gradient_bandit": ([85, 74, 48, 27], 4),
    "parameter_study": ([1.33, 1.40, 1.48, 1.46], 0.05),
    "gridworld": ([8.7893, 24.4194], 5e-5),
    "blackjack": ([17, 13, 13, 12, 12, 12, 17, 17, 17, 17, 19, *[18] * 7, 19, 19, -0.043113, -0.043113], 0.005),
    "windy": ([15, 160, 23.7], [0, 3, 1]),
    "maximisation_bias": ([94, 12, 50, 7], 4),
    "walk": ([0.345, 0.264, 0.366, 0.260], 0.015),
    "dyna_maze": ([25, 5, 3], [2, 1, 0]),
    "mountain_car": ([135, 126.5, 118], [8, 8.5, 8]),  # the second only has to lie between the others
}


@pytest.mark.parametrize("figure", REFERENCE)
def test_the_figures_match_their_references(figure):
    _, read = getattr(runpy.run_path(ROOT / "examples/textbook/figures.py")["Textbook"](".", seed=1), figure)()
    reference, allowed = REFERENCE[figure]
    assert np.all(np.abs(np.hstack(list(read.values())) - reference) <= allowed), read


def test_tuning_beats_the_defaults():
    lines = subprocess.run(
        [sys.executable, ROOT / "examples/tune.py"], capture_output=True, text=True, check=True
    ).stdout
    tuned, usual = (float(line.partition(": ")[2].split()[0]) for line in lines.splitlines()[1:])
    assert tuned < usual / 2


@pytest.mark.parametrize(
    "name", ["grid", "blackjack", "acrobot", "mountain-car", "pendulum", "monte-carlo", "dyna-q", "dqn", "sac"]
)
def test_it_passes_the_checks(name):
    cli(f"check {name}")
