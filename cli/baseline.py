"""`iapctl baseline opro` and `self-discover`."""

from dataclasses import asdict, replace
from enum import StrEnum
from typing import TYPE_CHECKING, Annotated

import typer

from cli import baseline_log, options
from cli.output import Format, FormatOption, print_counts
from cli.progress import show_progress, tell_ending
from cli.report import print_reports
from cli.runs import YesOption, mind_owner
from cli.terminal import open_lab, say
from orchestrator import services
from orchestrator.baselines.opro import PRESETS, Opro
from orchestrator.baselines.self_discover import SelfDiscover
from orchestrator.spec import NOT_FOR_BASELINES, RunSpec
from orchestrator.wording import counted

if TYPE_CHECKING:
    from orchestrator.services.baseline.planning import BaselinePlan

app = typer.Typer()
commands = typer.Typer(help="Run the paper's task-level baselines.", no_args_is_help=True)
app.add_typer(commands, name="baseline")

Task = Annotated[str, typer.Option(help="The task, such as gsm8k or demo.")]
Proposer = Annotated[
    str | None, typer.Option(help="The model that writes the prompt. Default: --model.")
]
TrainSplit = Annotated[
    str | None,
    typer.Option(
        help="The split that the search takes its questions from. Default: train, or else val, or "
        "else questions that are held out of the evaluated split."
    ),
]
Name = Annotated[
    str | None,
    typer.Option(
        metavar="RUN", help="The name of the baseline and its run. Default: TASK-METHOD-N."
    ),
]


class Preset(StrEnum):
    paper = "paper"
    small = "small"


@commands.command()
@options.flags("given", RunSpec, omit=NOT_FOR_BASELINES)
@options.flags("own", Opro)
def opro(
    *,
    task: Task,
    preset: Annotated[
        Preset,
        typer.Option(
            help="The default options. paper has the authors' settings, and small has 3 steps of 3 "
            "proposals on 10 training questions."
        ),
    ] = Preset.paper,
    own: options.Given,
    skip_failed: options.SkipFailedOption = False,
    train_split: TrainSplit = None,
    proposer: Proposer = None,
    name: Name = None,
    given: options.Given,
    dry_run: options.DryRunOption = False,
    yes: YesOption = False,
    detach: options.DetachOption = False,
    patience: options.PatienceOption = options.PATIENCE,
    style: FormatOption = Format.table,
) -> None:
    """Search for a prompt with OPRO, and evaluate the best one on other questions.

    The workers finish the baseline even if you stop this command. Run it again to follow it.
    """
    searcher, spec = replace(PRESETS[preset], **own), RunSpec(task, name=name, **given)
    _run(searcher, spec, proposer, train_split, dry_run, yes, detach, patience, style, skip_failed)


@commands.command()
@options.flags("given", RunSpec, omit=NOT_FOR_BASELINES)
@options.flags("own", SelfDiscover)
def self_discover(
    *,
    task: Task,
    own: options.Given,
    train_split: TrainSplit = None,
    proposer: Proposer = None,
    name: Name = None,
    given: options.Given,
    dry_run: options.DryRunOption = False,
    yes: YesOption = False,
    detach: options.DetachOption = False,
    patience: options.PatienceOption = options.PATIENCE,
    style: FormatOption = Format.table,
) -> None:
    """Have a model compose one plan for the task, and answer each question by following it.

    The plan is an instruction, so the default layout is user if there is a chat template.
    The workers finish the baseline even if you stop this command. Run it again to follow it.
    """
    spec = RunSpec(task, name=name, **given)
    _run(SelfDiscover(**own), spec, proposer, train_split, dry_run, yes, detach, patience, style)


commands.add_typer(baseline_log.app)


def _run(
    searcher: Opro | SelfDiscover,
    spec: RunSpec,
    proposer: str | None,
    train_split: str | None,
    dry_run: bool,
    yes: bool,
    detach: bool,
    patience: float,
    style: Format,
    skip_failed: bool = False,
) -> None:
    from orchestrator.services.baseline import searching
    from orchestrator.services.baseline.driving import drive
    from orchestrator.services.baseline.planning import plan_baseline

    lab = open_lab()
    plan = plan_baseline(lab, searcher, spec, proposer, train_split, skip_failed)
    counts = asdict(services.previewing.preview_baseline(lab.database, plan))
    if dry_run:
        print_counts([counts], style)
        return
    if earlier := searching.check_name_is_free(lab.database, plan):
        mind_owner(lab, "Resume", earlier.name, earlier.owner, yes)
    lab.broker.check()
    started = searching.start(lab.database, plan)
    name = started.name
    say(f"{'Resumed' if started.resumed else 'Started'} baseline {name}. {_describe(plan)}")
    if detach:
        current = searching.set_going(lab, name)
        if current.obstacle and not lab.private:
            say(current.obstacle)
        say(
            f"`iapctl baseline show {name}` shows how far it is, and the same command without "
            "--detach follows it."
        )
        print_counts([{"run": name} | counts], style)
        return
    try:
        status = show_progress(drive(lab, name, patience, started.logged))
    except KeyboardInterrupt:
        say(
            f"\nThe baseline goes on without this command. `iapctl baseline show {name}` shows how "
            "far it is, and the same command follows it again."
        )
        raise typer.Exit(130) from None
    whole = tell_ending(status)
    print_reports([services.comparing.report(lab.database, name)], style)
    say(f"`iapctl baseline show {name}` shows the search, and the prompt that it found.")
    raise typer.Exit(0 if whole else 1)


def _describe(plan: "BaselinePlan") -> str:
    training, evaluated = plan.training, len(plan.evaluation.instances)
    held_out = f" It is not evaluated on the {plan.held_out:,} others that the search sees."
    return (
        f"It searches on {counted(len(training.instances), 'question')} of {training.task} "
        f"({training.name}) in up to {counted(sum(plan.most_jobs), 'job')}, and is then evaluated "
        f"on {counted(evaluated, 'question')} of {plan.split.task} ({plan.split.name})."
        f"{held_out * bool(plan.held_out)}"
    )
