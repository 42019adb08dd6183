from contextlib import closing

import pytest

from tests.harness import Servers, Site
from tests.workers.drill import Drill


@pytest.fixture
def drill(site):
    return Drill(site)


@pytest.fixture(scope="module")
def own_servers():
    """Unlike `servers`, no other file's tests use these, so they may be broken."""
    with closing(Servers()) as started:
        yield started


@pytest.fixture
def outage(own_servers, tmp_path, monkeypatch, capfd):
    """A drill on those servers, started again if the last test left one down."""
    own_servers.stack.start_servers()
    site = Site(own_servers, tmp_path, monkeypatch, capfd)
    yield Drill(site)
    site.close()
