"""Arguments that several commands take, and the flags that are derived from declared options."""

import inspect
from collections.abc import Callable, Collection
from dataclasses import Field
from functools import wraps
from typing import Annotated, Any, get_args, get_origin

import typer

from orchestrator.options import About, Options, declared
from orchestrator.spec import PATIENCE as PATIENCE

RunArgument = Annotated[str, typer.Argument(metavar="RUN", help="The run's name.")]
PatienceOption = Annotated[
    float,
    typer.Option(
        min=0,
        metavar="SECONDS",
        help="Stop waiting after this long with no worker, or with a server that does not answer. "
        "The jobs stay queued.",
    ),
]
DryRunOption = Annotated[bool, typer.Option("--dry-run", help="Count the jobs, and store nothing.")]
DetachOption = Annotated[
    bool, typer.Option("--detach", help="Return at once, and leave the work to the workers.")
]
SkipFailedOption = Annotated[
    bool,
    typer.Option(
        "--skip-failed",
        help="Continue when a job fails. A baseline's search counts that job as a wrong answer.",
    ),
]

# Those that choose strategies.
CalibrationOption = Annotated[
    str | None,
    typer.Option(
        metavar="C",
        help="Use the fitted parameters that `iapctl calibrate` stored under this name.",
    ),
]
BaselineOption = Annotated[
    list[str] | None,
    typer.Option(
        metavar="NAME",
        help="Include this baseline. Repeat the option to name both an OPRO and a Self-Discover "
        "baseline. Default: the baselines with the run's model, task and settings.",
    ),
]
UntunedOption = Annotated[
    bool,
    typer.Option("--untuned", help="Skip the tuned and learned strategies, which is much quicker."),
]
ThresholdOption = Annotated[
    float | None,
    typer.Option(
        help="The threshold of a strategy that stops early, such as iap-ss. Default: the fitted "
        "one."
    ),
]
ScoreOption = Annotated[
    list[str] | None,
    typer.Option(
        metavar="NAME",
        help="Also evaluate IAP-ss and IAP-mv with this score: block-sums, log-odds, "
        "log-odds-sums, a measure that is a single number, or a score that you added. May be "
        "repeated.",
    ),
]
LearnFromOption = Annotated[
    list[str] | None,
    typer.Option(
        metavar="NAME",
        help="Use this measure or score as an extra feature of the learned strategies. May be "
        "repeated. The name none adds no feature. Default: hidden-states, if the run has it.",
    ),
]

Command = Callable[..., None]
Given = dict[str, Any]  # by field, the values of the flags that were given


def split_commas(values: list[str]) -> list[str]:
    """The items of a repeated option, whose values may each hold several between commas."""
    return [part.strip() for each in values for part in each.split(",") if part.strip()]


def split_names(values: list[str] | None) -> list[str] | None:
    """The distinct names in an option, or None if it was not given. `none` gives an empty list."""
    if not values:
        return None
    return [name for name in dict.fromkeys(split_commas(values)) if name != "none"]


def flags(
    parameter: str, options: type[Options], omit: Collection[str] = ()
) -> Callable[[Command], Command]:
    """Give a command a flag for each declared option, unless it has its own of that name.

    The flags stand in place of its keyword `parameter`, which receives them as `Given`.
    """

    def decorate(command: Command) -> Command:
        own = inspect.signature(command).parameters
        derived = {
            name: _flag(*declaration)
            for name, declaration in declared(options).items()
            if name not in own and name not in omit
        }

        @wraps(command)
        def gathering(**values: Any) -> None:
            given = {name: value for name in derived if (value := values.pop(name)) is not None}
            command(**values, **{parameter: given})

        every = [
            one for name in own for one in (derived.values() if name == parameter else [own[name]])
        ]
        vars(gathering)["__signature__"] = inspect.Signature(every)
        gathering.__annotations__ = {one.name: one.annotation for one in every}
        return gathering

    return decorate


def _flag(field: Field[Any], about: About) -> inspect.Parameter:
    several = get_origin(field.type) is tuple
    kind: Any = next(iter(get_args(field.type)), field.type)
    usual = about.usual or (" ".join(field.default) if several else field.default)  # type: ignore[arg-type]
    help = about.help + ("" if usual is None else f" Default: {str(usual).rstrip('.')}.")
    described = typer.Option(help=help, metavar="|".join(about.among) or None)
    annotation = Annotated[(list[kind] if several else kind) | None, described]  # type: ignore[valid-type]
    return inspect.Parameter(
        field.name, inspect.Parameter.KEYWORD_ONLY, default=None, annotation=annotation
    )
