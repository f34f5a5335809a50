"""The file, as other tools see it."""

import json
import subprocess

import h5py
import numpy as np
import pytest
import xarray
from support import ROOT, assert_all_deflated, datasets, needs
from zoo import Camera, Corridor

import rlsim
from rlsim.storage.format import VERSION


@pytest.fixture
def cartpole():
    return rlsim.run("cartpole", "pg", episodes=40, runs=3, seed=0, out="a.h5").path


def test_layout_and_types(cartpole):
    with h5py.File(cartpole) as file:
        assert (file.attrs["format"], file.attrs["format_version"]) == ("rlsim", 2)
        experiment = json.loads(file.attrs["experiment"])
        assert experiment["agent"]["settings"]["discount"] == 0.99  # resolved, not "auto"
        assert (experiment["seed"], experiment["runs"], experiment["budget"]["episodes"]) == (0, 3, 40)
        assert json.loads(file.attrs["problem"])["solved"] == 475
        steps = len(file["steps/reward"])
        assert file["committed"][:].tolist() == [steps, 120, 2]
        assert {name: (one.shape[2:], one.dtype.name) for name, one in file["steps"].items()} == {
            "observation": ((4,), "float32"),
            "action": ((), "int8"),
            "probability": ((), "float64"),
            "reward": ((), "float64"),
            "terminated": ((), "uint8"),
            "truncated": ((), "uint8"),
        }
        assert file["snapshots/step"][:].tolist() == [0, steps]
        assert file["snapshots/policy/weights"].shape == (2, 3, 4)
        assert file["steps/observation"].attrs["units"].tolist() == ["m", "m/s", "rad", "rad/s"]


def test_episodes_and_runs_agree_with_the_steps(cartpole):
    data = datasets(cartpole, "steps", "episodes", "runs")
    last_steps, runs = np.nonzero(data["steps/terminated"] | data["steps/truncated"])  # by step, then run
    assert np.array_equal(data["episodes/run"], runs)
    assert np.array_equal(data["episodes/start"] + data["episodes/length"] - 1, last_steps)
    assert np.array_equal(data["episodes/total_reward"], data["episodes/length"])
    assert np.array_equal(data["runs/total_reward"], np.nansum(data["steps/reward"], axis=0))
    past_end = np.arange(len(data["steps/reward"]))[:, None] >= data["runs/length"]
    assert past_end.any()
    assert np.array_equal(np.isnan(data["steps/observation"]).all(axis=2), past_end)
    assert np.array_equal(data["steps/action"] == -1, past_end)


def test_groups_offsets_and_masks():
    data = datasets(rlsim.run(Corridor, "random", runs=2, seed=0), "steps", "episodes", "runs")
    assert set(np.unique(data["steps/action"])) == {-1, 0, 1}
    assert data["steps/observation/where"].min() == 10
    assert data["steps/observation/tank/fuel"].shape == (500, 2, 1)
    assert np.array_equal(data["steps/allowed"][..., 0], data["steps/observation/where"] > 10)
    assert np.array_equal(data["episodes/final_observation/where"] == 15, data["episodes/terminated"])
    assert data["runs/last_allowed"].shape == (2, 3)


def test_every_chunk_is_a_zlib_stream():
    assert_all_deflated(rlsim.run("cartpole", "random", steps=2500, runs=130, seed=0).path)


def test_h5dump_reads_it(cartpole):
    dump = subprocess.run([needs(program="h5dump"), cartpole], capture_output=True, text=True, check=True)
    assert not dump.stderr
    assert 'DATASET "total_reward"' in dump.stdout
    words = ["h5dump", "-d", "/runs/length", "-b", "LE", "-o", "lengths.bin", cartpole]
    subprocess.run(words, check=True, capture_output=True)
    assert np.array_equal(np.fromfile("lengths.bin", "<i8"), rlsim.open(cartpole).lengths)


@pytest.mark.parametrize("group", ["steps", "episodes", "runs", "snapshots/policy", "episodes/learning"])
def test_xarray_names_the_axes(cartpole, group):
    expected = datasets(cartpole, group.partition("/")[0])
    with xarray.open_dataset(cartpole, group=group, engine="h5netcdf") as opened:
        assert opened.variables
        for name, variable in opened.variables.items():
            assert variable.dims[0] == group.partition("/")[0].removesuffix("s")
            np.testing.assert_array_equal(variable.values, expected[f"{group}/{name}"])


def test_images_keep_their_shape_and_type():
    frames = rlsim.run(Camera, "random", steps=12, seed=0).transitions()
    assert (frames.observation.shape, frames.observation.dtype) == ((12, 8, 6, 3), np.uint8)
    assert [(frame == 255).any() for frame in frames.observation[:7]] == [False, True, True, True, True, False, True]


def test_snapshots_between_add_at_most_a_tenth(monkeypatch):
    monkeypatch.setattr("rlsim.runs.recorder._COMMIT_AT_CHUNK_END", 0)
    path = rlsim.run("slots", "eg", steps=30_000, runs=64, seed=0).path
    with h5py.File(path) as file:
        count = len(file["snapshots/step"])
        size = sum(file[name].id.get_storage_size() for name in datasets(path, "snapshots"))
    assert count > 3
    assert size < 0.1 * path.stat().st_size


@pytest.mark.parametrize("version", range(1, VERSION + 1))
def test_the_sample_of_each_format_opens_whole(version):
    sample = rlsim.open(ROOT / f"recordings/sample-v{version}.h5")
    assert (sample.runs, sample.episode_count, sample.header.seed) == (2, 40, 0)
    for name, values in datasets(sample.path, "steps", "episodes", "runs", "snapshots").items():
        np.testing.assert_array_equal(sample.read(name), values)
    assert sample.episode("best", run=1).total_reward == sample.episodes(1)["total_reward"].max()
    assert "Not solved" in str(sample.summary())
