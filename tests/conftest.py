"""Fixtures on real servers. Imports are late, so the engine's tests run where only torch is."""

import os

import pytest


@pytest.fixture(autouse=True)
def _no_outside_settings(monkeypatch):
    """A developer's own IAP_DATABASE_URL must never be a test's."""
    for name in os.environ:
        if name.startswith("IAP_") and name not in ("IAP_CACHE_DIR", "IAP_SERVER_BIN"):
            monkeypatch.delenv(name)


@pytest.fixture(scope="session")
def servers():
    from tests.harness import Servers

    started = Servers()
    yield started
    started.close()


@pytest.fixture
def site(servers, tmp_path, monkeypatch, capfd):
    """An empty lab: a database of its own, on servers that are named by URL."""
    from tests.harness import Site

    opened = Site(servers, tmp_path, monkeypatch, capfd)
    yield opened
    opened.close()
    # Kept to the end, these databases would fill gigabytes.
    servers.drop_database(opened.database_url)


@pytest.fixture(scope="session")
def tiny_folder(tmp_path_factory):
    from tests.tiny import save_tiny_model

    return save_tiny_model(tmp_path_factory.mktemp("tiny"))
