"""A lab's prompts: adding them, finding them, and naming sets of them."""

import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass

from sqlalchemy import Connection

from orchestrator.errors import IapError
from orchestrator.prompts.choosing import MOST_PROMPTS, SHIPPED_SETS, Prompt, choose_prompts
from orchestrator.prompts.texts import MAX_PROMPT, clean_text
from orchestrator.store import catalogue, own_prompts
from orchestrator.store.database import Database
from orchestrator.store.locks import lock_catalogue

_NAME = re.compile(r"[^\W\d_][\w-]{0,39}")  # never to be taken for an id or a range


@dataclass(frozen=True)
class ListedPrompt(Prompt):
    sets: list[str]  # the names of those that hold it


@dataclass(frozen=True)
class AddedPrompt(Prompt):
    new: bool  # false if the lab had this text already


@dataclass(frozen=True)
class PromptSet:
    name: str
    prompt_ids: list[int]


def find_prompts(connection: Connection, wanted: str) -> list[Prompt]:
    """The prompts that a `--prompts` value names in this database."""
    return choose_prompts(wanted, catalogue.list_prompts(connection), list_sets(connection))


def list_prompts(database: Database, wanted: str | None) -> list[ListedPrompt]:
    """All of the lab's prompts, or those wanted, each with the names of its sets."""
    with database.snapshot() as connection:
        prompts, sets = catalogue.list_prompts(connection), list_sets(connection)
    chosen = prompts if wanted is None else choose_prompts(wanted, prompts, sets)
    return [
        ListedPrompt(**vars(one), sets=[name for name, ids in sets.items() if one.id in ids])
        for one in chosen
    ]


def describe_sets(database: Database) -> list[PromptSet]:
    """The built-in sets, and then the lab's own."""
    with database.snapshot() as connection:
        return [PromptSet(name, list(ids)) for name, ids in list_sets(connection).items()]


def list_sets(connection: Connection) -> dict[str, Sequence[int]]:
    return {**SHIPPED_SETS, **own_prompts.list_sets(connection)}


def add_prompts(
    database: Database, texts: Sequence[str], group: str | None
) -> list[tuple[Prompt, bool]]:
    """Store all or none. Returns each distinct prompt, and whether it is new."""
    if not 1 <= len(texts) <= MOST_PROMPTS:
        raise IapError(f"You gave {len(texts):,} prompts. Add from 1 to {MOST_PROMPTS} at a time.")
    cleaned = [
        clean_text(text, f"Prompt {place} of {len(texts)}", MAX_PROMPT)
        for place, text in enumerate(texts, start=1)
    ]
    group = _checked_name(group, "group") if group else None
    with database.transaction() as connection:
        lock_catalogue(connection, "adding prompts")
        if group in list_sets(connection):
            raise IapError(f"{group!r} names a set of prompts. Give the group another name.")
        old = {prompt.id for prompt in catalogue.list_prompts(connection)}
        added = [own_prompts.add_prompt(connection, text, group) for text in dict.fromkeys(cleaned)]
    return [(prompt, prompt.id not in old) for prompt in added]


def add_texts(database: Database, texts: Sequence[str], group: str | None) -> list[AddedPrompt]:
    """As `add_prompts`, with one record for each prompt."""
    return [AddedPrompt(**vars(one), new=new) for one, new in add_prompts(database, texts, group)]


def as_wanted(prompts: str | int | Iterable[str | int]) -> str:
    """A list of ids, ranges, groups and sets, as `--prompts` would have it."""
    if isinstance(prompts, str) or not isinstance(prompts, Iterable):
        return str(prompts)
    return ",".join(map(str, prompts))


def save_set(database: Database, name: str, wanted: str) -> PromptSet:
    """Name some prompts, in place of any set of that name. Runs keep the prompts they had."""
    name = _checked_name(name, "set")
    with database.transaction() as connection:
        lock_catalogue(connection, "adding prompts")
        if name in SHIPPED_SETS or any(p.group == name for p in catalogue.list_prompts(connection)):
            raise IapError(f"{name!r} names a group or a built-in set. Give the set another name.")
        prompt_ids = [prompt.id for prompt in find_prompts(connection, wanted)]
        own_prompts.save_set(connection, name, prompt_ids)
    return PromptSet(name, prompt_ids)


def _checked_name(name: str, of: str) -> str:
    if not _NAME.fullmatch(name):
        raise IapError(
            f"{name[:100]!r} cannot name a {of}. Use up to 40 letters, digits, _ and - and start "
            "with a letter."
        )
    return name.lower()
