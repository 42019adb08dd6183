"""`iapctl prompt add`, `list` and `set`."""

import os
from pathlib import Path
from typing import Annotated

import typer

from cli.output import Format, FormatOption, print_rows
from cli.terminal import open_lab, say
from orchestrator import services
from orchestrator.errors import IapError
from orchestrator.prompts.texts import read_prompt_file
from orchestrator.wording import counted

app = typer.Typer(help="Add and list prompts, and name sets of them.", no_args_is_help=True)


@app.command()
def add(
    texts: Annotated[
        list[str] | None,
        typer.Argument(metavar="[TEXT]...", help="The text of each prompt, in quotes."),
    ] = None,
    file: Annotated[
        Path | None, typer.Option(help="A text file with one prompt on each line.")
    ] = None,
    group: Annotated[
        str | None,
        typer.Option(help="Put the prompts in this group, so that --prompts can name them all."),
    ] = None,
    encoding: Annotated[str, typer.Option(help="The text encoding of the file.")] = "utf-8",
    style: FormatOption = Format.table,
) -> None:
    """Add your own prompts, and print their ids.

    A text that is already stored keeps its id.
    """
    if bool(texts) == bool(file):
        raise IapError("Give either prompts in quotes, or --file with a prompt on each line.")
    for text in texts or ():
        if os.path.isfile(text):  # noqa: PTH113  (Path.is_file raises for a long text)
            raise IapError(f"{text!r} is a file. To add the prompts in it, give --file {text}.")
    texts = read_prompt_file(file, encoding) if file else texts or []
    added = services.own_prompts.add_prompts(open_lab().database, texts, group)
    rows = [(prompt.id, prompt.group, prompt.text, new) for prompt, new in added]
    print_rows(("id", "group", "text", "new"), rows, style)
    for prompt, _ in added:
        if group and prompt.group != group.lower():
            say(
                f"Prompt {prompt.id} stays in {prompt.group}. To name any list of prompts, use "
                "`iapctl prompt set`."
            )
    ids = ",".join(str(prompt.id) for prompt, _ in added)
    new_prompts = counted(sum(new for _, new in added), "new prompt")
    say(f"Added {new_prompts}. Use `--prompts {ids}`, or `--prompts paper,{ids}`.")


@app.command("list")
def list_(
    wanted: Annotated[
        str | None,
        typer.Argument(
            metavar="[PROMPTS]",
            help="List only these ids, ranges, groups or sets. Default: all prompts.",
        ),
    ] = None,
    style: FormatOption = Format.table,
) -> None:
    """List the prompts, with the group and the sets of each."""
    rows = []
    for prompt in services.own_prompts.list_prompts(open_lab().database, wanted):
        text = prompt.text or ("(empty)" if style is Format.table else "")
        sets = prompt.sets if style is Format.json else " ".join(prompt.sets)
        rows.append((prompt.id, prompt.group, sets, text))
    print_rows(("id", "group", "sets", "text"), rows, style)


@app.command("set")
def set_(
    name: Annotated[
        str, typer.Argument(metavar="NAME", help="The set's name, which --prompts will accept.")
    ],
    wanted: Annotated[
        str,
        typer.Argument(
            metavar="PROMPTS", help="The prompts in the set, such as 1,10-11,misleading."
        ),
    ],
) -> None:
    """Give a name to a list of prompts, or change that list."""
    saved = services.own_prompts.save_set(open_lab().database, name, wanted)
    say(f"`--prompts {name}` now means {','.join(map(str, saved.prompt_ids))}.")
