"""Arguments that several commands take."""

from typing import Annotated

import typer

RunArgument = Annotated[str, typer.Argument(metavar="RUN", help="The run's name.")]
PATIENCE = 60.0
PatienceOption = Annotated[
    float,
    typer.Option(
        min=0, metavar="SECONDS", help="How long to wait without a worker or without a server."
    ),
]

# Those that describe a run.
SplitOption = Annotated[str | None, typer.Option(help="Default: the task's usual one.")]
LimitOption = Annotated[
    int | None, typer.Option(help="Take a sample. A larger one contains a smaller.")
]
BudgetOption = Annotated[int, typer.Option(help="A rationale's budget.")]
DtypeOption = Annotated[
    str | None,
    typer.Option(
        help="bfloat16, float16 or float32. Default: bfloat16 in a lab; on one machine, "
        "what is fast there."
    ),
]
LayoutOption = Annotated[
    str | None,
    typer.Option(help="reply, user or plain. Default: reply if there is a chat template."),
]
SystemOption = Annotated[str | None, typer.Option(help="A system message for the model.")]
TriggerOption = Annotated[
    str | None, typer.Option(help="What follows a rationale that states no answer.")
]
PriorityOption = Annotated[int, typer.Option(help="Among your own runs, higher goes first.")]
DryRunOption = Annotated[bool, typer.Option("--dry-run", help="Only count the jobs.")]
SkipFailedOption = Annotated[
    bool,
    typer.Option(
        "--skip-failed", help="Go on past jobs that fail, which count as wrong in a search."
    ),
]

# Those that choose strategies.
CalibrationOption = Annotated[
    str | None, typer.Option(metavar="C", help="Take fitted strategies from this calibration.")
]
BaselineOption = Annotated[
    list[str] | None,
    typer.Option(
        metavar="NAME",
        help="Show this baseline; repeat it for both methods. Default: those of the run's model, "
        "task and settings.",
    ),
]
UntunedOption = Annotated[
    bool,
    typer.Option("--untuned", help="Skip the tuned and learned strategies, which is much quicker."),
]
ThresholdOption = Annotated[
    float | None, typer.Option(help="For iap-ss and learned-ss, in place of the fitted one.")
]
