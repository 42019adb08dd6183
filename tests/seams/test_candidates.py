"""A run with several samples of each prompt, from the ledger to a report and an export."""

from collections import Counter
from statistics import mean, stdev

import numpy as np
import pytest

from iapctl.client import Client
from orchestrator.dispatch import sequential
from orchestrator.services import asking, submitting
from orchestrator.services.planning import plan_run
from orchestrator.spec import RunSpec
from tests.pages.test_contents import visitor


def submit(site, name, samples, **options):
    spec = RunSpec("demo", name=name, prompts="3,1", samples=samples, temperature=0.7, **options)
    return submitting.submit(site.database, plan_run(site.lab, spec)).reuse


def report(site, run):
    found = site.iapctl("report", run, "--format", "json").json
    return {one["name"]: one for one in found["strategies"]}


def test_more_samples_reuse_those_that_are_stored_and_all_have_a_say(site):
    submit(site, "one", 1)
    site.work_off()
    reuse = submit(site, "three", 3)
    assert (reuse.stored, reuse.new) == (72, 144)
    site.work_off()

    query = """
        SELECT array_agg(ARRAY[answer, correct::text] ORDER BY sample, prompt_id DESC)
        FROM results WHERE run = 'three' GROUP BY instance_id
    """
    votes = [Counter((a, c) for a, c in jobs if a).most_common(1) for (jobs,) in site.sql(query)]
    one, three = report(site, "one"), report(site, "three")
    assert three["vote"]["accuracy"] == pytest.approx(sum(v[0][0][1] == "true" for v in votes) / 36)
    assert (three["vote"]["prompts"], three["random"]["prompts"]) == (6, 1)
    for figure in ("accuracy", "prompts", "tokens"):
        assert three["prompt-1"][figure] == one["prompt-1"][figure]
    assert all(row["accuracy"] is not None for row in three.values())

    site.iapctl("select", "three", "--strategy", "confidence")
    chosen = "SELECT r.sample, s.why FROM selections s JOIN results r USING (run, job_id)"
    assert {sample for sample, _ in site.sql(chosen)} == {0, 1, 2}
    assert all((f"(sample {sample})" in why) == bool(sample) for sample, why in site.sql(chosen))


@pytest.mark.parametrize("text", [(), ("--no-text",)])
def test_a_live_run_goes_through_the_samples_and_travels(
    site, tmp_path, servers, monkeypatch, text
):
    submit(site, "live", 3, limit=12, strategy="iap-ss", threshold=2.5e-5)
    for _ in range(6):
        site.work_off()
        sequential.advance_runs(site.database)
    submit(site, "full", 3, limit=12)
    site.work_off()
    by_hand = ("--strategy", "iap-ss", "--threshold", 2.5e-5, "--format", "json")
    live, replay = (site.iapctl("select", run, *by_hand).json for run in ("live", "full"))
    assert live["choices"] == replay["choices"]
    assert [3, 1, 3, 1, 3, 1] in [one["ran"] for one in live["choices"]]

    query = """
        SELECT s.instance_id, r.prompt_id, r.sample, why
        FROM selections s JOIN results r USING (run, job_id) WHERE run = 'live' ORDER BY 1
    """
    before = report(site, "live"), site.iapctl("sql", query).out
    site.iapctl("export", "live", "--out", tmp_path / "out", *text)
    monkeypatch.setenv("IAP_DATABASE_URL", servers.new_database())
    site.iapctl("import", tmp_path / "out")
    assert (report(site, "live"), site.iapctl("sql", query).out) == before


def test_sql_and_select_agree_on_samples(site):
    submit(site, "a", 3)
    site.work_off()
    site.iapctl("select", "a", "-k", 5)
    site.iapctl("select", "a", "--strategy", "iap-ss", "--threshold", 2.5e-5)
    for strategy, call in {"iap-mv": "iap_mv('a', 5)", "iap-ss": "iap_ss('a', 2.5e-5)"}.items():
        query = "SELECT instance_id, job_id FROM selections WHERE strategy = :strategy ORDER BY 1"
        stored = site.sql(query, strategy=strategy)
        assert len(stored) == 36
        assert stored == site.sql(f"SELECT instance_id, job_id FROM {call} ORDER BY 1")
    assert "from 1 to 6" in site.iapctl("select", "a", "-k", 7, code=1).err


