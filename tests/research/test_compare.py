import csv
from pathlib import Path

import numpy as np
import pytest
from scipy import stats
from support import cli, cli_json

import rlsim
from rlsim import InputError
from rlsim.analysis.comparison import score
from rlsim.analysis.intervals import mean_interval, student_quantile
from rlsim.analysis.statistics import chance_of_beating, interquartile_mean, paired_gap, unpaired_gap

MEANS = [0.0, 0.5, 1.0]


def bandit(out, **options):
    return rlsim.run("bandit", "eg", **{"means": MEANS, "steps": 1234, "runs": 20, "seed": 1, "out": out} | options)


def ends(found):
    return pytest.approx((found.low, found.high))


def test_gaps_agree_with_scipy():
    first, second = np.random.default_rng(0).normal([[1], [0]], [[1], [3]], (2, 12))
    assert tuple(stats.ttest_1samp(first, 0).confidence_interval()) == ends(mean_interval(first))
    for ours, theirs in (
        (paired_gap(first, second), stats.ttest_rel(first, second)),
        (unpaired_gap(first, second[:7]), stats.ttest_ind(first, second[:7], equal_var=False)),
    ):
        assert tuple(theirs.confidence_interval()) == ends(ours) and ours.p_value == pytest.approx(theirs.pvalue)


def test_the_chance_of_beating_and_the_interquartile_mean_agree_with_scipy():
    first, second = np.random.default_rng(0).integers(0, 6, (2, 23)).astype(float)
    assert chance_of_beating(first, second, False).mean == pytest.approx(stats.mannwhitneyu(first, second)[0] / 23**2)
    paired = chance_of_beating(first, second + 0.5, True)
    assert tuple(stats.binomtest(int(np.sum(first > second)), 23).proportion_ci()) == ends(paired)
    assert interquartile_mean(first).mean == pytest.approx(stats.trim_mean(first, 0.25))
    assert interquartile_mean(first[:19]) is None


def coverage(first, second, trials=2000):
    """How often each interval, from 20 runs, covers the value for all the runs that they are drawn from."""
    random, hits = np.random.default_rng(0), []
    gap, middle = first.mean() - second.mean(), stats.trim_mean(first, 0.25)
    wins = np.mean(first > second) + np.mean(first == second) / 2
    any_wins = stats.mannwhitneyu(first, second)[0] / len(first) ** 2
    for _ in range(trials):
        runs, others = random.integers(len(first), size=(2, 20))
        found = {
            "mean": (mean_interval(first[runs]), first.mean()),
            "paired": (paired_gap(first[runs], second[runs]), gap),
            "unpaired": (unpaired_gap(first[runs], second[others]), gap),
            "interquartile": (interquartile_mean(first[runs]), middle),
            "beats its partner": (chance_of_beating(first[runs], second[runs], True), wins),
            "beats any": (chance_of_beating(first[runs], second[others], False), any_wins),
        }
        hits.append([interval.low <= truth <= interval.high for interval, truth in found.values()])
    return dict(zip(found, np.mean(hits, axis=0).tolist(), strict=True))


@pytest.mark.long
@pytest.mark.parametrize(
    ("plugins", "budget", "measures"),
    [(("bandit", "eg"), {"steps": 1000}, ["final", "regret"]), (("cartpole", "pg"), {"episodes": 40}, ["final"])],
)
def test_intervals_cover_at_20_runs(plugins, budget, measures):
    settings = {"epsilon": [0.1, 0.3]} if "eg" in plugins else {"learning_rate": [0.2, 0.05]}
    sweep = rlsim.sweep(*plugins, runs=2000, seed=0, keep="summary", threads=1, out="s", **budget, **settings)
    _, (first, second) = score([rlsim.open(cell.file) for cell in sweep.cells], "ab")
    for measure in measures:
        covered = coverage(getattr(first, measure), getattr(second, measure))
        print(plugins, measure, covered)
        assert min(covered.values()) >= 0.92


def test_the_table_holds_what_the_steps_say():
    careful, wild = bandit("a.h5", epsilon=0.1), bandit("b.h5", epsilon=0.9)
    found = cli_json("compare b.h5 a.h5")
    finals = [one["reward"][1100:].mean(axis=0) for one in (careful, wild)]
    assert [(entry["rank"], entry["name"]) for entry in found["entries"]] == [(1, "epsilon=0.1"), (2, "epsilon=0.9")]
    assert found["entries"][0]["final"]["mean"] == pytest.approx(finals[0].mean())
    assert found["entries"][1]["regret"]["mean"] == pytest.approx(wild["regret"].sum(axis=0).mean())
    (pair,) = found["pairs"]
    assert pair["paired"] and pair["apart"]
    assert (pair["final"]["low"], pair["final"]["high"]) == pytest.approx(
        stats.ttest_rel(*finals).confidence_interval()
    )
    assert "The best in final performance is epsilon=0.1." in cli("compare .").stdout


