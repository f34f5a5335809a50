"""Whatever has changed, a recording never holds the steps of two experiments."""

import shutil
import subprocess
import sys
from pathlib import Path

import h5py
import numpy as np
import pytest
from support import ROOT, assert_same, cli

import rlsim

PLUGIN = """
import json, pathlib
import attrs
from amounts import prizes
from rlsim import Discrete, Environment, Outcome, Policy, Problem

def read(name):
    return json.loads(pathlib.Path(name).read_text())

AT_IMPORT = read("import.json")

@attrs.frozen
class Pays(Environment):
    size: int = 2

    @property
    def bonus(self):
        return read("property.json")

    def describe(self):
        return Problem(actions=Discrete(2), time_limit=read("limit.json"))

    def reset(self, rng):
        return 0

    def observe(self, state):
        return 0

    def step(self, state, action, rng):
        return Outcome(state + 1, prizes[action] + AT_IMPORT + self.bonus * (state == 3))

@attrs.frozen
class Reads(Pays):
    compiled = False

    def step(self, state, action, rng):
        return Outcome(state + 1, read("step.json") * (state == 3))

@attrs.frozen
class Biased(Policy):
    def start(self, rng):
        return read("start.json") / 50

    def act(self, memory, observation, allowed, rng):
        return int(rng.random() < memory), float("nan")
"""
FILES = {"amounts.py": "prizes = [1.0, 2.0]\n"} | {
    f"{one}.json": "10" for one in ["import", "property", "limit", "step", "start"]
}
CHANGES = {name: "prizes = [1.0, 25.0]\n" if name == "amounts.py" else "40" for name in FILES}


@pytest.fixture(autouse=True)
def plugin():
    for name, text in {"pays.py": PLUGIN, **FILES}.items():
        Path(name).write_text(text)


@pytest.mark.parametrize("keep", ["steps", "summary"])
@pytest.mark.parametrize("changed", FILES)
def test_resume_and_fork_refuse_a_change_that_alters_a_step(changed, keep):
    environment = "reads" if changed == "step.json" else "pays"
    cli(f"run {environment} biased --plugin pays.py --steps 200 --snapshot-every 50 --keep {keep} -o a.h5")
    before = Path("a.h5").read_bytes()
    Path(changed).write_text(CHANGES[changed])
    for line in "resume a.h5 --steps 300", "fork a.h5 --at 200 --steps 300 -o b.h5":
        assert "do not follow from today's code" in cli(line, "--plugin", "pays.py", status=2).stderr
    assert Path("a.h5").read_bytes() == before and not list(Path().glob("*b.h5*"))


def test_only_a_change_makes_it_simulate_from_the_start():
    cli("run pays biased --plugin pays.py --steps 200 -o a.h5")
    assert "Checking" not in cli("resume a.h5 --steps 300 --plugin pays.py").stderr
    Path("amounts.py").write_text("prizes = [1.0, 2.0, 7.0]\n")  # no action reaches the third
    assert "Checking" in cli("resume a.h5 --steps 400 --plugin pays.py").stderr
    assert "Checking" not in cli("resume a.h5 --steps 500 --plugin pays.py").stderr


@pytest.mark.parametrize("budget", [{"steps": 200}, {"episodes": 20}])
def test_a_change_that_alters_no_step_refuses_nothing(budget):
    rlsim.run("pays", "biased", plugins="pays.py", runs=3, seed=0, snapshot_every=70, out="a.h5", **budget)
    edited = PLUGIN.replace("(self, rng):\n        return 0", "(self, rng):\n        return 0.0, 5")
    edited = edited.replace("state + 1", "(state[0] + 1, 5)").replace("state == 3", "state[0] == 3")
    Path("pays.py").write_text(edited.replace("Discrete(2)", "Discrete(2, labels=['low', 'high'])"))
    whole = rlsim.run("pays", "biased", plugins="pays.py", runs=3, seed=0, steps=300)
    forked = rlsim.fork("a.h5", at=100, steps=300, out="b.h5", plugins="pays.py")
    for recording in forked, rlsim.resume("a.h5", steps=300, plugins="pays.py"):
        assert_same(whole, recording)
        assert rlsim.verify(recording) and recording.problem.actions.labels == ("low", "high")


def test_the_longer_runs_are_checked_too_when_the_budget_changes():
    notebook = {"__name__": "notebook", "LATE": np.array([1.0])}
    source = """
from rlsim import *
class Late(Environment):
    def describe(self): return Problem(actions=Discrete(2))
    def reset(self, rng): return 0, rng.random() < 0.5
    def observe(self, state): return 0
    def step(self, state, action, rng):
        return Outcome((state[0] + 1, state[1]), LATE[0] * (state[0] > 10), state[1] or state[0] == 20)
"""
    exec(source, notebook)
    recording = rlsim.run(notebook["Late"], "random", episodes=1, runs=20, seed=0)
    notebook["LATE"][0] = 2.0
    with pytest.raises(rlsim.InputError, match="step 11"):
        rlsim.resume(recording, episodes=2)


