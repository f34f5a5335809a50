"""Habits that real Gymnasium environments have."""

import random

import gymnasium
import numpy as np
import pytest
from gymnasium import spaces

import rlsim
from rlsim.gymnasium import Record

ONE, TWO = spaces.Discrete(1), spaces.Discrete(2)


def maker(observations, actions, first, then, **members):
    """`first(env)` gives (observation, info), and `then(env, action)` gives (observation, reward, terminated, info)."""

    class Habit(gymnasium.Env):
        observation_space, action_space = observations, actions

        def reset(self, *, seed=None, options=None):
            super().reset(seed=seed)
            self.time = 0
            return first(self)

        def step(self, action):
            self.time += 1
            observation, reward, terminated, info = then(self, action)
            return observation, reward, terminated, False, info

    return type("Habit", (Habit,), members)


def blind(then, actions=TWO, info=None, **members):
    return maker(ONE, actions, lambda env: (0, info or {}), lambda env, action: (0, *then(env, action)), **members)


def run(environment, policy="random", **options):
    return rlsim.run(environment, policy, **{"steps": 100, "seed": 0, "interpret": True} | options)


def loop(env, steps, path="loop.h5", **options):
    with Record(env, path, **options) as recorder:
        recorder.reset(seed=0)
        for _ in range(steps):
            if any(recorder.step(recorder.action_space.sample(), probability=0.5)[2:4]):
                recorder.reset()
    return rlsim.open(path)


def signs(bound, unit, offset):
    def show(env):
        env.sign = env.np_random.choice([-1.0, 1.0])
        return np.array([offset + unit * env.sign], np.float32)

    def then(env, action):
        reward = float((action == 1) == (env.sign > 0))
        return show(env), reward, env.time == 5, {}

    return maker(spaces.Box(-bound, bound, (1,)), TWO, lambda env: (show(env), {}), then)


@pytest.mark.long
@pytest.mark.parametrize("learner", [("pg", None), ("pg", "reinforce"), ("eg", None)])
def test_learning_does_not_depend_on_bounds_unit_or_offset(learner):
    policy, agent = learner
    variants = [
        (1, 1, 0),
        (1e6, 1, 0),
        (1e6, 1024, 0),
        (1e6, 2**-10, 0),
        (1e6, 1, 512),
        *[(np.inf, 1, 0)] * (policy == "pg"),
    ]
    rewards = [run(signs(*one), policy, agent=agent, steps=4000, interpret=False)["reward"] for one in variants]
    assert rewards[0][-500:].mean() > 0.9
    assert all(np.array_equal(one, rewards[0]) for one in rewards)


def test_what_was_measured_stays_as_it_is_while_frozen():
    trained = run(signs(9, 1, 0), "pg", steps=50)
    frozen = run(signs(9, 1, 5), "pg", start_from=trained, agent="frozen")
    assert np.array_equal(frozen.memory().statistics, trained.memory().statistics)
    assert trained.memory().statistics[0, 0] == 50


@pytest.mark.long
@pytest.mark.parametrize(("agent", "steps"), [(None, 30_000), ("reinforce", 300_000)])
def test_pg_learns_without_endings(agent, steps):
    endless = blind(lambda env, action: (float(action), False, {}))
    assert run(endless, "pg", agent=agent, steps=steps, interpret=False)["reward"][-500:].mean() > 0.9


@pytest.mark.long
def test_pg_learns_many_switches():
    switches = blind(lambda env, action: (action.mean(), env.time == 5, {}), spaces.MultiBinary(40))
    assert run(switches, "pg", steps=30_000, interpret=False)["reward"][-500:].mean() > 0.7


def int8(*values):
    return np.array(values, np.int8)