def test_a_summary_gives_the_same_numbers():
    full, summary = (rlsim.compare(bandit(f"{keep}.h5", keep=keep)).entries[0] for keep in ("steps", "summary"))
    assert (summary.final.low, summary.final.high) == ends(full.final)
    assert (summary.regret.low, summary.regret.high) == ends(full.regret)


def test_it_says_when_it_cannot_tell():
    found = rlsim.compare(bandit("a.h5"), bandit("b.h5"))
    assert not found.pairs[0].apart and "cannot tell" in found.notes[0]


def test_equal_recordings_are_seldom_called_apart_however_many():
    pool = [bandit(f"{seed}.h5", seed=seed, steps=100, runs=10) for seed in range(60)]
    called = [any(pair.apart for pair in rlsim.compare(pool[first : first + 6]).pairs) for first in range(0, 60, 6)]
    assert sum(called) <= 2 and not rlsim.compare(pool[:2]).pairs[0].paired


def test_one_run_gives_no_interval_and_no_verdict():
    bandit("a.h5", runs=1), bandit("b.h5", runs=1, epsilon=1)
    found = cli_json("compare a.h5 b.h5")
    assert found["entries"][0]["final"]["low"] is None and not found["pairs"][0]["apart"]
    assert any("only one run" in note for note in found["notes"])


def test_steps_to_solve():
    learner = rlsim.run("cartpole", "pg", time_limit=200, episodes=500, runs=3, seed=0, out="a.h5")
    idler = rlsim.run("cartpole", "random", time_limit=200, episodes=100, runs=3, seed=0, out="b.h5")
    steps = []
    for run in range(3):
        episodes = learner.episodes(run)
        solved = np.flatnonzero(np.convolve(episodes["total_reward"], np.ones(100), "valid") >= 195 * 100)
        steps += [episodes["length"][: first + 100].sum() for first in solved[:1]]
    found = rlsim.compare(idler, learner)
    assert [entry.solved for entry in found.entries] == [len(steps), 0]
    assert found.entries[0].steps_to_solve.mean == pytest.approx(np.mean(steps))
    assert found.pairs[0].steps_to_solve is None and any("budgets differ" in note for note in found.notes)
    with pytest.raises(InputError, match="no measure fits both"):
        rlsim.compare(learner, bandit("c.h5"))


def test_a_sweep_is_plotted_against_its_setting():
    options = {"steps": 50, "runs": 3, "interpret": True, "threads": 1, "out": "s"}
    sweep = rlsim.sweep("throw", "eg,random", epsilon=[0.001, 0.1, 0.5], angle_step=[10, 30], **options)
    chart = rlsim.plot("sweep", sweep)
    assert chart.axes[0].get_xlabel() == "epsilon" and chart.axes[0].get_xscale() == "log"
    (point,) = (row for row in chart.data if (row["label"], row["value"]) == ("eg angle_step=30", "0.5"))
    assert point["mean"] == pytest.approx(rlsim.open("s/throw-eg_angle_step=30_epsilon=0.5.h5")["reward"][45:].mean())
    assert len(chart.data) == 8 and len(chart.legends[0].get_texts()) == 4
    cli("plot sweep s --name regret,angle_step -o a.png --data a.csv")
    rows = list(csv.DictReader(Path("a.csv").read_text().splitlines()))
    (point,) = (row for row in rows if (row["label"], row["value"]) == ("random", "10"))
    assert float(point["mean"]) == pytest.approx(rlsim.open("s/throw-random_angle_step=10.h5")["regret"].sum() / 3)
    with pytest.raises(InputError, match="Did you mean 'epsilon'"):
        rlsim.plot("sweep", sweep, name="epsilo")


@pytest.mark.parametrize("freedom", [1, 9_999, 10_000, 1e6, 1e12])
def test_student_s_quantile_is_scipy_s_on_both_sides_of_its_shortcut(freedom):
    assert student_quantile(np.float64(freedom)) == pytest.approx(stats.t.ppf(0.975, freedom), abs=1e-11)
