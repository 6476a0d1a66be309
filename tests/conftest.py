import os
from pathlib import Path

import pytest

# On a gateway, no test may read the service's settings or change its stores.
os.environ["RINGTRUE_CONFIG_DIR"] = "/nonexistent"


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
