"""Commands for a lab's own tasks and prompts, and for grading a run afresh."""

from collections import Counter
from pathlib import Path
from typing import Annotated

import typer

from cli import own_prompts, own_tasks
from cli.options import PATIENCE, DetachOption, PatienceOption, RunArgument
from cli.output import Format, FormatOption, print_records
from cli.progress import watch
from cli.runs import set_going
from cli.terminal import open_lab, say
from orchestrator import services
from orchestrator.wording import counted

app = typer.Typer()
app.add_typer(own_tasks.app, name="task")
app.add_typer(own_prompts.app, name="prompt")


@app.command()
def rescore(
    run: RunArgument,
    labels: Annotated[
        Path | None,
        typer.Option(
            metavar="FILE", help="A CSV file of corrected labels, with the columns id and gold."
        ),
    ] = None,
    task: Annotated[
        str | None,
        typer.Option(
            metavar="NAME[@VERSION]",
            help="Take the gold labels from this version of the task. Default: for a task that "
            "you added, its current version.",
        ),
    ] = None,
    name: Annotated[
        str | None, typer.Option(help="The name of the new run. Default: RUN-rescored-N.")
    ] = None,
    encoding: Annotated[
        str, typer.Option(help="The text encoding of the file for --labels.")
    ] = "utf-8",
    dry_run: Annotated[
        bool, typer.Option("--dry-run", help="Show what would change, and store nothing.")
    ] = False,
    detach: DetachOption = False,
    patience: PatienceOption = PATIENCE,
    style: FormatOption = Format.table,
) -> None:
    """Grade a run again, and store the result as a new run.

    Use this after you correct gold labels, or after a new release changes how answers are
    recognised. The old run does not change.
    """
    from orchestrator.tasks.corrections import read_corrections

    corrections = read_corrections(labels, encoding) if labels else None
    lab = open_lab()
    plan = services.rescoring.plan_rescore(lab, run, task, corrections)
    new, whole = None, True
    ending = "Nothing was stored. Leave out --dry-run to make the new run."
    if not dry_run:
        new = services.rescoring.start_rescore(lab, plan, name)
        ending = f"`iapctl report {new.name}` compares the strategies."
        say(f"Made run {new.name} from {run}.")
        if plan.redone and detach:
            set_going(lab, new.name)
        elif plan.redone:
            whole = watch(lab, new.name, patience)

    found = services.rescoring.sum_up(lab, plan, new)
    changes = found.changes
    if changes or style is not Format.table:
        print_records(services.rescoring.Change, changes, style)
    counts = Counter(change.change for change in changes)
    say(
        f"{counted(counts['gold'], 'gold label')} changed. {counted(found.kept, 'result')} "
        f"kept, {counts['reading']:,} with a new reading; {found.new_jobs:,} with a new job."
    )
    if found.right_now is not None:
        before, after = found.right_before, found.right_now
        say(f"Right answers: {before:,} before and {after:,} now, of {len(plan.items):,}.")
    say(ending)
    raise typer.Exit(0 if whole else 1)
