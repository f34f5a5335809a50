import os
import signal
from pathlib import Path

import pytest

# One cache for the whole suite and the processes it starts, apart from the user's own.
os.environ.setdefault("RLSIM_CACHE_DIR", str(Path(__file__).parents[1] / ".rlsim_cache"))

os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")  # the workers already fill the cores

# A suite that is started in the background ignores Ctrl-C, and so would every process that it starts.
signal.signal(signal.SIGINT, signal.default_int_handler)


@pytest.fixture(autouse=True)
def in_empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
