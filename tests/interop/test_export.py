import csv
from pathlib import Path

import attrs
import gymnasium
import h5py
import minari
import numpy as np
import pandas as pd
import pytest
from gym_zoo import SPACES, Echo, row
from pyarrow import parquet
from support import cli, cli_json
from zoo import Camera

import rlsim
from rlsim.gymnasium import Record
from rlsim.interop import table_export
from rlsim.runs import recording as recording_module
from rlsim.runs.streaming import transition_blocks
from rlsim.storage import format

FORMULAS = ("=1+1", "+1", "-1", "@SUM(A1)", "\t=1", " =1", "'quoted", 'a;=1,"b"\n=2', "plain")
POLE = ["position", "velocity", "angle", "spin"]


def read(path):
    return pd.read_csv(path) if str(path).endswith("csv") else pd.read_parquet(path)


def tiny(environment="cartpole", **more):
    return rlsim.run(environment, "random", **{"steps": 150, "seed": 0, "interpret": True} | more)


def echoed(name, steps=60):
    diary, space = [], SPACES[name]
    with Record(Echo(space, space, diary), "echo.h5") as env:
        env.reset(seed=0)
        env.action_space.seed(0)
        for _ in range(steps):
            if any(env.step(env.action_space.sample())[2:4]):
                env.reset()
    return diary


@pytest.fixture
def small_blocks(monkeypatch):
    """Chunks and blocks of a few steps, so that episodes span several."""
    monkeypatch.setattr(format, "_CHUNK_ROW_BYTES", 500)
    monkeypatch.setattr("rlsim.storage.create._latest", {})  # its empty files have the usual chunks
    monkeypatch.setattr(recording_module, "_BLOCK_BYTES", 1)
    monkeypatch.setattr(table_export, "_ROW_GROUP_BYTES", 2000)


@pytest.mark.parametrize("keep", ["steps", "summary"])
@pytest.mark.parametrize("picked", [{}, {"episode": "best"}, {"steps": slice(7, 50)}])
def test_runs_that_are_read_together_give_what_each_gives_alone(keep, picked, monkeypatch):
    recording = rlsim.run("cartpole", "random", runs=7, envs=3, episodes=6, seed=0, keep=keep)
    assert len(set(recording.lengths)) > 1
    for size in 0, 12_000, 10**9:
        monkeypatch.setattr("rlsim.interop.selection._GROUP_BYTES", size)
        rlsim.export(recording, f"{size}.csv", **picked)
        assert Path(f"{size}.csv").read_text() == Path("0.csv").read_text()


@pytest.mark.parametrize("out", ["a.csv", "a.parquet"])
def test_a_table_equals_the_file_exactly(out, small_blocks):
    recording = tiny(runs=3, episodes=4, steps=None)
    assert rlsim.export(recording, out).steps == recording.lengths.sum()
    assert len(set(recording.lengths)) > 1
    with h5py.File(recording.path) as file:
        for run, rows in read(out).groupby("run"):
            length, ours = file["runs/length"][run], file["episodes/run"][:] == run
            assert rows.step.tolist() == list(range(length))
            assert np.array_equal(rows.episode, np.repeat(range(4), file["episodes/length"][:][ours]))
            for name in "action", "probability", "reward", "terminated", "truncated":
                assert np.array_equal(rows[name], file["steps"][name][:length, run])
            seen, following = (rows[[f"{kind}_{one}" for one in POLE]] for kind in ("observation", "next_observation"))
            assert np.array_equal(seen, file["steps/observation"][:length, run])
            ended = rows.terminated.to_numpy(bool)
            assert np.array_equal(following[ended], file["episodes/final_observation"][:][ours])
            assert np.array_equal(following[~ended], seen[np.roll(~ended, 1)])
            assert rows.action_label.tolist() == [("left", "right")[action] for action in rows.action]


def test_picking_runs_episodes_and_steps():
    recording = tiny(runs=2, out="a.h5")
    everything = read(rlsim.export(recording, "all.csv").path)
    for picks, query in [
        ({"run": 1}, "run == 1"),
        ({"episode": 2}, "episode == 2"),
        ({"run": 1, "steps": slice(70, 900)}, "run == 1 and step >= 70"),
    ]:
        part = read(rlsim.export(recording, "part.csv", force=True, **picks).path)
        assert len(part) and part.equals(everything.query(query).reset_index(drop=True))
    assert cli_json("export a.h5 -o b.parquet --run 0 --steps 5:9") == {"path": "b.parquet", "runs": 1, "steps": 4}


