"""The relay against a mock of vLLM and SGLang that is down, slow, overloaded or wrong."""

import base64
import json
import logging
import threading
from contextlib import ExitStack, closing
from dataclasses import replace

import pytest

from orchestrator.errors import IapError
from orchestrator.settings import load_settings
from tests.engine.engines import assert_agree, assert_nothing_held, grid, in_every_layout, job
from tests.harness import eventually
from tests.workers.mock_server import FIELDS, NEUTRAL, MockServer
from tests.workers.relays import Bench
from workers.engine.records import EngineError, Free, Result, drain
from workers.server import relay, standing, trust, writer
from workers.server.errors import ServerError


@pytest.fixture
def server(monkeypatch):
    monkeypatch.setattr(writer, "PAUSES", (0.01, 0.01))
    monkeypatch.setattr(standing, "RETRY_SECONDS", 0.05)
    monkeypatch.setattr(trust, "PROBES", trust.PROBES[:4])
    with MockServer().serving() as started:
        yield started


@pytest.fixture
def connect(server):
    with ExitStack() as stack:
        yield lambda url=server.url, **more: stack.enter_context(closing(Bench(url, **more)))


def event(**choice):
    return json.dumps({"choices": [choice]})


def is_about(handler, bench, request):
    tokens = bench.engine.language.encoder.encode(request).tokens
    return tuple(handler.body["prompt"][: len(tokens)]) == tokens


def test_the_servers_results_are_the_engines_own(server, connect):
    bench = connect(server.url + "/v1/")
    jobs = [*grid(), *in_every_layout(), job(max_new_tokens=0), job(answer="last")]
    jobs += [job(free=Free(stop=" we"), measures=())]
    expected, found = bench.local(jobs), bench.served(jobs)
    assert_agree(found, expected)
    assert {one.stop_reason for one in found} >= {"end", "budget"}
    agreed = {(one.likeliest, one.server, one.quantised) for r in found if (one := r.agreement)}
    assert agreed == {(1.0, "vLLM, tiny", False)}
    assert_nothing_held(bench.engine)
    for body in server.bodies:
        assert body.keys() == FIELDS and NEUTRAL.items() <= body.items()


def test_a_reply_that_ends_early_is_continued(server, connect):
    server.fault, bench = lambda handler: handler.complete(1), connect()
    assert_agree(bench.served(grid()), bench.local(grid()))


def test_each_sample_has_its_own_seed_and_keeps_it(server, connect):
    bench = connect()
    jobs = [job(temperature=0.7, top_p=0.9, sample=n, max_new_tokens=0) for n in range(3)]
    bench.served(jobs * 2)
    sampled = [body for body in server.bodies if body["temperature"]]
    assert {(body["temperature"], body["top_p"]) for body in sampled} == {(0.7, 0.9)}
    assert (len(sampled), len({body["seed"] for body in sampled})) == (6, 3)


def test_the_model_is_chosen_by_name_among_several(server, connect):
    base = {"id": "base", "owned_by": "sglang"}
    server.cards = [base, base | {"id": "tiny", "parent": "base"}, base | {"id": "other"}]
    connect().served([job()])
    assert {body["model"] for body in server.bodies} == {"base:tiny"}


FAULTS = {
    "overloaded or still starting (HTTP 503": lambda h: h.answer(503, "Loading model"),
    "answers HTTP 500 for /v1/completions: oops": lambda h: h.answer(500, "oops"),
    "answers HTTP 400": lambda h: h.answer(400, "everything is invalid"),
    "answers HTTP 302": lambda h: h.answer(302, ""),
    "broke off a reply": lambda h: True,
    "answers nonsense: <html>\\x1b\\x00": lambda h: h.answer(200, "<html>\x1b\0", "text/html"),
    "answers nonsense: [[[": lambda h: h.events("[" * 100_000),
    'answers nonsense: {"choices"': lambda h: h.events(event(token_ids=[True])),
    "reports an error": lambda h: h.events('{"error": {"message": "out of memory"}}'),
    "before it was finished": lambda h: h.events(event(token_ids=[40])),
    "without any token": lambda h: h.events(event(token_ids=[], finish_reason="stop"), "[DONE]"),
    "sends no token ids": lambda h: h.events(event(text="7")),
    "token 99,999": lambda h: h.events(event(token_ids=[99_999])),
    "altered the tokens": lambda h: h.events(event(token_ids=[40], prompt_token_ids=[0])),
    "aborted a request": lambda h: h.events(event(token_ids=[40], finish_reason="abort")),
    "has written nothing for 1 s": lambda h: h.server.released.wait(),
}


