"""What a user can say of a run.

The flags of the command line, the bodies of HTTP requests, the Python API's arguments, the keys of
an experiment's config and an export's manifest are all derived from these classes.
"""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

from orchestrator.errors import BadSetting, IapError
from orchestrator.options import Names, Options, Usual, declared, each_of, option
from orchestrator.prompts.texts import MAX_PROMPT, MAX_TRIGGER

DEFAULT_PROMPTS = "1-9"
SAMPLING = ("samples", "temperature", "top_p", "sample_seed")
NOT_FOR_BASELINES = ("prompts", "measures", "strategy", "calibration", "threshold", *SAMPLING)
PATIENCE = 60.0  # seconds that a command waits without a worker or without a server
MOST_NEW_TOKENS = 32_768
MOST_SAMPLES = 1024
_NEEDS_TEMPERATURE = "has no effect on greedy decoding. Give a temperature too, such as 0.7."
_NAME = re.compile(r"\w[\w.+@:=,-]{0,99}")


@dataclass(frozen=True, kw_only=True)
class JobSettings(Options):
    """The settings that change a job's result. None means that one was not given.

    Each is part of a job's identity, and reaches the engine as the same field of its `Request`.
    """

    max_new_tokens: int | None = option(
        None, "The most tokens that a rationale may have.", usual=512, within=(0, MOST_NEW_TOKENS)
    )
    layout: str | None = option(
        None,
        "Where the prompt goes: at the start of the model's reply, in the user's message, or in "
        "plain text with no chat template. Default: reply if the model has a chat template, and "
        "otherwise plain.",
        among=("reply", "user", "plain"),
    )
    system: str | None = option(
        None, "A system message for the model.", usual="", longest=MAX_PROMPT
    )
    trigger: str | None = option(
        None,
        "The text that is appended to ask for the answer, if a rationale states none. Default: "
        "'Therefore, the answer is', adapted to the kind of answer.",
        usual="",
        longest=MAX_TRIGGER,
    )
    answer: str | None = option(
        None,
        "Which explicit answer counts. With first, generation stops at that answer. With last, "
        "the model writes to the end.",
        usual="first",
        among=("first", "last"),
    )
    thinking: str | None = option(
        None,
        "Turn a reasoning model's thinking on or off, if its chat template allows that.",
        among=("on", "off"),
    )
    temperature: float | None = option(
        None, "Sample at this temperature. Default: 0, which is greedy.", usual=0, within=(0, 100)
    )
    top_p: float | None = option(
        None,
        "Sample only from the most likely tokens whose probabilities add up to this value "
        "(nucleus sampling).",
        usual=1,
        within=(0, 1),
    )
    sample_seed: int | None = option(
        None, "The random seed for sampling tokens. Default: 0.", usual=0, within=(0, 2**63 - 1)
    )
    generator: str | None = option(
        None,
        "Who writes the rationales: the worker itself, or the generation server that it was given.",
        usual="local",
        among=("local", "server"),
    )

    def over(self, earlier: Mapping[str, Any]) -> dict[str, Any]:
        """Each setting as it was given, or else as it stands in some stored ones."""
        given = {name: getattr(self, name) for name in declared(JobSettings)}
        if self.layout == "plain":  # It uses no template, and so has no switch.
            earlier = {**earlier, "thinking": None}
        return {name: earlier.get(name) if one is None else one for name, one in given.items()}

    def stored(self, usual_layout: str) -> dict[str, Any]:
        """As jobs and runs hold them.

        One that has its usual value is left out, so a new setting leaves stored jobs reusable.
        The layout and the budget are in every job's hash.
        """
        usual = {name: about.usual for name, (_, about) in declared(JobSettings).items()}
        values = self.over(usual)
        for name in ("top_p", "sample_seed"):
            if values[name] != usual[name] and not values["temperature"]:
                raise BadSetting(name, _NEEDS_TEMPERATURE)
        found = {"layout": usual_layout, "max_new_tokens": values["max_new_tokens"]}
        found |= {name: value for name, value in values.items() if value != usual[name]}
        return found | ({"trigger": f"\n{self.trigger}"} if self.trigger else {})


