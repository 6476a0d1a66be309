from contextlib import contextmanager

import pytest

from agent.demo.ports import free_port
from agent.ingest.sip.settings import SipSettings
from agent.ingest.sip.source import SipSource
from tests.rig.recorder import running


@pytest.fixture(scope="session")
def serving():
    """Runs a SIP source with the given settings. The recorder gets its `source` and `address`."""
    pytest.importorskip("pjsua2")

    @contextmanager
    def serve(host="127.0.0.1", **keys):
        settings = SipSettings(f"{host}:{free_port(keys.get('workers', 1))}", **{"probe_s": 600} | keys)
        source = SipSource(settings)
        with running(source) as recorder:
            recorder.source, recorder.address = source, settings.address
            yield recorder

    return serve


@pytest.fixture(scope="module")
def agent(serving):
    with serving(allow=("127.0.0.1",)) as recorder:
        yield recorder
