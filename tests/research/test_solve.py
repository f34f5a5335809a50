import attrs
import numpy as np
import pytest
from support import cli, cli_json

import rlsim
from rlsim import Discrete, InputError, Outcome, Problem


@pytest.mark.parametrize(
    ("line", "within_limit", "discounted"),
    [
        ("gym:FrozenLake-v1", 0.744190, 0.542026),
        ("grid map=lake time_limit=100", 0.744190, 0.542026),
        ("gym:Taxi-v4", 7.93, 6.327464),
        ("gym:CliffWalking-v1", -13, -12.247898),
        ("grid map=cliff", -13, -12.247898),
        ("blackjack", -0.043113, None),
    ],
)
def test_the_known_optima(line, within_limit, discounted):
    assert cli_json(f"solve {line}")["value"] == pytest.approx(within_limit, abs=5e-7)
    if discounted:
        assert cli_json(f"solve {line} --discount 0.99")["value"] == pytest.approx(discounted, abs=5e-7)


def test_figure_4_1():
    solution = rlsim.solve("grid", map="corners", policy="random", discount=1)
    values = dict(zip(solution.states, solution.values, strict=True))
    assert [values[cell] for cell in range(1, 8)] == pytest.approx([-14, -20, -22, -14, -18, -20, -20], rel=1e-12)


@pytest.mark.long
@pytest.mark.parametrize(
    ("environment", "policy", "settings"),
    [
        ("grid", "eg", {"map": "lake", "time_limit": 30}),
        ("gym:Taxi-v4", "ucb", {"time_limit": 20}),
        ("blackjack", "pg", {}),
    ],
)
def test_a_learned_policy_is_worth_what_it_earns(environment, policy, settings):
    trained = rlsim.run(environment, policy, steps=5000, runs=2, seed=0, **settings)
    exact = rlsim.solve(environment, policy=trained, **settings).value
    played = rlsim.run(environment, policy, agent="frozen", start_from=trained, episodes=1500, seed=1, **settings)
    returns = played.episodes()["total_reward"]
    assert abs(returns.mean() - exact) <= 4 * returns.std() / len(returns) ** 0.5 + 1e-9
    assert exact <= rlsim.solve(environment, **settings).value


def one_step(draw, **rules):
    @attrs.frozen
    class Once(rlsim.Environment):
        def describe(self):
            return Problem(actions=Discrete(1), **rules)

        def reset(self, rng):
            return {"board": np.zeros(2)}

        def observe(self, state):
            return 0

        def step(self, state, action, rng):
            state["board"][0] += 1  # in place, which must not reach another outcome
            return Outcome(state, draw(rng) * state["board"][0], terminated=True)

    return Once


def in_the_middle(rng):
    point = rng.random()
    return 0 if point < 0.2 else 1 if 0.5 > point else 0  # noqa: SIM300


@pytest.mark.parametrize(
    ("draw", "mean"),
    [
        (lambda rng: max(rng.integers(1, 7), rng.integers(1, 6, endpoint=True)), 161 / 36),
        (lambda rng: rng.choice([1, 5, 9], p=[0.25, 0, 0.75]), 7),
        (lambda rng: rng.integers(2, size=3).prod(), 1 / 8),
        (lambda rng: rng.choice(3, 2, replace=False, p=[0.5, 0.25, 0.25]).sum() == 3, 1 / 6),
        (lambda rng: (rng.permutation(4) != np.arange(4)).all(), 9 / 24),
        (lambda rng: rng.binomial(5, 0.3) == 2, 0.3087),
        (in_the_middle, 0.3),
    ],
)
def test_each_outcome_of_a_draw_is_followed(draw, mean):
    assert rlsim.solve(one_step(draw)).value == pytest.approx(mean, rel=1e-12)


def until_heads(rng):
    while rng.integers(2):
        pass
    return 0


@pytest.mark.parametrize(
    "draw", [lambda rng: rng.normal(), lambda rng: rng.uniform(0, 1), lambda rng: rng.poisson(2), until_heads]
)
def test_draws_without_a_list_of_outcomes_are_refused(draw):
    with pytest.raises(InputError, match="continuous number|again and again"):
        rlsim.solve(one_step(draw))


@pytest.mark.parametrize(
    ("line", "words"),
    [
        ("cartpole", "continuous number"),
        ("pendulum", "actions are continuous"),
        ("throw", "--discount"),
        ("gym:Blackjack-v1", "such as blackjack"),
        ("gym:Taxi-v4 fickle_passenger=true", "does not allow for"),
        ("grid map=S# time_limit=none", "infinite"),
        ("grid map=SG step_reward=1 time_limit=none", "infinite"),
        ("grid --policy thompson", "greedy=true"),
        ("grid --discount 2", "from 0 to 1"),
        ("grid --at 3", "--policy"),
    ],
)
def test_what_cannot_be_solved_says_why(line, words):
    assert words in cli(f"solve {line}", status=2).stderr


@attrs.frozen
class Corridor(rlsim.Environment):
    length: int = 100_000

    def describe(self):
        return Problem(observations=Discrete(self.length + 1), actions=Discrete(2))

    def reset(self, rng):
        return 0

    def step(self, state, action, rng):
        state += int(action and rng.random() < 0.8)
        return Outcome(state, -1.0, terminated=state == self.length)


def test_a_long_corridor_is_solved_and_an_endless_one_refused():
    assert rlsim.solve(Corridor).value == pytest.approx(-125_000, rel=1e-9)
    with pytest.raises(InputError, match="over 250,000 states"):
        rlsim.solve(Corridor, length=10**9)


def test_idling_can_be_best():
    assert rlsim.solve("grid", map="S.G", step_reward=0, goal_reward=-1, time_limit=None).value == 0


def test_an_optimum_that_needs_hidden_state_says_so():
    @attrs.frozen
    class Guess(rlsim.Environment):
        def describe(self):
            return Problem(actions=Discrete(2))

        def reset(self, rng):
            return rng.integers(2)

        def observe(self, state):
            return 0

        def step(self, state, action, rng):
            return Outcome(state, float(state == action), True)

    assert "sees more of the state" in str(rlsim.solve(Guess))
    assert "sees more" not in str(rlsim.solve("blackjack"))


def test_a_learning_curve_shows_the_optimum():
    cli("run grid sarsa map=windy --episodes 20 -o a.h5")
    assert cli_json("plot learning a.h5 --optimum")["data"][-1] == {"label": "optimum", "mean": -15}