def test_a_change_to_rlsims_own_parts_is_seen():
    shutil.copytree(ROOT / "rlsim", "edited/rlsim", ignore=shutil.ignore_patterns("__pycache__"))
    cli("run bandit eg --steps 500 -o a.h5")
    table = Path("edited/rlsim/parts/table_values.py")
    table.write_text(table.read_text().replace("values[cell] = target", "values[cell] = -target"))
    assert "do not follow" in cli("resume a.h5 --steps 600", status=2, env={"PYTHONPATH": "edited"}).stderr


@pytest.mark.long
@pytest.mark.parametrize(("environment", "changed"), [("pays", "amounts.py"), ("reads", "step.json")])
def test_a_sweep_neither_skips_nor_extends_a_stale_cell(environment, changed):
    line = f"sweep {environment} biased --plugin pays.py --steps 50 -o s"
    cli(line, "size=1,2")
    Path("pays.py").write_text(f"# A comment alters no step.\n{PLUGIN}")
    assert "2 skipped" in cli(line, "size=1,2").stdout
    Path(changed).write_text(CHANGES[changed])
    for more in ["size=1,2,3"], ["size=1,2", "--steps", "60"]:
        assert "--force" in cli(line, *more, status=2).stderr
    assert len(list(Path("s").glob("*.h5"))) == 2
    assert "3 recorded" in cli(line, "size=1,2,3", "--force").stdout
    assert len({entry.final.mean for entry in rlsim.compare("s").entries}) == 1


def test_a_sweep_notices_that_its_starting_memory_was_replaced():
    def sweep(seed):
        rlsim.run("bandit", "eg", steps=30, seed=seed, interpret=True, out="teacher.h5", force=True)
        return rlsim.sweep("bandit", "eg", steps=30, start_from="teacher.h5", interpret=True, out="s")

    sweep(1)
    assert sweep(1).cells[0].status == "skipped"
    with pytest.raises(rlsim.InputError, match="another memory"):
        sweep(2)


@pytest.mark.parametrize(
    "line",
    [
        "run pays biased --plugin pays.py -o pays.py",
        "run pays biased --plugin pays.py -o amounts.py",
        "run pays biased --plugin pays.py -o link.h5",
        "run a.toml -o a.toml",
        "run bandit eg --from a.h5 -o ./a.h5",
        "run gym:FrozenLake-v1 eg map_name=4x4 -o 4x4",
        "fork a.h5 --at 5 -o a.h5",
        "fork a.h5 --at 5 --plugin pays.py -o pays.py",
        "sweep bandit eg --from s/bandit-eg.h5 -o s",
        "report s/a.html -o s/a.html",
    ],
)
def test_force_never_replaces_an_input(line):
    rlsim.run("bandit", "eg", steps=10, interpret=True, out="a.h5")
    Path("s").mkdir()
    for copy in "s/bandit-eg.h5", "s/a.html", "4x4":
        shutil.copy("a.h5", copy)
    Path("a.toml").write_text('environment = "bandit"\npolicy = "eg"')
    Path("link.h5").symlink_to("pays.py")
    before = {path: path.read_bytes() for path in Path().rglob("*") if path.is_file()}
    assert "is an input" in cli(line, "--force", status=2).stderr
    assert before == {path: path.read_bytes() for path in before}


def test_resume_leaves_a_plain_reader_its_view():
    expected = rlsim.run("cartpole", "random", steps=300, seed=0, out="a.h5")["observation"]
    with h5py.File("a.h5") as reader:
        dataset = reader["steps/observation"]
        cli("resume a.h5 --steps 200k")
        rlsim.resume("a.h5", steps=300_000)
        assert np.array_equal(dataset[()], expected) and reader["runs/length"][0] == 300
    assert rlsim.verify("a.h5").steps == 300_000


def test_a_file_that_another_program_writes_is_not_called_damaged():
    rlsim.run("cartpole", "random", steps=300, out="a.h5")
    script = "import h5py; file = h5py.File('a.h5', 'r+'); file.flush(); print(flush=True); input()"
    with subprocess.Popen([sys.executable, "-c", script], stdin=subprocess.PIPE, stdout=subprocess.PIPE) as other:
        other.stdout.readline()
        for line in "info a.h5", "resume a.h5 --steps 400", "recover a.h5":
            assert "open for writing" in cli(line, status=2).stderr
        other.kill()
    assert "h5clear" in cli("info a.h5", status=2).stderr
