"""rlsim as users get it: built, installed outside the checkout, and with only what it requires."""

import importlib.metadata
import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
from packaging.requirements import Requirement
from support import ROOT, needs


def required(name, found):
    for requirement in map(Requirement, importlib.metadata.requires(name) or ()):
        if requirement.name not in found and (not requirement.marker or requirement.marker.evaluate({"extra": ""})):
            found.add(requirement.name)
            required(requirement.name, found)
    return found


def link_requirements(folder):
    """A folder with what rlsim requires, and none of its extras."""
    folder.mkdir()
    for package in map(importlib.metadata.distribution, required("rlsim", set())):
        for top in {file.parts[0] for file in package.files} - {"..", "__pycache__"}:
            if not (folder / top).exists():
                (folder / top).symlink_to(package.locate_file(top))
    return folder


def from_wheel(source):
    wheels = source.parent / "wheels"
    subprocess.run([sys.executable, "-m", "hatchling", "build", "-t", "wheel", "-d", wheels], cwd=source, check=True)
    return next(wheels.iterdir())


def from_git(source):
    needs(program="git")
    for line in "init -q", "add .", "-c user.name=test -c user.email=test@example.org commit -qm test":
        subprocess.run(["git", *line.split()], cwd=source, check=True)
    return f"git+{source.as_uri()}"


@pytest.mark.parametrize("packaged", [from_wheel, from_git])
def test_it_runs_with_no_extras_and_leaves_its_install_untouched(packaged, pip_install, tmp_path):
    source = tmp_path / "source"
    for folder in "rlsim", "plugins":
        shutil.copytree(ROOT / folder, source / folder, ignore=shutil.ignore_patterns("__pycache__"))
    for file in "pyproject.toml", "README.md", ".gitignore", *(path.name for path in ROOT.glob("LICENSE*")):
        shutil.copy(ROOT / file, source)
    site = Path(pip_install(packaged(source))["PYTHONPATH"])
    shutil.rmtree(source / "rlsim")
    installed = sorted(site.rglob("*"))
    env = os.environ | {"PYTHONPATH": os.pathsep.join(map(str, [site, link_requirements(tmp_path / "required")]))}

    def rlsim(line, status=0):
        words = [sys.executable, "-S", "-B", "-c", "from rlsim.cli import main; main()", *line.split()]
        done = subprocess.run(words, env=env, capture_output=True, encoding="utf-8")
        assert done.returncode == status and "Traceback" not in done.stderr, done.stderr
        return done.stdout + done.stderr

    assert "interpreted" not in rlsim("run cartpole random --steps 1000 -o a.h5")
    if packaged is from_wheel:
        assert "Verified" in rlsim("verify a.h5")
        assert "broken" not in rlsim("list")
        rlsim("new policy mine")
        rlsim("replay a.h5 -o a.html")
        assert 'pip install "rlsim[gymnasium]"' in rlsim("run gym:FrozenLake-v1 eg", status=2)
        assert 'pip install "rlsim[onnx]"' in rlsim("export a.h5 -o a.onnx", status=2)
    assert sorted(site.rglob("*")) == installed
