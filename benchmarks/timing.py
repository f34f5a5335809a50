"""What the benchmarks share."""

import contextlib
import json
import os
import platform
import shlex
import shutil
import statistics
import subprocess
import sys
import sysconfig
import tempfile
import time
from importlib.metadata import version
from pathlib import Path

RLSIM = shutil.which("rlsim", path=sysconfig.get_path("scripts"))
SIZES = (1, 10, 100)


def rlsim(line, cache=None):
    environment = os.environ | ({"RLSIM_CACHE_DIR": cache} if cache else {})
    done = subprocess.run([RLSIM, *shlex.split(line)], capture_output=True, text=True, env=environment)
    if done.returncode:
        sys.exit(f"rlsim {line}\n{done.stderr}")


def seconds(function, *arguments, **options):
    began = time.perf_counter()
    function(*arguments, **options)
    return time.perf_counter() - began


def median_of(measure, tries=3):
    return statistics.median(measure() for _ in range(tries))


def growth(times):
    return [*(f"{took:.2f}" for took in times), f"{times[2] / times[1] / 10:.2f}"]


def rival(name, script="rivals.py", environment=None):
    """A peer's result, from a process of its own so that its threads and memory are gone afterwards."""
    words = [sys.executable, Path(__file__).with_name(script), name]
    done = subprocess.run(words, capture_output=True, text=True, env=environment)
    if done.returncode:
        sys.exit(f"{name} failed. `make bench` installs the peers.\n{done.stderr}")
    return json.loads(done.stdout.splitlines()[-1])


def rate(line, runs, steps, tries=5):
    """Steps a second, beyond the time that a run of one step takes to start and stop."""

    def once(steps):
        Path("a.h5").unlink(missing_ok=True)
        return seconds(rlsim, f"run {line} --runs {runs} --steps {steps} --seed 0 -o a.h5")

    fixed = median_of(lambda: once(1), 3)
    return runs * steps / (median_of(lambda: once(steps), tries) - fixed)


@contextlib.contextmanager
def scratch():
    """Work in a folder on the checkout's own disk, as the temporary one may be in memory."""
    with tempfile.TemporaryDirectory(dir=Path(__file__).parents[1] / "recordings") as folder, contextlib.chdir(folder):
        yield


def machine():
    libraries = ", ".join(f"{name} {version(name)}" for name in ("numpy", "numba", "h5py"))
    computer = f"{os.cpu_count()} cores, {platform.machine()} {platform.system()}"
    return f"{computer}, Python {platform.python_version()}, {libraries}\n"


def table(heads, rows):
    """Markdown, printed as each row arrives."""
    print("| " + " | ".join(heads) + " |\n|" + "---|" * len(heads))
    for row in rows:
        print("| " + " | ".join(map(str, row)) + " |", flush=True)
