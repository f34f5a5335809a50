import contextlib
import json
import os
import runpy
import shlex
import signal
import subprocess
import sys
import time
from pathlib import Path

import attrs
import psutil
import pytest
from support import RLSIM, ROOT, assert_same, cli, cli_json, needs

import rlsim
from rlsim import InputError
from rlsim.sweeps.grid import split_on_commas

GATED = Path(__file__).with_name("gated.py")
SLOW = f"sweep gated eg size=2,3,4 --interpret --plugin {shlex.quote(str(GATED))}"
TINY = {"steps": 30, "interpret": True, "threads": 1, "out": "s"}


def names(sweep):
    return [cell.file.stem for cell in sweep.cells]


def statuses(sweep):
    return [cell.status for cell in sweep.cells]


def wait_for(condition):
    deadline = time.monotonic() + 200
    while not (found := condition()):
        assert time.monotonic() < deadline
        time.sleep(0.05)
    return found


def begun(path):
    return Path(path).exists() and rlsim.open(path).steps > 0


def ended(process):
    with contextlib.suppress(psutil.NoSuchProcess):
        return process.status() == psutil.STATUS_ZOMBIE
    return True


def assert_uninterrupted(folder):
    seed = json.loads(Path(folder, "sweep.json").read_text())["seed"]
    for size in 2, 3, 4:
        alone = rlsim.run("gated", "eg", size=size, seed=seed, interpret=True, plugins=GATED, out=f"{size}.h5")
        assert_same(alone.path, Path(folder, f"gated-eg_size={size}.h5"))


@pytest.fixture
def gate(monkeypatch):
    (gate := Path("gate").absolute()).touch()
    monkeypatch.setenv("GATE", str(gate))
    return gate


@pytest.fixture
def spawn():
    started = []

    def start(*words):
        started.append(psutil.Popen(words, stdout=subprocess.PIPE, stderr=subprocess.PIPE, encoding="utf-8"))
        return started[-1]

    yield start
    for process in started:
        with contextlib.suppress(psutil.NoSuchProcess):
            process.kill()
        process.communicate()


def test_commas_split_only_outside_brackets_and_quotes():
    assert split_on_commas('1, [2,[3,4]],{a=1,b=2},"x,y"') == ["1", "[2,[3,4]]", "{a=1,b=2}", '"x,y"']


def test_each_setting_multiplies_only_the_plugins_that_have_it():
    found = cli_json("sweep throw eg,ucb epsilon=0.05,0.25 angle_step=30,10 --runs 2 --steps 40 --interpret -o s")
    recordings = [rlsim.open(cell["file"]) for cell in found["cells"]]
    cells = {(one.header.policy.settings.get("epsilon"), one.problem.choices) for one in recordings}
    assert len(recordings) == 6 and cells == {(epsilon, count) for epsilon in (0.05, 0.25, None) for count in (3, 9)}
    assert {one.header.seed for one in recordings} == {found["seed"]}
    alone = rlsim.run("throw", "ucb", angle_step=10, runs=2, steps=40, seed=found["seed"], interpret=True, out="a.h5")
    assert_same(alone.path, "s/throw-ucb_angle_step=10.h5")


def test_a_list_is_one_value_where_the_setting_takes_one():
    sweep = rlsim.sweep("bandit", "pg", means=[0.1, 0.9], hidden=[[], [2, 2]], batch=range(1, 3), **TINY)
    settings = [rlsim.open(cell.file).header.settings() for cell in sweep.cells]
    assert [(one["environment.means"], one["policy.hidden"], one["agent.batch"]) for one in settings] == [
        ([0.1, 0.9], hidden, batch) for hidden in ([], [2, 2]) for batch in (1, 2)
    ]


def test_a_setting_of_one_policy_is_not_passed_on_to_gymnasium():
    needs(module="gymnasium")
    sweep = rlsim.sweep("gym:FrozenLake-v1", "eg,random", epsilon=[0.1, 0.2], is_slippery="true,false", **TINY)
    assert statuses(sweep) == ["recorded"] * 6


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"epsilon": [0.1, 7]}, "throw-eg_epsilon=7: epsilon must be"),
        ({"epsilom": [0.1]}, "Did you mean 'epsilon'"),
        ({"epsilon": [1, 1.0]}, "2 times"),
        ({"epsilon": []}, "no values"),
        ({"epsilon": "0.1,"}, "not empty"),
        ({"episodes": 5, "steps": None}, "no episodes"),
        ({"out": None}, "Name a folder"),
        ({"speed": range(1, 401), "gravity": range(1, 127)}, "100,800 cells"),
        ({"speed": range(1, 10**9), "gravity": range(1, 10**9)}, "the most is 100,000"),
    ],
)
def test_nothing_starts_unless_every_cell_is_sound(settings, message):
    with pytest.raises(InputError, match=message):
        rlsim.sweep("throw", "ucb,eg", **TINY | settings)
    assert not any(Path().iterdir())


