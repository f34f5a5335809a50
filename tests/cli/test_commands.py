"""The installed command, as a user meets it."""

import os
import re
import shlex
import subprocess
import sys
from pathlib import Path

import pytest
from click.testing import CliRunner
from support import RLSIM, cli, cli_json

import rlsim
from rlsim.cli import cli as group


def test_one_command_learns_and_says_what_to_try_next():
    done = cli("run cartpole pg --seed 0")
    assert re.search(r"Solved after \d+ episodes", done.stdout)
    (path,) = Path("recordings").iterdir()
    assert str(path) in done.stdout
    for line in done.stderr.partition("Try next:")[2].strip().splitlines():
        cli(shlex.join(shlex.split(line)[1:]))


@pytest.mark.skipif(os.name != "posix", reason="needs a pseudo-terminal")
def test_a_terminal_gets_a_progress_bar():
    leader, follower = os.openpty()
    words = [RLSIM, *["run", "throw", "ucb", "--steps", "200k"]]
    subprocess.run(
        words,
        stdout=subprocess.DEVNULL,
        stderr=follower,
        env=os.environ | {"TERM": "xterm", "COLUMNS": "120"},
        check=True,
    )
    shown = os.read(leader, 1 << 16).decode()
    assert re.search(r"━.*100%.*steps/s.*reward", shown)


@pytest.mark.parametrize(
    ("line", "words"),
    [
        ("cartpol pg", "Did you mean 'cartpole'"),
        ("cartpole gp", "no policy 'gp'"),
        ("cartpole", "Name an environment and a policy"),
        ("cartpole pg --agent reinforse", "Did you mean 'reinforce'"),
        ("slots eg epsilom=0.1", "Did you mean 'epsilon'"),
        ("slots eg epsilon=1.5", "at most 1"),
        ("slots eg epsilon=nan", "finite"),
        ("slots eg epsilon=high", "must be a number"),
        ("slots eg epsilon 0.1", "KEY=VALUE"),
        ("slots eg --steps 0", "at least 1"),
        ("slots eg --steps 1.5", "whole number"),
        ("slots eg --steps nan", "whole number"),
        ("slots eg --runs -1", "whole number"),
        ("slots eg --seed 18446744073709551616", "seed must be"),
        ("slots eg --steps 5 --episodes 5", "not both"),
        ("throw ucb --episodes 10", "never ends. Give --steps"),
        ("throw ucb --at 5", "--from"),
        ("throw pilot", "rocket pilot"),
        ("throw ucb --agent reinforce", "--agent bandit"),
        ("rocket eg bins=[100,100,100,100,1,1] action_bins=[360,51]", "1,836,000,000,000 entries"),
        ("rocket eg bins=12 action_bins=5 --runs 5000 --steps 1", "GB of memory"),
        ("cartpole random --steps 1e12 --runs 1000", "--keep summary"),
        ("throw ucb -o kept.h5", "--force"),
        ("throw ucb -o kept.h5/inside.h5", "Cannot write"),
        ("throw ucb -o . --force", "not an ordinary file"),
        ("throw ucb c=-1 -o kept.h5 --force", "at least 0"),
    ],
)
def test_bad_input_gets_one_message_and_changes_nothing(line, words, tmp_path):
    Path("kept.h5").write_text("mine")
    result = CliRunner().invoke(group, ["run", *line.split()])
    assert (result.exit_code, result.stdout) == (2, "")
    (message,) = result.stderr.splitlines()
    assert words in message
    assert [path.name for path in tmp_path.rglob("*") if path.is_file()] == ["kept.h5"]
    assert Path("kept.h5").read_text() == "mine"


@pytest.mark.parametrize("count", ["2000", "2_000", "2e3", "2k", "0.002M"])
def test_counts_are_typed_in_many_ways(count):
    assert rlsim.run("throw", "ucb", steps=count).steps == 2000


def test_a_seed_is_drawn_printed_and_recorded():
    printed = cli("run throw ucb --steps 5 -o a.h5").stdout
    seeds = [rlsim.open("a.h5").header.seed, rlsim.run("throw", "ucb", steps=5).header.seed]
    assert f"seed {seeds[0]}." in printed
    assert seeds[0] != seeds[1] and max(seeds) < 2**31


def test_results_are_json_on_request():
    ran = cli_json("run rocket pilot --steps 450 --runs 2 --seed 7 -o a.h5")
    assert (ran["file"], ran["seed"], ran["steps"], ran["episodes"]) == ("a.h5", 7, 900, 4)
    assert cli_json("info a.h5")["experiment"]["environment"]["settings"]["max_turn"] == "inf"
    episode = cli_json("replay a.h5 --run 1 --episode 1")
    assert episode["reward"] == rlsim.open("a.h5")["reward"][200:400, 1].tolist()


def test_the_table_uses_the_problems_words():
    recording = rlsim.run("cartpole", "random", steps=100, seed=0, out="a.h5")
    lines = cli("replay a.h5 --episode first").stdout.splitlines()
    assert lines[1].split() == ["step", "position", "velocity", "angle", "spin", "push", "probability", "reward"]
    assert [line.split()[5] for line in lines[2:-1]] == [("left", "right")[a] for a in recording.episode(0).action]
    assert lines[-2].endswith("terminated")
    assert len(cli("replay a.h5 --steps 5:8").stdout.splitlines()) == 6


def loaded_by(line):
    script = "import atexit, sys; atexit.register(lambda: print(*sys.modules)); from rlsim.cli import main; main()"
    return subprocess.run(
        [sys.executable, "-c", script, *line.split()], capture_output=True, text=True, check=True
    ).stdout.split()


def test_small_commands_leave_heavy_libraries_alone():
    rlsim.run("cartpole", "pg", steps=100, out="a.h5")
    assert "numpy" not in loaded_by("--help")
    for line in ("list", "info a.h5", "replay a.h5"):
        assert not {"numba", "matplotlib", "gymnasium"} & set(loaded_by(line))


@pytest.mark.skipif(os.name != "posix", reason="needs the resource usage of a child")
def test_memory_does_not_grow_with_steps():
    rlsim.run("cartpole", "random", steps=1)  # compiled
    peaks = []
    for steps in ("10k", "40k"):
        words = [RLSIM, *f"run cartpole random --runs 1024 --threads 2 --steps {steps} -o a.h5 --force".split()]
        script = "import resource as r, subprocess as s, sys; s.check_call(sys.argv[1:]); print(r.getrusage(-1)[2])"
        peak = int(
            subprocess.run([sys.executable, "-c", script, *words], capture_output=True, check=True).stdout.split()[-1]
        )
        peaks.append(peak * (1 if sys.platform == "darwin" else 1024))
    Path("a.h5").unlink()
    assert peaks[1] < min(500e6, peaks[0] + 30e6)
