"""The heads, through a linear policy. test_networks.py has the hidden layers."""

import numpy as np
import pytest
from rlsim_plugins.policies.pg import Memory, PolicyGradient
from scipy import stats

from rlsim import Box, Dimension, Discrete, Problem, Rng

SEEN = Box([Dimension("a", typical=(-2, 2)), Dimension("b", typical=(-1, 1)), Dimension("c", typical=(0, 10))])
HEADING, SPEED = Dimension("heading", -180, 180, circular=True), Dimension("speed", 0, 10, typical=(0, 5))
ACTIONS = {
    "sigmoid": Discrete(2),
    "softmax": Discrete(4),
    "restricted": Discrete(4),
    "whole": Box([Dimension("gear", 0, 2), Dimension("lamp", 0, 1)], dtype="int8"),
    "factored": Box([Dimension("gear", 0, 2), Dimension("lamp", 0, 1)], dtype="int8"),
    "line": Box([Dimension("force")]),
    "circle and bounded line": Box([HEADING, SPEED]),
}


def policy_for(actions, observations=SEEN, restricted=False, **settings):
    problem = Problem(actions=actions, observations=observations, restricted=restricted)
    return PolicyGradient(problem=problem, **settings).prepare()


@pytest.mark.parametrize("observations", [SEEN, Discrete(3)], ids=["box", "one-hot"])
@pytest.mark.parametrize("head", ACTIONS)
def test_gradients_agree_with_finite_differences(head, observations):
    policy = policy_for(ACTIONS[head], observations, head in ("restricted", "factored"))
    masks = {"restricted": [1, 0, 1, 1], "factored": [1, 0, 1, 1, 1]}
    allowed = np.array(masks.get(head, [1] * policy.problem.choices), np.uint8)
    random = np.random.default_rng(0)
    for trial, size in enumerate((0.05, 0.5, 1.0)):
        weights, observation = random.normal(0, size, policy.size), random.normal(size=3) if observations is SEEN else 1
        action = np.copy(policy.act(Memory(weights), observation, allowed, Rng(trial))[0])[()]

        def objective(weights, total, observation=observation, action=action):
            return np.dot(
                [0.7, 0.3], policy.add_gradient(Memory(weights), observation, allowed, action, 0.7, 0.3, total)
            )

        total, spare = np.ones(policy.size), np.zeros(policy.size)
        objective(weights, total)
        nudges = 1e-6 * np.eye(policy.size)
        differences = [
            (objective(weights + nudge, spare) - objective(weights - nudge, spare)) / 2e-6 for nudge in nudges
        ]
        assert total - 1 == pytest.approx(differences, rel=1e-5, abs=1e-7)


def test_two_actions_are_a_sigmoid_of_four_weights():
    policy = policy_for(Discrete(2), Box([Dimension("x", typical=(-5, 5))], shape=[4]))
    weights, observation = np.array([1.0, -2.0, 0.5, 3.0]), np.array([0.3, 0.1, -1.0, 0.4])
    right = 1 / (1 + np.exp(-weights @ observation))
    assert policy.size == 4
    assert policy.probabilities(Memory(weights), observation, np.ones(2)) == pytest.approx([1 - right, right])


def test_a_softmax_has_the_textbook_chances_and_entropy():
    policy, logits = policy_for(Discrete(4), Discrete(1), restricted=True), np.array([1.0, 50.0, -1.0, 0.0])
    allowed = np.array([1, 0, 1, 1])
    chances = np.exp(logits) * allowed / (np.exp(logits) @ allowed)
    assert policy.probabilities(Memory(logits), 0, allowed) == pytest.approx(chances)
    assessed = policy.add_gradient(Memory(logits), 0, allowed, 2, 1.0, 0.0, np.zeros(4))
    assert assessed == pytest.approx((np.log(chances[2]), stats.entropy(chances)))


@pytest.mark.parametrize("size", [0.0, 1e4, 1e90])
@pytest.mark.parametrize("head", [name for name in ACTIONS if name != "line"])
def test_huge_and_zero_outputs_give_no_nan(head, size):
    policy = policy_for(ACTIONS[head])
    weights = np.random.default_rng(0).normal(0, size, policy.size)
    memory = policy.ascend(Memory(np.zeros(policy.size)), weights)
    observation, allowed, total = np.ones(3), np.ones(policy.problem.choices), np.zeros(policy.size)
    action, probability = policy.act(memory, observation, allowed, Rng(0))
    assert 0 < probability < np.inf
    for taken in (np.copy(action)[()], np.zeros_like(action)[()], np.ones_like(action)[()]):
        assert np.isfinite(policy.add_gradient(memory, observation, allowed, taken, 1.0, 1.0, total)).all()
    assert np.isfinite(total).all()


@pytest.mark.parametrize(
    ("dimension", "weights", "ends"),
    [
        (HEADING, [0.0, 0.0, 0.0], (-180, 180)),
        (HEADING, [0.2, -0.3, 0.0], (-180, 180)),
        (HEADING, [2.0, 0.1, -1.0], (-180, 180)),  # across the seam
        (SPEED, [0.8, -0.5], (-3, 11)),
    ],
)
def test_continuous_actions_are_drawn_with_the_density_that_is_given(dimension, weights, ends):
    policy, memory, none = policy_for(Box([dimension]), Discrete(1)), Memory(np.array(weights)), np.zeros(0)
    places = np.linspace(*ends, 1001)
    densities = np.array([policy.probability(memory, 0, none, np.array([place])) for place in places])
    shares = np.cumsum([0, *(densities[1:] + densities[:-1]) / 2 * np.diff(places)])
    assert shares[-1] == pytest.approx(1, abs=1e-6)
    drawn = []
    for step in range(2000):
        action, density = policy.act(memory, 0, none, Rng(0, step))
        drawn.append((action[0], density))
    actions, given = np.transpose(drawn)
    assert stats.kstest(actions, lambda place: np.interp(place, places, shares)).pvalue > 0.001
    assert given == pytest.approx(np.interp(actions, places, densities), rel=0.01)


def test_a_heading_is_the_angle_of_two_outputs():
    policy = policy_for(Box([Dimension("heading", 0, 360, circular=True)]), Discrete(1))
    for outputs, heading in (([1, 1], 45), ([-3, 0], 180), ([1, -1], 315)):
        action, _ = policy.likeliest(Memory(np.array([*outputs, 0.0])), 0, np.zeros(0), Rng(0))
        assert action[0] == pytest.approx(heading)