def test_a_summary_is_regenerated():
    for keep in "steps", "summary":
        rlsim.export(tiny("throw", keep=keep, runs=2), f"{keep}.csv")
    assert Path("steps.csv").read_bytes() == Path("summary.csv").read_bytes()
    table = read("steps.csv")
    assert (table.action_angle == table.action + 1).all() and "info_regret" in table


def test_groups_and_masks_get_named_columns():
    diary = echoed("nested")
    table = read(rlsim.export("echo.h5", "a.csv").path)
    assert table.observation_zebra.tolist() == [step[0]["zebra"] for step in diary]
    assert table["action_ant.legs_1_u1"].tolist() == [step[1]["ant/legs"][1][1] for step in diary]
    assert table.next_observation_moth_x1.tolist() == [step[2]["moth"][1] for step in diary]
    assert table.probability.isna().all()
    taxi = tiny("gym:Taxi-v4")
    masks = read(rlsim.export(taxi, "taxi.csv").path)[[f"allowed_{action}" for action in range(6)]]
    assert np.array_equal(masks, taxi["allowed"][:, 0])


def test_an_image_is_one_column_of_parquet_and_is_refused_in_csv():
    diary = echoed("image")
    images = np.stack(read(rlsim.export("echo.h5", "a.parquet").path).observation).reshape(-1, 32, 40, 3)
    assert images.dtype == np.uint8 and np.array_equal(images, [step[0] for step in diary])
    with pytest.raises(rlsim.InputError, match="parquet"):
        rlsim.export("echo.h5", "a.csv")
    assert sorted(path.name for path in Path().iterdir()) == ["a.parquet", "echo.h5"]


@attrs.frozen
class Labelled(rlsim.Environment):
    def describe(self):
        twins = rlsim.Box([rlsim.Dimension("=x"), rlsim.Dimension("=x")])
        return rlsim.Problem(observations=twins, actions=rlsim.Discrete(len(FORMULAS), labels=FORMULAS), info=["=i"])

    def reset(self, rng):
        return 1.0, 2.0

    def step(self, state, action, rng):
        return rlsim.Outcome(state, -0.1, info=(-np.inf,))


def test_labels_stay_text():
    recording = tiny(Labelled)
    with rlsim.export(recording, "a.csv").path.open(newline="") as file:
        head, *rows = csv.reader(file, quoting=csv.QUOTE_NONNUMERIC)
    texts = {cell for cells in (head, *rows) for cell in cells if isinstance(cell, str)}
    assert not any(text.lstrip()[0] in "=+-@" or text[0] in "\t\r" for text in texts)
    labels = [FORMULAS[action] for action in recording["action"].ravel()]
    assert set(labels) == set(FORMULAS)
    assert [cells[head.index("action_label")].removeprefix("'") for cells in rows] == labels
    assert rows[0][3:5] == [1, 2] and rows[0][-1] == -np.inf
    assert read(rlsim.export(recording, "a.parquet").path).action_label.tolist() == labels


@pytest.mark.parametrize("name", SPACES)
def test_minari_loads_what_happened(name, small_blocks):
    diary, space = echoed(name), SPACES[name]
    rlsim.export("echo.h5", minari="zoo/echo-v0")
    dataset, loaded = minari.load_dataset("zoo/echo-v0"), []
    for episode in dataset:
        for at in range(len(episode)):
            seen, following = (row(space, episode.observations, index) for index in (at, at + 1))
            outcome = episode.rewards[at], episode.terminations[at], episode.truncations[at]
            loaded.append((seen, row(space, episode.actions, at), following, *outcome))
        assert episode.terminations[-1] or episode.truncations[-1]
    np.testing.assert_equal(loaded[:-1], diary[:-1])
    np.testing.assert_equal(loaded[-1][:-1], diary[-1][:-1])  # an unfinished episode is marked truncated
    assert dataset.total_steps == 60 and list(minari.list_local_datasets()) == ["zoo/echo-v0"]
    notes = dataset.storage.get_episode_metadata(range(len(dataset)))
    assert [note["total_steps"] for note in notes] == list(map(len, dataset))
    assert name == "nested" or dataset.observation_space == space


