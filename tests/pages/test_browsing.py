"""The pages in Chromium, as a researcher meets them."""

from dataclasses import replace
from urllib.parse import quote

import pytest

from benchmarks import standin
from orchestrator.lab import Lab
from orchestrator.reporting import figures
from orchestrator.settings import Settings
from tests.harness import HandWorker
from tests.pages.conftest import serving

expect = pytest.importorskip("playwright.sync_api").expect
expect.set_options(timeout=30_000)

HOSTILE = "<script>alert(1)</script>\"'><img src=x onerror=alert(2)> {{7*7}} `x` &amp; \u202eab"
SHOWN = HOSTILE.replace("\u202e", "\\u202e")


def test_progress_is_live_and_keeps_the_focus_and_the_typing(site, page):
    page.goto("/")
    expect(page.locator("main")).to_contain_text("There are no runs yet")
    expect(page.locator("main")).to_contain_text("No worker is alive")
    page.get_by_text("iapctl submit --task demo").select_text()
    site.submit("--name", "a", "--limit", 2)
    expect(page.locator("#runs")).to_contain_text("0 of 18 jobs")
    expect(page.locator("#problems")).to_contain_text("No live worker serves")

    link, report = page.get_by_role("link", name="a", exact=True), page.context.new_page()
    page.get_by_label("Search").fill("half-typed")
    link.focus()
    site.submit("--name", "b", "--limit", 1)
    report.goto("/runs/a")
    expect(report.locator("main")).to_contain_text("Run a is unfinished")
    site.work_off()
    HandWorker(site)
    expect(report.locator("main")).to_contain_text("Accuracy on 2 graded questions")
    expect(page.locator("#runs")).to_contain_text("18 of 18 jobs")
    expect(page.locator("#workers")).to_contain_text("idle")
    expect(page.locator("#runs tbody th")).to_have_text(["b", "a"])
    expect(page.locator("#problems")).to_be_empty()
    expect(link).to_be_focused()
    expect(page.get_by_label("Search")).to_have_value("half-typed")


def test_the_keyboard_reaches_the_prompt_that_select_chooses(site, page, finished):
    def press_on(target):
        handle = target.element_handle()
        for _ in range(60):
            page.keyboard.press("Tab")
            if handle.evaluate("element => element === document.activeElement"):
                with page.expect_navigation():
                    return page.keyboard.press("Enter")
        raise AssertionError(f"Tab never reached {target}")

    page.goto("/")
    for name in ("a", "Questions"):
        press_on(page.get_by_role("link", name=name, exact=True))
    press_on(page.get_by_role("link", name="IAP and the vote disagree"))
    press_on(page.locator(".opening a").first)
    instance = page.locator(".panel h2 bdi").first.inner_text()
    for strategy in ("vote", "iap-mv"):
        press_on(page.get_by_label("Strategies").get_by_role("link", name=strategy).first)
        choices = site.iapctl("select", "a", "--strategy", strategy, "--format=json").json[
            "choices"
        ]
        (choice,) = (one for one in choices if one["instance_id"] == instance)
        expect(page.locator("article.chosen h3")).to_have_text(f"Prompt {choice['prompt_id']}")
        expect(page.locator("#why")).to_contain_text(choice["why"])

    ((layer, head),) = site.sql(
        "SELECT layer, head FROM head_flows WHERE job_id = :job ORDER BY i_qr DESC LIMIT 1",
        job=choice["job_id"],
    )
    expect(page.locator("#heads figure").nth(1)).to_contain_text(f": layer {layer}, head {head},")
    (strongest,) = site.sql(
        "SELECT prompt_id FROM results WHERE instance_id = :id ORDER BY i_qr DESC NULLS LAST",
        id=instance,
    )[0]
    shade = page.locator(f"#prompt-{strongest} .again span")
    expect(shade).to_have_css("--shade", "100%")


