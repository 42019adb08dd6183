"""What the release 2841e3a stored opens whole, is reused, and can be finished."""

import math
import re

import pytest

from tests.harness import eventually
from tests.released import stored
from tests.released.stored import iapctl, printed
from tests.store import releases

LAB = stored.load()


# That release judged iap-mv against the cross-fitted best prompt, and gave gains as detectable that
# no strategy could have had.
CORRECTED = ("verdict", "detectable", "detectable_gain")
NEW_NOTES = ("version 2 of the answer recogniser", "best-prompt is underestimated")
# One of that release's notes, and the words in which the same fact is now given.
REWORDED = (
    r"Left out, as the calibration was fitted on them: (\d+) of the questions",
    r"The accuracies leave out \1 of the questions, because the calibration was fitted on them",
)


def differences(then, now, path="", tolerance=1e-9):
    """Where `now` lacks a value that `then` has. It may have more keys, and more named rows."""
    if isinstance(then, dict) and isinstance(now, dict):
        if any(str(then.get(key)).startswith("learned") for key in ("name", "strategy")):
            tolerance = 1e-6  # These numbers come from an iterative fit.
        for key, value in then.items():
            if key in CORRECTED and key in now:
                continue
            if key in now:
                yield from differences(value, now[key], f"{path}.{key}", tolerance)
            else:
                yield f"{path}.{key} is gone"
    elif isinstance(then, list) and isinstance(now, list):
        if then and all(isinstance(row, dict) and "name" in row for row in then + now):
            known = {row["name"] for row in then}
            now = [row for row in now if row["name"] in known]
        if path.endswith(".notes"):
            now = [note for note in now if not any(new in note for new in NEW_NOTES)]
            then = [re.sub(*REWORDED, note) for note in then]
        if len(then) != len(now):
            yield f"{path} had {len(then)} items, and has {len(now)}"
            return
        for position, pair in enumerate(zip(then, now, strict=True)):
            yield from differences(*pair, f"{path}[{position}]", tolerance)
    elif then != now and not (
        isinstance(then, float)
        and isinstance(now, float)
        and math.isclose(then, now, rel_tol=tolerance)
    ):
        yield f"{path} was {then!r}, and is {now!r}"


def assert_same(then, now, what):
    found = list(differences(then, now))
    assert not found, "\n".join([f"{what} has changed.", *found])


def count_jobs(site):
    return site.value("SELECT count(*) FROM ledger.jobs")


@pytest.fixture
def old(site, monkeypatch):
    """The site, on the release's database after an upgrade."""
    url = site.servers.new_database(template="template0")
    site.database.close()
    site.database = type(site.database)(url)
    monkeypatch.setenv("IAP_DATABASE_URL", url)
    monkeypatch.setattr(releases, "recorded", lambda revision: LAB)
    releases.revive(site.database, stored.REVISION)
    stored.use_hub_model(site, monkeypatch)
    site.iapctl("db", "upgrade")
    return site


def test_the_views_hold_the_same_rows(old):
    views = releases.contents(old.database, "v")
    for name, rows in LAB["views"].items():
        if name == "public.runs":  # The upgrade stops a search that has no stored plan.
            stopped = {"growing": True, "state": "paused"}
            rows = releases.in_order(
                row | stopped if row["run"] == "search~opro" else row for row in rows
            )
        columns = rows[0] if rows else ()
        now = releases.in_order({column: row[column] for column in columns} for row in views[name])
        assert_same(rows, now, name)


def test_reports_selections_and_the_calibration_read_the_same(old):
    fitted = LAB["printed"]["calibration show c"]["fitted"]["strategies"]
    assert all(strategy["rule"] for strategy in fitted)
    for command, then in LAB["printed"].items():
        assert_same(then, printed(old, command), f"`iapctl {command}`")


def test_calibrating_again_fits_the_same_parameters(old):
    then = LAB["printed"]["calibration show c"]["fitted"]
    assert_same(then, printed(old, "calibrate pilot --name again")["fitted"], "The fit")


def test_the_same_commands_make_no_new_job(old):
    before = count_jobs(old)
    for name, command in stored.FINISHED.items():
        for run in (name, f"{name}-again"):
            assert printed(old, f"{command} --name {run} --patience 0")["finished"], run
    reply = printed(old, f"{stored.ASK} --patience 0")
    assert_same(LAB["reply"] | {"run": "ask-2"}, reply, "The answer")
    iapctl(old, f"{stored.MIDWAY} --name midway --detach")
    # The second search repeats the first one's stages, as far as the jobs that are still queued.
    for name in ("opro", "opro-again"):
        assert "stays queued" in iapctl(old, f"{stored.SEARCH} --name {name} --patience 0", 1).err
    assert count_jobs(old) == before


def test_what_was_unfinished_is_finished(old):
    waiting = {run["run"] for run in LAB["views"]["public.runs"] if run["done"] < run["items"]}
    (mapped,) = (name.removeprefix("token-map~") for name in waiting if "token-map~" in name)
    assert waiting == {"midway", "search~opro", f"token-map~{mapped}"}
    (search,) = printed(old, "status search~opro")["runs"]
    assert search["state"] == "failed" and "The same command" in search["error"]
    assert [one["search_error"] for one in printed(old, "baseline list")] == [search["error"]]
    old.start_worker(stored.MODEL)

    assert printed(old, "wait midway")["state"] == "done"
    # No score reaches this run's threshold, so each question needs all nine prompts.
    assert old.sql("SELECT cardinality(ran) FROM selections WHERE run = 'midway'") == [(9,)] * 6

    assert printed(old, f"{stored.SEARCH} --name opro")["finished"]
    then = sorted(LAB["views"]["public.search_log"], key=lambda entry: entry["position"])
    log = old.sql("SELECT step, stage, text FROM search_log ORDER BY position")
    assert log[: len(then)] == [(entry["step"], entry["stage"], entry["text"]) for entry in then]
    assert log[-1].step == 2

    maps = eventually(lambda: old.sql("SELECT job_id FROM ledger.token_maps"))
    assert maps == [(int(mapped),)]
    runs = printed(old, "status --all")["runs"]
    assert {run["name"]: run["state"] for run in runs} == dict.fromkeys(
        (*stored.FINISHED, "ask-1", "midway", "opro"), "done"
    )


@pytest.mark.parametrize("name", stored.EXPORTED)
def test_an_export_gives_the_same_report_and_its_jobs_are_reused(site, monkeypatch, name):
    site.iapctl("import", stored.FOLDER / name)
    command = f"report {name}"
    assert_same(LAB["printed"][command], printed(site, command), f"`iapctl {command}`")
    before = count_jobs(site)
    stored.use_hub_model(site, monkeypatch)
    assert printed(site, f"{stored.FINISHED[name]} --name again --patience 0")["finished"]
    assert count_jobs(site) == before


def test_a_changed_value_is_noticed_and_an_addition_is_not():
    then = {"rows": [{"name": "vote", "x": 1.0}, {"name": "learned-mv", "x": 1.0}], "n": 2}
    rows = [{"name": name, "x": 1 + 1e-7, "y": 0} for name in ("new", "vote", "learned-mv")]
    assert list(differences(then, {"rows": rows})) == [
        ".rows[0].x was 1.0, and is 1.0000001",
        ".n is gone",
    ]
