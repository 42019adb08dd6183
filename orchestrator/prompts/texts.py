"""Text that a user writes for a model, other than questions: prompts and the like."""

import re
from collections.abc import Callable
from pathlib import Path

from orchestrator.errors import IapError

MAX_PROMPT = 10_000  # characters; a system message's too
MAX_TRIGGER = 1_000
_MAX_FILE = 5_000_000  # characters
_TABLES = (".csv", ".tsv", ".json", ".jsonl", ".parquet", ".xlsx")
UNSTORABLE = re.compile("[\0\ud800-\udfff]")


def clean_text(text: str, what: str | Callable[[str], IapError], limit: int) -> str:
    """`text` with Unix line ends and no space around it.

    `what` opens the sentence of an error, or makes the error from the rest of that sentence.
    """
    text = text.replace("\r\n", "\n").strip()
    if len(text) > limit:
        problem = f"has {len(text):,} characters. Shorten it to {limit:,} at most."
    elif found := UNSTORABLE.search(text):
        name = "a NUL character" if found[0] == "\0" else "bytes that are not UTF-8"
        problem = f"contains {name}, which Postgres cannot store. Remove that part."
    else:
        return text
    raise IapError(f"{what} {problem}") if isinstance(what, str) else what(problem)


def read_small_file(path: Path, encoding: str | None) -> str:
    """With Unix line ends, and without a byte-order mark. None is for a format that is UTF-8."""
    remedy = ", or give --encoding" * bool(encoding)
    encoding = encoding or "utf-8"
    try:
        with path.open(encoding=encoding) as file:
            text = file.read(_MAX_FILE + 1)
    except OSError as error:
        raise IapError(f"Cannot read {path}: {error.strerror}. Check the path.") from None
    except (UnicodeError, LookupError) as error:
        raise IapError(
            f"Cannot read {path} as {encoding} text: {error}. Save it as UTF-8{remedy}."
        ) from None
    if len(text) > _MAX_FILE:
        raise IapError(
            f"{path} is over the limit of {_MAX_FILE:,} characters. Split it into smaller files."
        )
    return text.removeprefix("\ufeff")


def read_prompt_file(path: Path, encoding: str) -> list[str]:
    """A prompt from each line that is not blank."""
    if path.suffix.lower() in _TABLES:
        raise IapError(f"{path} is a table. Give a text file with one prompt on each line.")
    lines = enumerate(read_small_file(path, encoding).split("\n"), start=1)
    texts = [clean_text(line, f"{path}, line {number},", MAX_PROMPT) for number, line in lines]
    if not any(texts):
        raise IapError(f"{path} holds no prompts. Write one on each line.")
    return [text for text in texts if text]
