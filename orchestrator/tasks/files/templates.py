"""Question templates. A template is only text and the names of columns; nothing is evaluated."""

import re
from collections.abc import Callable
from dataclasses import dataclass
from functools import lru_cache

from orchestrator.errors import IapError

from .options import MAX_QUESTION
from .table import FileProblem, quoted

_MARK = re.compile(r"\{\{|\}\}|\\\\n|\\n|\{([^{}]+)\}|[{}]")
_ESCAPES = {"{{": "{", "}}": "}", r"\\n": r"\n", r"\n": "\n"}


@dataclass(frozen=True, slots=True)
class Template:
    """`texts` stand before, between and after the `columns`."""

    texts: tuple[str, ...]
    columns: tuple[str, ...]

    def fill(self, text_of: Callable[[str], str]) -> str:
        """Empty if every column is. Braces inside a cell stay text."""
        cells = {name: text_of(name) for name in self.columns}
        if not any(cells.values()):
            return ""
        if sum(len(cells[name]) for name in self.columns) > MAX_QUESTION:
            raise FileProblem(
                f"the question is longer than {MAX_QUESTION:,} characters. Shorten it."
            )
        rest = zip(self.columns, self.texts[1:], strict=True)
        return (self.texts[0] + "".join(cells[name] + text for name, text in rest)).strip()


@lru_cache(maxsize=4)
def parse_template(template: str) -> Template:
    texts, columns, end = [""], [], 0
    for mark in _MARK.finditer(template):
        texts[-1] += template[end : mark.start()]
        end = mark.end()
        if mark[1]:
            columns.append(mark[1].strip())
            texts.append("")
        elif mark[0] in _ESCAPES:
            texts[-1] += _ESCAPES[mark[0]]
        else:
            raise IapError(
                f"--question-template has a brace that encloses no column's name, at character "
                f"{end}. Write a column as {{name}}, and a brace itself as {{{{ or }}}}."
            )
    if not columns:
        raise IapError(
            f"--question-template {quoted(template)} names no column, so every question would be "
            "the same. Put a column's name in braces, as in '{premise} Why?'."
        )
    texts[-1] += template[end:]
    return Template(tuple(texts), tuple(columns))
