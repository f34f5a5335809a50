import subprocess
import sys

import pytest


@pytest.fixture
def pip_install(tmp_path):
    """Installs into a folder of the test's own, with no network. Returns the variables under which it is seen."""

    def install(*sources):
        options = ["--no-deps", "--no-index", "--no-build-isolation", "--no-compile", "--disable-pip-version-check"]
        target = tmp_path / "site"
        done = subprocess.run(
            [sys.executable, "-m", "pip", "install", *options, "--target", target, *sources], capture_output=True
        )
        assert done.returncode == 0, done.stderr.decode()
        return {"PYTHONPATH": str(target)}

    return install
