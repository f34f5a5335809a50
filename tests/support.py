"""What tests in several folders need."""

import importlib.util
import json
import math
import os
import shlex
import shutil
import subprocess
import sysconfig
import zlib
from pathlib import Path

import h5py
import pytest

ROOT = Path(__file__).parents[1]
RLSIM = shutil.which("rlsim", path=sysconfig.get_path("scripts"))


def cli(line, *more, status=0, env=None):
    """Run the installed command, and check its exit status and that it printed no traceback."""
    words = [RLSIM, *shlex.split(line), *map(str, more)]
    done = subprocess.run(words, capture_output=True, encoding="utf-8", env={**os.environ, **(env or {})}, timeout=500)
    assert done.returncode == status, done.stdout + done.stderr
    assert "Traceback" not in done.stderr, done.stderr
    return done


def cli_json(line, *more, **options):
    return json.loads(cli(line, *more, "--json", **options).stdout)


def needs(program=None, module=None):
    """Skip a test whose program or module is missing; in CI, fail it."""
    found = shutil.which(program) if program else importlib.util.find_spec(module)
    if not found:
        (pytest.fail if os.environ.get("CI") else pytest.skip)(f"{program or module} is not installed")
    return found


def datasets(path, *groups):
    """A closed recording's datasets, read with plain h5py."""
    found = {}
    with h5py.File(path) as file:
        file.visititems(lambda name, item: found.update({name: item[()]}) if isinstance(item, h5py.Dataset) else None)
    return {name: values for name, values in found.items() if name.partition("/")[0] in groups}


def assert_same(first, second):
    """Every step, total, episode, evaluation and run, and the final snapshot, bit for bit."""
    tables = "steps", "totals", "episodes", "runs", "snapshots", "evaluations"
    ours, theirs = datasets(first, *tables), datasets(second, *tables)
    assert ours.keys() == theirs.keys()
    for name in ours:
        rows = slice(-1, None) if name.startswith("snapshots") else slice(None)
        assert ours[name][rows].shape == theirs[name][rows].shape, name
        assert ours[name][rows].tobytes() == theirs[name][rows].tobytes(), name


def assert_all_deflated(path):
    with h5py.File(path) as file:
        for name in datasets(path, "steps", "totals", "episodes", "runs", "snapshots"):
            dataset = file[name]
            for piece in dataset.iter_chunks() if dataset.size else ():
                mask, data = dataset.id.read_direct_chunk([span.start for span in piece])
                assert (mask, len(zlib.decompress(data))) == (0, math.prod(dataset.chunks) * dataset.dtype.itemsize), (
                    name
                )


def paths_below(recording, *groups):
    return [path for path in recording.reader.datasets if path.startswith(tuple(f"{group}/" for group in groups))]
