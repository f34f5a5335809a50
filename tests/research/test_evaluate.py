import attrs
import numpy as np
import pytest
from support import cli, cli_json, needs

import rlsim
from rlsim import Box, Dimension, Discrete, InputError, Outcome, Problem
from rlsim.runs.explain import explanations

MEANS = [0.2, 0.5, 0.8]
LOGS = 500
SLOW = {"interpret": True}


def bandit(policy, out, **options):
    return rlsim.run("bandit", policy, **{"means": MEANS, "steps": 2000, "seed": 1, "out": out} | options)


def by_run(log, target, **options):
    return [rlsim.evaluate(log, target, run=run, **options) for run in range(log.runs)]


def covering(found, truth):
    """The share of the intervals that cover the truth, and their median width."""
    covered = np.mean([one.low <= truth <= one.high for one in found])
    width = float(np.median([one.high - one.low for one in found]))
    print(f"truth {truth:.4f}, covered {covered:.3f}, width {width:.3f}")
    return covered, width


@pytest.mark.long
@pytest.mark.parametrize(
    ("logger", "settings", "widest"),
    [
        ("eg", {}, 0.3),
        ("eg", {"rewards": "bernoulli"}, 0.15),
        ("pg", {"learning_rate": 0.2, "batch": 10}, 1),  # which all but stops exploring
    ],
)
def test_intervals_cover_on_a_bandit_while_the_logger_learns(logger, settings, widest):
    rewards = settings.get("rewards", "gaussian")
    truth = bandit("eg", "truth.h5", epsilon=1, steps=1e6, seed=2, rewards=rewards).summary().reward_per_step
    covered, width = covering(by_run(bandit(logger, "log.h5", runs=LOGS, **settings), "random"), truth.mean)
    assert covered >= 0.93 and width < widest


@pytest.mark.long
def test_intervals_cover_when_the_noise_decides_which_arm_the_logger_favours():
    target = bandit("eg", "target.h5", means=[9.0, 0.0, 0.0], steps=100, seed=2)
    log = bandit("eg", "log.h5", means=[0.5] * 3, epsilon=0.05, runs=LOGS)
    assert covering(by_run(log, target, greedy=True), 0.5)[0] >= 0.93


@pytest.mark.long
@pytest.mark.parametrize(("logger", "widest"), [("random", 0.35), ("pg", 0.9)])
def test_intervals_cover_on_short_episodes(logger, widest):
    target = rlsim.run("cartpole", "pg", episodes=10, learning_rate=0.2, seed=2, out="target.h5")
    played = rlsim.run(
        "cartpole", "pg", agent="frozen", start_from=target, time_limit=16, episodes=1e5, seed=3, out="t.h5"
    )
    slowly = {"learning_rate": 0.02} if logger == "pg" else {}
    log = rlsim.run("cartpole", logger, time_limit=16, steps=5000, runs=LOGS, seed=1, out="log.h5", **slowly)
    covered, width = covering(by_run(log, target), played.episodes()["total_reward"].mean())
    assert covered >= 0.93 and width < widest


def test_a_learning_logger_s_steps_count_by_the_root_of_their_precision():
    log = bandit("exp3", "log.h5", steps=200)
    chances = np.array([one.probabilities for one in explanations(log, 0, range(200))])
    shares = np.sum(1 / 9 / chances, axis=1) ** -0.5
    rewards, weights = log.column("reward", 0), 1 / 3 / log.column("probability", 0)
    found = cli_json("evaluate log.h5 --policy random")
    assert found["logger_learns"] and found["low"] < found["estimate"] < found["high"]
    assert found["estimates"]["importance_sampling"]["mean"] == pytest.approx(
        np.average(weights * rewards, weights=shares)
    )
    assert found["estimates"]["self_normalised"]["mean"] == pytest.approx(np.average(rewards, weights=shares * weights))
    assert found["lift"]["mean"] == pytest.approx(found["estimate"] - rewards.mean())


def test_steps_at_which_the_logger_is_still_trying_each_action_are_left_out():
    found = rlsim.evaluate(bandit("eg", "log.h5"), "random")
    assert (found.steps_used, found.steps_left_out) == (1998, 2)


