import os
import subprocess
import sys
from pathlib import Path

import pytest
from support import cli, cli_json

import rlsim


def test_new_packages_install_pass_their_tests_and_run_compiled(pip_install):
    names = {"environment": "icy-road", "policy": "memory", "agent": "q2"}
    folders = [cli_json(f"new {kind} {name}")["folder"] for kind, name in names.items()]
    env = pip_install(*(f"./{folder}" for folder in folders))
    listed = {
        plugin["role"]: plugin["name"] for plugin in cli_json("list", env=env) if plugin["distribution"] in folders
    }
    assert listed == names
    tests = subprocess.run([sys.executable, "-m", "pytest", *folders], env=os.environ | env, capture_output=True)
    assert b"3 passed" in tests.stdout, tests.stdout.decode()
    cli("run icy-road memory --agent q2 --seed 0 --runs 4 --episodes 100 --interpret -o a.h5", env=env)
    # Walking right takes about 7 / 0.8 steps, and walking at random 56.
    assert rlsim.open("a.h5").episodes()["length"][-100:].mean() < 20


@pytest.mark.parametrize("name", ["", "Cliff", "../up", "2048", "a b", "a--b", 'a"b', "plugins", "x" * 300])
def test_a_bad_name_writes_nothing(name):
    with pytest.raises(rlsim.InputError):
        rlsim.new("policy", name)
    assert not list(Path().iterdir())


def test_an_existing_folder_is_kept():
    source = rlsim.new("agent", "mine").source
    source.write_text("my work")
    with pytest.raises(rlsim.InputError, match="exists already"):
        rlsim.new("policy", "mine")
    assert source.read_text() == "my work"


def test_a_name_that_is_taken_comes_with_its_distribution():
    assert rlsim.new("environment", "cartpole").example == "rlsim run cartpole@rlsim-cartpole eg"