def test_hostile_text_stays_text_and_fits_a_phone(site, page, own_run):
    def hostile(request):
        result = standin.invent(request, standin.Behaviour())
        rationale = HOSTILE + "W" * 500
        said = {"rationale": rationale, "output": rationale + HOSTILE}
        return replace(result, **said, answer=result.answer and HOSTILE)

    instance = f"../{HOSTILE}?#%2F"
    own_run(("id", "question", "answer", "subject"), (instance, HOSTILE, "<b>x</b>", HOSTILE))
    site.work_off(hostile)
    page.set_viewport_size({"width": 320, "height": 640})

    def check():
        assert page.locator("main script, main img:not(.sheet img), [onerror]").count() == 0
        assert "\u202e" not in page.content()
        assert page.evaluate("document.documentElement.scrollWidth") <= 320

    page.goto("/ask")
    for label in ("Question", "Choices"):  # One choice is too few, so the form comes back.
        page.get_by_label(label, exact=True).fill(f"</textarea>{HOSTILE}")
    page.get_by_role("button", name="Ask").click()
    expect(page.get_by_role("alert")).to_contain_text("two or more choices")
    check()
    text = quote(HOSTILE, safe="")
    for path in (
        *("/", f"/?q={text}&owner={text}", "/runs/%3Cimg%20src=x%3E"),
        *("/runs/a", f"/runs/a?score={text}", f"/runs/a/compare?with={text}"),
        *("/runs/a/compare?with=a", "/runs/a/figures", "/runs/a/questions"),
    ):
        page.goto(path)
        check()
    page.locator(".opening a").click()
    expect(page.locator(".lead")).to_have_text(SHOWN)
    expect(page.locator(".rationale").first).to_have_text(SHOWN + "W" * 500 + SHOWN)
    assert page.title().startswith(f"../{SHOWN}")
    check()


def test_a_token_map_is_asked_for_and_appears(site, page):
    site.submit("--name", "a", "--limit", 1)
    site.work_off()
    page.goto("/runs/a/questions")
    page.locator(".opening a").click()
    card = page.locator("article.chosen")
    expect(card.locator(".question span")).to_have_count(1)
    card.get_by_role("button", name="Shade by token").click()
    expect(card).to_contain_text("No live worker serves")
    site.start_worker()
    expect(card).to_contain_text("Shaded by token")
    expect(card.locator(".question span")).to_have_count(
        site.sql("SELECT q_end - q_start FROM results")[0][0]
    )


def test_a_figure_is_drawn_or_says_why_not(site, page):
    site.submit("--name", "a", "--limit", 12)
    page.goto("/runs/a/figures?show=flows")
    expect(page.locator(".empty")).to_contain_text("no complete question yet")
    site.work_off()
    expect(page.locator(".sheet img")).not_to_have_js_property("naturalWidth", 0)
    page.get_by_role("link", name="Log-odds flows").click()
    data = page.request.get(page.get_by_role("link", name="CSV").get_attribute("href"))
    assert data.body() == figures.render(site.database, "a", "flows", "csv", log_odds=True)


def test_the_policy_stops_a_script_that_got_into_a_page(site, browser):
    with serving(site.lab) as url, browser.new_page() as page:
        page.goto(url)
        with page.expect_console_message(lambda line: "Content Security Policy" in line.text):
            page.evaluate("document.body.innerHTML = '<img src=x onerror=\"window.ran = 1\">'")
        assert page.evaluate("window.ran") is None


def test_a_database_that_is_away_is_told_and_outlived(site, page):
    page.goto("/")
    name = site.value("SELECT current_database()")
    other = Lab(Settings(database_url=site.servers.stack.database_url), print).unchecked_database
    with other.transaction() as connection:
        connection.exec_driver_sql(f"ALTER DATABASE {name} ALLOW_CONNECTIONS false")
    site.database.close()
    expect(page.get_by_role("status")).to_contain_text("may be out of date")
    second = page.context.new_page()
    assert second.goto("/runs/a").status == 503
    expect(second.locator("main")).to_contain_text("Cannot use Postgres")
    with other.transaction() as connection:
        connection.exec_driver_sql(f"ALTER DATABASE {name} ALLOW_CONNECTIONS true")
    other.close()
    expect(page.get_by_role("status")).to_be_hidden()
    expect(second.locator("main")).to_contain_text("no run named")
