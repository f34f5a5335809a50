import shlex

import numpy as np
import onnxruntime
import pandas
import pytest
from click.testing import CliRunner
from sklearn.linear_model import Ridge
from support import cli

import rlsim
from rlsim import InputError
from rlsim.cli import cli as group

COLUMNS = {"action": "guess", "reward": "right", "probability": "chance", "context": "pixel*"}


def imported(table, out="log.h5", **options):
    return rlsim.import_log(table, **COLUMNS | options, out=out, force=True)


@pytest.fixture
def learned(logged):
    return rlsim.learn(imported(logged(5000, 0), "first.h5"), "linucb", out="policy.h5")


def guesses(learned, table):
    policy = learned.policy()
    return np.array([policy(row) for row in table.filter(like="pixel").to_numpy()])


def test_a_policy_learned_from_uniform_guesses_serves_everywhere(learned, digits):
    chosen = guesses(learned, digits)
    accuracy = np.mean(chosen == digits["digit"])
    assert accuracy > 0.85 and learned.policy().label(digits.iloc[5][::-1]) == str(chosen[5])
    session = onnxruntime.InferenceSession(rlsim.export(learned, "policy.onnx").path)
    assert np.array_equal(session.run(["action"], {"observation": digits.iloc[:, :64].to_numpy("f4")})[0], chosen)
    digits.to_csv("digits.csv", index=False)
    options = {"label": "digit", "order": "file", "steps": len(digits), "greedy": True, "agent": "frozen"}
    assert rlsim.run("table:digits.csv", "linucb", start_from=learned, **options)["reward"].mean() == accuracy
    digits.iloc[:, ::-1].to_csv("digits.csv", index=False)
    with pytest.raises(InputError, match="other observations.*like="):
        rlsim.run("table:digits.csv", "linucb", start_from=learned, **options)


def test_a_policy_is_not_judged_on_the_rows_that_it_learned_from(learned, logged):
    first, other = logged(5000, 0), logged(2000, 1)
    longer = imported(pandas.concat([other, first[1000:1500]]), "longer.h5", like=learned)
    for log, steps in ("first.h5", None), ("first.h5", "4990:"), (longer, None):
        with pytest.raises(InputError, match="learned from steps 0 to 4,999 of first.h5"):
            rlsim.evaluate(log, learned, steps=steps)
    assert rlsim.evaluate(longer, learned, steps=":2000").lift.low > 0.7
    offered = cli("evaluate first.h5 --policy policy.h5", status=2).stderr.partition("run rlsim ")[2]
    for line in offered.split(" and then rlsim "):
        result = CliRunner().invoke(group, shlex.split(line))
        assert result.exit_code == 0, result.output
    assert "It is better." in result.output


def test_estimates_are_those_of_open_bandit_pipeline():
    """The expected values are what its version 0.4.1 gives for this log."""
    random = np.random.default_rng(0)
    logging, target, predictions = random.dirichlet([2] * 4, (3, 1000))
    actions = (logging.cumsum(axis=1) < random.random((1000, 1))).sum(axis=1)
    rows = np.arange(1000)
    table = {
        "guess": actions,
        "right": random.random(1000) < predictions[rows, actions],
        "chance": logging[rows, actions],
    }
    pandas.DataFrame(target).add_prefix("p_").to_csv("target.csv")
    found = rlsim.evaluate(imported(table, context=None), "target.csv", predictions=predictions)
    means = [found.estimates[name].mean for name in ("importance_sampling", "self_normalised", "doubly_robust")]
    assert [*means, found.direct_method] == pytest.approx(
        [0.2449211040, 0.2401431077, 0.2434565552, 0.2498390487], abs=1e-9
    )
    assert found.lift.mean == pytest.approx(means[2] - np.mean(table["right"]))
    for wrong, message in (target[:9], "9 rows"), (2 * target, "add up to 2"), (target[:, :3], "4 columns"):
        with pytest.raises(InputError, match=message):
            rlsim.evaluate("log.h5", wrong)


def textbook_width(table, chosen):
    """Of the doubly robust interval, cross-fitted with ridge regression."""
    pixels, rewards, actions = table.iloc[:, :64].to_numpy() / 16, table["right"].to_numpy(float), table["guess"]
    rows = np.arange(len(table))
    predicted = np.zeros((len(table), 10))
    for fold, action in np.ndindex(5, 10):
        known = (rows % 5 != fold) & (actions == action)
        predicted[fold::5, action] = Ridge().fit(pixels[known], rewards[known]).predict(pixels[fold::5])
    terms = predicted[rows, chosen] + 10 * (chosen == actions) * (rewards - predicted[rows, actions])
    return 2 * 1.96 * terms.std() / np.sqrt(len(terms))


