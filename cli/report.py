"""Printing a run's report."""

from collections.abc import Iterable, Sequence
from typing import TYPE_CHECKING

from cli.formatting import (
    accuracy,
    cost,
    difference,
    label,
    p_text,
    p_value,
    percent,
    with_interval,
)
from cli.output import Format, print_json, print_rows, print_table
from cli.terminal import paragraph, write
from orchestrator.wording import counted

if TYPE_CHECKING:
    from orchestrator.reporting.reports import Report
    from orchestrator.selection import Comparison
    from orchestrator.selection.breakdowns import Estimate

_FIGURES = ("accuracy", "ci_low", "ci_high", "prompts", "tokens", "seconds")
_CONTROLS = ("vs_best_prompt", "vs_vote", "vs_no_flows")
_SEARCH = ("baseline", "jobs", "tokens", "seconds")
PAIRED = ("difference", "ci_low", "ci_high", "won", "lost", "p_value", "p_cross_fit", "p_adjusted")


def print_reports(
    reports: Sequence["Report"], style: Format, details: bool = False, by: bool = False
) -> None:
    """In JSON, one report is an object and several are a list."""
    if style is Format.json:
        print_json(reports[0] if len(reports) == 1 else reports)
    elif style is Format.csv:
        paired = [(base, figure) for base in _CONTROLS for figure in PAIRED]
        rivals = [(base, figure) for base in ("vs_iap_ss", "vs_iap_mv") for figure in PAIRED]
        columns = ("name", *_FIGURES, "reason")
        rows = (
            [
                *(getattr(one, column) for column in columns),
                *(getattr(getattr(one, base), figure, None) for base, figure in paired),
                *(report.run, one.questions or report.questions, report.finished),
                *(getattr(one.search, name, None) for name in _SEARCH),
                *(getattr(getattr(one, base), figure, None) for base, figure in rivals),
                one.f1,
                *_spread(report, one.name),
                *(getattr(one.vs_best_in_hindsight, figure, None) for figure in PAIRED),
                one.search and one.search.found_nothing,
            ]
            for report in reports
            for one in report.strategies
        )
        heading = [*columns, *map("_".join, paired), "run", "questions", "finished"]
        heading += [*(f"search_{name}" for name in _SEARCH), *map("_".join, rivals)]
        heading += ["f1", "seeds", "seeds_mean", "seeds_sd"]
        heading += [*(f"vs_best_in_hindsight_{one}" for one in PAIRED), "search_found_nothing"]
        print_rows(heading, rows, style)
    else:
        for index, report in enumerate(reports):
            if index:
                write()
            _print_tables(report, details, by)
        for seeds in dict.fromkeys(one.seeds for one in reports if one.seeds):
            _section(
                f"Accuracy over {len(seeds.runs)} seeds. Runs {', '.join(seeds.runs)} differ only "
                f"in {seeds.varied}. The standard deviation is in points.",
                ("strategy", "mean", "standard deviation", "tokens"),
                [
                    (one.name, percent(one.mean), f"{100 * one.sd:.1f}", f"{one.tokens:.0f}")
                    for one in seeds.strategies
                ],
            )


def _spread(report: "Report", name: str) -> tuple[object, ...]:
    seeds = report.seeds
    own = [one for one in seeds.strategies if one.name == name] if seeds else []
    return (len(seeds.runs), own[0].mean, own[0].sd) if seeds and own else (None,) * 3


def print_reasons(reasons: Iterable[tuple[str, str | None]]) -> None:
    """Each reason once, after the strategies that it holds for."""
    names: dict[str, list[str]] = {}
    for name, reason in reasons:
        if reason:
            names.setdefault(reason, []).append(name)
    for reason, own in names.items():
        subject = "it" if len(own) == 1 else "each"
        paragraph(f"There is no result for {', '.join(own)}: {subject} {reason}.")


def _estimate(one: "Estimate") -> str:
    return with_interval(one.value, one.ci_low, one.ci_high)


def _section(title: str, columns: Sequence[str], rows: Sequence[Sequence[object]]) -> None:
    if rows:
        write()
        paragraph(title)
        print_table(columns, rows)


def _print_tables(report: "Report", details: bool, by: bool) -> None:
    for sentence in (report.verdict, *report.notes):
        paragraph(sentence)
    write()
    graded = counted(report.questions, "graded question")
    if report.stored:
        task = f" of {report.task} ({report.split})" if report.task else ""
        fitting = f", with calibration {report.calibration}" if report.calibration else ""
        state = "" if report.finished else " (unfinished)"
        paragraph(f"Run {report.run}{state}: {graded}{task} on {report.model}{fitting}.")
    else:
        paragraph(f"{report.run}: {graded}.")
    if report.questions:
        _print_strategies(report)
    elif report.complete and report.stored:
        paragraph(f"`iapctl select {report.run}` still gives the chosen answers.")
    if report.jobs and not report.stored:
        paragraph(f"Of the rows, {percent(report.jobs[0].unparsed)} have no answer.")
    elif report.jobs:
        every = report.jobs[0]
        paragraph(
            f"Of the jobs, {percent(every.unparsed)} gave no recognisable answer, "
            f"{percent(every.triggered)} needed the answer trigger, and "
            f"{percent(every.truncated)} ran out of tokens."
        )
    if details:
        _print_details(report)
    elif report.questions and not (report.live or report.baseline):
        command = f"`iapctl report {report.run} --details`" if report.stored else "--details"
        paragraph(f"{command} adds p-values, costs, AUROCs and prompt groups.")
    if details or by:
        _print_subjects(report)


