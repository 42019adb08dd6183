"""In Chromium: the report and the comparison show what the commands print."""

import re

import pytest

expect = pytest.importorskip("playwright.sync_api").expect
expect.set_options(timeout=30_000)

NUMBER = r"(?<![\w-])[-+<]?\d*\.?\d+"


def printed_rows(text):
    """The rows of each table that a command printed. A table starts at its rule."""
    tables = re.findall(r"^─+\n((?:.*\S {2,}\S.*\n)+)", text, re.MULTILINE)
    return [row for table in tables for row in table.splitlines()]


def numbers(row):
    return re.findall(NUMBER, row.replace(",", ""))


def missing_from(page, rows):
    """The rows for which the page has no visible row of that name, with those numbers in order."""
    shown = page.locator("tbody tr:visible").all_inner_texts()

    def holds(ours, row):
        rest = iter(numbers(ours))
        return ours.split()[0] == row.split()[0] and all(one in rest for one in numbers(row))

    return [row for row in rows if not any(holds(ours, row) for ours in shown)]


@pytest.mark.parametrize(
    ("run", "tables"),
    [
        ("smaller-gsm8k", ["baselines", "scores", "groups"]),
        ("smaller-mmlu", ["subjects"]),
        ("fresh-1.7b-svamp", ["ablations"]),
    ],
)
def test_the_report_shows_every_row_of_the_details(reader, command, run, tables):
    reader.goto(f"/runs/{run}?score=log-odds-sums")
    for table in (*tables, "strategies", "tests", "aurocs", "endings"):
        expect(reader.locator(f"#{table}")).to_be_visible()
    rows = printed_rows(command("report", run, "--details", "--score", "log-odds-sums").out)
    assert len(rows) > 60 and not missing_from(reader, rows)
    expect(reader.locator("main [title], main svg title")).to_have_count(0)


def test_a_baselines_own_report_is_the_commands(reader, command):
    reader.goto("/runs/smaller-gsm8k-opro")
    rows = printed_rows(command("report", "smaller-gsm8k-opro", "--details").out)
    assert rows and not missing_from(reader, rows)


def test_scores_are_added_and_removed_by_their_links(reader):
    scored = reader.locator("#scores tbody th")
    reader.goto("/runs/smaller-gsm8k")
    for name in ("block-sums", "log-odds"):
        reader.get_by_role("link", name=name, exact=True).click()
    expect(scored).to_have_text(["iap-mv:block-sums", "iap-mv:log-odds"])
    reader.get_by_role("link", name="block-sums").click()
    expect(scored).to_have_text(["iap-mv:log-odds"])
    reader.goto("/runs/smaller-gsm8k?score=log-odds,block-sums")
    expect(scored).to_have_count(2)


def test_two_runs_are_compared_as_the_command_compares_them(reader, command):
    first, second = "smaller-gsm8k", "smaller-gsm8k-opro"
    reader.goto(f"/runs/{first}")
    reader.get_by_role("link", name="Compare").click()
    reader.locator("#suggested").get_by_role("link", name=second).click()
    expect(reader.locator(".verdict")).to_contain_text(f"{second} minus {first}")
    rows = printed_rows(command("compare", first, second).out)
    assert len(rows) > 15 and not missing_from(reader, rows)
    reader.get_by_role("link", name="Swap the runs").click()
    expect(reader.locator(".verdict")).to_contain_text(f"{first} minus {second}")
    assert missing_from(reader, rows)

    reader.get_by_label("Compare with the run").fill("smaller-mmlu")
    reader.keyboard.press("Enter")
    expect(reader.locator(".warning:visible")).to_contain_text("share no complete, labelled")

    first, second = "fresh-360m-svamp", "fresh-1.7b-svamp"
    reader.goto(f"/runs/{first}/compare?with={second}&tuned=false&pair=vote,iap-mv")
    printed = command("compare", first, second, "--untuned", "--pair", "vote,iap-mv").out
    expect(reader.locator("#comparison tbody th")).to_have_text(["vote / iap-mv"])
    assert printed_rows(printed) and not missing_from(reader, printed_rows(printed))
