"""Finding plugins among other packages, and in the user's own files."""

import sys
from pathlib import Path

import pytest
from support import cli, cli_json

import rlsim

PAYS = '''
from rlsim import Discrete, Environment, Outcome, Problem, hookimpl

class Pays(Environment):
    """Pays the same for everything."""
    size = 3

    def describe(self):
        return Problem(actions=Discrete(2), discount=0)

    def reset(self, rng):
        return 0

    def step(self, state, action, rng):
        return Outcome(state, reward=PAY)

@hookimpl
def rlsim_environment():
    return Pays
'''


@pytest.fixture(autouse=True)
def own_path(monkeypatch):
    monkeypatch.setattr(sys, "path", list(sys.path))


def install(package, name, source):
    """Lay a package out as pip does."""
    (metadata := Path(f"site/{package}-1.0.dist-info")).mkdir(parents=True)
    (metadata / "METADATA").write_text(f"Metadata-Version: 2.1\nName: {package}\nVersion: 1.0\n")
    (metadata / "entry_points.txt").write_text(f"[rlsim.environments]\n{name} = {package}\n")
    Path(f"site/{package}.py").write_text(source)
    return {"PYTHONPATH": str(Path("site").resolve())}


def pay(name="pays", **options):
    return rlsim.run(name, "random", steps=2, interpret=True, **options)["reward"].mean()


def test_a_broken_plugin_affects_only_commands_that_name_it():
    broken = {
        "raises": ("\nraise RuntimeError('no\\nlicence')", "RuntimeError: no licence (raises.py, line 2)"),
        "exits": ("import sys\nsys.exit(3)", "it exits with 3 (exits.py, line 2)"),
        "lacks": ("import no_such_library", "No module named 'no_such_library' (lacks.py, line 1)"),
        "typo": ("def f(:", "(typo.py, line 1)"),
        "hookless": ("print('hello')", "needs a @hookimpl function rlsim_environment"),
    }
    for name, (source, _) in broken.items():
        env = install(name, name, source)
    listed = {plugin["name"]: plugin["broken"] for plugin in cli_json("list", env=env)}
    assert listed["cartpole"] is None
    for name, (_, reason) in broken.items():
        assert reason in listed[name]
    cli("run bandit random --steps 2 --interpret", env=env)
    assert cli("run exits random", env=env, status=2).stderr == f"Error: {listed['exits']}\n"


def test_two_packages_with_one_name():
    install("first", "pays", "PAY = 1" + PAYS)
    env = install("second", "pays", "PAY = 2" + PAYS)
    assert "pays@first or pays@second" in cli("run pays random", env=env, status=2).stderr
    cli("run pays@second random --steps 2 --interpret -o a.h5", env=env)
    assert rlsim.open("a.h5")["reward"].mean() == 2
    cli("verify a.h5", env=env)
    assert "pays@first" in cli("list", env=env).stdout


def write(folder, amount):
    Path(folder).mkdir(exist_ok=True)
    Path(folder, "pays.py").write_text("from wages import PAY" + PAYS)
    Path(folder, "wages.py").write_text(f"PAY = {amount}")
    return f"{folder}/pays.py"


def test_each_file_has_its_own_helpers_as_they_are_now():
    assert pay(plugins=write("a", 1)) == 1
    assert pay(plugins=write("a", 2)) == 2
    assert pay(plugins=write("b", 3)) == 3
    assert pay(plugins="a/pays.py") == 2
    assert pay(plugins=write("a", 4)) == 4
    assert pay(plugins=write("b", 5)) == 5


def test_an_edited_helper_shows_in_verify():
    recording = rlsim.run("pays", "random", steps=2, interpret=True, plugins=write("a", 1))
    assert "has changed" in str(rlsim.verify(recording.path, plugins=write("a", 2)))


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: pay("a/pays.py"), "Give it with `plugins=`"),
        (lambda: pay(plugins="absent.py"), "Cannot read the plugin file"),
        (lambda: pay(plugins="a/pays.py", size=4), "Pays.size is a constant. To make it a setting"),
        (lambda: pay(type("Plain", (), {})), "must derive from Environment"),
    ],
)
def test_refusals_give_the_remedy(call, message):
    write("a", 1)
    with pytest.raises(rlsim.InputError, match=message):
        call()
