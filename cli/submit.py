"""`iapctl submit`."""

from dataclasses import asdict
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from cli import options
from cli.output import Format, FormatOption, print_counts
from cli.progress import watch
from cli.report import print_reports
from cli.runs import YesOption, mind_owner, set_going
from cli.terminal import open_lab, say
from orchestrator import services
from orchestrator.spec import RunSpec
from orchestrator.wording import counted

if TYPE_CHECKING:
    from orchestrator.lab import Lab
    from orchestrator.services.planning import Plan
    from orchestrator.store.jobs import Reuse

app = typer.Typer()


@app.command()
@options.flags("given", RunSpec)
def submit(
    *,
    task: Annotated[
        list[str],
        typer.Option(
            metavar="NAME",
            help="The set of questions to run, such as demo or csqa. `iapctl task list` shows "
            "them all. Give several, as in svamp,csqa, to make a run for each.",
        ),
    ],
    model: Annotated[
        list[str] | None,
        typer.Option(
            metavar="MODEL",
            help="The model, as a Hugging Face id or a folder. Repeat the option to make a run "
            "for each model. Default: IAP_MODEL.",
        ),
    ] = None,
    seed: Annotated[
        list[str] | None,
        typer.Option(
            metavar="N",
            help="The random seed that chooses the questions for --limit, and the folds for "
            "cross-validation. Give several, as in 0,1,2, to make a run for each. Default: 0.",
        ),
    ] = None,
    sample_seed: Annotated[
        list[str] | None,
        typer.Option(
            metavar="N",
            help="The random seed for sampling tokens. Give several to make a run for each. "
            "Default: 0.",
        ),
    ] = None,
    given: options.Given,
    instances: Annotated[
        Path | None,
        typer.Option(
            metavar="FILE",
            help="Run only the questions that this file lists, in its order. It has an id on each "
            "line, or is a table with a column instance_id.",
        ),
    ] = None,
    rationales: Annotated[
        Path | None,
        typer.Option(
            metavar="FILE",
            help="Grade and measure the rationales in this table instead of generating new ones. "
            "It has the columns instance_id, prompt_id and text.",
        ),
    ] = None,
    encoding: Annotated[
        str, typer.Option(help="The text encoding of the files for --instances and --rationales.")
    ] = "utf-8",
    dry_run: options.DryRunOption = False,
    yes: YesOption = False,
    detach: options.DetachOption = False,
    patience: options.PatienceOption = options.PATIENCE,
    style: FormatOption = Format.table,
) -> None:
    """Run a task with each prompt, and print the report.

    Each pair of a question and a prompt is one job. Jobs that already have a stored result are
    reused. After Ctrl-C the workers carry on, and `iapctl wait RUN` shows the progress again.
    """
    lab = open_lab()
    seeds = _numbers(seed, "--seed"), _numbers(sample_seed, "--sample-seed")
    supplied = None
    if rationales is not None:
        supplied = services.rationale_files.read_rationales(rationales, encoding)
    ids = None if instances is None else services.listing.read_instances(instances, encoding)
    spec = RunSpec("", rationales=supplied, instances=ids, **given)
    tasks = options.split_commas(task)
    plans = services.planning.plan_runs(lab, spec, tasks, model or [None], *seeds)
    for plan in plans:
        earlier = services.submitting.check_name_is_free(lab.database, plan)
        if earlier and not dry_run:
            mind_owner(lab, "Resume", earlier.name, earlier.owner, yes)
    for notice in dict.fromkeys(notice for plan in plans for notice in plan.notices):
        say(notice)
    if dry_run:
        previews = [(plan, services.submitting.preview(lab.database, plan)) for plan in plans]
        print_counts([_counts(None, *pair) for pair in previews], style)
        return
    lab.broker.check()
    counts = [_store(lab, plan) for plan in plans]
    names = [each["run"] for each in counts]
    if detach:
        for each in names:
            set_going(lab, each)
        print_counts(counts, style)
        return
    whole = [watch(lab, each, patience) for each in names]
    # A strategy that has failed would fail again in its report.
    sound = [each for each in names if not services.managing.status_of(lab.database, each).error]
    print_reports(services.comparing.reports(lab.database, sound), style)
    raise typer.Exit(0 if all(whole) else 1)


def _numbers(values: list[str] | None, flag: str) -> list[int]:
    try:
        return [int(part) for each in values or () for part in each.split(",")]
    except ValueError:
        problem = "Give whole numbers, such as 0,1,2."
        raise typer.BadParameter(problem, param_hint=repr(flag)) from None


def _store(lab: "Lab", plan: "Plan") -> dict[str, Any]:
    submission = services.submitting.submit(lab.database, plan)
    name, verb = submission.run.name, "Resumed" if submission.resumed else "Submitted"
    say(f"{verb} run {name}: {_describe(plan)}.")
    say(_describe_reuse(submission.reuse))
    if plan.live:
        say(
            f"These jobs are for the first prompt only. {plan.live.strategy} adds more for the "
            "questions that need them."
        )
    return _counts(name, plan, submission.reuse)


def _describe(plan: "Plan") -> str:
    task = f" of {plan.split.task} ({plan.split.name})" if plan.split else ""
    model = f"{plan.model.name} in {plan.model.dtype}"
    samples = f" and {plan.samples:,} samples of each" if plan.samples > 1 else ""
    return (
        f"{counted(len(plan.instances), 'question')}{task} with "
        f"{counted(len(plan.prompts), 'prompt')}{samples}, on {model}"
    )


def _describe_reuse(reuse: "Reuse") -> str:
    parts = [f"{reuse.stored:,} reused from stored results", f"{reuse.new:,} new"]
    parts += [f"{reuse.queued:,} already queued"] * bool(reuse.queued)
    parts += [f"{reuse.failed:,} failed before and tried again"] * bool(reuse.failed)
    return f"{counted(sum(asdict(reuse).values()), 'job')}: {', '.join(parts)}."


def _counts(run: str | None, plan: "Plan", reuse: "Reuse") -> dict[str, Any]:
    return {"run": run} | asdict(services.previewing.count_run(plan, reuse))
