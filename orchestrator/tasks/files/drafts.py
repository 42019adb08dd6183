"""A table's rows as checked text, before kinds and gold labels are settled."""

import re
from collections import Counter
from dataclasses import dataclass
from string import ascii_uppercase

from orchestrator.prompts.texts import UNSTORABLE

from ..instances import WHOLE_SET, with_choices
from .accepted import BOX, accepted_labels, final_answer, is_packed
from .cells import is_missing, most, running_text, sampled, unpacked
from .choices import Listed, as_scores, best_places, divided, from_cell, from_columns
from .columns import Columns
from .lettering import closing_list, headed_list, without_letters
from .numbers import is_number
from .options import MAX_ANSWER, MAX_NAME, MAX_QUESTION, FileOptions
from .table import BROKEN, Cells, FileProblem, Table, cell_text, check_size, column_key, quoted
from .templates import parse_template

LETTER = re.compile(r"\(?([A-Za-z])[).]?")
_TOTAL = re.compile("(?:(?:grand )?totals?|sum):?", re.IGNORECASE)


@dataclass(slots=True)
class Draft:
    """Absent values are empty. `labels` are the accepted answers as the file writes them."""

    row: int
    cells: Cells
    id: str
    stem: str
    choices: tuple[str, ...]
    labels: tuple[str, ...]
    subject: str
    split: str
    kind: str
    marked: bool  # the file marks the right choices themselves, so `labels` are surely letters
    golds: tuple[str, ...] = ()  # `labels` as canonical text

    @property
    def label(self) -> str:
        return self.labels[0] if self.labels else ""

    @property
    def question(self) -> str:
        return with_choices(self.stem, self.choices)


@dataclass(frozen=True, slots=True)
class Habits:
    """How a file writes its answers. One row alone would leave each of these in doubt."""

    packed: bool  # as lists or objects
    boxed: bool  # inside worked solutions
    letters: bool


def habits_of(table: Table, columns: Columns) -> Habits:
    key = columns.roles.get("answer", "")
    answers = [cells[key] for _, cells in sampled(table.rows) if not is_missing(cells.get(key))]
    return Habits(
        packed=all(map(is_packed, answers)),
        boxed=most([BOX.search(str(cell)) for cell in answers]),
        letters=most([LETTER.fullmatch(str(cell).strip()) for cell in answers]),
    )


def draft_rows(table: Table, columns: Columns, habits: Habits, options: FileOptions) -> list[Draft]:
    split = _checked(cell_text(options.split), "--split", MAX_NAME).lower()
    if split and "split" in columns.roles:
        raise FileProblem("it names its own splits. Drop --split, or add --ignore-column split.")
    _drop_total(table, columns)
    drafts = []
    first_rows: dict[tuple[str, str], int] = {}
    places: Counter[str] = Counter()  # A data set's splits are each numbered from 1.
    size = 0  # A passage or a template may be repeated in every question.
    for row, cells in table.rows:
        source = table.part_of(row).split if table.parts else split
        places[source] += 1
        try:
            draft = _draft(row, cells, columns, habits, options)
        except FileProblem as problem:
            table.reject(row, str(problem))
            continue
        check_size(size=(size := size + len(draft.stem)))
        draft.id, draft.split = draft.id or str(places[source]), draft.split or source or WHOLE_SET
        if (draft.split, draft.id) in first_rows:
            table.reject(
                row,
                f"its id {quoted(draft.id)} is also that of "
                f"{table.place(first_rows[draft.split, draft.id])}. Make the ids unique, or number "
                f"the questions with --ignore-column {quoted(table.names[columns.roles['id']])}.",
            )
            continue
        first_rows[draft.split, draft.id] = row
        drafts.append(draft)
    if columns.choices:
        _drop_letters(drafts, table)
    return drafts


def _drop_total(table: Table, columns: Columns) -> None:
    """A spreadsheet's last row may sum its answers, and would pass for a question."""
    row, cells = table.rows[-1]
    asked = [cells.get(key) for key in columns.template or [columns.roles["question"]]]
    filled = [cell for cell in asked if not is_missing(cell)] or list(cells.values())
    titles = [cell for cell in filled if isinstance(cell, str) and _TOTAL.fullmatch(cell.strip())]
    if len(table.rows) > 1 and titles:
        table.rows.pop()
        table.notes.append(f"Left out {table.place(row)}, which reads {quoted(titles[0])}.")


def _drop_letters(drafts: list[Draft], table: Table) -> None:
    """In one row among others, `A. thaliana` and `B. subtilis` begin with initials."""
    listed = [draft.choices for draft in sampled(drafts) if draft.choices]
    lettered = [choices for choices in listed if without_letters(choices) != choices]
    if len(lettered) * 2 > len(listed):
        table.notes.append(
            f"Each choice begins with its letter, which is shown once: {quoted(lettered[0][0])} "
            f"is read as {quoted(without_letters(lettered[0])[0])}."
        )
        for draft in drafts:
            draft.choices = without_letters(draft.choices)