def test_intervals_are_as_narrow_as_the_textbook_s(learned, logged):
    tables = [logged(2000, seed) for seed in range(1, 7)]
    lifts = [rlsim.evaluate(imported(table), learned).estimates["doubly_robust"] for table in tables]
    theirs = np.mean([textbook_width(table, guesses(learned, table)) for table in tables])
    assert 2 * np.mean([one.mean - one.low for one in lifts]) < 1.15 * theirs


@pytest.mark.long
@pytest.mark.timeout(900)
@pytest.mark.parametrize(("logger", "logs", "most"), [("random", 500, 0.98), ("pg", 200, 1)])
def test_intervals_cover_on_the_digits(learned, digits, logger, logs, most):
    truth = np.mean(guesses(learned, digits) == digits["digit"])
    digits.to_csv("digits.csv", index=False)
    files = [
        rlsim.run("table:digits.csv", logger, label="digit", steps=2000, runs=10, seed=seed)
        for seed in range(logs // 10)
    ]
    found = [rlsim.evaluate(log, learned, run=run) for log in files for run in range(10)]
    lift = truth - np.mean([log["reward"] for log in files])
    covered = np.mean([(one.low <= truth <= one.high, one.lift.low <= lift <= one.lift.high) for one in found], axis=0)
    print(logger, covered, "width", np.mean([one.high - one.low for one in found]))
    assert covered.min() >= 0.93 and covered.max() <= most


def test_a_log_that_never_explores_cannot_vouch_for_another_policy(digits):
    digits.to_csv("digits.csv", index=False)
    found = rlsim.evaluate(rlsim.run("table:digits.csv", "linucb", label="digit", seed=0), np.eye(10)[[3] * 5000])
    assert found.low < np.mean(digits["digit"] == 3) < found.high and "left-out" in " ".join(found.notes)


def test_an_imported_log_shows_whether_its_policy_was_learning():
    for policy in "random", "eg":
        steps = rlsim.run("bandit", policy, means=[0.5] * 3, steps=2000, seed=1).transitions()
        log = imported({"guess": steps.action, "right": steps.reward, "chance": steps.probability}, context=None)
        assert rlsim.evaluate(log, "random").logger_learns == (policy == "eg")


@pytest.mark.parametrize(("agent", "settings"), [("q-learning", {}), ("sarsa", {"expected": True, "epsilon": 0})])
def test_random_steps_teach_the_best_way_through_a_grid(agent, settings):
    log = rlsim.run("grid", "random", steps=40_000, envs=2, runs=2, seed=0)
    learned = rlsim.learn(log, agent, out="policy.h5", **settings)
    assert rlsim.solve("grid", policy=learned).value == pytest.approx(rlsim.solve("grid").value)
    states = np.unique(log["observation"]).astype(np.int64)
    actions = onnxruntime.InferenceSession(rlsim.export(learned, "a.onnx").path).run(
        ["action"], {"observation": states}
    )
    values = learned.memory().values[states]
    assert np.array_equal(values[np.arange(len(states)), actions[0]], values.max(axis=1))


def test_learning_stays_compiled_whatever_the_seed(caplog):
    log = rlsim.run("bandit", "random", steps=50, seed=0, interpret=True)
    for seed in range(12):
        rlsim.learn(log, "eg", seed=seed, out="policy.h5", force=True)
    assert "interpreted" not in caplog.text


@pytest.mark.long
def test_dqn_learns_to_balance_from_random_steps():
    log = rlsim.run("cartpole", "random", steps=50_000, seed=0)
    returns = []
    for seed in range(5):
        learned = rlsim.learn(log, "dqn", seed=seed, out="policy.h5", force=True)
        played = rlsim.run("cartpole", "eg", agent="frozen", greedy=True, start_from=learned, episodes=20, seed=1)
        returns.append(played.episodes()["total_reward"].mean())
    print(returns)
    assert np.median(returns) > 3 * log.episodes()["total_reward"].mean()


@pytest.mark.parametrize(
    ("policy", "options"),
    [
        ("pg", {}),
        ("ppo", {}),
        ("sarsa", {}),
        ("monte-carlo", {}),
        ("random", {}),
        ("bandit", {}),
        ("dqn", {"n_step": 3}),
    ],
)
def test_an_agent_that_needs_its_own_steps_is_refused(policy, options):
    log = rlsim.run("cartpole", "random", steps=50, seed=0, interpret=True)
    with pytest.raises(InputError, match="cannot learn from a log"):
        rlsim.learn(log, policy, out="policy.h5", **options)
