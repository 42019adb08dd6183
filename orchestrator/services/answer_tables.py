"""A table of answers from anywhere, as the grid that selection works on."""

import hashlib
import re
from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from decimal import Context, Decimal
from functools import cache
from string import ascii_uppercase
from unicodedata import normalize

import numpy as np

from orchestrator.answers import Kind, canonical
from orchestrator.answers.grading import PASS_MARK, Label, ballots, grader_of
from orchestrator.prompts.choosing import Prompt
from orchestrator.selection import Grid
from orchestrator.selection.grid import Bools, Floats, Ints
from orchestrator.selection.scoring import FLOW_NAMES
from orchestrator.services.score_columns import find_column, read_scores
from orchestrator.services.user_tables import Columns, Source, read_columns, whole_number
from orchestrator.spec import MOST_SAMPLES
from orchestrator.tasks.files.table import FileProblem, cell_text, quoted

_SPANS = ("q_start", "q_end", "p_start", "p_end", "r_start", "answer_step")
# The columns that have a meaning, each with the names that it may have. The first found counts.
_MEANINGS = {
    "question": ("instance_id", "question_id", "question"),
    "prompt": ("prompt_id", "prompt"),
    "sample": ("sample",),
    "tokens": ("tokens", "generated_tokens"),
    "seconds": ("seconds",),
    "logprob": ("logprob", "answer_logprob"),
    "probability": ("probability",),
    "subject": ("subject",),
    **{name: (name,) for name in (*FLOW_NAMES, *_SPANS, "saliency_seconds")},
    "log_odds": ("answer_log_odds",),
}
_NUMERAL = re.compile(r"[+-]?[0-9]{1,30}\.[0-9]{1,30}([eE][+-]?[0-9]{1,2})?")
_EXACT = Context(prec=60)


@dataclass(frozen=True, eq=False)
class AnswerTable:
    """Its complete questions: those with a row for every prompt and sample."""

    grid: Grid
    correct: Bools
    labelled: Bools
    prompts: tuple[Prompt, ...]
    questions: int  # complete or not
    notes: tuple[str, ...]  # on how it was read


def read_answers(
    source: Source, scores: Sequence[str] | None, kind: Kind | None, by: str | None, encoding: str
) -> AnswerTable:
    """`scores` name columns. With None, they are all the other columns that hold numbers."""
    known = [name for names in _MEANINGS.values() for name in names]
    table = read_columns(source, ("answer", "gold"), known, others=True, encoding=encoding)
    found = {
        meaning: name
        for meaning, names in _MEANINGS.items()
        for name in reversed(names)
        if name in table.names
    }
    with table.at():
        if not table.rows:
            raise FileProblem("it has no rows. Give one for each answer.")
        if "question" not in found or not found.keys() & {"prompt", "sample"}:
            lacking = "question" if "question" not in found else "prompt or sample"
            raise FileProblem(
                f"it has no column {lacking}. Give the columns question, answer and gold, and "
                "prompt or sample or both."
            )
        if by is not None:
            found["subject"] = find_column(table, by)
    prompts, prompt_of = _prompts(table, found.get("prompt"))
    names = _texts(table, found["question"], required=True)
    cells, samples, questions = _arrange(table, names, prompt_of, len(prompts), "sample" in found)

    def numbers(meaning: str, least: float = -np.inf, most: float = np.inf) -> Floats:
        if meaning not in found:
            return np.full(cells.shape, np.nan)
        return _bounded(table, found[meaning], least, most)[cells]

    answers, correct, labelled = _graded(table, names, cells, kind)
    with np.errstate(divide="ignore"):
        given = (
            np.minimum(numbers("logprob", most=0), 0),
            np.log(np.maximum(numbers("probability", 0, 1), 1e-300)),
        )
    logprob = np.where(np.isnan(given[0]), given[1], given[0])
    sure, tokens = np.minimum(logprob, -1e-7), numbers("tokens", least=0)
    subjects = np.array(_texts(table, found["subject"]), object) if "subject" in found else None
    unused = [
        name for name in table.names if name not in (*known, "answer", "gold", *found.values())
    ]
    own, about_scores = read_scores(table, scores, unused, cells)
    odds = np.where(np.isnan(odds := numbers("log_odds")), sure - np.log(-np.expm1(sure)), odds)
    q_start, q_end, p_start, p_end, r_start, step = map(numbers, _SPANS)
    question, prompt, rationale = q_end - q_start, p_end - p_start, step - r_start
    sizes = np.stack([prompt * question, rationale * question, rationale * prompt], axis=2)
    grid = Grid(
        prompt_ids=tuple(prompt.id for prompt in prompts),
        samples=samples,
        questions=np.array([_code(names[row]) for row in cells[:, 0]], dtype=np.int64),
        answers=answers,
        logprob=logprob,
        log_odds=None if np.isnan(odds).all() else odds,
        block_sizes=None if np.isnan(sizes).all() else sizes,
        saliency_seconds=np.nan_to_num(numbers("saliency_seconds", least=0)),
        flows=np.stack([numbers(name, least=0) for name in FLOW_NAMES], axis=2),
        tokens=tokens,
        length=None if np.isnan(tokens).all() else tokens,
        seconds=numbers("seconds", least=0),
        subjects=None if subjects is None else subjects[cells[:, 0]],
        measures=own,
    )
    kept = {names[row] for row in cells[:, 0]}
    notes = []
    if incomplete := questions - len(grid):
        notes.append(
            f"The report leaves out {incomplete:,} of the questions, because they lack a prompt "
            "or a sample."
        )
    if surplus := sum(name in kept for name in names) - cells.size:
        notes.append(
            f"The report leaves out {surplus:,} of the rows, because most questions have only "
            f"{samples:,} samples of a prompt."
        )
    if found.get("prompt") == "prompt" and prompts[0].text != f"prompt-{prompts[0].id}":
        listed = ", ".join(f"{one.id} is {quoted(one.text)}" for one in prompts)
        notes.append(f"The prompts are numbered so that {listed}.")
    if kind is None:
        notes += _near_misses(table, cells, correct, labelled)
    return AnswerTable(grid, correct, labelled, prompts, questions, (*notes, *about_scores))


