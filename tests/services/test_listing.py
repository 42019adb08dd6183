"""Runs on listed questions, and lists in place of texts."""

import json
import shlex

import numpy as np
import pytest
from fastapi.testclient import TestClient

from iapctl.client import Client
from orchestrator.errors import IapError
from orchestrator.selector.service import create_app
from orchestrator.services.asking import Question
from orchestrator.services.listing import KnownIds, read_instances
from orchestrator.services.own_tasks import find_split
from orchestrator.spec import RunSpec


@pytest.fixture
def ids(site):
    every = [one.id for one in find_split(site.lab, "demo", None).instances]
    return [every[n] for n in (9, 2, 30, 4)]


def questions_of(site, run):
    query = """
        SELECT n.name FROM ledger.items JOIN ledger.instances n ON n.id = instance_id
        WHERE run_id = (SELECT id FROM ledger.runs WHERE name = :run)
        GROUP BY 1 ORDER BY min(position)
    """
    return [row[0] for row in site.sql(query, run=run)]


def test_listed_questions_run_in_their_order_from_every_door(site, ids):
    file = site.folder / "ids.txt"
    file.write_text("\ufeff" + "\r\n".join([*ids, "", ids[0]]))
    site.submit("--name", "cli", "--instances", file)
    Client(site.lab).submit("demo", name="python", instances=np.array(ids), prompts=range(1, 3))
    body = {"task": "demo", "name": "http", "instances": ids, "prompts": ["misleading", 1]}
    http = TestClient(create_app(site.lab), base_url="http://127.0.0.1")
    assert http.post("/api/runs", json=body | {"measures": ["flows", "p-true"]}).is_success
    assert all(questions_of(site, run) == ids for run in ("cli", "python", "http"))
    (row,) = site.sql("SELECT prompt_ids, measures FROM runs WHERE run = 'http'")
    assert (row[0][-2:], set(row[1])) == ([9, 1], {"flows", "p-true"})


def test_a_name_resumes_only_the_same_list(site, ids):
    submit = Client(site.lab).submit
    for _ in range(2):
        submit("demo", name="a", instances=ids)
    for other in ({"instances": ids[::-1]}, {"limit": 4}):
        with pytest.raises(IapError, match="differs in its list of questions"):
            submit("demo", name="a", **other)
    with pytest.raises(IapError, match=r"no question 'nope' in demo.*2 of the ids"):
        submit("demo", instances=[*ids, "nope", 77777])
    with pytest.raises(IapError, match="leave out the limit"):
        submit("demo", instances=ids, limit=2)


def test_an_exports_command_submits_the_same_questions(site, ids, monkeypatch):
    Client(site.lab).submit("demo", name="a", instances=ids, prompts=[1, 8])
    site.work_off()
    site.iapctl("rescore", "a", "--name", "again")
    folder = site.folder / "out put"
    site.iapctl("export", "again", "--out", folder, "--no-text")
    printed = site.iapctl("import", folder, "--name", "b").err.partition("same run: ")[2]
    site.iapctl(*shlex.split(printed)[1:], "--name", "a", "--detach")
    monkeypatch.chdir(folder)
    written = json.loads((folder / "_manifest.json").read_text())["submit"]
    site.iapctl(*shlex.split(written)[1:], "--name", "c", "--detach")
    assert questions_of(site, "c") == ids
    assert site.value("SELECT count(DISTINCT coalesce(listed, '')) FROM ledger.runs") == 1


def test_only_runs_of_one_list_differ_by_a_seed(site, ids):
    iap = Client(site.lab)
    iap.submit("demo", name="a", instances=ids)
    iap.submit("demo", name="b", instances=ids, seed=1)
    iap.submit("demo", name="c", limit=4, seed=2)
    site.work_off()
    a, b, c = iap.reports(["a", "b", "c"], tuned=False)
    assert a.seeds == b.seeds and "not the questions" in repr(a.seeds) and c.seeds is None


def test_a_table_of_ids_is_read_by_its_column(tmp_path):
    (tmp_path / "t.csv").write_text(';Instance ID;n\n0;"a;b";1\n1;c;2\n2;c;3\n')
    (tmp_path / "plain").write_text("a,b\n007\n")
    (tmp_path / "empty.txt").write_text("\n")
    assert read_instances(tmp_path / "t.csv") == ["a;b", "c"]
    assert read_instances(tmp_path / "plain") == ["a,b", "007"]
    with pytest.raises(IapError, match="it has no ids"):
        read_instances(tmp_path / "empty.txt")


def test_an_id_that_became_a_number_is_found_only_if_it_is_certain():
    known = KnownIds(["007", "01", "1", "1.10", "100", "0"])
    written = ["7.0", "1", "1.0", "1.1", "100.0", "10", "0.0"]
    assert list(map(known.find, written)) == ["007", "1", None, "1.10", "100", None, "0"]
    assert "'01' or '1'" in known.advice("1.0")


@pytest.mark.parametrize(
    ("given", "text"),
    [
        ([8, 1], "8,1"),
        (range(1, 5), "1,2,3,4"),
        (np.array([1, 8]), "1,8"),
        (np.int64(3), "3"),
        (3, "3"),
        (["instructive", np.int32(9), 2.0], "instructive,9,2"),
        ({10, 9}, "9,10"),
    ],
)
def test_a_list_stands_for_its_text(given, text):
    assert RunSpec("demo", prompts=given).prompts == Question("Why?", prompts=given).prompts == text


@pytest.mark.parametrize("given", [[], [1.5], [None], True, [[1, 2]], {"a": 1}, [float("nan")]])
def test_anything_else_is_refused(given):
    with pytest.raises(IapError, match="--prompts"):
        RunSpec("demo", prompts=given)
