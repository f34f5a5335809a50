"""Messages name options as their reader would type them."""

import re
import shlex

import pytest
from support import ROOT, cli

import rlsim
from rlsim.cli.flags import with_flags
from rlsim.contract.errors import python_call


def test_one_refusal_in_both_languages():
    rlsim.run("throw", "random", steps=5, interpret=True, out="a.h5")
    with pytest.raises(rlsim.InputError, match="another name with `out=`, or replace it with `force=True`"):
        rlsim.run("throw", "random", steps=5, interpret=True, out="a.h5")
    assert "another name with -o, or replace it with --force" in cli("run throw random -o a.h5", status=2).stderr


@pytest.mark.parametrize("name", ["a.h5", "my run.h5", "it's `out=` $HOME).h5"])
def test_a_call_becomes_a_command_with_the_same_words(name):
    command = with_flags(python_call("resume", name, plugins=["a b.py", "c.py"]))
    assert shlex.split(command) == ["rlsim", "resume", name, "--plugin", "a b.py", "--plugin", "c.py"]


def test_only_the_command_line_knows_flags():
    whole_commands = {"commands.py", "scaffold.py", "reader.py"}  # for a report, a package's README, and h5clear
    for folder in "rlsim", "plugins":
        for path in (ROOT / folder).rglob("*.py"):
            if "cli" not in path.parts[-3:] and path.name not in whole_commands:
                assert not re.findall(r"--[a-z]+|\s-o\b", path.read_text(encoding="utf-8")), path
