"""In Chromium: the list of runs, a run's progress, imports, and the files of figures."""

import csv
import io
from pathlib import Path

import pytest

from orchestrator.selector.pages import rendering
from tests.pages.conftest import EXPORTS, LONG_NAME, finish_some

expect = pytest.importorskip("playwright.sync_api").expect
expect.set_options(timeout=30_000)


def test_a_paused_run_is_seen_to_resume_and_a_selection_survives(site, page):
    site.submit("--name", "a", "--limit", 2)
    site.iapctl("pause", "a")
    page.goto("/runs/a")
    expect(page.locator("#standing")).to_contain_text("paused")
    site.iapctl("resume", "a")
    expect(page.locator("#standing")).to_contain_text("queued")
    page.locator("#history summary").click()
    expect(page.locator("#events td:last-child")).to_have_text(["submitted", "paused", "resumed"])
    expect(page.locator("#events td:nth-child(2)").last).to_contain_text("first on")
    page.locator("#progress code").select_text()
    selected = page.evaluate("getSelection().toString()")
    # An update while the worker is alive would rightly remove the selected warning.
    page.route("**/progress", lambda route: route.abort())
    expect(page.locator("#stale")).to_be_visible()
    finish_some(site, 5)
    page.unroute("**/progress")
    expect(page.locator("#standing")).to_contain_text("5 of 18 jobs")
    assert "iapctl worker" in selected and page.evaluate("getSelection().toString()") == selected


def test_a_run_is_found_by_search_filter_date_or_order(reader):
    names = reader.locator("#runs tbody th a")

    def apply():
        reader.get_by_role("button", name="Apply").click()

    reader.goto("/")
    for _ in range(12):
        reader.keyboard.press("Tab")
        if reader.evaluate("document.activeElement.name") == "q":
            break
    reader.keyboard.type("360M svamp\n")
    expect(names).to_have_text(["fresh-360m-svamp"])
    reader.get_by_role("link", name="Clear the search").click()
    reader.get_by_role("link", name=f"Imported {len(EXPORTS)}").click()
    expect(names).to_have_text(list(reversed(EXPORTS)))
    reader.get_by_label("Sort by").select_option("Name")
    apply()
    expect(names).to_have_text(sorted(EXPORTS))

    reader.goto("/")
    reader.locator("[name=owner]").select_option("ada")
    reader.get_by_label("From").fill("2021-01-01")
    apply()
    expect(names).to_have_text([LONG_NAME, *(f"sweep-{n:02}" for n in range(57, 0, -3))])
    reader.get_by_label("From").fill("")
    reader.get_by_label("Until").fill("2020-12-31")
    apply()
    expect(names).to_have_text(["sweep-00"])
    expect(reader.locator("#runs time")).to_contain_text("2020-06-1")


def test_a_long_name_leaves_the_columns_alone_and_warnings_are_in_view(reader):
    def widths(path):
        reader.goto(path)
        cells = reader.locator("#runs thead th")
        return cells.evaluate_all("cells => cells.map(one => one.offsetWidth)")

    assert widths("/?q=sweep") == widths("/")
    expect(reader.locator("#runs tbody th").first).to_have_text(LONG_NAME)
    expect(reader.get_by_text("No worker is alive")).to_be_in_viewport()
    expect(reader.locator("#problems").get_by_text("No live worker serves")).to_be_in_viewport()


def test_a_list_whose_last_page_vanishes_goes_to_the_page_before(site, page, monkeypatch):
    monkeypatch.setattr(rendering, "PAGE_SIZE", 2)
    for name in "abcde":
        site.submit("--name", name, "--limit", 3)
    page.goto("/?page=3")
    expect(page.locator("#runs tbody th")).to_have_text(["a"])
    site.iapctl("delete", "e")
    expect(page.locator("#pager")).to_contain_text("Page 2 of 2")
    assert page.url.endswith("/?page=2")

    page.goto("/runs/a/questions?filter=unfinished&page=2")
    expect(page.locator(".opening")).to_have_count(1)
    site.work_off()
    expect(page.locator("main")).to_contain_text("No question of this run matches")


def test_an_unfinished_import_tells_its_origin_and_true_progress(site, page):
    site.submit("--name", "a", "--limit", 3)
    finish_some(site, 11)
    site.iapctl("export", "a", "--out", site.folder / "full")
    site.iapctl("export", "a", "--no-text", "--out", site.folder / "bare")
    for name in ("full", "bare"):
        site.iapctl("import", site.folder / name, "--name", name)

    page.goto("/")
    for name in ("full", "bare"):
        for text in ("imported", "incomplete", "11 of 27 jobs"):
            expect(page.locator(f"#run-{name}")).to_contain_text(text)
    page.goto("/runs/full")
    expect(page.locator("#origin")).to_contain_text("from an export of first's run a.")
    expect(page.locator("#origin")).not_to_contain_text("no text")
    expect(page.locator("#progress")).to_contain_text("iapctl retry full")
    page.goto("/runs/bare/questions?filter=unfinished")
    expect(page.locator("#origin")).to_contain_text("has no text")
    expect(page.locator("#origin")).not_to_contain_text("pooled")
    expect(page.locator("#progress")).to_contain_text("16 of its jobs had no result")
    page.locator(".opening a").first.click()
    expect(page.locator("main")).to_contain_text("The export had no result for these prompts")

    site.work_off()  # The original finishes the jobs that it shares with the import.
    page.goto("/runs/full")
    expect(page.locator("#standing")).to_have_text("done 27 of 27 jobs")


def test_pooled_heads_are_never_shown_or_selected_as_heads(reader, command, tmp_path):
    name, reason = "fresh-360m-svamp", "imported with its heads pooled"
    reader.goto(f"/runs/{name}/figures?show=heads")
    expect(reader.locator("#origin")).to_contain_text("no single heads")
    expect(reader.locator(".empty")).to_contain_text(reason)
    reader.goto(f"/runs/{name}/questions")
    reader.locator(".opening a").first.click()
    expect(reader.locator("#heads")).to_contain_text("mean over one layer's heads")
    expect(reader.locator("#heads")).not_to_contain_text("head 0")

    plotted = command("plot", name, "--figure", "heads", "--out", tmp_path, code=1)
    assert "Skipped heads" in plotted.err and reason in plotted.err and not plotted.out
    for heads in ("2.0", "0"):
        assert reason in command("select", name, "--heads", heads, code=1).err


def test_a_running_runs_files_are_the_picture_that_was_shown(site, page):
    site.submit("--name", "ré@1", "--limit", 4)
    finish_some(site, 18)
    page.goto("/runs/ré@1/figures")
    picture = page.locator(".sheet img")
    expect(picture).not_to_have_js_property("naturalWidth", 0)
    shown = page.request.get(picture.get_attribute("src")).body()
    finish_some(site, 9)
    expect(page.locator("#standing")).to_contain_text("27 of 36 jobs")

    def download(ending):
        with page.expect_download() as started:
            page.get_by_role("link", name=ending.upper()).click()
        assert started.value.suggested_filename == f"ré@1-accuracy.{ending}"
        return Path(started.value.path()).read_bytes()

    def questions():
        return {row["questions"] for row in csv.DictReader(io.StringIO(download("csv").decode()))}

    assert questions() == {"2"} and download("png") == shown
    with page.expect_navigation():
        site.work_off()
    assert questions() == {"4"}
