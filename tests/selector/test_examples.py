"""Every request that /docs fills in works as it stands."""

from fastapi.testclient import TestClient

from orchestrator.selector.service import create_app

# What the other examples name must be made first.
FIRST = ("/api/runs", "/api/runs/{run}/selections", "/api/calibrations", "/api/ask")


def example(part):
    (one,) = part["examples"].values()
    return one["value"]


def test_every_route_is_described_and_its_example_works(site, drain):
    http = TestClient(create_app(site.lab), base_url="http://127.0.0.1")
    paths = http.get("/openapi.json").json()["paths"]
    every = [(method, path) for path, own in paths.items() for method in own]
    for method, path in dict.fromkeys([*(("post", path) for path in FIRST), *every]):
        operation = paths[path][method]
        assert operation["description"], path
        needed = [one for one in operation.get("parameters", ()) if one["required"]]
        query = {one["name"]: example(one) for one in needed if one["in"] == "query"}
        url = path.format(**{one["name"]: example(one) for one in needed})
        body = operation.get("requestBody", {}).get("content", {}).get("application/json")
        if path == "/api/ask":
            query["wait"] = 0
        response = http.request(method, url, params=query, json=body and example(body))
        assert response.is_success, (method, path, response.text)
        if method == "post":
            drain()
    assert len(every) > 30