@dataclass(frozen=True, kw_only=True)
class RunSettings(JobSettings):
    """The settings that all the runs of an experiment have in common."""

    seed: int = option(
        0,
        "The random seed that chooses the questions for --limit, and the folds for "
        "cross-validation.",
        within=(0, 2**63 - 1),
    )
    prompts: Names = option(  # noqa: RUF009
        DEFAULT_PROMPTS,
        "The prompts to run, as ids, ranges, groups or sets, such as 1,2,7-9. `iapctl prompt "
        "list` shows them.",
    )
    samples: int = option(
        Usual(1), "How many rationales to sample for each prompt.", within=(1, MOST_SAMPLES)
    )
    measures: Names = option(  # noqa: RUF009
        "flows",
        "What to measure for each rationale, as names between commas, such as flows,p-true. Give "
        "none to measure nothing.",
    )
    dtype: str | None = option(
        None,
        "The model's precision. nf4 quantises the weights to 4 bits. Default: bfloat16 on a lab's "
        "shared servers, and otherwise the type that is fastest on this machine.",
        among=("bfloat16", "float16", "float32", "nf4"),
    )


@dataclass(frozen=True, slots=True)
class Supplied:
    """A rationale that was written elsewhere. `text` is all that followed the prompt."""

    instance_id: str
    prompt_id: int
    text: str
    sample: int = 0


@dataclass(frozen=True, kw_only=True)
class RunSpec(RunSettings):
    """One run. With a strategy it is live: a question gets its next prompt only if it needs it."""

    task: str = field(kw_only=False)
    model: str | None = option(
        None, "The model, as a Hugging Face id or a folder. Default: IAP_MODEL."
    )
    split: str | None = option(
        None, "The split of the task. Default: the one that `iapctl task list` marks."
    )
    limit: int | None = option(
        None,
        "Run a random sample of this many questions. With the same seed, a larger sample contains "
        "a smaller one. Default: every question.",
    )
    strategy: str | None = option(
        None,
        "Make a live run, in which a question gets its next prompt only if this strategy needs "
        "it. Name a strategy that stops early, such as early-vote or iap-ss.",
    )
    calibration: str | None = option(
        None,
        "The calibration that holds the fitted parameters of --strategy. The run takes its model, "
        "prompts and settings from it, unless you give them.",
    )
    threshold: float | None = option(None, "The threshold of --strategy. Default: the fitted one.")
    name: str | None = option(None, "The run's name. Default: TASK-N.")
    priority: int | None = option(
        None,
        "Among one owner's runs, a higher priority goes first. Default: 0 for a new run, and no "
        "change for a run that is submitted again.",
        within=(-1_000_000, 1_000_000),
    )
    # Rows and not a path, so that no request can make a service read its own files.
    rationales: Sequence[Supplied] | None = field(default=None, repr=False)
    # The ids of the questions to run, in this order. A repeated id counts once.
    instances: Sequence[str | int] | None = field(default=None, repr=False)

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.name is not None:
            check_name(self.name)
        may_inherit = self.calibration is not None and self.temperature is None
        if self.samples > 1 and not (self.temperature or may_inherit):
            raise BadSetting("samples", _NEEDS_TEMPERATURE)
        if self.instances is not None:
            if self.limit is not None:
                raise BadSetting(
                    "instances", "already says which questions to run, so leave out the limit."
                )
            object.__setattr__(self, "instances", distinct_ids("instances", self.instances))


def distinct_ids(setting: str, ids: object) -> tuple[str, ...]:
    """A text is one id, because an id may hold a comma."""
    return tuple(dict.fromkeys(each_of(setting, ids)))


def check_name(name: str, of: str = "run") -> None:
    """Names go into URLs, file names and suggested commands, so they need no quoting."""
    if not _NAME.fullmatch(name):
        raise IapError(
            f"{name!r} cannot name a {of}. Use up to 100 letters, digits and _ . + @ : = , - and "
            "start with a letter or digit."
        )


def is_score_name(name: str) -> bool:
    """As a run's, but without the marks that divide `iap-mv:NAME` and lists of names."""
    return bool(_NAME.fullmatch(name)) and set(name).isdisjoint(":,=")
