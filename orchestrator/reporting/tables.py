"""What the paper's Tables 1 and 2 hold. The module `typesetting` writes them out."""

from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from itertools import count

from orchestrator.errors import IapError, NotFound
from orchestrator.reporting import typesetting
from orchestrator.reporting.reports import Report
from orchestrator.reporting.typesetting import Cell, Table
from orchestrator.selection import BASELINES, strategies
from orchestrator.selection.strategies.controls import BEST_PROMPT, HINDSIGHT
from orchestrator.wording import near_match

# Names in the order to show them, or each name with its label.
Rows = Sequence[str] | Mapping[str, str]
_ABSENT = Cell("n/a")
_EVERY_PROMPT = "prompts"
_LOW, _FRUITLESS = "\N{DAGGER}", "\N{DOUBLE DAGGER}"


def markdown(
    reports: Report | Sequence[Report],
    groups: bool = False,
    *,
    rows: Rows | None = None,
    prompt_text: bool = False,
) -> str:
    """Return the reports as a Markdown table like the paper's Table 1, with a column for each task.

    `groups=True` gives its Table 2 instead, which compares groups of prompts. `rows` chooses the
    strategies and their order. If it is a dictionary, it also gives their labels. The row "prompts"
    stands for every single prompt, and `prompt_text` labels those with their text.
    """
    return typesetting.markdown(_build(reports, groups, rows, prompt_text))


def latex(
    reports: Report | Sequence[Report],
    groups: bool = False,
    *,
    rows: Rows | None = None,
    prompt_text: bool = False,
) -> str:
    """Return the same table as `markdown` does, as LaTeX. It needs the package booktabs."""
    return typesetting.latex(_build(reports, groups, rows, prompt_text))


def _build(
    given: Report | Sequence[Report], groups: bool, rows: Rows | None, prompt_text: bool
) -> Table:
    reports = [given] if isinstance(given, Report) else list(given)
    if not reports or not all(isinstance(one, Report) for one in reports):
        raise IapError('Give one report or more, as in `iapctl.latex(iap.reports(["a", "b"]))`.')
    # Runs that differ only in a seed share a column, which the first of them stands for.
    shown = [one for one in reports if groups or not one.seeds or one.run == one.seeds.runs[0]]
    tasks, models = _arranged(shown)
    prompts = _prompt_rows(shown)

    def cells_of(report: Report) -> dict[str, Cell]:
        own = {f"prompt-{one.id}": prompts[one.text] for one in report.prompts}
        cells = (_group_cells if groups else _cells)(report)
        return {own.get(name, name): cell for name, cell in cells.items()}

    labels = _labels(rows, [name for one in shown for name in cells_of(one)])
    for text, name in prompts.items() if prompt_text else ():
        if labels.get(name) == name:
            labels[name] = text or "(no prompt)"
    blocks, names = {}, set()
    for model, columns in models.items():
        cells = [cells_of(one) if one else {} for one in columns]
        own = list(labels) if rows is not None else _usual_order(cells, groups)
        names |= set(own)
        filled = [
            _with_best({name: found.get(name, _ABSENT) for name in own}) if report else {}
            for report, found in zip(columns, cells, strict=True)
        ]
        sizes = [Cell(f"{report.questions:,}" if report else "") for report in columns]
        blocks[model] = [
            *([Cell(labels[name]), *(one.get(name, Cell("")) for one in filled)] for name in own),
            [Cell("questions"), *sizes],
        ]
    table = Table(tasks, blocks, [])
    notes = [_GROUP_NOTE] if groups else _notes(reports, table, {n: labels[n] for n in names})
    return replace(table, notes=list(dict.fromkeys(notes)))


def _prompt_rows(reports: Sequence[Report]) -> dict[str, str]:
    """Each prompt's row, by its text. Two tables of answers may number prompts differently."""
    rows: dict[str, str] = {}
    for prompt in (prompt for one in reports for prompt in one.prompts):
        number = next(n for n in count(prompt.id) if f"prompt-{n}" not in rows.values())
        rows.setdefault(prompt.text, f"prompt-{number}")
    return rows


def _arranged(reports: Sequence[Report]) -> tuple[list[str], dict[str, list[Report | None]]]:
    """The columns' headings, and each model's report for each column."""
    reports = [one for index, one in enumerate(reports) if one not in reports[:index]]
    # Runs of one model and task would share a cell, so each gets a column of its own.
    sharing = Counter((report.model, report.task, report.split) for report in reports)
    models: dict[str, dict[str, Report]] = {}
    tasks = []
    for report in reports:
        task = (report.task or "no task") + (f" ({report.split})" if report.split else "")
        if sharing[report.model, report.task, report.split] > 1:
            task += f", run {report.run}" * report.stored
        own = models.setdefault(report.model, {})
        tasks.append(f"{task} ({len(own) + 1})" if task in own else task)
        own[tasks[-1]] = report
    tasks = list(dict.fromkeys(tasks))
    return tasks, {model: [own.get(task) for task in tasks] for model, own in models.items()}


