import os
from pathlib import Path

import pytest

# One cache for the whole suite and the processes it starts, apart from the user's own.
os.environ.setdefault("RLSIM_CACHE_DIR", str(Path(__file__).parents[1] / ".rlsim_cache"))


@pytest.fixture(autouse=True)
def in_empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
