import csv
import math
import shutil
import tracemalloc
from pathlib import Path
from xml.etree import ElementTree

import matplotlib.figure
import numpy as np
import pytest
from PIL import Image
from scipy import stats
from support import cli, cli_json, datasets

import rlsim
from rlsim.render.plots import KINDS

PLUGINS = Path(__file__).with_name("plugins.py")
BANDIT = {"learning", "regret", "optimal", "column", "visits", "values", "rewards", "weights"}
SUITED = {
    "pg": {"map", "learning", "column", "visits", "trajectory", "weights"},
    "rocket": {"map", "learning", "column", "visits", "trajectory"},
    **dict.fromkeys(["throw", "slots", "summary"], BANDIT),
}


def plotted(kind, *recordings, **options):
    rows = rlsim.plot(kind, *recordings, **options).data
    return {name: np.array([row[name] for row in rows]) for name in rows[0]}


def assert_window_means(found, stops, values):
    """`values` is (time, run). SciPy gives the interval."""
    windows = np.array([values[stop - n : stop].mean(axis=0) for stop, n in zip(stops, found["window"], strict=True)])
    half = stats.sem(windows, axis=1) * stats.t.ppf(0.975, values.shape[1] - 1)
    assert found["mean"] == pytest.approx(windows.mean(axis=1), abs=1e-9)
    above, below = found["high"] - found["mean"], found["mean"] - found["low"]
    assert np.minimum(above, below) == pytest.approx(half, abs=1e-6)
    skew = np.nan_to_num(stats.skew(windows, axis=1, bias=False))  # the end on a long tail moves out
    assert np.all((np.abs(above - below) < 1e-6) | ((np.abs(skew) > 1) & ((above > below) == (skew > 0))))


@pytest.mark.parametrize("name", SUITED)
def test_each_kind_is_drawn_or_refused_with_those_that_suit(made, name):
    for kind in KINDS:
        if kind in SUITED[name]:
            figure = rlsim.plot(kind, made(name), out=f"{kind}.png", name="reward" if kind == "column" else None)
            assert isinstance(figure, matplotlib.figure.Figure) and figure.data and figure.axes[0].get_xlabel()
            assert len(Image.open(f"{kind}.png").getcolors(1 << 20)) > 50
        else:
            with pytest.raises(rlsim.InputError, match=f"Kinds that suit: {', '.join(sorted(SUITED[name]))}\\.$"):
                rlsim.plot(kind, made(name), out=f"{kind}.png")
    assert {path.name for path in Path().iterdir()} == {f"{kind}.png" for kind in SUITED[name]}


@pytest.mark.parametrize("options", [{}, {"log": True}, {"smooth": 7}, {"smooth": "1M"}])
def test_thinned_curves_hold_exact_means(made, options):
    found = plotted("learning", made("throw"), **options)
    assert found["steps"][-1] == 5003 and len(found["steps"]) <= 1001
    assert_window_means(found, found["steps"], datasets(made("throw"), "steps")["steps/reward"])
    if "smooth" not in options:
        assert found["window"].sum() == 5003


def test_returns_are_by_each_runs_own_episode_number(made):
    table, found = datasets(made("pg"), "episodes"), plotted("learning", made("pg"), smooth=10)
    returns = np.column_stack([table["episodes/total_reward"][table["episodes/run"] == run] for run in range(12)])
    assert found["episodes"].tolist() == list(range(1, 301))
    assert_window_means(found, found["episodes"], returns)


def test_a_curve_of_uneven_runs_ends_with_the_shortest(made):
    recording = made("random")
    found, end = plotted("column", recording, name="angle"), recording.lengths.min()
    assert found["steps"][-1] == end < recording.steps
    assert_window_means(found, found["steps"], recording["observation"][:end, :, 2].astype(float))


@pytest.mark.parametrize("name", ["bandit", "summary"])
def test_files_with_and_without_steps_give_the_true_totals(made, name):
    steps, regret = datasets(made("bandit"), "steps"), plotted("regret", made(name))
    assert regret["steps"][-1] == 1000
    assert regret["mean"] == pytest.approx(steps["steps/info/regret"].cumsum(axis=0).mean(axis=1)[regret["steps"] - 1])
    found = plotted("optimal", made(name), smooth=25)
    assert_window_means(found, found["steps"], steps["steps/info/optimal"])


