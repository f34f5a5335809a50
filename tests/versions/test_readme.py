"""The README's commands, and one use of each extra. `make versions` runs this on the oldest and newest libraries."""

import re
import subprocess
import sys

import numpy as np
import pytest
from support import ROOT, cli, needs

import rlsim

README = (ROOT / "README.md").read_text(encoding="utf-8")


def test_the_commands():
    shell = "".join(re.findall(r"```sh\n(.*?)```", README, re.DOTALL))
    lines = [line.partition("#")[0] for line in re.findall(r"^rlsim (.*)$", shell, re.MULTILINE)]
    assert len(lines) > 5
    said = [cli(line).stdout for line in lines]
    assert "Solved" in said[0] and any(text.startswith("Verified") for text in said)


def test_the_python():
    (snippet,) = re.findall(r"```python\n(.*?)```", README, re.DOTALL)
    exec(snippet, scope := {})
    assert scope["rewards"].shape == (1_000_000, 1)


def test_a_star_gives_the_public_names_and_hides_no_builtin():
    exec("from rlsim import *", scope := {})
    assert {"run", "verify", "Environment", "Outcome", "Problem", "Discrete", "setting", "Recording"} <= scope.keys()
    assert not scope.keys() & {"open", "math", "gymnasium"}


def test_threads_read_one_file_at_once():
    cli("run cartpole random --runs 1024 --steps 10k --threads 8 -o wide.h5")
    for _ in range(3):
        cli("verify wide.h5 --threads 8")


def test_a_killed_file_is_resumed():
    script = "import os, rlsim; rlsim.run('cartpole', 'random', steps=1e9, out='a.h5', on_commit=lambda commit: {})"
    subprocess.run([sys.executable, "-c", script.format("commit.steps and os._exit(1)")])
    killed = rlsim.open("a.h5")
    assert killed.status == "killed"
    assert rlsim.verify(rlsim.resume(killed, steps=killed.steps + 100))


def test_gymnasium_minari_and_parquet(monkeypatch, tmp_path):
    for module in "gymnasium", "minari", "pyarrow":
        needs(module=module)
    import gymnasium
    import minari
    import pyarrow.parquet

    import rlsim.gymnasium

    monkeypatch.setenv("MINARI_DATASETS_PATH", str(tmp_path / "minari"))
    lake = rlsim.run("gym:FrozenLake-v1", "random", steps=50, interpret=True)
    assert rlsim.replay(lake, out="lake.gif").content.startswith(b"GIF")
    rlsim.export(lake, minari="lake/random-v0")
    assert minari.load_dataset("lake/random-v0").recover_environment().spec.id == "FrozenLake-v1"
    table = pyarrow.parquet.read_table(rlsim.export(lake, "lake.parquet").path)
    assert np.array_equal(table["action"], lake["action"][:, 0])
    assert gymnasium.make("rlsim/cartpole-v0", time_limit=700).spec.max_episode_steps == 700


@pytest.mark.parametrize("place", ["processes", "dask"])
def test_a_sweep(place):
    options = {"steps": 50, "runs": 3, "interpret": True, "out": "s"}
    if place == "processes":
        sweep = rlsim.sweep("bandit", "eg,ucb", threads=2, **options)
    else:
        needs(module="distributed")
        from distributed import LocalCluster

        with LocalCluster(n_workers=1, host="127.0.0.1", dashboard_address=None) as cluster:
            sweep = rlsim.sweep("bandit", "eg,ucb", scheduler=cluster.scheduler_address, **options)
    assert not sweep.failed and len(rlsim.compare(sweep).entries) == 2