def _print_strategies(report: "Report") -> None:
    def marked(paired: "Comparison | None") -> str:
        sure = paired and paired.significant
        return difference(paired) + ("*" if sure else "\N{NO-BREAK SPACE}" * bool(paired))

    graded = [one for one in report.strategies if one.accuracy is not None]
    columns = ["strategy", "accuracy", "F1", f"vs {report.control}", "vs vote", "tokens"]
    rows = [
        [
            *(label(one), accuracy(one), percent(one.f1)),
            *(marked(one.versus(report.control)), marked(one.vs_vote), cost(one.tokens, 0)),
        ]
        for one in graded
    ]
    kept = [index for index in range(len(columns)) if any(row[index] for row in rows)]
    write()
    print_table([columns[i] for i in kept], [[row[i] for i in kept] for row in rows])
    write()
    legend = "Brackets are 95% intervals."
    if any(one.tokens is not None for one in graded):
        legend += " The column tokens is the mean number generated for a question."
    if any(one.vs_vote for one in graded):
        legend += (
            " Differences are in percentage points. A * marks p < 0.05 after correction for the "
            "number of comparisons."
        )
    if any(one.f1 is not None for one in graded):
        legend += " An answer is right if its token F1 is 50% or more."
    paragraph(legend)
    if not report.live:
        print_reasons((one.name, one.reason) for one in report.strategies)
    if report.hindsight:
        paragraph(
            f"In hindsight, the best prompt was {report.hindsight.prompt_id}, with "
            f"{percent(report.hindsight.accuracy)}. That figure is optimistic, because the prompt "
            "was chosen on these same questions."
        )
    if report.power_note:
        paragraph(report.power_note)


def _print_details(report: "Report") -> None:
    def test(paired: "Comparison | None") -> tuple[str, str]:
        tested = paired and paired.won is not None
        return f"{paired.won}/{paired.lost}" if paired and tested else "", p_value(paired)

    graded = [one for one in report.strategies if one.accuracy is not None]
    _section(
        "Questions won and lost, exact McNemar p after correction, and cost per question",
        ("strategy", f"vs {report.control}", "p", "vs vote", "p", "prompts", "seconds"),
        [
            (
                *(one.name, *test(one.versus(report.control)), *test(one.vs_vote)),
                *(cost(one.prompts, 2), cost(one.seconds, 2)),
            )
            for one in graded
        ],
    )
    _section(
        "What flows add: each learned strategy minus the same strategy without flows",
        ("strategy", "points", "won/lost", "p"),
        [
            (s.name, difference(s.vs_no_flows), *test(s.vs_no_flows))
            for s in graded
            if s.vs_no_flows
        ],
    )
    _section(
        "IAP-mv with each other score minus IAP-mv with the paper's; p is not corrected",
        ("strategy", "points", "won/lost", "p"),
        [
            (s.name, difference(d), test(d)[0], p_text(d.p_cross_fit))
            for s in graded
            if s.name.startswith("iap-mv:") and (d := s.vs_iap_mv)
        ],
    )
    _section(
        "Each baseline minus IAP, on the questions that both have",
        ("baseline", "minus", "points", "won/lost", "p"),
        [
            (one.name, rival, difference(paired), *test(paired))
            for one in graded
            for rival, paired in (("iap-ss", one.vs_iap_ss), ("iap-mv", one.vs_iap_mv))
            if paired and one.search
        ],
    )
    _section(
        "How often a right answer outscores a wrong one to the same question (0.5 is chance)",
        ("score", "AUROC", "questions"),
        [
            (one.name, f"{one.value:.2f} [{one.ci_low:.2f}, {one.ci_high:.2f}]", one.questions)
            for one in report.aurocs
        ],
    )
    _section(
        "Jobs by prompt",
        ("prompt", "unparsed", "triggered", "truncated"),
        [
            (one.prompt_id, *map(percent, (one.unparsed, one.triggered, one.truncated)))
            for one in report.jobs[1:]
        ],
    )
    _section(
        "Prompt groups (the paper's Table 2)",
        (
            "groups",
            "prompts",
            "iap-mv",
            *(s.name for g in report.groups[:1] for s in g.scored),
            "vote",
        ),
        [
            (
                *(" + ".join(one.groups), len(one.prompt_ids)),
                *map(_estimate, (one.iap_mv, *one.scored, one.vote)),
            )
            for one in report.groups
        ],
    )


def _print_subjects(report: "Report") -> None:
    graded = [one.name for one in report.strategies if one.accuracy is not None]
    shown = [name for name in graded if name in report.subject_columns]
    title = "Subjects" if report.by is None else f"By {report.by}"
    _section(
        f"{title} (--format json has every strategy, with intervals)",
        (report.by or "subject", "n", *shown),
        [
            (
                *(one.subject, one.questions),
                *(percent(each.value) for each in one.strategies if each.name in shown),
            )
            for one in report.subjects
        ],
    )
