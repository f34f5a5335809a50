import sys
from pathlib import Path

import pytest

sys.path.append(str(Path(__file__).parent))  # for gym_zoo


@pytest.fixture(autouse=True)
def own_minari_folder(tmp_path, monkeypatch):
    monkeypatch.setenv("MINARI_DATASETS_PATH", str(tmp_path / "minari"))