def test_minari_gets_infos_and_can_recover_the_environment():
    recording = tiny("rocket", runs=2, time_limit=40, out="a.h5")
    cli("export a.h5 --minari rocket-v0")
    dataset = minari.load_dataset("rocket-v0")
    assert (dataset.total_episodes, dataset.total_steps) == (8, 300)
    ours, theirs = recording.episode(1, run=1), dataset[5]
    assert np.array_equal(theirs.infos["probability"][1:], ours.probability)
    assert np.array_equal(theirs.infos["bounced"][1:], ours.info["bounced"])
    env = dataset.recover_environment()
    assert np.array_equal(env.reset(seed=0)[0], dataset[0].observations[0]) and env.unwrapped.problem.time_limit == 40
    with pytest.raises(rlsim.InputError, match="already exists"):
        rlsim.export(recording, minari="rocket-v0")
    rlsim.export(tiny("gym:Taxi-v4"), minari="rocket-v0", force=True)
    taxi, rules = minari.load_dataset("rocket-v0"), gymnasium.make("Taxi-v4").unwrapped
    assert np.array_equal(taxi[0].infos["action_mask"], list(map(rules.action_mask, taxi[0].observations)))
    assert taxi.recover_environment().observation_space == rules.observation_space


@pytest.mark.parametrize(
    ("choices", "message"),
    [
        ({}, "one destination"),
        ({"out": "b.csv", "minari": "b-v0"}, "one destination"),
        ({"out": "b.xlsx"}, ".csv or .parquet"),
        ({"out": "taken.csv"}, "`force=True`"),
        ({"out": "taken.csv/b.csv"}, "Cannot write"),
        ({"out": "b.csv", "run": 1}, "no run 1"),
        ({"out": "b.csv", "episode": 99}, "no episode 99"),
        ({"out": "b.csv", "steps": slice(500, 600)}, "no such steps"),
        ({"out": "b.csv", "episode": 0, "steps": slice(5)}, "not both"),
        ({"minari": "unversioned"}, "not a Minari"),
        ({"minari": "../outside-v0"}, "not a Minari"),
    ],
)
def test_bad_requests_change_nothing(choices, message):
    Path("taken.csv").write_text("mine")
    with pytest.raises(rlsim.InputError, match=message):
        rlsim.export(tiny(out="a.h5", steps=30), **choices)
    assert sorted(path.name for path in Path().iterdir()) == ["a.h5", "taken.csv"]
    assert Path("taken.csv").read_text() == "mine"


@pytest.mark.parametrize("destination", [{"out": "old.csv"}, {"out": "old.parquet"}, {"minari": "old-v0"}])
def test_a_failed_export_keeps_the_old_one(destination, small_blocks, monkeypatch):
    recording = tiny(out="a.h5")

    def failing(*arguments):
        yield next(transition_blocks(*arguments))
        raise OSError(28, "No space left on device")

    rlsim.export(recording, **destination)
    before = {path: path.is_file() and path.read_bytes() for path in Path().rglob("*")}
    monkeypatch.setattr("rlsim.interop.selection.transition_blocks", failing)
    with pytest.raises(rlsim.InputError, match="No space left"):
        rlsim.export(recording, force=True, **destination)
    assert {path: path.is_file() and path.read_bytes() for path in Path().rglob("*")} == before


@pytest.mark.parametrize(
    ("module", "words", "extra"), [("onnx", "-o a.onnx", "onnx"), ("minari", "--minari a-v0", "minari")]
)
def test_a_missing_extra_is_named(module, words, extra):
    tiny(out="a.h5", steps=5)
    Path(f"{module}.py").write_text("raise ImportError('not installed')")
    assert f'pip install "rlsim[{extra}]"' in cli(f"export a.h5 {words}", status=2, env={"PYTHONPATH": "."}).stderr


def test_a_column_of_lists_is_dictionary_encoded(monkeypatch):
    monkeypatch.setattr(table_export, "_MOST_COLUMNS", 10)
    rlsim.export(rlsim.run(Camera, "random", steps=12, seed=0), "a.parquet")
    group = parquet.ParquetFile("a.parquet").metadata.row_group(0)
    lists = [one for one in map(group.column, range(group.num_columns)) if ".list." in one.path_in_schema]
    assert len(lists) == 2 and all(one.has_dictionary_page for one in lists)
