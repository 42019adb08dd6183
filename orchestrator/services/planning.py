"""From a run's spec to its exact jobs. No run is stored here."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from itertools import product
from pathlib import Path
from typing import Any

from orchestrator.candidates import Candidate, list_candidates
from orchestrator.errors import IapError
from orchestrator.identity import JobKind, job_keys
from orchestrator.lab import Lab
from orchestrator.local import fast_dtype
from orchestrator.measures import FLOWS, MEASURES, choose_measures
from orchestrator.models import METHOD_VERSION, Model, files
from orchestrator.options import Names, Usual, joined
from orchestrator.prompts.choosing import SHIPPED_SETS, Prompt
from orchestrator.selection import Overrides, strategies
from orchestrator.services import listing, supplying
from orchestrator.services.own_prompts import find_prompts
from orchestrator.services.own_tasks import find_split
from orchestrator.spec import DEFAULT_PROMPTS, JobSettings, RunSpec
from orchestrator.store import calibrations, catalogue
from orchestrator.store.runs import RunKind
from orchestrator.store.selections import StrategySpec
from orchestrator.tasks import Instance, Split, sample


@dataclass(frozen=True)
class Plan:
    name: str | None
    owner: str
    priority: int | None  # None leaves a stored run's priority as it is.
    seed: int
    split: Split | None  # None for a question that belongs to no task
    instances: Sequence[Instance]
    prompts: Sequence[Prompt]  # of a live run, in the order that its strategy tries them
    model: Model
    settings: dict[str, Any]  # from `JobSettings.stored`
    samples: int = 1
    measures: Mapping[str, int] = field(default_factory=lambda: choose_measures(FLOWS))
    kind: RunKind = "task"
    parent: str | None = None
    job_kind: JobKind = "saliency"
    live: StrategySpec | None = None  # the strategy that decides which jobs the run gets
    notices: tuple[str, ...] = ()
    rationales: Sequence[str] | None = None  # each item's, if they were written elsewhere
    listed: str | None = None  # `listing.digest` of its questions, if a user named them

    @property
    def prompt_ids(self) -> tuple[int, ...]:
        return tuple(prompt.id for prompt in self.prompts)

    @property
    def first_candidates(self) -> tuple[Candidate, ...]:
        """Those that each question starts with. A live run adds the others as it needs them."""
        return list_candidates(self.prompt_ids, self.samples)[: 1 if self.live else None]

    @cached_property
    def keys(self) -> list[str]:
        """Of the jobs that the run starts with: those of one instance, then of the next."""
        texts = {prompt.id: prompt.text for prompt in self.prompts}
        first = [(texts[prompt_id], sample) for prompt_id, sample in self.first_candidates]
        kind, model, settings = self.job_kind, self.model, self.job_settings
        if self.rationales is None:
            return list(job_keys(kind, model, settings, self.instances, first))
        return [
            next(job_keys(kind, model, settings | {"rationale": text}, [instance], [candidate]))
            for (instance, candidate), text in zip(
                product(self.instances, first), self.rationales, strict=True
            )
        ]

    @property
    def job_settings(self) -> dict[str, Any]:
        """Those that all its jobs share. A job is named by its own rationale, not by the run's."""
        return {name: value for name, value in self.settings.items() if name != "rationales"}


