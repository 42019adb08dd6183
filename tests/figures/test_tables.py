import html
from dataclasses import replace

import pytest
from markdown_it import MarkdownIt

from benchmarks.generated import fill
from orchestrator.errors import IapError
from orchestrator.reporting import reports, tables
from tests.harness import ROOT

HOSTILE = "a_b_ 100% | <b>&amp; *x* [y](z) `c` $d$ \\input{e} #1 ~~f~~ ^--"


@pytest.fixture(scope="module")
def report(filled):
    return reports.report(filled, "gen")


def cells(markdown):
    page = MarkdownIt("commonmark").enable(["table", "strikethrough"]).render(markdown)
    rows = [row.split("</tr>")[0].strip().splitlines() for row in page.split("<tr>")[1:]]
    return [[cell[cell.index(">") + 1 : -len("</td>")] for cell in row] for row in rows]


def test_tasks_are_columns_and_models_are_blocks(report):
    other_task = replace(report, run="b", task="other", strategies=report.strategies[:1])
    rows = cells(tables.markdown([report, other_task, replace(report, run="c", model="second")]))
    first = report.strategies[0]
    cell = f"{100 * first.accuracy:.1f} ({100 * first.ci_low:.1f}, {100 * first.ci_high:.1f})"
    assert rows[0] == ["Model", "Strategy", "generated (test)", "other (test)"]
    assert rows[1] == ["generated/gen", "prompt-1", cell, cell]
    assert rows[2][3] == "n/a"
    assert ["second", "prompt-1", cell, ""] in rows
    assert rows[-1] == ["", "questions", "24", ""]


def test_runs_of_one_model_and_task_keep_their_own_columns(report):
    text = tables.markdown([report, replace(report, run="b", finished=False, instances=99)])
    assert cells(text)[0][2:] == ["generated (test), run gen", "generated (test), run b"]
    assert "Run b is unfinished, with 24 of 99 questions." in text


def test_names_stay_text_in_markdown(report):
    rows = cells(tables.markdown([replace(report, model=HOSTILE + "\nmore")]))
    assert rows[1][:2] == [html.escape(HOSTILE + " more"), "prompt-1"]


def test_names_stay_text_in_latex(report):
    assert (
        r"\textbf{a\_b\_ 100\% \textbar{} \textless{}b\textgreater{}\&amp; {*}x{*} {[}y{]}(z) "
        r"{`}c{`} \$d\$ \textbackslash{}input\{e\} \#1 \textasciitilde{}\textasciitilde{}f"
        r"\textasciitilde{}\textasciitilde{} \textasciicircum{}-{}-}"
    ) in tables.latex([replace(report, model=HOSTILE)])


def test_report_takes_several_runs(site):
    for name in "ab":
        fill(site.database, name, 12, layers=2, heads=2)
    made = [reports.report(site.database, name) for name in "ab"]
    assert site.iapctl("report", "a", "b", "--format", "latex").out == tables.latex(made) + "\n"


def test_rows_are_chosen_ordered_and_renamed_and_the_best_but_the_oracle_is_bold(report):
    accuracy = {one.name: one.accuracy for one in report.strategies}
    worst, *_, best = sorted((f"prompt-{n}" for n in range(1, 10)), key=accuracy.get)
    labels = {"oracle": "Ceiling", worst: HOSTILE, best: best}
    rows = cells(tables.markdown(report, rows=labels, prompt_text=True))[1:]
    text = next(one.text for one in report.prompts if f"prompt-{one.id}" == best)
    assert [html.unescape(row[1]) for row in rows] == ["Ceiling", HOSTILE, text, "questions"]
    assert [row[2].startswith("<strong>") for row in rows] == [False, False, True, False]
    assert rf"& \textbf{{{100 * accuracy[best]:.1f}}}" in tables.latex(report, rows=labels)
    with pytest.raises(IapError, match=r"no row 'votes'.*vote"):
        tables.latex(report, rows=["votes"])


def test_no_mark_or_headline_of_the_published_run_rests_on_its_low_best_prompt(site):
    site.iapctl("import", ROOT / "docs/results/fresh-360m-csqa")
    said = " ".join(site.iapctl("report", "fresh-360m-csqa", "--untuned").out.split())
    assert "undecided" in said and "(+1.4 points" in said and "+14.3" not in said
    assert "best-prompt is underestimated: its 12.9% is below 9 of the 9" in said
    table = site.iapctl("report", "fresh-360m-csqa", "--untuned", "--format", "latex").out
    assert "best-in-hindsight & 25.7 (" in table and r"best-prompt & 12.9\dag{}" in table


def test_a_search_that_found_nothing_is_marked(site):
    for name in ("", "-opro", "-self-discover"):
        site.iapctl("import", ROOT / f"docs/results/smaller-gsm8k{name}")
    said = " ".join(site.iapctl("report", "smaller-gsm8k", "--untuned").out.split())
    assert "opro (found nothing)" in said and "no proposal beat the starting prompt" in said
    assert "self-discover (found nothing)" in said and "copies from the meta-prompt" in said
    table = site.iapctl("report", "smaller-gsm8k", "--untuned", "--format", "latex").out
    assert table.count(r"\ddag{}") == 4
