"""Recordings that released versions made. make.py says how."""

import json
import lzma
import runpy
from pathlib import Path

import numpy as np
import pytest

import rlsim

HERE = Path(__file__).parent
FILES = sorted(HERE.glob("*/*.h5.xz"))
FLOAT64 = ("acrobot", "fork", "ppo")  # whose networks 0.1.0 trained in that type
OURS = [file for file in FILES if file.name.partition(".")[0] not in ("loop", *FLOAT64)]


def unpacked(file):
    Path(file.stem).write_bytes(lzma.decompress(file.read_bytes()))
    return rlsim.open(file.stem)


def label(file):
    return f"{file.parent.name}/{file.stem}"


@pytest.mark.parametrize("file", FILES, ids=label)
def test_it_opens_whole(file):
    recording = unpacked(file)
    expected = json.loads(file.with_name("digests.json").read_text())[recording.path.stem]
    assert runpy.run_path(HERE / "make.py")["digests"](recording) == expected
    assert recording.summary().steps == recording.lengths.sum() > 0


@pytest.mark.parametrize("file", OURS, ids=label)
def test_it_verifies_and_goes_on_under_the_defaults_of_its_day(file):
    old = unpacked(file)
    verdict = rlsim.verify(old)
    assert verdict, str(verdict)
    actions, shortest = old["action"], old.lengths.min()
    longer = rlsim.resume(old, steps=old.steps + 100)
    assert np.array_equal(longer["action"][:shortest], actions[:shortest]) and rlsim.verify(longer)


@pytest.mark.parametrize(("name", "environment"), [("acrobot", "gym:Acrobot-v1"), ("reinforce", "cartpole")])
def test_its_policy_acts_as_it_did(name, environment):
    old = unpacked(HERE / "0.1.0" / f"{name}.h5.xz")
    again = rlsim.run(environment, "pg", start_from=old, at=0, agent="frozen", seed=0, steps=20, interpret=True)
    assert again["probability"][:, 0] == pytest.approx(old["probability"][:20, 0], rel=1e-6 if name in FLOAT64 else 0)


@pytest.mark.long
@pytest.mark.parametrize("name", FLOAT64)
def test_other_arithmetic_is_named_with_the_version_that_has_it(name):
    old = unpacked(HERE / "0.1.0" / f"{name}.h5.xz")
    assert "recorded by rlsim 0.1.0, which can verify and resume it" in str(rlsim.verify(old))
    with pytest.raises(rlsim.InputError, match="recorded by rlsim 0.1.0"):
        rlsim.resume(old, steps=old.steps + 100)
    assert old.memory().weights == pytest.approx(old.read("snapshots/policy/weights")[-1, 0], rel=1e-6)