def test_the_estimators_of_episodes_are_the_textbook_ones():
    log = rlsim.run("cartpole", "pg", time_limit=12, episodes=40, seed=1, out="log.h5")
    weights, returns, decided = [], [], []
    for episode in map(log.episode, range(40)):
        products, rewards = np.cumprod(0.5 / episode.probability), episode.reward * 0.9 ** np.arange(len(episode))
        weights.append(products[-1]), returns.append(rewards.sum()), decided.append(products @ rewards)
    found = rlsim.evaluate(log, "random", discount=0.9, **SLOW)
    assert {name: one.mean for name, one in found.estimates.items()} == pytest.approx(
        {
            "importance_sampling": np.mean(np.multiply(weights, returns)),
            "self_normalised": np.average(returns, weights=weights),
            "per_decision": np.mean(decided),
        }
    )


def test_many_short_runs_do_not_favour_short_episodes():
    truth = rlsim.run("cartpole", "random", time_limit=40, episodes=1e5, seed=2, out="t.h5").episodes()["length"].mean()
    log = rlsim.run("cartpole", "random", time_limit=40, steps=60, runs=4000, seed=1, out="log.h5")
    found = rlsim.evaluate(log, "random")
    assert log.episodes()["length"].mean() < found.low < truth < found.high
    assert found.steps_used + found.steps_unfinished == 60 * 4000


def test_a_target_far_from_the_log_gets_an_interval_to_match():
    target = rlsim.run("cartpole", "pg", episodes=300, seed=2, out="target.h5")
    truth = rlsim.run("cartpole", "pg", agent="frozen", start_from=target, episodes=100, seed=3, out="t.h5").summary()
    found = rlsim.evaluate(rlsim.run("cartpole", "random", steps=1e5, seed=1, out="log.h5"), target)
    assert found.estimate < truth.final_return.mean / 2 and found.high > truth.final_return.mean and found.notes


def test_only_steps_where_the_target_s_action_was_possible_are_used():
    target = bandit("eg", "target.h5", means=[0.0, 9.0, 0.0], steps=100, seed=2)
    log = bandit("ucb", "log.h5", steps=300, **SLOW)
    possible = sum(rlsim.explain(log, step=step).probabilities[1] > 0 for step in range(3))
    possible += np.sum(log["action"][3:] == 1)
    found = rlsim.evaluate(log, target, greedy=True, **SLOW)
    assert (found.steps_used, found.steps_left_out) == (possible, 300 - possible)


def test_forks_inherited_memories_and_summaries_are_replayed():
    first = bandit("eg", "first.h5", steps=100, runs=2)
    second = bandit("eg", "second.h5", steps=100, runs=3, start_from=first, keep="summary")
    forced = rlsim.fork(second, at=20, action=0, out="forced.h5")
    greedy = rlsim.fork(forced, at=70, epsilon=0, out="greedy.h5")
    left_out = [rlsim.evaluate(log, "random").steps_left_out for log in (second, forced, greedy)]
    assert left_out == [0, 3, 3 * 31]


def test_blocks_do_not_change_the_result(monkeypatch):
    monkeypatch.setattr("rlsim.storage.format._CHUNK_BYTES", 1000)
    log = rlsim.run(
        "cartpole", "eg", epsilon=0.9, bins=2, time_limit=12, episodes=15, runs=3, seed=1, out="log.h5", **SLOW
    )
    whole = rlsim.evaluate(log, "random", **SLOW)
    monkeypatch.setattr("rlsim.runs.recording._BLOCK_BYTES", 1)
    monkeypatch.setattr("rlsim.offpolicy.replay._BUFFER_BYTES", 400)
    assert len(list(log.blocks(["reward"]))) > 5 and rlsim.evaluate(log, "random", **SLOW) == whole


@attrs.frozen
class Menu(rlsim.Environment):
    """Action a pays a. The state says which one of the three is not allowed."""

    def describe(self):
        return Problem(actions=Discrete(3), observations=Discrete(3), discount=0)

    def reset(self, rng):
        return rng.integers(3)

    def allowed(self, state, action):
        return action != state

    def step(self, state, action, rng):
        return Outcome(rng.integers(3), float(action))


def test_allowed_actions_and_states_count_and_the_environment_is_not_needed():
    log = rlsim.run(Menu, "eg", epsilon=0.5, steps=3000, seed=1, out="log.h5", **SLOW).path
    with pytest.raises(InputError, match="its own steps.*at=1500, steps='1500:'"):
        rlsim.evaluate(log, log, greedy=True)
    uniform = rlsim.evaluate(log, "random", **SLOW)
    best = rlsim.evaluate(log, log, at=100, steps="100:", greedy=True, plugins=[Menu], **SLOW)
    assert uniform.steps_left_out == 3 and 0.9 < uniform.low < 1 < uniform.high < 1.1
    assert 1.6 < best.low < 5 / 3 < best.high < 1.75