def test_visits_are_counts_of_the_steps_that_were_played(made):
    for name in "slots", "random":
        actions = datasets(made(name), "steps")["steps/action"]
        assert plotted("visits", made(name))["visits"].tolist() == np.bincount(actions[actions >= 0]).tolist()
    heading, speed = made("rocket").column("action", 1).T
    expected = np.histogram2d(heading % 360, speed, 36, [(0, 360), (0, 10)])[0]
    assert plotted("visits", made("rocket"), run=1)["visits"].tolist() == expected.ravel().tolist()


def test_the_heatmap_puts_each_pair_in_its_cell(made):
    axes = rlsim.plot("visits", made("slots")).axes[0]
    cells, counts = axes.collections[0].get_array(), np.bincount(made("slots")["action"].ravel())
    assert (axes.get_ylabel(), axes.get_xlabel()) == ("first machine", "second machine")
    assert (cells[0, 1], cells[1, 0]) == (counts[0], counts[9]) and cells.mask.diagonal().all()


def test_values_stand_beside_the_closed_form(made):
    found, steps = plotted("values", made("throw"), run=2), made("throw").transitions(2)
    paid = steps.reward[steps.action == 44]
    assert found["name"][44] == "45°" and found["true_mean"][44] == pytest.approx(1022.77, abs=0.005)
    interval = stats.t.interval(0.95, len(paid) - 1, paid.mean(), stats.sem(paid))
    assert (found["low"][44], found["high"][44]) == pytest.approx(interval)
    axes = rlsim.plot("values", made("throw")).axes[0]
    assert (axes.get_xlabel(), axes.get_ylabel()) == ("angle (°)", "reward (m)")


def test_rewards_of_0_or_1_get_wilsons_interval_and_shares():
    recording = rlsim.run("bandit", "eg", rewards="bernoulli", means=[0.0, 0.6], steps=200, seed=0)
    found, steps = plotted("values", recording), recording.transitions()
    for arm in 0, 1:
        paid = steps.reward[steps.action == arm]
        expected = stats.binomtest(int(paid.sum()), len(paid)).proportion_ci(method="wilson")
        assert (found["low"][arm], found["high"][arm]) == pytest.approx(tuple(expected), abs=1e-6)
    assert plotted("rewards", recording)["share"] == pytest.approx([1, 1 - paid.mean(), paid.mean()])


def test_violins_are_of_the_machines_or_of_the_actions(made):
    found = plotted("rewards", made("slots"))
    uniform = found["name"] == "1: uniform"
    assert len(set(found["name"])) == 10 and found["mean"][uniform][0] == pytest.approx(1.035575, abs=0.006)
    assert found["density"][uniform] == pytest.approx(1 / (0.1 * math.sqrt(12)), rel=0.2)
    found, steps = plotted("rewards", made("slots"), name="actions"), made("slots").transitions()
    best = np.bincount(steps.action).argmax()
    own = found["name"] == made("slots").problem.actions.label(best)
    assert found["mean"][own][0] == pytest.approx(steps.reward[steps.action == best].mean())


def test_weights_are_densities_of_the_final_memories(made):
    found, weights = plotted("weights", made("pg")), datasets(made("pg"), "snapshots")["snapshots/policy/weights"][-1]
    x, density = (found[name][found["name"] == "weight on angle"] for name in ("value", "density"))
    assert np.trapezoid(density, x) == pytest.approx(1, abs=0.01)
    assert np.trapezoid(x * density, x) == pytest.approx(weights[:, 2].mean(), abs=0.05 * weights[:, 2].std())


def test_a_trajectory_reaches_the_final_observation(made):
    found, episode = plotted("trajectory", made("pg"), name="angle,position", episode=3), made("pg").episode(3)
    assert found["x"].tolist() == [*episode.observation[:, 2], episode.next_observation[-1, 2]]


