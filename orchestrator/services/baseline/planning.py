"""From what a user typed to a baseline's questions, models and settings. Nothing is stored here."""

import json
from collections.abc import Sequence
from dataclasses import asdict, dataclass, replace
from typing import Any

from orchestrator.baselines.opro import Opro
from orchestrator.baselines.self_discover import SelfDiscover
from orchestrator.errors import IapError
from orchestrator.lab import Lab
from orchestrator.models import Model
from orchestrator.services.own_tasks import find_split, list_tasks
from orchestrator.services.planning import Plan, choose_model, plan_run
from orchestrator.spec import NOT_FOR_BASELINES, RunSpec
from orchestrator.store import found_prompts
from orchestrator.tasks import TASK_NAMES, Instance, Split, sample
from orchestrator.tasks.instances import question_code, question_digest

_TRAINING_SPLITS = ("train", "val")
# OPRO's authors trained on 3.5% of GSM8K's 7,473 training questions, and on 20% of a small task.
_LARGE_POOL, _SHARE_OF_LARGE, _SHARE_OF_SMALL = 5000, 0.035, 0.2


@dataclass(frozen=True)
class BaselinePlan:
    searcher: Opro | SelfDiscover
    evaluation: Plan  # the run to come, which has no prompt yet
    split: Split  # the one that it is evaluated on
    training: Split  # the split that the search draws on, with only the instances that it sees
    proposer: Model
    proposer_layout: str
    proposer_thinking: str | None
    held_out: int  # questions of the sample that the search sees, and the evaluation so lacks
    seen: list[int]  # the codes of all that it sees
    skip_failed: bool  # a failed job counts as wrong, or its proposal as dropped

    @property
    def proposer_settings(self) -> dict[str, Any]:
        thinking = {"thinking": self.proposer_thinking} if self.proposer_thinking else {}
        return {"layout": self.proposer_layout, **thinking}

    @property
    def settings(self) -> dict[str, Any]:
        """All that decides the outcome, beside the searcher's name and the task's.

        These are stored, and workers plan each stage from them.
        """
        evaluation = self.evaluation
        settings = asdict(self.searcher) | {
            "task_version": self.split.version,
            "questions": len(evaluation.instances),
            "listed": evaluation.listed,
            "seed": evaluation.seed,
            "model": asdict(evaluation.model),
            "generation": evaluation.settings,
            "proposer": asdict(self.proposer) | self.proposer_settings,
            "train_split": self.training.name,
            "train_version": self.training.version,
        }
        return dict(json.loads(json.dumps(settings)))  # as the ledger will give them back

    @property
    def most_jobs(self) -> tuple[int, int]:
        """That the search may need: to write, and to score. Dropped proposals make it fewer."""
        if isinstance(self.searcher, SelfDiscover):
            return 3, 0
        written = self.searcher.steps * self.searcher.proposals
        return written, (len(self.searcher.start) + written) * len(self.training.instances)


def plan_baseline(
    lab: Lab,
    searcher: Opro | SelfDiscover,
    spec: RunSpec,
    proposer: str | None = None,
    train_split: str | None = None,
    skip_failed: bool = False,
) -> BaselinePlan:
    """`spec` says what to evaluate on, as for a run; its prompts are not used."""
    refused = (*NOT_FOR_BASELINES[1:], "rationales")
    if any(getattr(spec, name) != getattr(RunSpec, name) for name in refused):
        raise IapError(
            "A baseline generates one greedy rationale for each question. Leave out any strategy, "
            "measures, sampling settings and supplied rationales."
        )
    plan = plan_run(lab, replace(spec, prompts="1", measures="none"))
    split = plan.split
    assert split, "a spec names a task"
    training = _training(searcher, training_pool(lab, spec.task, split, train_split), plan.seed)
    seen = set(map(question_code, training.instances))
    with lab.database.snapshot() as connection:
        # An earlier search may have found a prompt that this one starts from.
        seen |= found_prompts.training_of(connection, getattr(searcher, "start", ()))
    kept = [one for one in plan.instances if question_code(one) not in seen]
    if not kept:
        raise IapError(
            f"The search would see every question that it is to be evaluated on, of "
            f"{split.task} ({split.name}). Train on fewer questions, or on another split."
        )
    model, writing = _proposer(lab, spec, plan, proposer)
    settings = dict(plan.settings)
    if isinstance(searcher, SelfDiscover) and not spec.layout and settings["layout"] == "reply":
        settings["layout"] = "user"  # A plan is an instruction, not a reply.
    return BaselinePlan(
        searcher=searcher,
        evaluation=replace(
            plan, instances=kept, prompts=(), settings=settings, job_kind="reasoning"
        ),
        split=split,
        training=training,
        proposer=model,
        proposer_layout=writing["layout"],
        proposer_thinking=writing.get("thinking"),
        held_out=len(plan.instances) - len(kept),
        seen=sorted(seen),
        skip_failed=skip_failed and isinstance(searcher, Opro),
    )


def _proposer(
    lab: Lab, spec: RunSpec, plan: Plan, name: str | None
) -> tuple[Model, dict[str, Any]]:
    """A search starts the proposer's reply for it, so any --thinking turns its thinking off."""
    model, found = choose_model(lab, spec.model if name is None else name, spec.dtype)
    is_plain = name is None and plan.settings["layout"] == "plain"
    settings = {"layout": "plain" if is_plain else found.usual_layout}
    if spec.thinking and found.can_stop_thinking(settings["layout"]):
        settings["thinking"] = "off"
    return plan.model if name is None else model, found.settle(settings)


def training_pool(lab: Lab, task: str, evaluated: Split, name: str | None = None) -> Split:
    """The split to fit on, without any question that is also in the evaluated one.

    That is the named split, else train, else val. A task with none gives the evaluated split whole.
    """
    if name is None:
        own = {one.split for one in list_tasks(lab.database) if one.task == evaluated.task}
        name = next((one for one in _TRAINING_SPLITS if one in own), evaluated.name)
    if name.lower() == evaluated.name:
        return evaluated
    # A built-in task's version is one split's, so it cannot name another.
    source = find_split(lab, evaluated.task if evaluated.task in TASK_NAMES else task, name)
    tested = set(map(question_digest, evaluated.instances))
    unseen = tuple(one for one in source.instances if question_digest(one) not in tested)
    if not unseen:
        raise IapError(
            f"Every question of {source.task} ({source.name}) is also in {evaluated.name}, so none "
            "is left to train on. Choose other splits."
        )
    return replace(source, instances=unseen)


def _training(searcher: Opro | SelfDiscover, source: Split, seed: int) -> Split:
    pool = [one for one in source.instances if one.gold or isinstance(searcher, SelfDiscover)]
    if not pool:
        raise IapError(
            f"OPRO scores prompts against gold answers, and {source.task} ({source.name}) has "
            "none. Give --train-split a labelled split, or use self-discover."
        )
    # From the end of the seed's order, which `--limit` reaches last.
    chosen = sample(pool, None, seed)[::-1][: _training_size(searcher, pool)]
    return replace(source, instances=chosen)


def _training_size(searcher: Opro | SelfDiscover, pool: Sequence[Instance]) -> int:
    if isinstance(searcher, SelfDiscover):
        return searcher.examples
    usual = _SHARE_OF_LARGE if len(pool) >= _LARGE_POOL else _SHARE_OF_SMALL
    size = max(1, int(round((searcher.train_share or usual) * len(pool), 6)))
    return min(size, searcher.train_limit or size)