def _near_misses(table: Columns, cells: Ints, correct: Bools, labelled: Bools) -> list[str]:
    """A note, if comparing answers as text seems to be the wrong way for this table."""

    def letters(text: str) -> str:
        return re.sub(
            r"(?<![0-9])[.]|[.](?![0-9])|[^\w./-]", "", normalize("NFKC", text).casefold()
        )

    answers, golds = (np.array(_texts(table, name), object)[cells] for name in ("answer", "gold"))
    near = [
        (answer, gold)
        for own, gold, right in zip(answers, map(max, golds), correct, strict=True)
        for answer in own[~right]
        if letters(gold) and letters(answer) == letters(gold)
    ]
    if near:
        example = " against ".join(map(quoted, near[0]))
        return [
            f"The report counts {len(near):,} of the answers as wrong, such as {example}, "
            "although they differ from the gold answer only in case or punctuation. --kind "
            "compares them by value."
        ]
    hint = "No answer equals its gold answer. If they are written differently, give --kind."
    return [hint] if labelled.any() and not correct.any() else []


def _texts(table: Columns, name: str, required: bool = False) -> list[str]:
    found = []
    try:
        for row, cells in table.rows:  # noqa: B007
            if not (text := str(cell_text(cells[name]))) and required:
                raise FileProblem(f"its {name} is empty. Fill it in, or remove the row.")
            found.append(text)
    except FileProblem:
        with table.at(row):
            raise
    return found


def _bounded(table: Columns, name: str, least: float, most: float) -> Floats:
    """Rounding may take a value just past the upper bound."""
    values = np.array(table.numbers(name))
    for index in np.flatnonzero((values < least) | (values > most + 1e-4))[:1]:
        bound = f"below {least:g}" if values[index] < least else f"above {most:g}"
        with table.at(table.rows[index][0]):
            raise FileProblem(f"its {name} is {values[index]:g}, and cannot be {bound}.")
    return values


def _prompts(table: Columns, column: str | None) -> tuple[tuple[Prompt, ...], list[int]]:
    """The prompts in the order that they are tried, and each row's place among them.

    Whole numbers are ids. Anything else is a text, numbered from 1 in the order of appearance.
    """
    if column is None:
        return (Prompt(1, "prompt-1", None),), [0] * len(table.rows)
    labels = [_plain(text) for text in _texts(table, column)]
    order = list(dict.fromkeys(labels))
    if all(one.isdecimal() and len(one) < 10 for one in order):
        labels = [str(int(one)) for one in labels]
        order = sorted(set(labels), key=int)
        ids = list(map(int, order))
    else:
        ids = list(range(1, len(order) + 1))
    has_texts = column != "prompt" and "prompt" in table.names
    texts = dict(zip(labels, _texts(table, "prompt") if has_texts else labels, strict=True))
    prompts = tuple(
        Prompt(id_, f"prompt-{id_}" if (text := texts[one]) == str(id_) else text, None)
        for id_, one in zip(ids, order, strict=True)
    )
    place = {label: index for index, label in enumerate(order)}
    return prompts, [place[label] for label in labels]