def test_prompts_are_compared_with_samples_in_one_table(site):
    site.submit("--name", "prompts")
    site.submit("--name", "samples", "--prompts", "1", "--samples", 9, "--temperature", 0.7)
    site.work_off()
    prompts, samples = report(site, "prompts"), report(site, "samples")
    assert "self-consistency" not in prompts
    assert samples["self-consistency"]["accuracy"] == samples["vote"]["accuracy"]

    def compared(*flags):
        found = site.iapctl("compare", "prompts", "samples", "--format", "json", *flags).json
        return {one["name"]: one for one in found["strategies"]}

    row = compared("--untuned")["iap-mv / self-consistency"]
    for side, own in (("first", prompts["iap-mv"]), ("second", samples["self-consistency"])):
        assert (row[side]["accuracy"], row[side]["tokens"]) == (own["accuracy"], own["tokens"])
    gain = row["second"]["accuracy"] - row["first"]["accuracy"]
    assert row["difference"]["difference"] == pytest.approx(gain)
    assert [*compared("--untuned", "--pair", "confidence,vote")] == ["confidence / vote"]
    wrong = site.iapctl("compare", "prompts", "samples", "--pair", "self-consistency,vote", code=1)
    assert "The first run has no strategy 'self-consistency'" in wrong.err


def test_self_consistency_votes_among_the_first_prompts_samples(site):
    submit(site, "both", 3)
    site.submit("--name", "first", "--prompts", "3", "--samples", 3, "--temperature", 0.7)
    site.work_off()
    own, alone = report(site, "both")["self-consistency"], report(site, "first")["vote"]
    assert [own[key] for key in ("accuracy", "tokens")] == [alone["accuracy"], alone["tokens"]]


def test_several_seeds_make_a_run_each_and_a_report_gives_their_spread(site):
    made = site.submit(
        "--name", "s", "--seed", "0,1", "--seed", 2, "--limit", 15, "--prompts", "1,2"
    )
    site.submit("--name", "other", "--limit", 20, "--prompts", "1,3")
    site.work_off()
    names = [one["run"] for one in made]
    assert names == ["s-seed0", "s-seed1", "s-seed2"]
    votes = [report(site, name)["vote"]["accuracy"] for name in names]
    *seeded, other = Client(site.lab).reports([*names, "other"], tuned=False)
    (vote,) = (one for one in seeded[0].seeds.strategies if one.name == "vote")
    assert (vote.mean, vote.sd) == pytest.approx((mean(votes), stdev(votes)))
    assert vote.sd > 0 and other.seeds is None
    table = site.iapctl("report", *names, "--untuned", "--format", "markdown").out
    assert f"| vote | {100 * vote.mean:.1f} (SD {100 * vote.sd:.1f}) |" in table
    assert "Accuracy over 3 seeds" in site.iapctl("report", *names, "--untuned").out

    drawn = site.submit("--name", "d", "--sample-seed", "1,2", "--temperature", 1, "--limit", 1)
    assert [(one["run"], one["new"]) for one in drawn] == [("d-draw1", 9), ("d-draw2", 9)]


def test_pages_and_commands_show_every_sample(site):
    submit(site, "a", 2, limit=1)
    site.work_off()
    instance, get = site.value("SELECT instance_id FROM results"), visitor(site.lab)
    page = get(f"/runs/a/question?id={instance}&prompt=1&sample=1")
    assert page.count("<article") == 4 and "Layers and heads of prompt 1 (sample 1)" in page
    assert "self-consistency" in page and "has not needed" not in page
    assert 'aria-label="Prompt 3 (sample 1):' in get("/runs/a/questions")
    assert "Prompt 3 (sample 1):" in site.iapctl("show", "a", instance).out


def test_a_calibration_remembers_its_samples(site):
    submit(site, "three", 3)
    submit(site, "two", 2)
    site.work_off()
    site.iapctl("calibrate", "three", "--name", "c")
    notes = site.iapctl("report", "two", "--calibration", "c", "--format", "json").json["notes"]
    assert any("samples 3 (here 2)" in note for note in notes)
    name, notices = asking.start(site.lab, asking.Question("Why?", calibration="c"))
    assert not notices and site.value("SELECT items FROM runs WHERE run = :run", run=name) == 6


def test_runs_that_differ_in_more_than_a_seed_are_not_averaged(site):
    for seed in (0, 1):
        submit(
            site,
            f"live{seed}",
            1,
            limit=2,
            seed=np.int64(seed),
            strategy="iap-ss",
            threshold=seed / 1e9,
        )
    for _ in range(3):
        site.work_off()
        sequential.advance_runs(site.database)
    made = Client(site.lab).reports(["live0", "live1"])
    assert [(one.finished, one.seeds) for one in made] == [(True, None)] * 2


def test_a_run_without_flows_has_no_iap_even_if_another_measured_some_of_its_jobs(site):
    site.submit("--name", "bare", "--measures", "none")
    site.work_off()
    site.submit("--name", "pilot", "--limit", 4)
    site.work_off()
    assert report(site, "bare")["iap-mv"]["accuracy"] is None
    assert report(site, "bare")["learned-mv-no-flows"]["accuracy"] is not None
    assert site.value("SELECT count(score) FROM iap_scores('bare')") == 0