@attrs.frozen
class Dial(rlsim.Environment):
    def describe(self):
        return Problem(actions=Box([Dimension("turn", -1, 1)]), discount=0)

    def reset(self, rng):
        return 0

    def step(self, state, action, rng):
        return Outcome(state, action[0] * action[0])


def test_continuous_actions():
    logs = {name: rlsim.run(Dial, name, steps=1500, seed=1, out=f"{name}.h5", **SLOW) for name in ("random", "eg")}
    logs["pg"] = rlsim.run(Dial, "pg", agent="frozen", steps=1500, seed=1, out="pg.h5", **SLOW)
    found = rlsim.evaluate(logs["pg"], "random")
    assert 0.2 < found.low < 1 / 3 < found.high < 0.5
    found = rlsim.evaluate(logs["eg"], "eg", action_bins=3, **SLOW)  # -1, 0 and 1 are among the log's five
    assert 0.3 < found.low < 2 / 3 < found.high < 1
    for log, target, settings, reason in (
        ("random", "pg", {}, "could not"),  # a Gaussian goes beyond the uniform's range
        ("eg", "eg", {"action_bins": 4}, "could not"),
        ("pg", "pg", {"greedy": True}, "continuum"),
        ("eg", "random", {}, "continuum"),
    ):
        with pytest.raises(InputError, match=f"No step can be used.*{reason}"):
            rlsim.evaluate(logs[log], target, **settings, **SLOW)


@attrs.frozen
class Leaning(rlsim.Policy):
    """Its chances can be changed behind a recording's back."""

    chances = [0.2, 0.3, 0.5]
    compiled = False

    def probabilities(self, memory, observation, allowed):
        return np.array(self.chances)


def test_a_logger_that_cannot_be_replayed_is_only_trusted_on_request(monkeypatch):
    log = bandit(Leaning, "log.h5", **SLOW)
    replayed = rlsim.evaluate(log, "random", **SLOW)
    monkeypatch.setattr(Leaning, "chances", [0.3, 0.4, 0.3])
    for given, reason in (log, "Has it changed"), (log.path, "needs the policy leaning"):
        with pytest.raises(InputError, match=f"{reason}.*`assume_support=True`"):
            rlsim.evaluate(given, "random", **SLOW)
    assert rlsim.evaluate(log.path, "random", assume_support=True, **SLOW).estimate == replayed.estimate


def test_a_log_from_another_program_s_loop():
    needs(module="gymnasium")
    import gymnasium

    random = np.random.default_rng(0)
    with rlsim.gymnasium.Record(gymnasium.make("CartPole-v1", max_episode_steps=14), "log.h5") as env:
        for episode in range(400):
            env.reset(seed=episode)
            while not any(env.step(action := int(random.random() < 0.6), 0.6 if action else 0.4)[2:4]):
                pass
    truth = rlsim.run("cartpole", "random", time_limit=14, episodes=1e4, seed=0, out="t.h5").episodes()["length"].mean()
    found = rlsim.evaluate("log.h5", "random", **SLOW)
    assert truth - 1 < found.low < truth < found.high < truth + 0.5


def test_refusals_give_the_reason():
    bandit("thompson", "thompson.h5", steps=20, **SLOW)
    start = bandit("eg", "start.h5", steps=50)
    bandit("eg", "greedy.h5", steps=50, epsilon=0, start_from=start)
    other = bandit("eg", "other.h5", steps=50, means=[1.0, 2.0])
    assert "lacks the probabilities" in cli("evaluate thompson.h5 --policy random", status=2).stderr
    assert "No step can be used" in cli("evaluate greedy.h5 --policy random", status=2).stderr
    with pytest.raises(InputError, match="Too few steps.*: 1 of those"):  # only at its first is ucb uniform
        rlsim.evaluate(bandit("ucb", "ucb.h5", steps=20, **SLOW), "random", **SLOW)
    for target, options, reason in (
        ("thompson", {}, "gives no probabilities"),
        (other, {}, "other actions"),
        ("random", {"at": 3}, "must be a file"),
        ("random", {"epsilon": 0.1}, "no setting 'epsilon'"),
        ("random", {"run": 1}, "no run 1"),
        ("missing.h5", {}, "missing.h5"),
    ):
        with pytest.raises(InputError, match=reason):
            rlsim.evaluate(start, target, **options, **SLOW)