def _arrange(
    table: Columns, names: Sequence[str], prompt_of: Sequence[int], prompts: int, sampled: bool
) -> tuple[Ints, int, int]:
    """The index of each cell's row [N, P], the samples of a prompt, and the count of questions.

    Samples are tried in the order of their numbers, wherever those start.
    """
    groups: dict[tuple[str, int], dict[int, int]] = {}
    try:
        for index, (row, cells) in enumerate(table.rows):  # noqa: B007
            own = groups.setdefault((names[index], prompt_of[index]), {})
            if own.setdefault(whole_number(cells, "sample") if sampled else 0, index) != index:
                raise FileProblem(
                    f"the question {quoted(names[index])} already has a row with this prompt and "
                    "sample. Number its answers in a column sample, or remove the repeated row."
                )
    except FileProblem:
        with table.at(row):
            raise
    # One question with a sample too many must not make all the others incomplete.
    samples = max(Counter(map(len, groups.values())).items(), key=lambda one: one[::-1])[0]
    questions = sorted(set(names))
    with table.at():
        if samples * prompts > MOST_SAMPLES:
            raise FileProblem(
                f"it has {prompts:,} prompts with {samples:,} samples each, and the limit is "
                f"{MOST_SAMPLES:,} answers to a question. Check that its column prompt names the "
                "prompt alone, without the question."
            )
        complete = [
            [[own[sample] for sample in sorted(own)[:samples]] for own in parts]
            for parts in ([groups.get((one, p), {}) for p in range(prompts)] for one in questions)
            if min(map(len, parts)) >= samples
        ]
        if not complete:
            raise FileProblem(
                f"none of its questions has a row for each of the {prompts:,} prompts. Add the "
                "missing rows, with an empty answer if the model gave none."
            )
    cells_of: Ints = np.array(complete).swapaxes(1, 2).reshape(len(complete), -1)
    return cells_of, samples, len(questions)


def _graded(
    table: Columns, names: Sequence[str], cells: Ints, kind: Kind | None
) -> tuple[Ints, Bools, Bools]:
    """The code of what each job votes for, whether it is right, and which questions have labels."""
    read = _reader(kind)
    stated, golds = list(map(read, _texts(table, "answer"))), dict[str, str]()
    for (row, _), name, text in zip(table.rows, names, _texts(table, "gold"), strict=True):
        gold = read(text) if text else golds.get(name)
        if text and (gold is None or golds.setdefault(name, gold) != gold):
            fault = (
                f"differs from {quoted(golds[name])} in an earlier row" if gold else f"is no {kind}"
            )
            with table.at(row):
                raise FileProblem(f"the gold {quoted(text)} of question {quoted(name)} {fault}.")
    answers, correct = np.full(cells.shape, -1), np.zeros(cells.shape, dtype=bool)
    for place, rows in enumerate(cells.tolist()):
        own = [stated[row] for row in rows]
        distinct = sorted(set(filter(None, own)))
        votes = ballots(distinct) if kind == "math" else {one: one for one in distinct}
        label = Label([*filter(None, [golds.get(names[rows[0]])])], grader_of(kind or "text"))
        right = {one: label.credit(one) >= PASS_MARK for one in distinct}
        answers[place] = [distinct.index(votes[one]) if one else -1 for one in own]
        correct[place] = [bool(one and right[one]) for one in own]
    return answers, correct, np.array([names[row] in golds for row in cells[:, 0]])


def _reader(kind: Kind | None) -> Callable[[str], str | None]:
    letters = tuple(ascii_uppercase) if kind == "choice" else ()
    return cache(lambda text: (canonical(text, kind, letters) if kind else _plain(text)) or None)


def _plain(text: str) -> str:
    """A number reads the same whether it was saved as 51, as 51.0 or as 51,0."""
    if _NUMERAL.fullmatch(text):
        return format(Decimal(text).normalize(_EXACT), "f")
    return text.removesuffix(",0") if re.fullmatch("-?[0-9]+,0", text) else text


def _code(name: str) -> int:
    return int.from_bytes(hashlib.sha256(name.encode(errors="surrogatepass")).digest()[:7])
