"""`iapctl down` beside a command that is waiting for a run."""

import pytest

from benchmarks import standin
from orchestrator.errors import Stopped
from orchestrator.lab import Lab
from orchestrator.services import following, submitting
from orchestrator.settings import Settings
from orchestrator.spec import RunSpec


def test_a_follower_stops_and_says_why_but_restarts_what_has_crashed(
    make_stack, folder, monkeypatch
):
    monkeypatch.setattr(following, "_TEND_SECONDS", 0)
    other, model = make_stack(), standin.save(folder / "model")
    lab = Lab(Settings(home=folder / "home", model=str(model)), lambda line: None)
    submitting.launch(lab, RunSpec("demo", limit=1, name="mine"))
    statuses = following.follow(lab, "mine", patience=60)
    next(statuses)

    other._redis.stop()
    next(statuses)
    assert all(part.pid for part in other.parts())

    other.stop()
    with pytest.raises(Stopped, match=r"stopped with `iapctl down`.*`iapctl wait mine`"):
        next(statuses)
    assert not any(part.pid for part in other.parts())

    other.start_servers()
    assert next(following.follow(lab, "mine", patience=60)).runs[0].moving
    lab.database.close()