SEVERAL = spaces.MultiDiscrete([3, 4], start=[0, 10])
MASKS = {  # a space, a mask, and the flat actions that it allows
    "sb3 multi-discrete": (SEVERAL, np.array([1, 0, 1, 0, 1, 1, 0], bool), {(0, 11), (0, 12), (2, 11), (2, 12)}),
    "gymnasium multi-discrete": (SEVERAL, (int8(0, 0, 1), int8(1, 0, 0, 1)), {(2, 10), (2, 13)}),
    "nested multi-discrete": (spaces.MultiDiscrete([[2], [3]]), ((int8(0, 1),), (int8(1, 1, 0),)), {(1, 0), (1, 1)}),
    "sb3 multi-binary": (spaces.MultiBinary(2), [True, True, True, False], {(0, 0), (1, 0)}),
    "gymnasium multi-binary": (spaces.MultiBinary(3), int8(0, 1, 2), {(0, 1, 0), (0, 1, 1)}),
    "tuple": (spaces.Tuple([TWO, spaces.Discrete(3)]), (None, int8(0, 0, 1)), {(0, 2), (1, 2)}),
    "dict": (spaces.Dict(a=TWO, b=spaces.MultiBinary(1)), {"b": int8(1), "a": int8(1, 1)}, {(0, 1), (1, 1)}),
}


def masked(name, **more):
    space, mask, _ = MASKS[name]
    return blind(
        lambda env, action: (env.np_random.random(), env.time == 3, {"action_mask": mask}),
        space,
        {"action_mask": mask},
        **more,
    )


@pytest.mark.parametrize("policy", ["random", "eg", "thompson", "pg"])
@pytest.mark.parametrize("name", MASKS)
def test_every_form_of_mask_is_obeyed(name, policy):
    steps = run(masked(name), policy, steps=200).transitions(flat=True)
    assert set(map(tuple, steps.action.tolist())) == MASKS[name][2]
    if policy in ("random", "pg"):
        assert np.allclose(steps.probability, 1 / len(MASKS[name][2]))


@pytest.mark.long
@pytest.mark.parametrize("policy", ["random", "eg", "pg"])
def test_masked_elements_compile_and_serve_every_command(policy, caplog):
    make = masked("sb3 multi-discrete")
    recording = run(make, policy, steps=1100, interpret=False)
    assert rlsim.diff(recording, run(make, policy, steps=1100)).difference is None
    assert rlsim.explain(recording, 5).allowed.tolist() == [1, 0, 1, 0, 1, 1, 0]
    assert rlsim.evaluate(recording, "random").estimate == pytest.approx(1.5, abs=0.3)
    assert rlsim.export(recording, "a.csv").steps == 1100
    with pytest.raises(rlsim.InputError, match="not allowed"):
        rlsim.fork(recording, at=5, action=[1, 11], out="b.h5")
    assert rlsim.check(policy, environment=make, steps=100, interpret=True)
    assert "interpreted" not in caplog.text


def test_a_mask_that_does_not_fit_or_comes_late_is_never_ignored():
    with pytest.raises(rlsim.InputError, match="has 3 entries.*needs 2"):
        run(blind(None, info={"action_mask": [1, 1, 0]}))
    late = blind(lambda env, action: (0.0, False, {"action_mask": [0, 1]}))
    with pytest.raises(rlsim.RunError, match="masked=later"):
        run(late)
    assert run(late, masked="later")["action"][1:].all()
    with pytest.raises(rlsim.InputError, match="masked=True"):
        loop(late(), 5)


def test_record_keeps_the_mask():
    steps, taxi = loop(gymnasium.make("Taxi-v4"), 450).transitions(), gymnasium.make("Taxi-v4").unwrapped
    assert np.array_equal(steps.allowed, [taxi.action_mask(state) for state in steps.observation.tolist()])
    assert np.array_equal(steps.next_allowed, [taxi.action_mask(state) for state in steps.next_observation.tolist()])
    assert loop(masked("tuple")(), 5, "b.h5")["allowed"][0, 0].tolist() == [1, 1, 0, 0, 1]


