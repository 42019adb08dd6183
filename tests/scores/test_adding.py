"""A user's own scores, from a file, a data frame or a query to the grid and the report."""

import json

import pandas as pd
import pytest

from orchestrator.errors import IapError
from orchestrator.measures import MEASURES
from orchestrator.services import managing, scores
from orchestrator.store import runs

EXPECTED = {
    ("007", 1, 0): 0.125,
    ("007", 8, 0): -2.5,
    ("1", 1, 0): 1.234,
    ("12", 1, 0): 3e-9,
    ("12", 8, 0): 40.0,
}
HEADER = "instance_id,prompt_id,value\n"


def as_floats(frame):
    return frame.astype({"instance_id": float, "prompt_id": float})


SAVED = {
    "index.csv": lambda frame, path: frame.to_csv(path),
    "floats.csv": lambda frame, path: as_floats(frame).to_csv(path, na_rep="NaN"),
    "excel.csv": lambda frame, path: as_floats(frame).to_csv(
        path, sep=";", decimal=",", encoding="utf-8-sig", lineterminator="\r\n"
    ),
    "tabs.tsv": lambda frame, path: frame.to_csv(path, sep="\t", na_rep="NA"),
    "lines.jsonl": lambda frame, path: frame.to_json(path, orient="records", lines=True),
    "index.parquet": lambda frame, path: frame.set_index("instance_id").to_parquet(path),
    "book.xlsx": lambda frame, path: as_floats(frame).to_excel(path),
}


def test_every_way_to_save_a_table_gives_the_same_score(site, frame, loaded):
    for name, save in SAVED.items():
        save(frame, site.folder / name)
        said = site.iapctl("scores", "add", "a", name, site.folder / name).err
        assert loaded(name) == EXPECTED, name
        assert "for 5 jobs" in said and "no value for 1 answered job," in said


def test_data_frames_and_rows_give_the_same_score(site, frame, loaded):
    for source in (
        frame.assign(flows=[frame.value.to_numpy()] * 6),
        frame.convert_dtypes(),
        frame.set_index(["instance_id", "prompt_id"]).value,
        frame.to_dict("records"),
    ):
        added = scores.add(site.database, "a", "mine", source, replace=True)
        assert (added.values, added.missing, added.lowest, loaded()) == (5, 1, -2.5, EXPECTED)


def test_every_finite_float_is_kept_exactly(site, frame, loaded):
    values = [5e-324, -1.7976931348623157e308, 0.1 + 0.2, 0.0, 1e22, -1e-300]
    frame.assign(value=values).to_csv(site.folder / "s.csv")
    site.iapctl("scores", "add", "a", "mine", site.folder / "s.csv")
    assert sorted(loaded().values()) == sorted(values)


def test_a_bad_table_is_explained_and_stores_nothing(site, frame):
    good = HEADER + "1,1,0.5\n"
    for text, message in {
        good + "1,8,-inf": "row 3: its value is '-inf', which is infinite",
        good + "1,8,1e999": "row 3: its value is '1e999', which is infinite",
        good + "1,8,high": "row 3: its value is 'high'",
        good + "1.0,1,": "row 3: question '1' with prompt 1 was already given in row 2",
        good + "13,1,2": "row 3: run a has no question '13'",
        good + "1,2,2": "row 3: run a has no prompt 2",
        good + "1,1.5,2": "row 3: its prompt_id is '1.5'",
        good + '1,8,"0,5"': "row 3: its value '0,5' has another decimal mark",
        HEADER + '1,8,"1,234"': "row 2: its value '1,234' could be 1.234 or 1234",
        "instance_id,prompt_id,sample,value\n1,1,1,2": "row 2: run a has no sample 1",
        "instance_id,prompt_id,score\n1,1,2": "it has no column value",
        "instance_id,prompt_id,value,Value\n1,1,2,3": "two columns named value",
        "1,1,2": "it has no column instance_id",
        HEADER: "it has no rows",
        HEADER + "1,1,": "every value is empty",
    }.items():
        (site.folder / "s.csv").write_text(text)
        assert message in site.iapctl("scores", "add", "a", "s", site.folder / "s.csv", code=1).err
    assert not site.sql("SELECT FROM ledger.scores")