@pytest.mark.parametrize("words", FAULTS)
def test_a_fault_gives_jobs_back_says_why_and_ends_by_itself(server, connect, words):
    bench = connect(seconds=1 if "nothing for" in words else 120)
    bench.served([job()])
    server.fault = FAULTS[words]
    assert all(isinstance(outcome, ServerError) for outcome in bench.served(grid()))
    trouble = bench.troubles[-1]
    assert words in trouble.reason and server.url in trouble.reason and trouble.passing

    server.fault = lambda handler: False
    bench.recover()
    assert_agree(bench.served(grid()), bench.local(grid()))
    assert_nothing_held(bench.engine)


def test_an_overloaded_server_is_given_fewer_requests(server, connect):
    places, refused = threading.Semaphore(2), []

    def limited(handler):
        if not places.acquire(blocking=False):
            refused.append(handler)
            return handler.answer(429, "busy")
        server.released.wait(0.02)
        places.release()
        return False

    server.fault, bench = limited, connect()
    jobs = [job(f"How many are {n}?", max_new_tokens=0) for n in range(40)]
    assert all(isinstance(outcome, Result) for outcome in bench.served(jobs))
    assert 0 < len(refused) < len(jobs) / 2


def test_requests_are_in_flight_together_and_hold_up_no_local_job(server, connect, monkeypatch):
    bench, waiting = connect(requests=4), []
    bench.served([job()])
    server.fault = lambda handler: waiting.append(handler) or not server.released.wait()
    for key, one in enumerate(grid(generator="server")):
        bench.relay.add(key, one)
    bench.relay.add("urgent", urgent := job("At once?", generator="server"), urgent=True)
    bench.relay.add("local", job())
    assert [key for key, _ in eventually(bench.relay.step)] == ["local"]
    eventually(lambda: len(waiting) == 4)
    monkeypatch.setattr(writer, "_SLOW_SECONDS", 0)
    assert "is slow" in bench.relay.standing.notice

    bench.relay.drop([0])
    eventually(lambda: len(waiting) == 5)
    assert any(is_about(handler, bench, urgent) for handler in waiting)
    assert sum(not _is_open(handler) for handler in waiting) == 1
    server.released.set()
    assert drain(bench.relay).keys() == {1, 2, 3, 4, 5, "urgent"}


def _is_open(handler):
    handler.connection.settimeout(0.2)
    try:
        return bool(handler.connection.recv(1))
    except TimeoutError:
        return True
    except ConnectionError:
        return False


def test_the_stream_is_closed_at_the_answer(server, connect):
    bench, open_streams = connect(), []
    bench.served([job()])
    stated = bench.engine.language.encoder.vocabulary.continuation(" The answer is 7. Next")

    def endless(handler):
        open_streams.append(handler)
        handler.events(event(token_ids=list(stated)))
        return server.released.wait()

    server.fault = lambda handler: is_about(handler, bench, job()) and endless(handler)
    [result] = bench.served([job(max_new_tokens=500)])
    assert (result.answer, result.stop_reason) == ("7", "answer")
    assert not _is_open(*open_streams)


def test_a_job_that_a_sound_server_cannot_take_fails_alone(server, connect):
    server.cards[0]["max_model_len"] = 200
    bench, odd = connect(), job("Odd?")
    server.fault = lambda h: is_about(h, bench, odd) and h.answer(400, "no such word")
    rejected, long, fine = bench.served([odd, job("x " * 200), job("Fine?")])
    assert isinstance(rejected, EngineError) and "HTTP 400" in str(rejected)
    assert isinstance(long, EngineError) and "server's context holds 200" in str(long)
    assert isinstance(fine, Result) and bench.troubles == [None]


def test_another_model_is_refused_until_the_server_changes(server, connect):
    server.seed, bench = 1, connect()
    assert all(isinstance(outcome, ServerError) for outcome in bench.served(grid()))
    assert "has another model" in bench.troubles[-1].reason and not bench.troubles[-1].passing
    server.seed, server.cards[0]["root"] = 0, "/the/right/one"
    bench.recover()