def test_a_folder_grows_and_keeps_its_seed():
    first = rlsim.sweep("throw", "eg", epsilon=0.1, **TINY)
    wider = rlsim.sweep("throw", "eg", epsilon=[0.1, 0.2], **TINY)
    assert wider.seed == first.seed and statuses(wider) == ["skipped", "recorded"]
    longer = rlsim.sweep("throw", "eg", epsilon=[0.1, 0.2], **TINY | {"steps": 50})
    assert statuses(longer) == ["resumed"] * 2
    alone = rlsim.run("throw", "eg", epsilon=0.2, steps=50, seed=first.seed, interpret=True, out="a.h5")
    assert_same(alone.path, longer.cells[1].file)


@pytest.mark.parametrize("change", [{"runs": 2}, {"seed": 2}, {"steps": 10}, {"keep": "summary"}])
def test_another_experiment_is_only_replaced_by_force(change):
    file = rlsim.sweep("throw", "eg", seed=1, **TINY).cells[0].file
    before = file.read_bytes()
    with pytest.raises(InputError, match="`force=True`"):
        rlsim.sweep("throw", "eg", **TINY | change)
    assert file.read_bytes() == before
    assert statuses(rlsim.sweep("throw", "eg", force=True, **TINY | change)) == ["recorded"]
    assert statuses(rlsim.sweep("throw", "eg", **TINY | change)) == ["skipped"]


def test_cells_can_start_from_a_recording():
    source = rlsim.run("throw", "eg", initial_value=5, steps=100, interpret=True, out="a.h5")
    for status in "recorded", "skipped":
        sweep = rlsim.sweep("throw", "eg", epsilon=[0, 0.5], start_from=source, **TINY)
        assert statuses(sweep) == [status] * 2
    assert rlsim.open(sweep.cells[0].file).memory().steps == 130


def test_a_class_of_the_program_itself_is_swept_in_it():
    @attrs.frozen
    class Always(rlsim.Policy):
        arm: int = rlsim.setting(0, "which")

        def act(self, memory, observation, allowed, rng):
            return self.arm, 1.0

    for steps, status in (30, "recorded"), (40, "resumed"):
        sweep = rlsim.sweep("throw", Always, arm=[3, 4], **TINY | {"threads": 2, "steps": steps})
        assert statuses(sweep) == [status] * 2
    assert [set(rlsim.open(cell.file)["action"].flat) for cell in sweep.cells] == [{3}, {4}]


def test_a_failing_cell_does_not_stop_the_others():
    found = cli_json(
        "sweep gated eg fault=crash,raise,no --steps 9 --interpret --threads 2 -o s --plugin", GATED, status=1
    )
    crashed, raised, sound = found["cells"]
    assert "worker died" in crashed["error"] and "out of order (gated.py" in raised["error"]
    assert sound["status"] == "recorded" and rlsim.open(sound["file"]).complete
    compared = rlsim.compare("s")
    assert [entry.name for entry in compared.entries] == ["fault=no"] and "no steps" in compared.notes[-1]


@pytest.mark.parametrize("how", ["kill", "terminate"])
def test_a_stopped_sweep_goes_on_to_the_same_result(gate, spawn, how):
    sweep = spawn(RLSIM, *shlex.split(SLOW), "--threads", "2", "-o", "s")
    wait_for(lambda: begun("s/gated-eg_size=2.h5") and begun("s/gated-eg_size=3.h5"))
    workers = [psutil.Process(int(note.stem.partition("-")[2])) for note in Path().glob("*.pid")]
    assert len({worker.pid for worker in workers}) == 2
    getattr(sweep, how)()
    if sweep.wait() != -getattr(signal, "SIGKILL", 0) and os.name == "posix":
        assert sweep.returncode == 130 and "Run the same sweep again" in sweep.stderr.read()
        assert rlsim.open("s/gated-eg_size=2.h5").status == "closed"
    wait_for(lambda: all(map(ended, workers)))
    gate.unlink()
    again = rlsim.sweep("gated", "eg", size=[2, 3, 4], interpret=True, plugins=GATED, threads=1, out="s")
    assert statuses(again) == ["resumed", "resumed", "recorded"]
    assert_uninterrupted("s")


