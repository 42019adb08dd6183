"""The soak's checks find the damage that they are for."""

import pytest

from benchmarks.rig import await_that, scratch_rig
from benchmarks.soak import checks, model, users
from benchmarks.soak.fleet import GenerationServer
from benchmarks.soak.watcher import Look, Probe, alarmed_while_storing, stalls


def looks(stopped, has_work=True, down=()):
    """A look each second for 200 s. A result comes with each, except at the times in `stopped`."""
    found, results = [], 0
    for second in range(200):
        results += second not in stopped
        if second not in down:
            found.append(Look(second, results, has_work or second not in stopped))
    return found


def probes(unhealthy, status=503):
    return [Probe(second, status if second in unhealthy else 200) for second in range(200)]


@pytest.mark.parametrize(
    ("unhealthy", "status", "after", "is_unreported"),
    [
        (range(80, 130), 503, 30, False),
        (range(80, 130), None, 30, False),
        (range(80, 130), 500, None, True),
        (range(115, 130), 503, 65, True),
        (range(20, 50), 503, None, True),
    ],
)
def test_a_stall_must_be_reported_in_its_first_minute(unhealthy, status, after, is_unreported):
    [stall] = stalls(looks(range(51, 130)), probes(unhealthy, status))
    assert (stall.start, stall.seconds) == (50, 80)
    assert (stall.reported_after, stall.is_unreported) == (after, is_unreported)


def test_a_short_pause_and_an_idle_lab_are_no_stalls():
    assert stalls(looks(range(51, 105)), probes([])) == []
    assert stalls(looks(range(51, 130), has_work=False), probes([])) == []


def test_a_stall_counts_while_postgres_is_down_and_when_it_never_ends():
    assert len(stalls(looks(range(51, 130), down=range(51, 130)), probes([]))) == 1
    assert len(stalls(looks(range(51, 200)), probes([]))) == 1


def test_a_report_that_is_taken_back_and_a_false_one_are_timed():
    [stall] = stalls(looks(range(51, 130)), probes(range(60, 101)))
    assert stall.retracted_seconds == 10
    assert alarmed_while_storing(looks(range(51, 130)), probes(range(60, 141))) == 10


def test_each_kind_of_damage_to_the_data_is_found():
    with scratch_rig(model.BEHAVIOUR) as rig:
        rig.add_task(12)
        rig.worker("worker", model.LOADER, {"IAP_GENERATOR_URL": GenerationServer(rig).url})
        for kind, limit in (("live", 4), ("server", 1)):
            [command] = users.COMMANDS[kind]
            rig.iapctl(*command, *users.sample(0), "--limit", limit, "--name", f"{kind}-0")
        await_that("the runs end", lambda: not rig.rows(checks.UNFINISHED))

        def found(accepted=("live-0", "server-0"), deleted=()):
            return {name for name, some in checks.inspect(rig, accepted, deleted).items() if some}

        def harm(change):
            rig.rows(f"BEGIN; SET LOCAL session_replication_role = replica; {change}; COMMIT")

        assert found() == set()
        assert found(["gone"], ["live-0"]) == {"lost", "not deleted"}
        job = rig.value("SELECT min(job_id) FROM agreements")
        harm(f"UPDATE ledger.texts SET token_ids = trim_array(token_ids, 1) WHERE job_id = {job}")
        assert found() == {"wrong"}
        harm(f"DELETE FROM ledger.outputs WHERE job_id = {job}")
        assert found() == {"lost", "stuck"}
        harm("UPDATE ledger.outputs SET doubt = 1")  # Now every first prompt would have sufficed.
        assert found() == {"lost", "stuck", "unlike their replay"}
        harm(f"UPDATE ledger.jobs SET state = 'failed', error = 'No.' WHERE id <> {job}")
        assert {"failed", "doubled"} <= found()
