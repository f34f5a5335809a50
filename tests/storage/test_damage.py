"""A bad file gets a message that names the cause, and never gives wrong numbers."""

import json
import random
import shutil
import sys
import tracemalloc
import zlib
from pathlib import Path

import h5py
import numpy as np
import pytest
from support import cli
from zoo import Corridor

import rlsim


@pytest.fixture
def good():
    return rlsim.run("cartpole", "random", steps=1500, runs=2, seed=0, out="good.h5").path


@pytest.fixture
def killed(monkeypatch):
    """The bytes of a file in the middle of a run, with raw part-filled chunks."""
    monkeypatch.setattr("rlsim.runs.recorder._COMMIT_ANYWHERE", 0)

    def keep(commit):
        if 0 < commit.steps < 1500:
            shutil.copy("whole.h5", "killed.h5")

    rlsim.run("cartpole", "random", steps=1500, runs=2, seed=0, out="whole.h5", on_commit=keep)
    assert rlsim.open("killed.h5").status == "killed"
    return Path("killed.h5")


def everything(path):
    recording = rlsim.open(path)
    return (
        recording.header.as_json,
        recording.reader.counts,
        {path: recording.read(path) for path in recording.reader.datasets},
    )


def refused_or_unchanged(data, truth):
    Path("bad.h5").write_bytes(data)
    try:
        np.testing.assert_equal(everything("bad.h5"), truth)
    except rlsim.InputError:
        return True
    return False


@pytest.mark.long
@pytest.mark.parametrize("kind", ["good", "killed"])
def test_no_flipped_byte_or_cut_gives_wrong_numbers(kind, request, monkeypatch):
    monkeypatch.setattr("rlsim.storage.reader._TRIES", 1)
    path = request.getfixturevalue(kind)
    data, truth, dice = path.read_bytes(), everything(path), random.Random(0)
    used = np.flatnonzero(np.frombuffer(data, np.uint8))
    refusals = 0
    for place in dice.sample(list(used), 120):
        refusals += refused_or_unchanged(
            data[:place] + bytes([data[place] ^ 1 << dice.randrange(8)]) + data[place + 1 :], truth
        )
    for place in [0, 5, 40, *dice.sample(list(used), 25)]:
        refusals += refused_or_unchanged(data[:place], truth)
        refusals += refused_or_unchanged(
            data[:place] + bytes(len(data[place : place + 512])) + data[place + 512 :], truth
        )
    assert refusals > 60


def edit(path, **changes):
    with h5py.File(path, "r+") as file:
        file.attrs["experiment"] = json.dumps(json.loads(file.attrs["experiment"]) | changes)


def test_each_cause_is_named(good):
    Path("cut.h5").write_bytes(good.read_bytes()[:-100])
    Path("text.h5").write_text("step,reward\n0,1\n")
    Path("empty.h5").touch()
    with h5py.File("foreign.h5", "w") as file:
        file["x"] = [1]
    with h5py.File(shutil.copy(good, "newer.h5"), "r+") as file:
        file.attrs["format_version"] = 99
    edit(shutil.copy(good, "edited.h5"), runs="many")
    causes = {
        "cut.h5": "truncated",
        "text.h5": "not an HDF5 file",
        "empty.h5": "is empty",
        "foreign.h5": "not an rlsim recording",
        "newer.h5": "format version 99.*Upgrade",
        "edited.h5": "damaged.*description",
        "absent.h5": "No such file",
        ".": "Cannot read",
    }
    for name, cause in causes.items():
        for command in (rlsim.open, rlsim.verify, rlsim.resume, rlsim.recover, lambda name: rlsim.diff(good, name)):
            with pytest.raises(rlsim.InputError, match=cause):
                command(name)
    assert "truncated" in cli("replay cut.h5", status=2).stderr


@pytest.mark.parametrize("kind", ["external", "soft", "virtual", "stored elsewhere", "filtered"])
def test_nothing_outside_the_file_is_read(good, kind):
    shutil.copy(good, "other.h5")
    with h5py.File(good, "r+") as file:
        del file["steps/reward"]
        if kind == "virtual":
            layout = h5py.VirtualLayout((1500, 2), "f8")
            layout[:] = h5py.VirtualSource("other.h5", "steps/reward", (1500, 2))
            file.create_virtual_dataset("steps/reward", layout)
        elif kind == "stored elsewhere":
            file.create_dataset("steps/reward", (1500, 2), "f8", external=[("other.h5", 0, 24000)])
        elif kind == "filtered":
            file.create_dataset("steps/reward", data=np.ones((1500, 2)), compression="lzf")
        else:
            file["steps/reward"] = (
                h5py.SoftLink("/steps/probability") if kind == "soft" else h5py.ExternalLink("other.h5", "steps/reward")
            )
    with pytest.raises(rlsim.InputError, match="steps/reward is (a link|not stored as)"):
        rlsim.open(good)


def test_claims_of_size_allocate_nothing(good):
    with h5py.File(shutil.copy(good, "long.h5"), "r+") as file:
        file["committed"][0] = 10**12
        for dataset in file["steps"].values():
            dataset.resize(10**12, axis=0)
    with h5py.File(shutil.copy(good, "bomb.h5"), "r+") as file:
        packer = zlib.compressobj()
        bomb = b"".join([*(packer.compress(bytes(1 << 20)) for _ in range(200)), packer.flush()])
        file["steps/reward"].id.write_direct_chunk((0, 0), bomb)
    edit(shutil.copy(good, "wide.h5"), runs=10**7)
    tracemalloc.start()
    for name in ("long.h5", "bomb.h5", "wide.h5"):
        with pytest.raises(rlsim.InputError, match="damaged"):
            rlsim.open(name)["reward"]
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 30e6


@pytest.mark.parametrize("name", ["planted", "planted.py", "planted:Thing", "./planted.py"])
@pytest.mark.parametrize("distribution", ["", "planted", "rlsim"])
def test_a_recording_runs_no_code_that_it_names(good, name, distribution, monkeypatch):
    Path("planted.py").write_text("open('ran', 'w').close()")
    monkeypatch.syspath_prepend(Path.cwd())
    edit(good, environment={"name": name, "distribution": distribution, "version": "1", "source": "", "settings": {}})
    with pytest.raises(rlsim.InputError, match="needs the environment"):
        rlsim.verify(good)
    assert not Path("ran").exists()
    assert "planted" not in sys.modules


def test_a_recording_serves_without_its_plugin():
    for seed in (1, 2):
        rlsim.run(Corridor, "random", seed=seed, out=f"{seed}.h5")
        rlsim.run(Corridor, "random", seed=seed, out=f"{seed}s.h5", keep="summary")
    assert "corridor + random" in cli("info 1.h5").stdout
    assert "tank.fuel" in cli("replay 1.h5").stdout
    assert "step 0" in cli("diff 1.h5 2.h5", status=1).stdout
    assert "--plugin" in cli("verify 1.h5", status=2).stderr
    assert rlsim.diff("1s.h5", "2s.h5").difference
    assert rlsim.diff("1s.h5", "1.h5").identical
