"""Answering one new question through the workers, ahead of batch work."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

from orchestrator.answers import Kind
from orchestrator.dispatch.dispatcher import reconcile
from orchestrator.errors import NotFound
from orchestrator.lab import Lab
from orchestrator.options import Names
from orchestrator.selection import Overrides
from orchestrator.selection.strategies import DEFAULT_STRATEGY
from orchestrator.services import managing, planning, selecting, submitting
from orchestrator.spec import JobSettings, RunSpec
from orchestrator.store import results, runs, selections
from orchestrator.store.database import Database
from orchestrator.store.results import PromptResult
from orchestrator.store.selections import StrategySpec
from orchestrator.tasks.posing import INSTANCE, pose


@dataclass(frozen=True)
class Question(JobSettings):
    """A setting that is None is taken from the calibration, if there is one, or has its default."""

    question: str
    kind: Kind | None = None
    choices: Sequence[str] = ()
    strategy: str = DEFAULT_STRATEGY
    calibration: str | None = None
    threshold: float | None = None
    model: str | None = None
    prompts: Names | None = None
    dtype: str | None = None
    samples: int | None = None


@dataclass(frozen=True)
class Reply:
    """The answer to a question, the reason for it, and every prompt's result.

    The answer is there once `state` is "done". It stays empty if no prompt gave an answer.
    """

    run: str
    state: str  # of the question's run
    question: str
    strategy: str
    calibration: str | None
    prompts: list[PromptResult]
    answer: str | None = None
    prompt_id: int | None = None
    prompt: str | None = None
    rationale: str | None = None
    why: str | None = None
    scores: dict[int, float | None] | None = None  # by prompt: the value of its first sample
    notes: tuple[str, ...] = ()
    sample: int = 0  # of the prompt that gave the answer
    values: tuple[float | None, ...] = ()  # what the strategy judged each of `prompts` by


def start(lab: Lab, asked: Question) -> tuple[str, tuple[str, ...]]:
    """Queue the question. Returns its run's name, and any notices."""
    chooser = StrategySpec.of(
        asked.strategy, asked.calibration, Overrides(threshold=asked.threshold)
    )
    instance = pose(asked.question, asked.kind, asked.choices)
    given = planning.plan_questions(lab, _spec(lab, asked), None, [instance])
    plan = planning.suit(lab, given, chooser)
    if asked.prompts and asked.calibration and not set(plan.prompts) <= set(given.prompts):
        raise planning.other_prompts(plan, chooser)
    lab.broker.check()
    run = submitting.submit(lab.database, plan).run
    if plan.live is None:
        with lab.database.transaction() as connection:
            selections.add_selection(connection, run.id, chooser)
    if managing.set_going(lab, run.name).moving:
        reconcile(lab.database, lab.broker)
    return run.name, plan.notices


def reply(database: Database, name: str, notes: tuple[str, ...] = ()) -> Reply:
    """How far a question has got, with the choice if its run is done."""
    status = managing.status_of(database, name)
    with database.snapshot() as connection:
        run = runs.get_run(connection, name)
        stored = selections.list_selections(connection, run.id)
        if run.kind != "ask" or not stored:
            raise NotFound(f"Run {name!r} was not made by `ask`. `iapctl report {name}` shows it.")
        found = results.load_question(connection, run, INSTANCE)
    chooser = stored[0].chooser
    so_far = Reply(
        run=name,
        state=status.state,
        question=found.question,
        strategy=chooser.strategy,
        calibration=chooser.calibration,
        prompts=found.prompts,
        notes=(*notes, *filter(None, [status.obstacle, status.error])),
    )
    if status.state != "done":
        return so_far
    overrides = Overrides(**chooser.settings)
    (one,) = selecting.select(
        database, name, chooser.strategy, chooser.calibration, overrides
    ).choices
    scores = {prompt: one.scores[one.ran.index(prompt)] for prompt in one.ran}
    done = replace(so_far, answer=one.answer, prompt_id=one.prompt_id, why=one.why, scores=scores)
    done = replace(done, sample=one.sample, values=tuple(one.scores))
    chosen = one.prompt_id, one.sample
    job = next((job for job in found.prompts if job.candidate == chosen), None)
    return replace(done, prompt=job.prompt, rationale=job.rationale) if job else done


def _spec(lab: Lab, asked: Question) -> RunSpec:
    given = asked.model, asked.dtype, asked.prompts, asked.samples
    return RunSpec("", **planning.inherited(lab, asked.calibration, asked, *given))
