"""The manual's snippets, run as they stand."""

import re
import shlex
import subprocess

import numpy as np
import pytest
from support import ROOT, cli, needs

import rlsim


def run_page(name):
    """Returns the names that the Python snippets define, and what the last other program printed."""
    names, printed = {"__name__": "snippets"}, ""
    for language, block in re.findall(r"```(\w+)\n(.*?)```", (ROOT / "docs" / name).read_text("utf-8"), re.DOTALL):
        if language == "python":
            exec(block, names)
        for line in block.splitlines() if language == "sh" else ():
            program, *words = shlex.split(line, comments=True)
            if program == "rlsim":
                cli("", *words)
            else:
                printed = subprocess.run([needs(program), *words], check=True, capture_output=True, text=True).stdout
    return names, printed


def test_other_tools_agree_with_rlsim():
    names, dumped = run_page("other-tools.md")
    recording = rlsim.open("pole.h5")
    returns = recording.episodes()["total_reward"]
    assert np.array_equal(names["angle"], recording["observation"][:, 0, 2])
    assert np.array_equal(names["returns"], returns) and names["mean_return"] == pytest.approx(returns.mean())
    assert np.array_equal(names["falls"], np.bincount(recording.episodes()["run"]))
    assert [row[0] for row in names["last_pushes"]] == ["left", "right"]
    assert sum(row[1] for row in names["last_pushes"]) == len(returns)
    assert np.array_equal(names["first"].observations[-1], recording.episode(0).next_observation[-1])
    assert re.findall(r"\(\d,0\): (\d)", dumped) == list(map(str, recording["action"][:5, 0]))


def test_the_gymnasium_page():
    run_page("gymnasium.md")
    assert rlsim.open("lake.h5").steps == 6000
    assert rlsim.open("scaled.h5")["reward"].max() == 10
    assert set(rlsim.open("loop.h5")["probability"].ravel()) == {0.25}
