"""What a user should know of a file that was read: notes, and warnings about its gold labels."""

import re
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence

from orchestrator.answers.spelling import last_box

from .accepted import BOX
from .cells import is_missing, most
from .columns import Columns
from .drafts import Draft
from .names import USUAL
from .numbers import is_number
from .options import FileOptions
from .table import Table, column_key, quoted

_UNSEEN = re.compile("[\xa0\u200b\u202f\ufeff]")
_PLACEHOLDER = re.compile(r"n/?a|null|<?unk>?|tb[ad]|todo|x{3,}|hidden|-1", re.IGNORECASE)
_STRUCTURE = re.compile(r"""[\[{]\s*['"]|.*\S ?(?:\||; | or )""")
_PROSE = re.compile(r"(?<![\\\w{])[^\W\d_]{3,} [^\W\d_]{2,} [^\W\d_]{2,}")
_LONG_ANSWER = 12  # words; a model has 16 tokens for its answer after the trigger
_ENOUGH = 5  # gold labels, to say that they are all alike


def notes_on(drafts: Sequence[Draft], table: Table, columns: Columns) -> list[str]:
    first: dict[str, Draft] = {}
    subjects: dict[str, str] = {}
    asked = [(draft.question, draft) for draft in drafts]
    repeats = [(text, one) for text, one in asked if first.setdefault(text, one) is not one]
    context = columns.roles.get("context")
    bare = [one for one in drafts if is_missing(one.cells.get(context))] if context else []
    cases = {
        "with no passage, although others have one": bare if len(bare) < len(drafts) else [],
        "with no answer, which run but are not graded": [one for one in drafts if not one.golds],
        "with several accepted answers, of which any one is right": [
            one for one in drafts if len(one.golds) > 1
        ],
        "whose subject is spelt almost like another, but is kept separate": [
            one
            for one in drafts
            if subjects.setdefault(column_key(one.subject), one.subject) != one.subject
        ],
        "with no-break or zero-width spaces, which the model will see": [
            one for text, one in asked if not text.isascii() and _UNSEEN.search(text)
        ],
        "that repeat an earlier one, all kept": [one for _, one in repeats],
        "that also occur in another split": [
            one for text, one in repeats if one.split != first[text].split
        ],
    }
    return [
        f"Questions {what}: {len(found):,}, the first in {table.place(found[0].row)}."
        for what, found in cases.items()
        if found
    ]


def warnings_on(
    drafts: Sequence[Draft], table: Table, columns: Columns, options: FileOptions
) -> list[str]:
    labelled = [draft for draft in drafts if draft.golds]
    return [
        *_of_the_columns(drafts, len(labelled), table, columns),
        *_of_all_golds(labelled, options),
        *(
            f"Gold labels that {what}: {len(found):,}, such as {quoted(found[0].label)} in "
            f"{table.place(found[0].row)}. {advice}"
            for (what, advice), found in _doubtful_golds(labelled, columns, options).items()
            if found
        ),
    ]


def _of_the_columns(
    drafts: Sequence[Draft], labelled: int, table: Table, columns: Columns
) -> Iterator[str]:
    if not labelled:
        yield "No question has a gold label, so none is graded. --answer-column names their column."
    bare = [draft.cells for draft in drafts if not draft.golds] if labelled else []
    for key in USUAL["answer"]:
        spare = key in table.names and key not in (*columns.used, *columns.ignored, *columns.kept)
        if spare and any(not is_missing(cells.get(key)) for cells in bare):
            yield (
                f"Some questions with no gold label have a value in {quoted(table.names[key])}. "
                "If that column holds the answers, name it with --answer-column."
            )
    if "context" in columns.roles and not columns.template:
        asked = [str(draft.cells.get(columns.roles["question"])).strip() for draft in drafts]
        if most([text.isascii() and text.isalpha() for text in asked]):
            context, question = (
                table.names[columns.roles[role]] for role in ("context", "question")
            )
            yield (
                f"Most questions are one word, such as {quoted(asked[0])}. To make full "
                f"questions, give --question-template '{{{context}}} What was the "
                f"{{{question}}}?' or the like."
            )


def _of_all_golds(drafts: Sequence[Draft], options: FileOptions) -> Iterator[str]:
    if len(drafts) < _ENOUGH:
        return
    counts = Counter(draft.golds[0] for draft in drafts)
    ((commonest, count),) = counts.most_common(1)
    kinds = {draft.kind for draft in drafts}
    if count >= 0.9 * len(drafts):
        advice = "Check that --answer-column names the real answers."
        if kinds == {"choice"}:
            advice = "If the file lists the right choice in one place, give --shuffle-choices."
        yield f"{count:,} of {len(drafts):,} gold labels are {quoted(commonest)}. {advice}"
    elif options.kind is None and kinds == {"number"} and counts.keys() <= {"0", "1", "2", "-1"}:
        yield (
            f"Every gold label is one of {', '.join(sorted(counts))}. If these stand for classes, "
            "give --kind yesno, or name each class with --fixed-choice."
        )


def _doubtful_golds(
    drafts: Sequence[Draft], columns: Columns, options: FileOptions
) -> Mapping[tuple[str, str], list[Draft]]:
    texts = [draft for draft in drafts if draft.kind == "text"]
    formulas = [draft for draft in drafts if draft.kind == "math"]
    exact = texts if options.match in (None, "exact") else []
    numeric = [
        draft for draft in exact if draft.label[0].isdigit() and not draft.golds[0].isdigit()
    ]
    measures = [draft for draft in numeric if " " in draft.label and is_number(draft.label)]
    return {
        (
            "are too long for a model to repeat exactly",
            "Name a column of short answers with --answer-column, or give --match f1.",
        ): [
            one
            for one in (texts if options.match != "f1" else [])
            if min(len(gold.split()) for gold in one.golds) > _LONG_ANSWER
        ],
        (
            "look like several answers in one text",
            "If any one of them is right, give --answer-separator or write a list.",
        ): [one for one in exact if len(one.labels) == 1 and _STRUCTURE.match(one.label)],
        ("look like placeholders", "Leave the cell empty for a question with no label."): [
            one
            for one in (*texts, *formulas)
            if _PLACEHOLDER.fullmatch(one.label) and (one.kind, one.label) != ("math", "-1")
        ],
        (
            "are a number with a unit, so that the number alone would be wrong",
            "Give --kind number, --kind mixed or --match f1.",
        ): measures if len(measures) * 4 > len(texts) else [],
        ("are sentences and not formulas", r"Put the answer alone in a \boxed{}."): [
            one for one in formulas if _PROSE.search(one.label)
        ],
        ("are the last of several different boxes", "Check that the others are not part of it."): [
            one for one in formulas if _boxes_differ(one.cells.get(columns.roles["answer"]))
        ],
        (
            "name several choices",
            "Any one of them is graded as right, even if the question asks for all.",
        ): [one for one in drafts if one.kind == "choice" and len(one.golds) > 1],
    }


def _boxes_differ(cell: object) -> bool:
    if not isinstance(cell, str):
        return False
    ends = [box.start() for box in BOX.finditer(cell)][1:][-3:]
    return any(last_box(cell[:end]) != last_box(cell) for end in ends)
