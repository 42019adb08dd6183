"""`iapctl worker`: its options, a worker for each card, and secrets in its URLs."""

import os
import signal
import sys

import psutil
import pytest

from benchmarks import standin
from orchestrator.errors import IapError
from orchestrator.lab import Lab
from orchestrator.services.health import examine
from orchestrator.settings import load_settings
from tests.harness import eventually
from tests.workers.drill import has_ended
from workers import cards


@pytest.fixture
def plug_in(tmp_path, monkeypatch):
    """Puts a mock nvidia-smi on the path, which lists the cards given."""

    def install(*uuids):
        program = tmp_path / "nvidia-smi"
        program.write_text("#!/bin/sh\n" + "".join(f"echo {uuid}\n" for uuid in uuids))
        program.chmod(0o755)

    monkeypatch.setenv("PATH", str(tmp_path))
    monkeypatch.delenv("CUDA_VISIBLE_DEVICES", raising=False)
    return install


def test_each_card_keeps_one_worker(site, plug_in):
    plug_in("GPU-a", "GPU-b")
    supervisor = site.spawn("worker", "--per-gpu", "--loader", standin.LOADER)

    def started(count):
        assert supervisor.poll() is None, supervisor.log.read_text()
        rows = site.sql("SELECT pid FROM ledger.workers ORDER BY started_at")
        return len(rows) == count and [row.pid for row in rows]

    def card(process):
        return process.environ()["CUDA_VISIBLE_DEVICES"]

    first, second = map(psutil.Process, eventually(lambda: started(2)))
    lost = card(first)
    assert {lost, card(second)} == {"GPU-a", "GPU-b"}
    if sys.platform == "linux":
        libraries = psutil.Process(supervisor.pid).memory_maps()
        assert not any("torch" in library.path for library in libraries)

    first.kill()
    third = psutil.Process(eventually(lambda: started(3))[-1])
    assert card(third) == lost
    os.kill(supervisor.pid, signal.SIGTERM)
    assert supervisor.wait(60) == 0
    assert has_ended(second) and has_ended(third)
    assert supervisor.log.read_text().count('"Stopped"') == 2


@pytest.mark.parametrize(
    ("chosen", "expected"),
    [("2, 0", ["2", "0"]), ("1,7,0", ["1"]), ("MIG-x,MIG-y", ["MIG-x", "MIG-y"])],
)
def test_only_visible_cards_are_used(plug_in, monkeypatch, chosen, expected):
    plug_in("GPU-a", "GPU-b", "GPU-c")
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", chosen)
    assert cards.visible() == expected
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "-1")
    with pytest.raises(IapError, match="CUDA_VISIBLE_DEVICES is '-1'"):
        cards.visible()


def test_a_missing_device_is_refused_at_the_start(site, plug_in):
    def error(*arguments):
        return site.iapctl("worker", *arguments, code=1).err

    assert "No GPU is visible: nvidia-smi does not run" in error("--per-gpu")
    plug_in()
    assert "nvidia-smi lists none" in error("--device", "cuda")
    plug_in("GPU-a")
    assert "The last GPU here is cuda:0" in error("--device", "cuda:1")
    assert "Use auto, cpu" in error("--device", "gpu")
    assert "Leave out --device" in error("--per-gpu", "--device", "cpu")


@pytest.mark.parametrize(
    ("name", "url"),
    [
        ("IAP_DATABASE_URL", "postgresql://me:sesame@/db?host={folder}"),
        ("IAP_DATABASE_URL", "postgresql://me@/db?host={folder}&password=sesame"),
        ("IAP_DATABASE_URL", "postgresql://me:open@sesame@/db?host={folder}"),
        ("IAP_DATABASE_URL", "postgresql://me:open@sesame/x@/db?host={folder}"),
        ("IAP_BROKER_URL", "redis+socket://:sesame@{folder}/none.sock"),
        ("IAP_BROKER_URL", "redis+socket://{folder}/none.sock?password=sesame"),
        ("IAP_BROKER_URL", "redis://:sesame/x@/0"),
        ("IAP_BROKER_URL", "redis://:sesame#x@/0"),
    ],
)
def test_no_error_shows_a_password(site, monkeypatch, name, url):
    monkeypatch.setenv(name, url.format(folder=site.servers.stack.parts()[0].log.parent))
    ran = site.iapctl("worker", code=1)
    assert name in ran.err
    assert "sesame" not in ran.out + ran.err


def test_doctor_hides_a_password_with_a_slash_and_no_colon(site, monkeypatch):
    monkeypatch.setattr(
        "orchestrator.dispatch.broker.Broker.check", lambda _: pytest.fail("It connected.")
    )
    monkeypatch.setenv("IAP_BROKER_URL", "redis://open/sesame@/0")
    health = examine(Lab(load_settings(), print))
    assert not health.ok
    assert "sesame" not in repr(health)


@pytest.mark.parametrize(
    ("name", "value"), [("IAP_HOME", "~no-such-user/iap"), ("IAP_LEASE_SECONDS", "inf")]
)
def test_a_bad_setting_is_refused_by_name(monkeypatch, name, value):
    monkeypatch.setenv(name, value)
    with pytest.raises(IapError, match=f"{name} is not valid"):
        load_settings()


def test_a_step_may_be_allowed_any_time(site, monkeypatch):
    monkeypatch.setenv("IAP_HANG_SECONDS", "inf")
    site.submit("--limit", 1, "--prompts", "1", "--name", "mine")
    site.start_worker()
    site.iapctl("wait", "mine")
