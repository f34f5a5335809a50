"""What users type, and what they are told to type."""

import shlex
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from support import ROOT, cli, cli_json

import rlsim
from rlsim.contract.shell import command_line

WORDS = ["my runs/a.h5", "hidden=[32,32]", r"C:\my runs\a.h5", "it's", "bin_range={'x'=[-1,1]}", "45°", ""]


@pytest.mark.parametrize("windows", [True, False])
def test_usual_words_get_the_double_quotes_that_every_shell_takes(windows):
    assert command_line(["rlsim", "a=0.5", "x/y.h5"], windows) == "rlsim a=0.5 x/y.h5"
    assert [command_line([word], windows) for word in WORDS] == [f'"{word}"' for word in WORDS]


def test_any_word_stays_text():
    words = [*WORDS, "$HOME", "`id`", 'info=["prob"]', "a\\", "!x", "%PATH%", "a;b", "*", "~"]
    line = command_line([sys.executable, "-c", "import sys; print(sys.argv[1:])", *words])
    assert subprocess.run(line, shell=True, capture_output=True, encoding="utf-8").stdout == f"{words}\n"
    assert command_line(['say "x"', "%PATH%", "a\\"], windows=True) == r'"say ""x""" ""^%"PATH"^%"" "a\\"'


def test_suggested_commands_run():
    suggested = cli("run bandit eg --steps 20 --interpret -o 'my run.h5'").stderr.partition("Try next:")[2]
    assert "'" not in suggested and suggested.count('"my run.h5"') == 3
    for line in suggested.strip().splitlines():
        cli("", *shlex.split(line)[1:])


def test_python_takes_what_the_command_line_takes():
    recording = rlsim.run("cartpole", "random", steps=300, runs=2, interpret=True)
    for steps in "10:100", (10, 100), range(10, 100), "1e1:100":
        assert np.array_equal(recording.column("reward", "1", steps), recording["reward"][10:100, 1])
        assert rlsim.export(recording, "a.csv", steps=steps, run="1", force=True).steps == 90
    assert rlsim.export(recording, "b.csv", episode="2", run=1.0).steps == len(recording.episode(2, 1))
    assert rlsim.explain(recording, "5", "1").run == 1
    assert rlsim.replay(recording, run="1", steps="0:5") and rlsim.plot("trajectory", recording, run="1", episode="1")
    assert "discounted by 0.9" in rlsim.evaluate(recording, "random", discount="0.9", interpret=True).measure
    for wrong in {"steps": 100}, {"steps": "a:b"}, {"run": "x"}, {"episode": 1.5}:
        with pytest.raises(rlsim.InputError, match="range of steps|whole number"):
            rlsim.export(recording, "c.csv", **wrong)


def test_a_report_names_no_folder_of_this_machine():
    for folder in "one", "two":
        cli(f"run cliff eg --steps 50 --keep summary --interpret -o {folder}/a.h5 --plugin", ROOT / "examples/cliff.py")
    files = [Path(folder, "a.h5").absolute() for folder in ("one", "two")]
    for plugins in [ROOT / "examples/cliff.py"], []:
        page = rlsim.report(*files, plugins=plugins).content.decode()
        assert str(ROOT) not in page and str(Path.cwd()) not in page
        assert "one/a.h5" in page and ("--plugin cliff.py" in page) == bool(plugins)


def test_one_mean_has_one_interval():
    class Mostly(rlsim.Environment):
        def describe(self):
            return rlsim.Problem(actions=rlsim.Discrete(2), time_limit=1)

        def reset(self, rng):
            return 0

        def step(self, state, action, rng):
            return rlsim.Outcome(0, -(rng.exponential() ** 4))

    recording = rlsim.run(Mostly, "random", episodes=1, runs=50, seed=0, interpret=True, out="a.h5")
    told = cli_json("info a.h5")["final_return"]
    assert told["mean"] - told["low"] > 1.1 * (told["high"] - told["mean"])  # it is skewed
    assert cli_json("compare a.h5")["entries"][0]["final"] == pytest.approx(told)
    (point,) = rlsim.plot("learning", recording).data
    assert {end: point[end] for end in told} == pytest.approx(told)