def test_labels_say_what_differs(made):
    Path("folder").mkdir()
    shutil.copy(made("bandit"), "folder/a.h5")
    rlsim.run("bandit", "eg", epsilon=0.5, steps=50, out="folder/b.h5")
    assert set(plotted("learning", "folder")["label"]) == {"epsilon=0.1", "epsilon=0.5"}
    assert set(plotted("learning", made("pg"), made("random"))["label"]) == {"pg", "random"}
    assert set(plotted("learning", made("bandit"), made("summary"))["label"]) == {"bandit", "summary"}


@pytest.mark.parametrize("kind", ["learning", "visits", "values", "rewards"])
def test_text_stays_text(kind):
    recording = rlsim.run("wordy", "random", plugins=PLUGINS, steps=99, interpret=True, seed=0)
    figure = rlsim.plot(kind, recording, label="_$x^$ <b>", data="data.csv")
    with matplotlib.rc_context({"svg.fonttype": "none"}):
        figure.savefig("plot.svg")  # as a user would, outside rlsim's style
    texts = "\n".join(ElementTree.parse("plot.svg").getroot().itertext())
    assert "_$x^$ <b>" in texts and (kind == "learning" or "</script><b>bold</b>" in texts)
    cells = {cell for row in csv.reader(Path("data.csv").read_text(encoding="utf-8").splitlines()) for cell in row}
    assert kind == "learning" or ("'=1+1" in cells and "=1+1" not in cells)


@pytest.mark.parametrize(
    ("kind", "options", "message"),
    [
        ("lerning", {}, "Did you mean 'learning'"),
        ("column", {}, "`name=`. Choose from: reward, .*entropy"),
        ("column", {"name": "entopy"}, "Did you mean 'entropy'"),
        ("visits", {"smooth": 3}, "takes no `smooth=`. These do: column, learning"),
        ("weights", {"log": True}, "no axis that `log=True` suits"),
        ("weights", {"name": "weights:4"}, "from 0 to 3"),
        ("visits", {"run": 12}, "no run 12"),
        ("trajectory", {"name": "angle"}, "Name two dimensions"),
        ("learning", {"smooth": 0}, "at least 1"),
        ("learning", {"size": "6xnan"}, "such as 6x4"),
        ("learning", {"label": ["a", "b"]}, "one `label=` for each"),
        ("learning", {"data": "data.txt"}, "must end in .csv"),
    ],
)
def test_bad_requests_leave_no_file(made, kind, options, message):
    with pytest.raises(rlsim.InputError, match=message):
        rlsim.plot(kind, made("pg"), out="plot.png", **options)
    assert not list(Path().iterdir())


def test_different_units_do_not_share_an_axis(made):
    with pytest.raises(rlsim.InputError, match="do not share axes"):
        rlsim.plot("learning", made("throw"), made("slots"))


def test_memory_does_not_grow_with_the_steps():
    peaks = []
    for steps in "1M", "1M", "4M":  # the first pays for the imports
        recording = rlsim.run("cartpole", "random", steps=steps, runs=2, seed=0, out="long.h5", force=True)
        tracemalloc.start()
        rlsim.plot("column", recording, name="angle")
        peaks.append(tracemalloc.get_traced_memory()[1])
        tracemalloc.stop()
    Path("long.h5").unlink()
    assert peaks[2] < 1.2 * peaks[1]


def test_the_command(made):
    files = made("pg").path, made("random").path
    found = cli_json("plot learning --label a --label b --size 4x3 --log --smooth 5 -o f.png --data f.csv", *files)
    rows = list(csv.DictReader(Path("f.csv").read_text(encoding="utf-8").splitlines()))
    assert [(row["label"], float(row["mean"])) for row in rows] == [
        (row["label"], row["mean"]) for row in found["data"]
    ]
    assert Image.open("f.png").size == (600, 450)
    assert "--force" in cli("plot learning -o f.png", *files, status=2).stderr
    assert cli("plot visits", files[0]).stdout == "Wrote pg-visits.png.\n"
    assert set(KINDS) <= set(cli("plot --help").stdout.split())
    rlsim.plot("learning", *files, out="f.pdf")
    assert Path("f.pdf").read_bytes().startswith(b"%PDF")
