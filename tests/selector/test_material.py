"""The routes for tasks, prompts and flows."""

import json

import numpy as np
import pytest
from fastapi.testclient import TestClient

from orchestrator.selector import flow_routes, material_routes
from orchestrator.selector.service import create_app
from orchestrator.services import flow_reading
from tests.client.test_data import FLOWS, silent_on


@pytest.fixture
def http(site):
    with TestClient(create_app(site.lab), base_url="http://127.0.0.1:8000") as client:
        yield client


def test_every_example_in_the_docs_works_as_it_stands(site, http):
    site.submit("--limit", 1)
    site.work_off()
    paths = http.get("/openapi.json").json()["paths"]
    routes = [*flow_routes.router.routes, *material_routes.router.routes]
    assert len(routes) >= 9
    for route in routes:
        (method,), path, body = route.methods, f"/api{route.path}", None
        described = paths[path][method.lower()]
        for parameter in described.get("parameters", ()):
            if parameter["required"]:
                (example,) = parameter["examples"].values()
                path = path.replace(f"{{{parameter['name']}}}", example["value"])
        if method == "POST":
            (example,) = described["requestBody"]["content"]["application/json"][
                "examples"
            ].values()
            body = example["value"]
        response = http.request(method, path, json=body)
        assert response.is_success, (path, response.text)
        assert method == "POST" or response.json()["items"]


def test_a_task_and_prompts_from_requests_can_be_run(site, http):
    rows = [{"ask": f"<b>{n}</b> + 0.5?", "label": n + 0.5, "level": n} for n in range(3)]
    task = {"name": "own", "rows": rows, "question_column": "ask", "metadata_column": ["level"]}
    tried = http.post("/api/tasks?dry_run=true", json=task)
    assert (tried.status_code, tried.json()["version"]) == (200, None)
    assert http.get("/api/tasks/own").status_code == 404
    assert http.post("/api/tasks", json=task).json()["outcome"] == "added"
    assert http.post("/api/tasks", json=task | {"rows": rows[:2]}).json()["version"] == 2
    assert [one["questions"] for one in http.get("/api/tasks/own").json()["items"]] == [2]
    assert [one["questions"] for one in http.get("/api/tasks/own@1").json()["items"]] == [3]
    assert (
        http.get("/api/tasks").json()["items"] == site.iapctl("task", "list", "--format=json").json
    )
    page = http.get("/api/tasks/own@1/questions?offset=2").json()
    (last,) = page["items"]
    assert (page["total"], last["question"], last["gold"]) == (3, "<b>2</b> + 0.5?", "2.5")

    (prompt,) = http.post("/api/prompts", json={"texts": ["Be brief."]}).json()
    saved = http.post("/api/prompt-sets", json={"name": "two", "prompts": [prompt["id"], "1"]})
    assert saved.json() == http.get("/api/prompt-sets").json()["items"][1]
    listed = http.get("/api/prompts?prompts=two").json()["items"]
    assert [one["sets"] for one in listed] == [["two"], ["paper", "two"]]
    assert http.post("/api/runs", json={"task": "own", "prompts": "two"}).json()["items"] == 4


def test_bad_requests_are_refused_and_name_no_file_to_read(site, http, tmp_path):
    (file := tmp_path / "own.csv").write_text("question,answer\nWhy?,1\n")
    task = {"name": "own", "rows": [{"question": "Why?", "answer": 1}]}
    site.submit("--limit", 1, "--name", "a")
    for path, body, status in (
        ("/api/tasks", task | {"rows": str(file)}, 422),
        ("/api/tasks", task | {"file": str(file)}, 422),
        ("/api/tasks", task | {"layout": str(file)}, 422),
        ("/api/tasks", task | {"encoding": "cp1252"}, 400),
        ("/api/tasks", task | {"kind": "poem"}, 422),
        ("/api/tasks", task | {"decimal_mark": ";"}, 400),
        ("/api/tasks", task | {"name": "demo"}, 400),
        ("/api/tasks", task | {"rows": []}, 400),
        ("/api/tasks", task | {"rows": [{"question": "a\0b", "answer": 1}]}, 400),
        ("/api/tasks", task | {"rows": [{"question": "a\ud800", "answer": 1}]}, 400),
        ("/api/tasks", task | {"split": "\ud800"}, 400),
        ("/api/tasks/absent", None, 404),
        ("/api/tasks/%00/questions", None, 404),
        ("/api/tasks/demo/questions?split=absent", None, 400),
        ("/api/prompts", {"texts": []}, 400),
        ("/api/prompts", {"texts": ["a\0"]}, 400),
        ("/api/prompts", {"file": str(file)}, 422),
        ("/api/prompts?prompts=999", None, 404),
        ("/api/prompt-sets", {"name": "paper", "prompts": "1"}, 400),
        ("/api/runs/absent/flows", None, 404),
        ("/api/runs/a/flows?instance=%00", None, 404),
        ("/api/runs/a/flows?instance=", None, 404),
        ("/api/runs/a/flows?by=token", None, 422),
        ("/api/runs/a/flows?limit=1001", None, 422),
    ):
        sent = {"content": json.dumps(body), "headers": {"content-type": "application/json"}}
        response = http.get(path) if body is None else http.post(path, **sent)
        assert response.status_code == status, (path, body, response.text)
        assert isinstance(response.json()["detail"], str)
    assert not site.sql("SELECT FROM ledger.own_tasks")
    assert http.get("/api/runs/a/flows?by=head").json()["items"] == []


def test_odd_cells_and_column_names_are_no_server_error(http):
    for more in ({"x": float("inf")}, {"\ud800": 1}, {"x": "\ud800"}, {"x": [{"\0": 10**400}]}):
        body = json.dumps({"name": "own", "rows": [{"question": "Why?", "answer": 1} | more]})
        sent = http.post("/api/tasks", content=body, headers={"content-type": "application/json"})
        assert sent.status_code in (201, 400), more


def test_flows_come_in_bounded_pages_and_match_the_array(site, http, iap, monkeypatch):
    iap.submit("demo", name="a", limit=2, prompts="8,1", samples=2, temperature=1)
    site.work_off(silent_on(iap.prompts(1)[0].text))
    for by, log_odds in (("job", False), ("layer", True), ("head", False)):
        array = iap.flows("a", by=by, log_odds=log_odds)
        page = http.get("/api/runs/a/flows", params={"by": by, "log_odds": log_odds}).json()
        assert len(page["items"]) == page["total"] == 8
        for one in page["items"]:
            own = array.sel(
                instance=one["instance_id"], prompt=one["prompt_id"], sample=one["sample"]
            )
            assert own.job_id == one["job_id"]
            for name in FLOWS:
                if one["prompt_id"] == 1:
                    assert one[name] is None
                else:
                    np.testing.assert_array_equal(one[name], own.sel(flow=name))
    last = page["items"][-1]["instance_id"]
    found = http.get("/api/runs/a/flows", params={"by": "head", "instance": last}).json()
    assert (found["items"], found["total"]) == (page["items"][4:], 4)
    monkeypatch.setattr(flow_reading, "MOST_NUMBERS", 3 * own.size)
    found = http.get("/api/runs/a/flows?by=head&offset=2&limit=1000").json()
    assert (found["items"], found["limit"], found["total"]) == (page["items"][2:5], 3, 8)
