"""In Chromium: asking a question, by the form and at /docs, and the guard in front of both."""

import json
import shutil
import sys
from types import SimpleNamespace

import pytest

from benchmarks import standin
from orchestrator.lab import Lab
from orchestrator.local import stack
from orchestrator.services import asking, submitting
from orchestrator.services.planning import plan_run
from orchestrator.settings import Settings
from orchestrator.spec import RunSpec
from tests.harness import ROOT, Site, short_folder
from tests.pages.conftest import serving, visiting

expect = pytest.importorskip("playwright.sync_api").expect
expect.set_options(timeout=30_000)


def test_a_question_from_the_form_opens_on_the_strategy_that_was_asked_for(site, page):
    page.goto("/")
    page.get_by_role("link", name="Ask", exact=True).click()
    page.get_by_label("Question").fill("Where do fish live?\n鱼 & 水")
    page.get_by_label("Choices").fill("desert\n\nsea\nsky\n")
    page.get_by_label("Strategy").select_option("vote")
    page.get_by_text("More settings").click()
    page.get_by_label("Most tokens").fill("many")
    page.get_by_role("button", name="Ask").click()
    expect(page.get_by_role("alert")).to_contain_text("Most tokens in a rationale: Input should")
    page.get_by_label("Most tokens").fill("64")
    page.get_by_role("button", name="Ask").click()
    expect(page.locator("#answer")).to_contain_text("The answer will appear here")

    site.work_off()
    expect(page.locator("#why")).to_contain_text("vote (asked for) chose")
    reply = asking.reply(site.database, "ask-1")
    assert reply.question.startswith("Where do fish live?\n鱼 & 水") and "(C) sky" in reply.question
    assert site.value("SELECT settings ->> 'max_new_tokens' FROM ledger.runs") == "64"
    page.goto("/")
    page.get_by_role("link", name="ask-1").click()
    expect(page.locator("#answer")).to_have_text(reply.answer)
    expect(page.locator("#why")).to_contain_text(reply.why)
    expect(page.locator("article.chosen h3")).to_have_text(f"Prompt {reply.prompt_id}")


def test_the_prefilled_question_of_the_api_page_is_answered_with_the_answer_first(site, page):
    page.goto("/docs#/ask/ask_api_ask_post")
    page.get_by_role("button", name="Try it out").click()
    with page.expect_response(lambda one: "/api/ask" in one.url) as answered:
        page.get_by_role("button", name="Execute").click()
        while not site.sql("SELECT FROM ledger.selections"):
            page.wait_for_timeout(50)
        site.work_off()
    reply = answered.value.json()
    assert answered.value.status == 200 and reply["answer"] and reply["rationale"]
    assert next(iter(reply)) == "answer"
    assert "max_new_tokens" not in json.loads(answered.value.request.post_data)


def test_the_form_needs_the_token_and_refuses_other_sites(site, browser):
    lab = Lab(Settings(api_token="sesame"), print)
    with serving(lab) as url:
        with visiting(browser, url, http_credentials={"username": "", "password": "no"}) as page:
            assert page.goto("/ask").status == 401
            for advice in ("give the token as the password", "echo $IAP_API_TOKEN"):
                expect(page.locator("main")).to_contain_text(advice)
            expect(page.locator(".empty")).to_have_css("text-align", "center")
            assert page.request.post("/ask", form={"question": "Why?"}).status == 401

        with browser.new_page(http_credentials={"username": "", "password": "sesame"}) as page:
            page.goto(f"{url}/ask")
            page.get_by_label("Question").fill("Why?")
            page.get_by_role("button", name="Ask").click()
            expect(page.locator("h1")).to_have_text("ask-1")

            # The same server under another name is another site, and the browser is logged in.
            elsewhere = url.replace("127.0.0.1", "localhost") + "/elsewhere"
            form = f'<form method="post" action="{url}/ask"><button name="question" value="Eh?">'
            page.route(elsewhere, lambda route: route.fulfill(content_type="text/html", body=form))
            page.goto(elsewhere)
            page.get_by_role("button").click()
            expect(page.locator("main")).to_contain_text("A page of another site sent this")
    assert site.sql("SELECT run, over_http FROM run_history") == [("ask-1", True)]
    lab.database.close()


@pytest.fixture
def private(tmp_path, monkeypatch):
    """A lab on one machine. Its worker's process waits for the file `gate` before it registers."""
    model, gate = standin.save(tmp_path / "model"), tmp_path / "gate"
    start = (
        f"import os, time\nwhile not os.path.exists({str(gate)!r}): time.sleep(0.05)\n"
        "from cli.main import main\nmain()"
    )
    options = ["worker", "--model", str(model), "--loader", standin.LOADER]
    monkeypatch.setattr(stack, "WORKER_COMMAND", [sys.executable, "-c", start, *options])
    monkeypatch.setenv("PYTHONPATH", str(ROOT))
    folder = short_folder()
    lab = Lab(Settings(home=folder / "home", model=str(model)), lambda line: None)
    yield SimpleNamespace(lab=lab, database=lab.database, gate=gate)
    lab.database.close()
    lab.private.erase()
    shutil.rmtree(folder)


def test_one_machine_says_how_to_restart_and_that_its_worker_is_starting(private, browser):
    lab = private.lab
    submitting.submit(lab.database, plan_run(lab, RunSpec("demo", limit=1, prompts="1", name="a")))
    Site.work_off(private)
    with serving(lab) as url, visiting(browser, url) as page:
        lab.private.stop()
        assert page.goto("/runs/a/questions").status == 503
        expect(page.locator("main")).to_contain_text("Run iapctl up in a terminal")
        expect(page.locator("main")).not_to_contain_text("IAP_DATABASE_URL")
        lab.private.start_servers()
        page.locator(".opening a").click()

        page.get_by_role("button", name="Shade by token").click()
        expect(page.locator("article")).to_contain_text("Starting the worker")
        expect(page.locator(".aside:visible, .warning:visible")).to_have_count(0)
        overview = page.context.new_page()
        overview.goto("/")
        expect(overview.locator("main")).to_contain_text("Starting the worker")
        expect(overview.locator(".warning:visible")).to_have_count(0)
        private.gate.touch()
        expect(page.locator("article")).to_contain_text("Shaded by token")