def test_weights_that_are_swapped_under_one_name_give_no_result(server, connect):
    bench = connect()
    expected = bench.served(grid())
    server.seed = 1
    for found, wanted in zip(bench.served(grid()), expected, strict=True):
        assert isinstance(found, ServerError) or found.token_ids == wanted.token_ids
    assert "has another model" in bench.troubles[-1].reason


def test_gibberish_is_not_stored_even_if_the_server_passes_its_test(server, connect):
    bench, odd = connect(), job(max_new_tokens=60, measures=())
    server.fault = lambda h: is_about(h, bench, odd) and h.events(event(token_ids=[40] * 60))
    assert isinstance(*bench.served([odd]), ServerError)
    assert any("would never write" in one.reason for one in bench.troubles if one)


def test_a_server_that_only_ends_is_refused(server, connect):
    server.choose, bench = lambda logits: 2, connect()
    assert isinstance(*bench.served([job()]), ServerError)
    assert "ends every text at once" in bench.troubles[-1].reason


def test_a_slightly_different_copy_is_allowed_and_marked(server, connect):
    def blurred(logits):
        values, tokens = logits.topk(2)
        return int(tokens[int(values[0] - values[1] < 0.3)])

    server.choose, bench = blurred, connect()
    assert {one.agreement.quantised for one in bench.served(grid()) if one.agreement} == {True}
    assert "quantised or slightly changed copy" in bench.relay.standing.notice


BASIC = base64.b64encode(b"ann:s3cret/@").decode()


@pytest.mark.parametrize(
    ("login", "key", "header"),
    [("", 's3cret"', 'Bearer s3cret"'), ("ann:s3cret%2F%40@", None, f"Basic {BASIC}")],
)
def test_secrets_are_sent_and_never_shown(server, connect, caplog, login, key, header):
    caplog.set_level(logging.DEBUG)
    server.authorization = header
    stranger = connect()
    stranger.served([job()])
    assert "Check IAP_GENERATOR_KEY" in stranger.troubles[-1].reason

    bench = connect(server.url.replace("//", f"//{login}"), key=key)
    assert isinstance(*bench.served([job()]), Result)
    server.fault = lambda h: h.answer(500, json.dumps({"you sent": h.headers["Authorization"]}))
    shown = f"{bench.served([replace(job(), prompt='So')])} {bench.troubles} {caplog.text}"
    assert "***" in shown and "s3cret" not in shown and BASIC not in shown


@pytest.mark.parametrize(
    ("url", "key", "named"),
    [
        ("localhost:8000", "", "URL"),
        ("http://ann:s3cret/x@host", "", "URL"),
        ("http://ann:s3cret", "", "URL"),
        ("http://host/?key=s3cret", "", "URL"),
        ("http://host:99999", "", "URL"),
        ("http://host", "s3cret\n", "KEY"),
        ("http://ann:s3cret@host", "s3cret", "KEY"),
    ],
)
def test_a_setting_that_could_leak_is_refused(monkeypatch, url, key, named):
    monkeypatch.setenv("IAP_GENERATOR_URL", url)
    monkeypatch.setenv("IAP_GENERATOR_KEY", key)
    with pytest.raises(IapError, match=f"IAP_GENERATOR_{named} is not valid") as raised:
        load_settings()
    assert "s3cret" not in str(raised.value)


def test_a_quiet_server_leaves_the_relay_waiting_with_jobs_unstarted(server, connect, monkeypatch):
    bench = connect(requests=2)
    bench.served([job()])
    assert not bench.relay.is_waiting
    monkeypatch.setattr(relay, "_WAITING_SECONDS", 0.05)
    server.fault = lambda handler: not server.released.wait()
    for key in range(5):
        bench.relay.add(key, job(generator="server"))
    eventually(lambda: not bench.relay.step() and bench.relay.unstarted() == [2, 3, 4])
    eventually(lambda: not bench.relay.step() and bench.relay.is_waiting)

    bench.relay.add("local", job())
    bench.relay.add("urgent", job(generator="server"), urgent=True)
    bench.relay.drop([3])
    assert bench.relay.unstarted() == ["urgent", "local", 2, 4]
    bench.relay.step()
    assert not bench.relay.is_waiting and "local" not in bench.relay.unstarted()
    server.released.set()
    assert drain(bench.relay).keys() >= {0, 1, 2, 4, "urgent"}
    assert not bench.relay.unstarted()