def test_a_dask_cluster_gives_the_same_result_though_a_worker_is_killed(gate, spawn):
    needs(module="distributed")
    dask = [sys.executable, "-m", "dask"]
    local = ["--host", "127.0.0.1", "--no-dashboard", "--dashboard-address", "127.0.0.1:0"]
    spawn(*dask, "scheduler", *local, "--port", "0", "--scheduler-file", "scheduler.json")
    note = Path("scheduler.json")
    address = json.loads(wait_for(lambda: note.exists() and note.read_text().endswith("}") and note.read_text()))[
        "address"
    ]
    workers = [spawn(*dask, "worker", address, *local, "--no-nanny", "--nthreads", "1") for _ in range(2)]
    sweep = spawn(RLSIM, *shlex.split(SLOW), "--scheduler", address, "-o", "s", "--json")
    size = wait_for(lambda: list(Path().glob(f"*-{workers[0].pid}.pid")))[0].name[0]
    wait_for(lambda: begun(f"s/gated-eg_size={size}.h5"))
    workers[0].kill()
    workers[0].wait()
    assert rlsim.open(f"s/gated-eg_size={size}.h5").status == "killed"
    gate.unlink()
    out, messages = sweep.communicate(timeout=200)
    assert sweep.returncode == 0, messages
    assert [cell["status"] for cell in json.loads(out)["cells"]] == [
        "resumed" if one == size else "recorded" for one in "234"
    ]
    assert_uninterrupted("s")


CLEAN = """\
environment = "throw"
policy = "eg"
steps = 100
runs = 2
seed = 7
interpret = true
[settings]
speed = 50.0
"""


@pytest.mark.parametrize("command", [rlsim.run, rlsim.sweep])
def test_toml_as_people_save_it(command):
    saved = CLEAN.replace("100", "1e2").replace("50.0", "50").replace("runs = 2", "runs = 2.0").replace("\n", "\r\n")
    Path("clean.toml").write_text(CLEAN)
    Path("saved.toml").write_bytes(saved.encode("utf-8-sig"))
    made = [Path(command(f"{name}.toml", out=name)) for name in ("clean", "saved")]
    assert_same(*(path / "throw-eg_speed=50.h5" if path.is_dir() else path for path in made))


@pytest.mark.parametrize("command", [rlsim.run, rlsim.sweep])
@pytest.mark.parametrize(
    ("right", "wrong", "key"),
    [
        ("runs", "rums", "rums"),
        ("runs = 2", 'runs = "many"', "runs"),
        ("runs = 2", "runs = 2.5", "runs"),
        ("speed", "sped", "sped"),
        ("50.0", '"fast"', "speed"),
        ('"eg"', "3", "policy"),
        ('"throw"', "true", "environment"),
    ],
)
def test_a_wrong_key_or_type_names_the_file_and_the_key(command, right, wrong, key):
    Path("mine.toml").write_text(CLEAN.replace(right, wrong))
    with pytest.raises(InputError, match=rf"^mine\.toml: (?!.*mine\.toml).*{key}"):
        command("mine.toml", out="out")


def test_the_example_file_can_be_overridden():
    line = "angle_step=45 --runs 2 --steps 9 --interpret --threads 1 -o s"
    done = cli("sweep", ROOT / "examples/sweep.toml", *line.split())
    assert "3 recorded" in done.stdout


@pytest.mark.long
def test_the_example_of_many_actions(monkeypatch, capsys):
    monkeypatch.setattr(sys, "argv", ["many_actions.py", "--runs", "2", "--steps", "2000", "m"])
    runpy.run_path(str(ROOT / "examples/many_actions.py"), run_name="__main__")
    rows = [line.split() for line in capsys.readouterr().out.splitlines()[1:-1]]
    regret = {(policy, arms): float(value) for policy, arms, value in rows}
    assert regret["ucb", "10"] < 0.5 and regret["eg", "10"] < 1
    assert regret["ucb", "10,000"] > 3 and regret["eg", "10,000"] > 3  # still trying each arm once
    assert Path("m/many-actions.png").read_bytes().startswith(b"\x89PNG")


def test_a_dask_scheduler_needs_no_rlsim_and_a_worker_without_it_says_so(spawn):
    needs(module="distributed")
    Path("hidden").mkdir()
    Path("hidden/rlsim.py").write_text("raise ModuleNotFoundError('No module named rlsim')")
    without, dask = ["env", "PYTHONPATH=hidden"], [sys.executable, "-m", "dask"]
    local = ["--host", "127.0.0.1", "--no-dashboard", "--dashboard-address", "127.0.0.1:0"]
    spawn(*without, *dask, "scheduler", *local, "--port", "0", "--scheduler-file", "scheduler.json")
    note = Path("scheduler.json")
    address = json.loads(wait_for(lambda: note.exists() and note.read_text().endswith("}") and note.read_text()))[
        "address"
    ]
    worker = [*dask, "worker", address, *local, "--no-nanny", "--nthreads", "1"]
    lacking = spawn(*without, *worker)
    (cell,) = rlsim.sweep("bandit", "eg", scheduler=address, **TINY).cells
    assert "No module named rlsim" in cell.error and "every worker" in cell.error
    lacking.kill()
    spawn(*worker)
    assert statuses(rlsim.sweep("bandit", "eg", scheduler=address, **TINY)) == ["recorded"]
