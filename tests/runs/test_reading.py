"""Episodes, transitions, state, memory and explanations, against what the steps imply."""

import gymnasium
import numpy as np
import pytest
from scipy import stats
from support import cli, cli_json
from zoo import Corridor

import rlsim
from rlsim.analysis.returns import final_returns, solved_at
from rlsim.analysis.tally import tally


@pytest.mark.parametrize("keep", ["steps", "summary"])
def test_next_observations_are_right_at_episode_ends(keep):
    recording = rlsim.run("cartpole", "random", steps=2500, runs=130, seed=0, time_limit=25, keep=keep)
    found, truth = recording.transitions(run=77), gymnasium.make("CartPole-v1").unwrapped
    assert found.terminated.any() and found.truncated.any()
    for observation, action, following in zip(found.observation, found.action, found.next_observation, strict=True):
        truth.reset()
        truth.state = observation.astype(float)
        np.testing.assert_allclose(truth.step(int(action))[0], following, atol=1e-5)
    for start, stop in ((0, 1), (900, 1900), (2499, 2500), (7, 7)):
        part = recording.transitions(77, slice(start, stop))
        assert np.array_equal(part.next_observation, found.next_observation[start:stop])


def test_episodes_by_name_and_number():
    recording = rlsim.run("cartpole", "random", steps=500, runs=3, seed=0)
    table = recording.episodes(run=2)
    assert recording.episode("best", 2).total_reward == table["total_reward"].max()
    assert recording.episode("worst", 2).total_reward == table["total_reward"].min()
    assert recording.episode("first", 2).steps.start == 0
    last = recording.episode("last", 2)
    assert (last.number, last.steps.start) == (len(table["start"]) - 1, table["start"][-1])
    assert np.array_equal(last.next_observation[-1], table["final_observation"][-1])
    assert recording.episode(last.number + 1, 2).steps.stop == 500
    for wrong in ({"which": 99}, {"which": "latest"}, {"run": 3}, {"run": -1}):
        with pytest.raises(rlsim.InputError):
            recording.episode(**wrong)


def test_masks_follow_the_next_observation():
    found = rlsim.run(Corridor, "random", seed=0).transitions()
    assert np.array_equal(found.next_allowed[:, 0], found.next_observation["where"] > 10)


def test_state_and_memory_are_folds_of_the_steps():
    bandit = rlsim.run("throw", "ucb", steps=3000, runs=3, seed=0, snapshot_every=1000)
    actions, rewards = bandit.column("action", 2), bandit.column("reward", 2)
    for step in (0, 1000, 1777, 3000):
        memory = bandit.memory(step, run=2)
        assert np.array_equal(memory.visits[0], np.bincount(actions[:step], minlength=90))
        np.testing.assert_allclose(memory.visits[0] * memory.values[0], np.bincount(actions[:step], rewards[:step], 90))
    poles = rlsim.run("cartpole", "random", steps=300, runs=2, seed=0)
    assert np.array_equal(np.float32(poles.state(123, run=1)), poles["observation"][123, 1])


def test_explain_gives_the_textbook_scores():
    recording = rlsim.run("throw", "ucb", steps=500, seed=0, scale=1, out="a.h5")
    found = cli_json("explain a.h5 --step 400")
    actions, rewards = recording.column("action", 0), recording.column("reward", 0)
    visits, totals = np.bincount(actions[:400]), np.bincount(actions[:400], rewards[:400])
    expected = {
        "visits": visits,
        "total reward": totals,
        "average": totals / visits,
        "bonus": 2 * np.sqrt(np.log(400) / visits),
    }
    for name, values in expected.items():
        np.testing.assert_allclose(found["scores"][name], values)
    assert found["action"] == actions[400] == np.argmax(found["probabilities"])
    assert f"took {actions[400] + 1}°" in cli("explain a.h5 --step 400").stdout
    assert "no step 500" in cli("explain a.h5 --step 500", status=2).stderr


def test_explain_gives_weights_and_logits():
    recording = rlsim.run("cartpole", "pg", steps=900, runs=2, seed=0)
    found = rlsim.explain(recording, 800, run=1)
    logit = found.scores["weights"] @ found.observation
    assert found.scores["logit"][1] == pytest.approx(logit)
    assert found.probabilities[1] == pytest.approx(1 / (1 + np.exp(-logit)))
    assert found.probabilities[found.action] == recording["probability"][800, 1]


def test_the_favourite_has_students_interval():
    recording = rlsim.run("throw", "ucb", steps=4000, seed=0)
    favourite, actions = recording.summary().favourite, recording["action"]
    paid = recording["reward"][actions == np.bincount(actions[:, 0]).argmax()]
    assert (favourite.visits, favourite.label) == (len(paid), f"{favourite.action + 1}°")
    interval = stats.t.interval(0.95, len(paid) - 1, paid.mean(), stats.sem(paid))
    assert (favourite.average.low, favourite.average.high) == pytest.approx(interval)


def test_a_tally_adds_the_steps_after_the_last_snapshot():
    recording = rlsim.run("throw", "ucb", steps=3000, runs=2, seed=0, snapshot_every=1000)
    whole = tally(recording)
    recording = rlsim.open(recording)
    recording.reader.counts = recording.reader.counts._replace(snapshots=2)
    np.testing.assert_allclose(tally(recording), whole)


def test_solving_and_final_returns_across_blocks(monkeypatch):
    recording = rlsim.run("cartpole", "pg", episodes=5000, runs=3, seed=0, time_limit=30, keep="summary")
    monkeypatch.setattr("rlsim.storage.episodes._ROWS", 1)
    means = [np.convolve(recording.episodes(run)["total_reward"], np.ones(100), "valid") / 100 for run in range(3)]
    for threshold in (25, 29.5, 30, 31):
        expected = [np.argmax(mean >= threshold) + 100 if mean.max() >= threshold else -1 for mean in means]
        assert solved_at(recording, threshold)[0].tolist() == expected
    assert final_returns(recording) == pytest.approx([mean[-1] for mean in means])