def plan_runs(
    lab: Lab,
    spec: RunSpec,
    tasks: Sequence[str],
    models: Sequence[str | None],
    seeds: Sequence[int] = (),
    sample_seeds: Sequence[int] = (),
) -> list[Plan]:
    """A run for each model, task and seed. If there are several, a name starts all their names."""
    if not tasks:
        raise IapError("No task is named. Give one, such as --task demo.")
    # By field: each value, with what it adds to a run's name.
    varied: dict[str, dict[Any, str]] = {
        "model": {one: str(number) for number, one in enumerate(dict.fromkeys(models), start=1)},
        "task": {one: one for one in tasks},
        "seed": {one: f"seed{one}" for one in seeds or [spec.seed]},
        "sample_seed": {one: f"draw{one}" for one in sample_seeds} or {spec.sample_seed: ""},
    }
    naming = [key for key in ("task", "model", "seed", "sample_seed") if len(varied[key]) > 1]
    plans = []
    for values in product(*varied.values()):
        own = dict(zip(varied, values, strict=True))
        name = spec.name and "-".join([spec.name, *(varied[key][own[key]] for key in naming)])
        plans.append(plan_run(lab, replace(spec, **own, name=name)))
    if "seed" in naming and "sample_seed" not in naming and "temperature" in plans[0].settings:
        notice = "These runs share each question's samples. --sample-seed 0,1,2 draws new ones."
        plans[0] = replace(plans[0], notices=(*plans[0].notices, notice))
    return plans


def plan_run(lab: Lab, spec: RunSpec) -> Plan:
    live = _live_strategy(spec)
    split = find_split(lab, spec.task, spec.split)
    if spec.rationales is not None:
        return _plan_supplied(lab, spec, split)
    whole = _as_calibrated(lab, spec)
    plan = plan_questions(lab, whole, split, _questions(spec, split, split.instances))
    if live is None:
        return plan
    suited = suit(lab, plan, live)
    if spec.prompts != DEFAULT_PROMPTS:
        if set(suited.prompts) != set(plan.prompts):
            raise other_prompts(suited, live)
        return suited
    if set(suited.prompt_ids) == set(SHIPPED_SETS["paper"]):
        return suited
    notice = f"The calibration's prompts are {','.join(map(str, suited.prompt_ids))}."
    return replace(suited, notices=(*suited.notices, notice))


def _questions(spec: RunSpec, split: Split, pool: Sequence[Instance]) -> Sequence[Instance]:
    if spec.instances is None:
        return sample(pool, spec.limit, spec.seed)
    return listing.pick(split, spec.instances)


def _as_calibrated(lab: Lab, spec: RunSpec) -> RunSpec:
    if spec.calibration is None:
        return spec
    prompts = None if spec.prompts == DEFAULT_PROMPTS else spec.prompts
    samples = None if isinstance(spec.samples, Usual) else spec.samples
    given = spec.model, spec.dtype, prompts, samples
    return replace(spec, **inherited(lab, spec.calibration, spec, *given))


def inherited(
    lab: Lab,
    calibration: str | None,
    given: JobSettings,
    model: str | None,
    dtype: str | None,
    prompts: Names | None,
    samples: int | None,
) -> dict[str, Any]:
    """Fields of a `RunSpec`. Each is as given, or else the calibration's, or else the default."""
    settings: Mapping[str, Any] = {}
    if calibration is not None:
        with lab.database.snapshot() as connection:
            fitted, _ = calibrations.get_calibration(connection, calibration)
        name, settings = fitted.model.name, fitted.settings
        model = model or (name if Path(name).is_absolute() else f"{name}@{fitted.model.revision}")
        dtype, prompts = dtype or fitted.model.dtype, prompts or fitted.prompt_ids
    return given.over({"temperature": 0, **settings}) | {
        "model": model or None,
        "dtype": dtype or None,
        "prompts": prompts or DEFAULT_PROMPTS,
        "samples": settings.get("samples", 1) if samples is None else samples,
    }


def _plan_supplied(lab: Lab, spec: RunSpec, split: Split) -> Plan:
    supply = supplying.check_supply(spec, split)
    instances = _questions(spec, split, supply.instances)
    plan = plan_questions(lab, supplying.with_supplied_prompts(spec, supply), split, instances)
    samples, texts = supplying.complete_grid(supply, instances, plan.prompt_ids)
    settings = plan.settings | {"rationales": supplying.digest(supply, plan.prompt_ids)}
    notice = f"The run uses these prompts from the file: {','.join(map(str, plan.prompt_ids))}."
    notices = (*plan.notices, notice)
    return replace(plan, samples=samples, rationales=texts, settings=settings, notices=notices)