def _labels(rows: Rows | None, known: Sequence[str]) -> dict[str, str]:
    """By name, in the order that was asked for."""
    wanted = [rows] if isinstance(rows, str) else known if rows is None else rows
    labels: dict[str, str] = {}
    for name in wanted:
        if name == _EVERY_PROMPT:
            labels |= {one: one for one in known if one.startswith("prompt-") and one not in labels}
        elif name in known:
            labels[name] = rows[name] if isinstance(rows, Mapping) else name
        else:
            hint = " A score's rows need --score." * (":" in name)
            raise NotFound(
                f"The table has no row {name!r}.{near_match(name, known)}{hint} Choose among "
                f"{', '.join(dict.fromkeys([_EVERY_PROMPT, *known]))}."
            )
    return labels


def _usual_order(columns: Sequence[Mapping[str, Cell]], groups: bool) -> list[str]:
    """The rows that some column has a figure for."""
    graded = dict.fromkeys(name for own in columns for name in own if own[name].value is not None)
    if groups:
        return sorted(graded, key=lambda name: name.partition(": ")[0])
    order = (*BASELINES, *strategies.listed(scores=strategies.scores_in(graded)))
    return [name for name in graded if name not in order] + [one for one in order if one in graded]


def _with_best(column: dict[str, Cell]) -> dict[str, Cell]:
    """All that print as the highest figure are bold. The oracle does not compete."""
    figures = {
        name: round(100 * cell.value, 1)
        for name, cell in column.items()
        if cell.value is not None and name != "oracle"
    }
    best = max(figures.values()) if len(figures) > 1 else None
    return {
        name: replace(cell, bold=name in figures and figures[name] == best)
        for name, cell in column.items()
    }


def _figures(accuracy: float, low: float, high: float, marks: str = "") -> Cell:
    return Cell(f"{100 * accuracy:.1f}", f"{marks} ({100 * low:.1f}, {100 * high:.1f})", accuracy)


def _group_cells(report: Report) -> dict[str, Cell]:
    return {
        f"{one.name}: {' + '.join(row.groups)}": _figures(one.value, one.ci_low, one.ci_high)
        for row in report.groups
        for one in (row.iap_mv, *row.scored, row.vote)
    }


def _cells(report: Report) -> dict[str, Cell]:
    spreads = {one.name: one for one in report.seeds.strategies} if report.seeds else None
    cells = {}
    for one in report.strategies:
        marks = _LOW * bool(one.name == BEST_PROMPT and report.best_prompt_note)
        marks += _FRUITLESS * bool(one.search and one.search.found_nothing)
        cells[one.name] = _ABSENT
        if spreads is None and not (
            one.accuracy is None or one.ci_low is None or one.ci_high is None
        ):
            paired = one.versus(report.control)
            star = "*" * bool(paired and paired.significant)
            cells[one.name] = _figures(one.accuracy, one.ci_low, one.ci_high, star + marks)
        elif spreads and (own := spreads.get(one.name)):
            rest = f"{marks} (SD {100 * own.sd:.1f})"
            cells[one.name] = Cell(f"{100 * own.mean:.1f}", rest, own.mean)
    return cells


_GROUP_NOTE = (
    "Accuracy in %, with 95% intervals, within each group of prompts and each pair of groups. "
    "The highest of each column is bold."
)


def _notes(reports: Sequence[Report], table: Table, labels: Mapping[str, str]) -> Iterator[str]:
    """`labels` are those of the rows that the table has."""
    cells = [cell for rows in table.blocks.values() for row in rows for cell in row[1:]]
    marks = "".join(cell.rest for cell in cells)
    yield "Accuracy in %, with 95% intervals. The highest of each column is bold."
    if "oracle" in labels:
        yield f"The row {labels['oracle']} is an upper bound, not a strategy."
    if "*" in marks:
        controls = {
            HINDSIGHT: "the best prompt in hindsight",
            BEST_PROMPT: "the calibration's best prompt",
        }
        used = " or, with a calibration, ".join(
            text for name, text in controls.items() if any(one.control == name for one in reports)
        )
        yield f"A * marks a difference from {used} at p < 0.05, corrected within its run."
    if _LOW in marks:
        yield (
            f"{_LOW}: the cross-validated best prompt is underestimated, as the prompts are nearly "
            "tied. Compare with the best prompt in hindsight."
        )
    if _ABSENT in cells:
        yield (
            f"{_ABSENT.text}: that strategy cannot be evaluated on the run, and the run's report "
            "says why."
        )
    for report in reports:
        yield from _notes_on(report, labels)
    fitted = any(strategies.named(name).is_fitted() for name in labels)
    if fitted and any(not report.calibration and not report.live for report in reports):
        yield "Without a calibration, fitted strategies are cross-validated."


def _notes_on(report: Report, labels: Mapping[str, str]) -> Iterator[str]:
    if not report.finished:
        share = f"{report.complete:,} of {report.instances:,} questions"
        yield f"Run {report.run} is unfinished, with {share}."
    if report.seeds:
        yield (
            f"Runs {', '.join(report.seeds.runs)} differ only in {report.seeds.varied}. "
            "Their column has the mean and the standard deviation (SD), not an interval."
        )
    yield from report.origins
    if report.calibration:
        yield f"Run {report.run} uses calibration {report.calibration}."
    for one in report.strategies:
        if one.name in labels and one.questions not in (None, report.questions):
            yield f"In run {report.run}, {labels[one.name]} has {one.questions:,} questions."
        if one.name in labels and one.search and one.search.found_nothing:
            yield (
                f"{_FRUITLESS}: the search of {one.search.baseline} found nothing, as "
                f"{one.search.found_nothing}."
            )
