"""The rows of `peers.py` on tables, imported logs and folders of recordings."""

import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.csv
from timing import median_of, rate, rival, rlsim, seconds

ROWS = 10_000_000
FILES = 2000


def _linucb():
    from sklearn.datasets import load_digits

    pixels, digits = load_digits(return_X_y=True)
    columns = {f"pixel{index}": values / 16 for index, values in enumerate(pixels.T)}
    pyarrow.csv.write_csv(pa.table(columns | {"digit": digits}), "digits.csv")
    ours = rate("table:digits.csv linucb label=digit scale=false bias=false", 1, 500_000, 3)
    theirs = rival("linucb")
    return "`linucb` on the digits", f"{ours:,.0f} steps/s", "NumPy", f"{theirs:,.0f}", f"{ours / theirs:.1f}×", "5×"


def _import():
    random = np.random.default_rng(0)
    columns = {f"x{index}": random.normal(size=ROWS).round(4) for index in range(4)}
    columns["action"] = random.integers(5, size=ROWS)
    columns["probability"] = np.full(ROWS, 0.2)
    columns["reward"] = random.integers(2, size=ROWS)
    pyarrow.csv.write_csv(pa.table(columns), "log.csv")
    line = "import log.csv --action action --reward reward --probability probability --context 'x*' -o a.h5 --force"
    ours = median_of(lambda: seconds(rlsim, line))
    reading = [sys.executable, "-c", "import pyarrow.csv; pyarrow.csv.read_csv('log.csv')"]
    theirs = median_of(lambda: seconds(subprocess.run, reading, check=True))
    work = "`rlsim import` of 10M rows of CSV"
    return work, f"{ours:.1f} s", "PyArrow, only reading", f"{theirs:.1f} s", f"{ours / theirs:.1f} of it", "at most 2"


def _folder():
    Path("many").mkdir()
    rlsim("run bandit eg --steps 1000 --runs 10 --keep summary -o a.h5 --force")
    for index in range(FILES):
        shutil.copy("a.h5", f"many/{index}.h5")
    took = median_of(lambda: seconds(rlsim, "info many"))
    return f"`rlsim info` of {FILES:,} files", f"{took:.1f} s", "", "", "", "under 5 s"


def data():
    yield _linucb()
    yield _import()
    yield _folder()