def plan_questions(
    lab: Lab, spec: RunSpec, split: Split | None, instances: Sequence[Instance]
) -> Plan:
    """With all of the spec but its task and its strategy."""
    measures = choose_measures(joined("measures", spec.measures))
    with lab.database.snapshot() as connection:
        prompts = find_prompts(connection, joined("prompts", spec.prompts))
    model, found = choose_model(lab, spec.model, spec.dtype)
    settings = found.settle(spec.stored(found.usual_layout))
    return Plan(
        *(spec.name, lab.settings.user, spec.priority, spec.seed, split, instances, prompts, model),
        settings=settings,
        samples=int(spec.samples),
        measures=measures,
        kind="task" if split else "ask",
        notices=found.notices(settings),
        listed=None if spec.instances is None else listing.digest(one.id for one in instances),
    )


def choose_model(lab: Lab, name: str | None, dtype: str | None) -> tuple[Model, files.Resolved]:
    """The exact model, and what its files say of the settings to use with it."""
    found = files.resolve(lab.settings.model if name is None else name, lab.settings.cache_dir)
    # A folder keeps the revision that the lab knows it by, so that its jobs are reused.
    earlier = found.earlier_revisions(lab.settings.cache_dir)
    with lab.database.transaction() as connection:
        catalogue.note_revisions(connection, found.revision, earlier)
        revision, *_ = *catalogue.alike_revisions(connection, found.revision), found.revision
    dtype = dtype or (fast_dtype() if lab.private else "bfloat16")
    return Model(found.name, revision, dtype, METHOD_VERSION), found


def suit(lab: Lab, plan: Plan, chooser: StrategySpec) -> Plan:
    """The plan with a strategy's prompts and measures. It is live if the strategy is sequential."""
    task = plan.split.task if plan.split else None
    with lab.database.snapshot() as connection:
        notices = calibrations.notices_for(
            connection, chooser.calibration, plan.model, task, plan.settings, plan.samples
        )
        rule = chooser.rule(connection, plan.prompt_ids, samples=plan.samples)
        known = catalogue.get_prompts(connection, rule.prompts)
    if outside := [name for name in rule.measures if name not in MEASURES]:
        raise IapError(
            f"{chooser.strategy} reads {outside[0]!r}, which is not a measure that a worker can "
            "compute. For a score of your own, submit a plain run, add the score, and use `iapctl "
            "select`."
        )
    return replace(
        plan,
        prompts=[known[prompt] for prompt in rule.prompts],
        measures={**choose_measures(",".join(rule.measures) or "none"), **plan.measures},
        live=chooser if rule.sequential else None,
        notices=(*plan.notices, *notices),
    )


def other_prompts(suited: Plan, chooser: StrategySpec) -> IapError:
    return IapError(
        f"In calibration {chooser.calibration!r}, {chooser.strategy} was fitted for the prompts "
        f"{','.join(map(str, suited.prompt_ids))}. Leave out --prompts, or calibrate on a run of "
        "the prompts that you want."
    )


def _live_strategy(spec: RunSpec) -> StrategySpec | None:
    if spec.strategy is None and spec.calibration is None and spec.threshold is None:
        return None
    known = strategies.listed(scores=strategies.scores_in([spec.strategy or ""]))
    sequential = [name for name, one in known.items() if one.sequential]
    if spec.strategy is None or spec.strategy not in sequential:
        given = f"{spec.strategy!r} cannot run live" if spec.strategy else "No strategy is named"
        raise IapError(
            f"{given}. A live run takes --strategy with one of: {', '.join(sequential)}. For "
            "the others, submit a plain run, and then use `iapctl select` or `iapctl report`."
        )
    return StrategySpec.of(spec.strategy, spec.calibration, Overrides(threshold=spec.threshold))
