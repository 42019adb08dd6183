"""Tables as Markdown and as LaTeX, in which users' text stays text."""

import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass

from orchestrator.escaping import inert
from orchestrator.reporting.claims import Claim

_MARKDOWN = re.compile(r"[\\`*_\[\]<>|&~$#!]")
_ESCAPED = r"\\\g<0>"
_LATEX = str.maketrans(
    {letter: f"\\{letter}" for letter in "%_&#${}"}
    | {letter: f"{{{letter}}}" for letter in "[]*`"}  # after \\ or !, each would mean more
    | {
        "\\": r"\textbackslash{}",
        "~": r"\textasciitilde{}",
        "^": r"\textasciicircum{}",
        "|": r"\textbar{}",
        "<": r"\textless{}",
        ">": r"\textgreater{}",
        "\N{DAGGER}": r"\dag{}",
        "\N{DOUBLE DAGGER}": r"\ddag{}",
    }
)


@dataclass(frozen=True)
class Cell:
    """Plain text. Only `text` is made bold, and `rest` follows it."""

    text: str
    rest: str = ""
    value: float | None = None  # the accuracy that it shows
    bold: bool = False


@dataclass(frozen=True)
class Table:
    """Each model has a block of rows, whose first cells name strategies."""

    tasks: list[str]
    blocks: dict[str, list[list[Cell]]]
    notes: list[str]


def markdown(table: Table) -> str:
    def cell(one: Cell) -> str:
        if one.bold:
            return f"**{markdown_text(one.text)}**{_MARKDOWN.sub(_ESCAPED, one.rest)}"
        return markdown_text(one.text + one.rest)

    lines = [markdown_row(["Model", "Strategy", *table.tasks])]
    lines.append("|---|---|" + "---:|" * len(table.tasks))
    for model, rows in table.blocks.items():
        for index, row in enumerate(rows):
            lines.append(
                f"| {' | '.join([markdown_text('' if index else model), *map(cell, row)])} |"
            )
    return "\n".join([*lines, "", *map(markdown_text, table.notes)])


def claims_markdown(model: str, claims: Sequence[Claim]) -> str:
    def found(one: Claim) -> str:
        if one.value is None:
            return "n/a"
        scale, shape, unit = {
            "points": (100, "+z.1f", " points"),
            "ratio": (1, ".2f", "\N{MULTIPLICATION SIGN}"),
            "share": (100, ".0f", "%"),
        }[one.unit]
        if one.ci_low is None or one.ci_high is None:
            return f"{scale * one.value:{shape}}{unit}"
        value, low, high = (format(scale * x, shape) for x in (one.value, one.ci_low, one.ci_high))
        return f"{value}{unit} ({low}, {high})"

    rows = [
        ("Paper", "Claim", "Measure", "Found (95% interval)", "Questions", "Verdict"),
        *((c.source, c.claim, c.measure, found(c), f"{c.questions:,}", c.verdict) for c in claims),
    ]
    head, *body = map(markdown_row, rows)
    title = f"**{markdown_text(model)}**"
    return "\n".join([title, "", head, "|---|---|---|---:|---:|---|", *body])


def markdown_text(plain: str) -> str:
    return _MARKDOWN.sub(_ESCAPED, _one_line(plain))


def markdown_row(cells: Iterable[str]) -> str:
    return f"| {' | '.join(map(markdown_text, cells))} |"


def latex(table: Table) -> str:
    def text(plain: str) -> str:
        return re.sub("-(?=-)", "-{}", _one_line(plain).translate(_LATEX))  # -- would be a dash

    def cell(one: Cell) -> str:
        if one.bold:
            return rf"\textbf{{{text(one.text)}}}{one.rest.translate(_LATEX)}"
        return text(one.text + one.rest)

    def line(cells: Iterable[Cell]) -> str:
        return " & ".join(map(cell, cells)) + r" \\"

    lines = [
        r"% Needs \usepackage{booktabs}. With graphicx too, a wide table shrinks to fit.",
        r"\begin{table*}",
        r"\centering\small\setlength{\tabcolsep}{4pt}",
        r"\providecommand{\resizebox}[3]{#3}",
        r"\resizebox{\ifdim\width>\linewidth\linewidth\else\width\fi}{!}{%",
        rf"\begin{{tabular}}{{l{'r' * len(table.tasks)}}}",
        r"\toprule",
        line(map(Cell, ["Strategy", *table.tasks])),
    ]
    for model, rows in table.blocks.items():
        heading = rf"\multicolumn{{{1 + len(table.tasks)}}}{{l}}{{\textbf{{{text(model)}}}}} \\"
        lines += [r"\midrule", *[heading] * bool(model), *map(line, rows)]
    caption = rf"\caption{{{text(' '.join(table.notes))}}}"
    return "\n".join([*lines, r"\bottomrule", r"\end{tabular}}", caption, r"\end{table*}"])


def _one_line(text: str) -> str:
    return " ".join(inert(text).split())
