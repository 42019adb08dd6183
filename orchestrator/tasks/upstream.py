"""Parsers for the benchmarks' files, exactly as their authors publish them."""

import csv
import io
import json
import re
from collections.abc import Callable, Iterable, Iterator
from typing import Any

from orchestrator.answers import Kind, canonical

from .instances import Instance, with_choices

# Takes a file's name without its extension, and its text.
Parser = Callable[[str, str], Iterator[Instance]]

_OPTION = re.compile(r"\(([A-Z])\) (.*)")


def split_options(text: str) -> tuple[str, tuple[str, ...]]:
    """The stem and the choices of a BIG-Bench Hard input, which lists them after `Options:`."""
    stem, found, listing = text.rpartition("\nOptions:\n")
    options = [_OPTION.fullmatch(line) for line in listing.split("\n")] if found else []
    choices = [
        one[2].strip() for at, one in enumerate(options) if one and ord(one[1]) == ord("A") + at
    ]
    return (stem.strip(), tuple(choices)) if found and len(choices) == len(options) else (text, ())


def _instance(
    name: str,
    stem: str,
    kind: Kind,
    label: str,
    choices: Iterable[str] = (),
    subject: str | None = None,
) -> Instance:
    texts = tuple(choice.strip() for choice in choices)
    gold = canonical(label, kind, texts)
    if gold is None:
        raise ValueError(f"the label {label[:40]!r} of {name} is not a valid {kind} answer")
    return Instance(name, with_choices(stem.strip(), texts), kind, texts, gold, subject)


def _json_lines(text: str) -> Iterator[Any]:
    # Not splitlines(), which also ends a line at the U+2028 inside a GSM8K question.
    return (json.loads(line) for line in text.split("\n") if line.strip())


def _gsm8k(file: str, text: str) -> Iterator[Instance]:
    for index, row in enumerate(_json_lines(text)):
        label = row["answer"].rpartition("####")[2]
        yield _instance(f"{file}-{index}", row["question"], "number", label)


def _svamp(file: str, text: str) -> Iterator[Instance]:
    for row in json.loads(text):
        stem = f"{row['Body'].strip()} {row['Question'].strip()}"
        yield _instance(row["ID"], stem, "number", str(row["Answer"]))


def _csqa(file: str, text: str) -> Iterator[Instance]:
    for row in _json_lines(text):
        choices = [choice["text"] for choice in row["question"]["choices"]]
        yield _instance(row["id"], row["question"]["stem"], "choice", row["answerKey"], choices)


def _mmlu(file: str, text: str) -> Iterator[Instance]:
    subject, _, split = file.rpartition("_")
    rows = filter(None, csv.reader(io.StringIO(text, newline="")))
    for index, (stem, *choices, label) in enumerate(rows):
        yield _instance(f"{subject}-{split}-{index}", stem, "choice", label, choices, subject)


def _causal_judgement(file: str, text: str) -> Iterator[Instance]:
    for index, row in enumerate(json.loads(text)["examples"]):
        yield _instance(f"causal-{index}", row["input"], "yesno", row["target"])


def _tracking(file: str, text: str) -> Iterator[Instance]:
    for index, row in enumerate(json.loads(text)["examples"]):
        stem, choices = split_options(row["input"])
        yield _instance(f"tracking-{index}", stem, "choice", row["target"], choices)


def _demo(file: str, text: str) -> Iterator[Instance]:
    for row in _json_lines(text):
        choices = row.get("choices", ())
        yield _instance(row["id"], row["question"], row["kind"], row["answer"], choices)


PARSERS: dict[str, Parser] = {
    "gsm8k": _gsm8k,
    "svamp": _svamp,
    "csqa": _csqa,
    "mmlu": _mmlu,
    "causal_judgement": _causal_judgement,
    "tracking_shuffled_objects": _tracking,
    "demo": _demo,
}