def _draft(row: int, cells: Cells, columns: Columns, habits: Habits, options: FileOptions) -> Draft:
    def text(role: str) -> str:
        if role not in columns.roles:
            return ""
        found = _checked(
            cell_text(_single(cells.get(columns.roles[role]))), f"the {role}", MAX_NAME
        )
        if not found and role in ("id", "split"):
            raise FileProblem(
                f"it has no {role}. Fill it in, or give --ignore-column {columns.roles[role]}."
            )
        return str(found)

    cell_text(cells.get(BROKEN))
    stem, listed = _stem(cells, columns, options), _listed(cells, columns, options)
    choices = listed.choices
    if choices:
        stem = _without_listing(stem, choices)
    elif options.allows_choices and not columns.choices:
        stem, found = headed_list(stem)
        if not found and habits.letters and options.kind is None:
            stem, found = closing_list(stem)
        choices = from_columns(found)
    _checked(with_choices(stem, choices), "the question with its choices", MAX_QUESTION)
    labels, marked = _labels(cells, columns, listed, habits, options)
    return Draft(
        *(row, cells, text("id"), stem, choices, labels),
        *(text("subject"), text("split").lower(), column_key(text("kind")), marked),
    )


def _stem(cells: Cells, columns: Columns, options: FileOptions) -> str:
    if options.question_template is None:
        stem = cell_text(_single(cells.get(columns.roles["question"])))
    else:
        template = parse_template(options.question_template)
        stem = template.fill(lambda name: running_text(cells.get(column_key(name))))
    if not stem.strip("`-=_*"):  # a ruled line or a code fence is no question either
        raise FileProblem("it has no question. Fill it in, or delete the row.")
    key = columns.roles.get("context", "")
    if key and not is_missing(cells.get(key)) and (context := running_text(cells[key])):
        # A SVAMP body often runs on into its question.
        stem = context + (" " if key == "body" else "\n") + stem
    return _checked(str(stem), "the question", MAX_QUESTION)


def _listed(cells: Cells, columns: Columns, options: FileOptions) -> Listed:
    if columns.wrong:
        right, wrong = (
            _single(cells.get(columns.roles["answer"])),
            list(map(cells.get, columns.wrong)),
        )
        if not cell_text(right):
            raise FileProblem("it has no right answer to put among the wrong ones. Fill it in.")
        if len(wrong) == 1:
            wrong = list(divided(wrong[0], options.choice_separator))
            if len(wrong) == 1 and "; " in str(wrong[0]) and not options.choice_separator:
                raise FileProblem(
                    f"{quoted(str(wrong[0]))} may be several wrong answers. If so, give "
                    "--choice-separator ';'. If not, give a separator that it lacks, such as '|'."
                )
        return Listed(from_columns([right, *filter(cell_text, wrong)]), right=(0,))
    if len(columns.choices) == 1:
        return from_cell(cells.get(*columns.choices), options.choice_separator, *columns.choices)
    return Listed(from_columns([*map(cells.get, columns.choices), *options.fixed_choice]))


def _without_listing(stem: str, choices: tuple[str, ...]) -> str:
    """The stem of a question that ends in the very choices that its row lists too."""
    if choices[-1][-1] == stem[-1]:
        for ending in (headed_list, closing_list):
            shorter, listed = ending(stem)
            if tuple(listed) in (choices, without_letters(choices)):
                return shorter
    return stem


def _labels(
    cells: Cells, columns: Columns, listed: Listed, habits: Habits, options: FileOptions
) -> tuple[tuple[str, ...], bool]:
    """The accepted answers, and whether they are the letters of choices that the file marks."""
    key = columns.roles.get("answer", "")
    cell = cells.get(key) if key else None
    if habits.packed or (listed.choices and key.endswith("scores")):
        cell = unpacked(cell)
    right = listed.right if columns.wrong or not options.answer_column else None
    if (scores := as_scores(cell, key.endswith("scores"))) and len(scores) == len(listed.choices):
        right = best_places(scores)
    elif isinstance(cell, str) and len(cell) > 3 and column_key(cell) in columns.choices:
        at = columns.choices.index(column_key(cell))  # The answer names a column: choice2.
        right = (at,) if at < len(listed.choices) and cell not in listed.choices else right
    if right is not None:
        return tuple(ascii_uppercase[at] for at in right), True
    if isinstance(cell, str) and cell in listed.choices:
        labels = [cell_text(cell)]  # even if it reads NaN
    else:
        labels = accepted_labels(cell, options.answer_separator, key)
    if labels == ["-1"] and listed.choices and not any(map(is_number, listed.choices)):
        return (), False  # Hugging Face's mark of a hidden label
    if labels and (more := columns.roles.get("aliases")):
        labels += accepted_labels(unpacked(cells.get(more)), options.answer_separator, more)
    if options.answers_as is None and listed.labels:
        letters = dict(zip(listed.labels, ascii_uppercase, strict=False))
        labels = [letters.get(label, label) for label in labels]
    finals = (one if one in listed.choices else final_answer(one, habits.boxed) for one in labels)
    return tuple(_checked(label, "the answer", MAX_ANSWER) for label in finals), False


def _single(cell: object) -> object:
    return next(iter(cell), None) if isinstance(cell, list) and len(cell) < 2 else cell


def _checked(text: str, what: str, limit: int) -> str:
    if len(text) > limit:
        raise FileProblem(f"{what} has {len(text):,} characters. Shorten it to {limit:,} at most.")
    if ("\0" in text or not text.isascii()) and (found := UNSTORABLE.search(text)):
        name = "a NUL character" if found[0] == "\0" else "a lone surrogate"
        raise FileProblem(
            f"{what} contains {name} (U+{ord(found[0]):04X}), which Postgres cannot store. "
            "Remove it, or check --encoding."
        )
    return text