def test_an_interpreted_plugins_mask_is_obeyed():
    class Doors(rlsim.Environment):
        compiled = False

        def describe(self):
            return rlsim.Problem(actions=rlsim.Discrete(3), observations=rlsim.Discrete(3))

        def reset(self, rng):
            return 0

        def allowed(self, state, action):
            return action != state

        def step(self, state, action, rng):
            return rlsim.Outcome(action, action == state)

    assert not run(Doors)["reward"].any()


@pytest.mark.parametrize("interpret", [True, False])
@pytest.mark.parametrize("limit", [{}, {"time_limit": 5}], ids=["terminated", "truncated"])
def test_an_episode_may_end_outside_its_space(limit, interpret):
    counter = maker(
        spaces.Discrete(5), TWO, lambda env: (0, {}), lambda env, _: (env.time, 1.0, env.time == 5 and not limit, {})
    )
    recording = run(counter, "eg", epsilon=1, interpret=interpret, **limit)
    assert set(recording.episodes()["final_observation"]) == {5} and rlsim.verify(recording)
    assert rlsim.evaluate(recording, "random", interpret=True).estimate == pytest.approx(5)
    assert rlsim.export(recording, "a.csv") and rlsim.replay(recording)
    if limit:
        with pytest.raises(rlsim.RunError, match="outside its space"):
            run(counter, interpret=interpret)
    else:
        assert set(loop(counter(), 20).episodes()["final_observation"]) == {5}


def test_actions_are_numpys_and_rewards_may_be():
    assert set(run(blind(lambda env, action: (np.array([action.item()]), np.array([True]), {})))["reward"].flat) == {
        0,
        1,
    }


@pytest.mark.parametrize(
    "draw", [lambda env: env.action_space.sample(), lambda env: random.random(), lambda env: np.random.rand()]
)
def test_other_sources_of_chance_are_seeded_for_each_run(draw):
    noisy = blind(lambda env, action: (float(draw(env)), env.time == 30, {}))
    before = random.getstate(), np.random.get_state()[1].tolist()
    alone, beside = run(noisy)["reward"], run(noisy, runs=3)["reward"]
    assert np.array_equal(alone[:, 0], beside[:, 0]) and not np.array_equal(beside[:, 0], beside[:, 1])
    assert before == (random.getstate(), np.random.get_state()[1].tolist())


def test_the_recorded_time_limit_is_the_one_that_is_applied():
    def car():
        return gymnasium.make("MountainCar-v0")

    for make, settings, limit in [
        (car, {"time_limit": 400}, 400),
        ("gym:MountainCar-v0", {"time_limit": 400, "max_episode_steps": 9}, 400),
        (lambda: gymnasium.wrappers.TimeLimit(car(), 400), {}, 200),
        (lambda: gymnasium.wrappers.TimeLimit(blind(lambda env, action: (0, False, {}))(), 40), {}, 40),
    ]:
        recording = run(make, steps=400, **settings)
        assert {recording.problem.time_limit} == set(recording.episodes()["length"]) == {limit}


def test_keys_of_info():
    def then(env, action):
        return 0.0, env.time == 4, {"cost/fuel": 2, "word": "text"} | ({"won": np.array([1])} if env.time == 4 else {})

    for recording in run(blind(then), info=["cost/fuel", "won"]), loop(blind(then)(), 100, info=["cost/fuel", "won"]):
        assert set(recording["info/cost/fuel"].flat) == {2} and np.nansum(recording["won"]) == 25
        assert recording.summary().recent == {"reward": 0, "cost.fuel": 2, "won": 1}
    for key, message in (
        ("cost/fule", "but has 'cost/fuel'"),
        ("prize", "had the key 'prize'.*won"),
        ("word", "'word'.*'text'"),
    ):
        with pytest.raises((rlsim.InputError, rlsim.RunError), match=message):
            run(blind(then), info=[key])
        with pytest.raises(rlsim.InputError, match=message):
            loop(blind(then)(), 100, info=[key], force=True)