def test_names_are_checked(site, frame):
    for name in ("a:b", "a,b", "a=b", "", "-a", *scores.RESERVED, *MEASURES):
        with pytest.raises(IapError, match=r"cannot name a score|built-in score or a measure"):
            scores.add(site.database, "a", name, frame)


def test_a_measure_cannot_take_the_name_of_a_runs_score(site, frame, monkeypatch):
    with monkeypatch.context() as earlier:
        earlier.delitem(MEASURES, "p-true")
        scores.add(site.database, "a", "p-true", frame)
    with pytest.raises(IapError, match="has a score named 'p-true'"):
        managing.measure(site.lab, "a", ["flows", "p-true"])


def test_a_score_is_replaced_only_on_request_and_whole(site, frame, loaded):
    def version():
        with site.database.snapshot() as connection:
            return runs.get_run(connection, "a").scores

    scores.add(site.database, "a", "mine", frame)
    before = version()
    with pytest.raises(IapError, match="--replace"):
        scores.add(site.database, "a", "mine", frame[:1])
    with pytest.raises(IapError, match="row 1: its value is 'inf'"):
        scores.add(site.database, "a", "mine", frame.assign(value=float("inf")), replace=True)
    assert (loaded(), version()) == (EXPECTED, before)
    scores.add(site.database, "a", "mine", frame[:1], replace=True)
    assert loaded() == {("007", 1, 0): 0.125} and version() != before


def test_a_score_is_listed_and_goes_with_its_run(site, frame):
    for name in ("mine", "other"):
        scores.add(site.database, "a", name, frame)
    site.iapctl("scores", "delete", "a", "other")
    assert "Did you mean 'mine'" in site.iapctl("scores", "delete", "a", "mime", code=1).err
    (listed,) = site.iapctl("scores", "list", "a", "--format", "json").json
    assert (listed["name"], listed["values"], listed["highest"]) == ("mine", 5, 40)
    rows = site.sql("SELECT instance_id, prompt_id, sample, value FROM scores WHERE run = 'a'")
    assert {tuple(row[:3]): row[3] for row in rows} == EXPECTED
    site.iapctl("delete", "a")
    site.iapctl("prune", "--yes")
    assert not site.sql("SELECT FROM ledger.score_values")


def test_a_query_gives_a_score_whose_auroc_is_reported(site):
    site.submit("--name", "a", "--samples", 2, "--temperature", 1, "--prompts", "1-3")
    site.work_off()
    query = "SELECT instance_id, prompt_id, {} correct::int - 0.5 AS value FROM results"
    add = ("scores", "add", "a", "peek", "--sql")
    assert "has no column sample" in site.iapctl(*add, query.format(""), code=1).err
    assert "only reads" in site.iapctl(*add, "DELETE FROM ledger.runs RETURNING id", code=1).err
    assert "Every answered job has a value" in site.iapctl(*add, query.format("sample,")).err
    report = site.iapctl("report", "a", "--untuned", "--format", "json").json
    (auroc,) = [one for one in report["aurocs"] if one["name"] == "peek"]
    assert auroc["value"] == 1


def test_a_live_run_takes_values_only_for_the_jobs_that_it_has(site, frame):
    live = ("--strategy", "iap-ss", "--threshold", 0, "--prompts", "8,1")
    site.iapctl("submit", "--task", "quiz", "--name", "live", *live)
    with pytest.raises(IapError, match="row 1: run live has no job for question '007'"):
        scores.add(site.database, "live", "mine", frame)
    assert scores.add(site.database, "live", "mine", frame[frame.prompt_id == 8]).values == 2


@pytest.mark.parametrize("options", [(), ("--no-text",)])
def test_scores_travel_in_exports(site, frame, loaded, move, options):
    def version(folder):
        return json.loads((folder / "_manifest.json").read_text())["version"]

    plain, scored = site.folder / "plain", site.folder / "scored"
    site.iapctl("export", "a", "--out", plain, *options)
    scores.add(site.database, "a", "mine", frame)
    site.iapctl("export", "a", "--out", scored, *options)
    assert (version(plain), version(scored)) == (3, 4)
    assert pd.read_parquet(scored).score_mine.count() == 5
    move()
    site.iapctl("import", scored)
    assert loaded() == EXPECTED
    for folder in (scored, plain):
        assert "Nothing changed" in site.iapctl("import", folder).err
    site.iapctl("scores", "delete", "a", "mine")
    assert "differs from the export" in site.iapctl("import", scored, code=1).err
