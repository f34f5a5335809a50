import pytest
from support import ROOT

import rlsim


@pytest.fixture(autouse=True)
def nothing_falls_back_to_the_interpreter(caplog):
    yield
    assert not [record for record in caplog.get_records("call") if "runs interpreted" in record.getMessage()]


@pytest.fixture
def example():
    return lambda name, **overrides: rlsim.run(ROOT / "examples" / f"{name}.toml", **overrides)
