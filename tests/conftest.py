import os
from pathlib import Path

import pytest
from hypothesis import HealthCheck, settings

# On a gateway, no test may read the service's settings or change its stores.
os.environ["RINGTRUE_CONFIG_DIR"] = "/nonexistent"
# The tests run side by side, so PyTorch's threads would spend their time spinning for each other.
os.environ["OMP_NUM_THREADS"] = "1"

# Property tests try the same inputs in every run, and a busy machine does not fail them.
settings.register_profile(
    "steady", derandomize=True, deadline=None, suppress_health_check=[HealthCheck.too_slow]
)
settings.load_profile("steady")


@pytest.fixture(scope="session")
def shared():
    """The folder of speech, captures and offers that lies beside the checkout."""
    folder = Path(__file__).resolve().parents[2] / "shared"
    if not folder.is_dir():
        pytest.skip("needs the test material in ../shared")
    return folder


@pytest.fixture(scope="session")
def engine():
    """The default models and tables, loaded once."""
    from agent.engine import Engine

    return Engine()
