"""In Chromium: a question's scores, tokens, heads and text."""

import numpy as np
import pytest

from orchestrator.store import token_maps
from orchestrator.store.token_maps import StoredMap
from tests.pages.conftest import finish_some, serving, visiting

expect = pytest.importorskip("playwright.sync_api").expect
expect.set_options(timeout=30_000)


def test_the_cards_show_the_scores_that_made_the_choice(site, page):
    site.submit("--name", "a", "--limit", 1, "--prompts", "1-3", "--samples", 2, "--temperature", 1)
    site.work_off()
    for options in (
        ("--strategy", "iap-mv"),
        ("--layers", "0", "--k", "1"),
        ("--strategy", "iap-ss", "--threshold", "0"),
    ):
        made = site.iapctl("select", "a", *options, "--format=json").json
        (choice,) = made["choices"]
        scores = [f"{one:.3g}" for one in choice["scores"] if one is not None]
        by = "iap-mv" if "iap-mv" in options else made["id"]
        page.goto(f"/runs/a/question?id={choice['instance_id']}&by={by}")
        expect(page.locator(".score")).to_have_text(scores)
        page.get_by_role("link", name="Log-odds flows").click()
        assert "odds=true" in page.url
        expect(page.locator(".score")).to_have_text(scores)
    expect(page.locator("#why")).to_contain_text(page.locator(".chosen .score").inner_text())
    expect(page.locator("article").last).to_contain_text("Not needed by iap-ss")
    page.get_by_label("Strategies").get_by_role("link", name="vote").first.click()
    expect(page.locator(".score")).to_have_count(0)


def test_tokens_and_heads_give_their_whole_values_to_keys_and_to_touch(site, browser):
    site.submit("--name", "a", "--limit", 1, "--prompts", "1")
    site.work_off()
    ((job, instance, size),) = site.sql("SELECT job_id, instance_id, answer_step FROM results")
    # The question is tokens 1 to 8. As a worker stores it, a character's later tokens are empty.
    pieces = ["<s>", "猫", "", "", "a", "\n", "狗", "", "b", *["x"] * (size - 9)]
    saliency = np.ones((size, size), dtype=np.float32)
    saliency[:, 1:9] = [0.01, 50, 49.99, 10, 30, 1, 1, 1]
    with site.database.transaction() as connection:
        token_maps.store_map(connection, StoredMap(job, pieces, saliency))

    with serving(site.lab) as url, visiting(browser, url, has_touch=True) as page:
        page.goto(f"/runs/a/question?id={instance}&odds=true")
        tokens, value = page.locator(".question span"), page.locator("#value-1-question")
        assert tokens.all_text_contents() == ["猫", "a", "\n", "狗", "b"]
        expect(tokens.first).to_have_css("--shade", "100%")
        assert page.locator(".question .break").bounding_box()["width"] > 3
        page.get_by_role("link", name="Log-odds flows").focus()
        page.keyboard.press("Tab")
        expect(value).to_have_text("“猫”, the sum of 3 tokens: 1.00e+02")
        for _ in range(2):
            page.keyboard.press("ArrowRight")
        expect(value).to_have_text("“↵”: 3.00e+01")
        tokens.nth(1).tap()
        expect(value).to_have_text("“a”: 1.00e+01")

        def flow(layer, head):
            query = "SELECT i_qr FROM head_flows WHERE (layer, head) = (:layer, :head)"
            return f"Layer {layer}, head {head}: {site.value(query, layer=layer, head=head):.2e}"

        page.get_by_role("link", name="The paper's flows").click()
        page.locator("#heads svg").first.focus()
        for key in ("Tab", "ArrowDown", "ArrowDown", "ArrowDown", "ArrowRight"):
            page.keyboard.press(key)
        expect(page.locator("#value-flow-2")).to_have_text(flow(2, 1))
        page.locator("#heads svg").nth(1).locator("rect").nth(2).tap()
        expect(page.locator("#value-flow-2")).to_have_text(flow(1, 0))


def test_long_text_is_listed_by_its_start_and_can_be_read_whole(site, page, own_run):
    question, gold = "1. " + "请问这道很长的题目的答案是什么" * 60, " ".join(["long answer"] * 15)
    own_run(("question", "answer"), (question, gold))
    site.iapctl("cancel", "a")
    page.goto("/runs/a/questions")
    expect(page.locator(".opening a")).to_have_text(question[:199] + "…")
    page.locator(".opening a").click()
    for whole, text in ((page.locator(".lead"), question), (page.locator("#gold .answer"), gold)):
        expect(whole).to_have_text(text)
        assert whole.evaluate("one => one.scrollHeight <= one.clientHeight + 1")

    expect(page.locator("article .badge")).to_have_text(["cancelled"] * 2)
    site.iapctl("retry", "a")
    expect(page.locator("article .badge")).to_have_text(["queued"] * 2)
    finish_some(site, 1)
    expect(page.locator("article .badge")).to_have_text(["queued"])
