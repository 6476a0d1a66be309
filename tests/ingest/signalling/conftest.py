import pytest

from tests.rig.answering import SOURCES, serving


@pytest.fixture(scope="session", params=SOURCES)
def table(request):
    return request.param


@pytest.fixture(scope="session")
def agent(table):
    with serving(table, allow=("127.0.0.1",)) as recorder:
        yield recorder
