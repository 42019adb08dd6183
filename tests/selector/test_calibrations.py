import pytest
from sqlalchemy.exc import DBAPIError

from benchmarks import standin
from benchmarks.generated import fill


def select(site, *arguments):
    return site.iapctl("select", *arguments, "--format", "json").json


def test_a_calibration_never_changes_and_outlives_its_run(site, calibrated):
    assert (calibrated["task"], calibrated["questions"]) == ("demo", 36)
    assert calibrated["prompts"][1] == "First,"
    assert "never change" in site.iapctl("calibrate", "pilot", "--name", "c", code=1).err
    assert "cannot name" in site.iapctl("calibrate", "pilot", "--name", "a b", code=1).err
    with pytest.raises(DBAPIError, match="never change"):
        site.sql("UPDATE ledger.calibrations SET seed = 1")
    select(site, "pilot", "--strategy", "iap-ss", "--calibration", "c")

    site.sql("DELETE FROM ledger.runs")
    assert site.sql("SELECT name, run, questions FROM calibrations") == [("c", "pilot", 36)]
    assert site.sql("SELECT FROM selections") == []
    assert site.iapctl("calibration", "show", "c", "--format", "json").json == calibrated
    assert "pilot" in site.iapctl("calibration", "list").out
    assert "of learned-ss" in site.iapctl("calibration", "show", "c", "--curve", "learned-ss").out
    assert "Did you mean 'c'" in site.iapctl("calibration", "show", "cc", code=1).err


def test_questions_that_were_fitted_on_are_left_out_in_any_task(site):
    site.submit("--name", "fit", "--limit", 12)
    site.submit("--name", "tiny", "--limit", 3)
    site.work_off()
    assert "larger run" in site.iapctl("calibrate", "tiny", "--name", "c", code=1).err
    site.iapctl("calibrate", "fit", "--name", "c")
    # As with MMLU's val and test: the same questions under other ids.
    site.sql("UPDATE ledger.tasks SET name = 'other'")
    site.sql("UPDATE ledger.instances SET name = 'other-' || name")
    site.submit("--name", "all", "--limit", 20)
    site.work_off()
    site.sql("UPDATE ledger.tasks SET name = 'renamed' WHERE name = 'demo'")

    report = site.iapctl("report", "all", "--calibration", "c", "--format", "json").json
    assert (report["questions"], report["left_out"]) == (8, 12)
    assert "not on renamed" in report["notes"][0] and "leave out" in report["notes"][1]
    made = select(site, "all", "--strategy", "iap-ss", "--calibration", "c")
    assert (made["questions"], len(made["choices"]), made["notes"]) == (8, 20, report["notes"])
    by_sql = site.value("SELECT avg(correct::int)::float FROM selections WHERE NOT fitted_on")
    reported = next(one for one in report["strategies"] if one["name"] == "iap-ss")
    assert made["result"]["accuracy"] == reported["accuracy"] == by_sql


def test_a_calibration_for_another_model_is_refused(site, calibrated):
    other = standin.save(site.folder / "other", standin.Behaviour(tokens=5))
    site.submit("--name", "b", "--limit", 2, "--model", other)
    for command in (
        ("report", "b"),
        ("select", "b", "--strategy", "iap-ss"),
        ("submit", "--task", "demo", "--model", other, "--strategy", "iap-ss"),
        ("ask", "Why?", "--model", other),
    ):
        assert "between models" in site.iapctl(*command, "--calibration", "c", code=1).err
    assert site.value("SELECT count(*) FROM ledger.runs") == 2


def test_shuffled_labels_change_no_selection(site, calibrated):
    def choices():
        made = (
            select(site, "pilot", "--strategy", name, "--calibration", "c")
            for name in ("iap-ss", "iap-mv-tuned", "learned-ss", "learned-mv")
        )
        return [one for each in made for one in each["choices"]]

    before = choices()
    site.sql(
        "UPDATE ledger.instances n SET gold = o.gold, accepted = o.accepted "
        "FROM ledger.instances o WHERE o.id = n.id % 36 + 1"
    )
    after = choices()
    assert before != after
    blind = {"gold": None, "correct": None}
    assert [one | blind for one in before] == [one | blind for one in after]
    assert site.value("SELECT count(*) FROM selections") == 4 * 36


def test_settings_by_hand_choose_what_sql_would(site):
    fill(site.database, "g", questions=8, layers=3, heads=2)
    for flags, where in (
        (("--layers", "0-1"), "layer <= 1"),
        (("--heads", "1"), "head = 1"),
        (("--heads", "0.1,2.0"), "(layer, head) IN ((0, 1), (2, 0))"),
    ):
        made = select(site, "g", "--k", 1, "--lambdas", "1/4,0.75,0", *flags)
        expected = site.sql(
            f"""
            SELECT DISTINCT ON (instance_id) instance_id, job_id
            FROM results JOIN head_flows h USING (job_id) WHERE {where}
            GROUP BY 1, 2 ORDER BY instance_id, avg(h.i_qp + 3 * h.i_qr) DESC
            """
        )
        query = "SELECT instance_id, job_id FROM selections WHERE selection_id = :id ORDER BY 1"
        assert site.sql(query, id=made["id"]) == expected
    assert "top-scoring" in site.iapctl("select", "g").out

    for flags, message in (
        (("--strategy", "learned-mv"), "must be fitted"),
        (("--strategy", "oracle"), "not a strategy"),
        (("--lambdas", "1,1,nan"), "sum to 1"),
        (("--lambdas", "1/0"), "cannot be read"),
        (("--layers", "3"), "layers 0 to 2"),
        (("--heads", "2-1"), "cannot be read"),
        (("--strategy", "iap-ss", "--threshold", "inf"), "finite"),
    ):
        assert message in site.iapctl("select", "g", *flags, code=1).err
    assert site.value("SELECT count(*) FROM ledger.selections") == 4