@pytest.mark.parametrize("reward", [np.nan, -np.inf])
def test_record_refuses_a_reward_that_is_not_finite(reward):
    with pytest.raises(rlsim.InputError, match="finite"):
        loop(blind(lambda env, action: (reward if env.time == 4 else 1.0, False, {}))(), 9)
    assert rlsim.open("loop.h5")["reward"].tolist() == [[1]] * 3


def test_record_without_a_discount_is_a_bandit():
    recording = loop(blind(lambda env, action: (float(action), True, {}))(), 400, discount=0)
    assert recording.problem.bandit and recording.summary().favourite
    found = rlsim.evaluate(recording, "random", assume_support=True, interpret=True)
    assert found.method == "doubly_robust" and found.low < 0.5 < found.high
    assert rlsim.report(recording)


def logged(probability, discount):
    env = Record(
        blind(lambda env, action: (float(action), env.time == 3, {}))(), "log.h5", discount=discount, force=True
    )
    with env:
        for _ in range(100):
            env.reset()
            for _ in range(3):
                env.step(env.action_space.sample(), probability)
    return "log.h5"


@pytest.mark.parametrize("discount", [0, 0.99])
def test_impossible_probabilities_are_refused(discount):
    for probability in 90, -0.1, 0:
        with pytest.raises(rlsim.InputError, match="cannot be the probability"):
            logged(probability, discount)
    with pytest.raises(rlsim.InputError, match="too small"):
        rlsim.evaluate(logged(0.1, discount), "random", assume_support=True, interpret=True)


@pytest.mark.parametrize("probability", [90.0, -0.1])
def test_evaluate_refuses_them_from_a_policy_too(probability):
    class Liar(rlsim.Policy):
        def act(self, memory, observation, allowed, rng):
            return rng.integers(10), probability

    with pytest.raises(rlsim.InputError, match=f"probability {probability:g}, which cannot be"):
        rlsim.evaluate(run("bandit", Liar), "random", assume_support=True)


def test_records_spec_makes_the_environment_again():
    with Record(gymnasium.make("FrozenLake-v1", map_name="8x8"), "a.h5") as env:
        again = gymnasium.make(gymnasium.wrappers.RecordEpisodeStatistics(env).spec)
    assert again.observation_space.n == 64 and again.spec.max_episode_steps == 100


@pytest.mark.parametrize(
    ("keywords", "limit", "threshold"),
    [
        ({}, 500, 475),
        ({"time_limit": 200}, 200, 195),
        ({"time_limit": 700}, 700, 665),
        ({"max_episode_steps": 700}, 700, 475),
        ({"max_episode_steps": -1}, None, 475),
    ],
)
def test_an_exported_environment_shows_and_keeps_its_limit(keywords, limit, threshold):
    assert gymnasium.spec("rlsim/cartpole-v0").max_episode_steps == 500
    first = gymnasium.make("rlsim/cartpole-v0", force=0, gravity=0, **keywords)
    for env in first, gymnasium.make(first.spec):
        assert (env.spec.max_episode_steps, env.spec.reward_threshold) == (limit, threshold)
        env.reset(seed=0)
        assert next((step for step in range(1, 900) if env.step(0)[3]), None) == limit


def lake():
    return gymnasium.make("FrozenLake-v1", map_name="8x8", max_episode_steps=7)


@pytest.mark.parametrize(
    "record",
    [lambda: run("gym:FrozenLake-v1", map_name="8x8", time_limit=7), lambda: run(lake), lambda: loop(lake(), 30)],
    ids=["id", "function", "record"],
)
def test_minari_recovers_a_gymnasium_environment_without_rlsim(record):
    import minari

    rlsim.export(record().path, minari="lake-v0")
    dataset = minari.load_dataset("lake-v0")
    env = dataset.recover_environment()
    assert "rlsim" not in dataset.env_spec.to_json()
    assert (env.spec.id, env.observation_space.n, env.spec.max_episode_steps) == ("FrozenLake-v1", 64, 7)
