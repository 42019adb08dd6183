import pytest

from iapctl.client import Client
from orchestrator.lab import Lab
from tests.baselines.conftest import hand, sums  # noqa: F401
from tests.seams.conftest import _registries_as_they_were, measures  # noqa: F401


@pytest.fixture
def said():
    """The client's notices."""
    return []


@pytest.fixture
def iap(site, said):
    client = Client(Lab(site.lab.settings, said.append))
    yield client
    client.lab.database.close()


@pytest.fixture
def done(site):
    """The name of a finished run of 12 questions."""
    site.submit("--name", "done", "--limit", 12)
    site.work_off()
    return "done"
