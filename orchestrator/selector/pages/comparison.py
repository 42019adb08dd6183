"""One question's prompts, made ready to stand side by side."""

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from itertools import count

from sqlalchemy import Connection

from orchestrator.candidates import Candidate
from orchestrator.errors import NotFound
from orchestrator.selection import Choice, Grid, Rule, choose, fields_read
from orchestrator.selection.grid import Unavailable
from orchestrator.selection.strategies import DEFAULT_STRATEGY, fixed_rules
from orchestrator.selector.pages import shading
from orchestrator.selector.pages.shading import HeadMap, Passages
from orchestrator.store import browsing, results, selections
from orchestrator.store.arrays import read_flows
from orchestrator.store.browsing import Entry
from orchestrator.store.calibrations import notices_for
from orchestrator.store.grids import load_grid
from orchestrator.store.results import PromptResult
from orchestrator.store.runs import Run
from orchestrator.store.selections import StoredChoice, StoredSelection
from orchestrator.store.token_maps import load_map


@dataclass(frozen=True)
class Verdict:
    key: str  # a strategy's name, or a stored selection's id
    title: str
    why: str
    chosen: Candidate | None = None
    voters: tuple[Candidate, ...] = ()
    # For each job that the strategy needed, the value that it judged the job by.
    scores: Mapping[Candidate, float | None] = field(default_factory=dict)
    notes: Sequence[str] = ()  # on how its calibration differs from the run

    @property
    def is_scored(self) -> bool:
        """In a plain vote every answer has the weight 1, which is not worth showing."""
        return not set(self.scores.values()) <= {1, None}


@dataclass(frozen=True)
class Card:
    result: PromptResult
    flows: tuple[float, ...] | None
    scale: float  # from log-odds flows to those shown
    passages: Passages
    mapped: bool  # the passages are shaded token by token
    ending: str  # what the model wrote from its answer step on


def verdicts(connection: Connection, run: Run, entry: Entry) -> list[Verdict]:
    """What each strategy that needs no fitting picks, and what each stored selection did.

    The first is the one that the page opens on: the run's own strategy if it has one, or iap-mv.
    """
    stored = selections.list_selections(connection, run.id)
    found = _verdicts(connection, run, entry, stored)
    if run.kind == "ask" and stored:  # These are the notes that `ask` gives with its reply.
        calibration = stored[0].chooser.calibration
        notes = notices_for(connection, calibration, run.model, None, run.settings, run.samples)
        found[0] = replace(found[0], notes=notes)
    return found


def _verdicts(
    connection: Connection, run: Run, entry: Entry, stored: list[StoredSelection]
) -> list[Verdict]:
    if any(one.live for one in stored):
        return [_stored(connection, run, one, entry) for one in stored]
    every = fixed_rules(run.prompt_ids, run.samples)
    names = [name for name in every if not name.startswith("prompt-")]
    names.sort(key=lambda name: name != DEFAULT_STRATEGY)
    rules = {(name, name): every[name] for name in names}
    if run.kind == "ask" and stored:
        # Its choice is stored only once somebody fetches the reply, so it is worked out here.
        asked, *stored = stored
        rule = asked.chooser.rule(connection, run.prompt_ids, samples=run.samples)
        rules = {(str(asked.id), _title(asked, "asked for")): rule, **rules}
    fields = {name for rule in rules.values() for name in fields_read(rule)}
    grid = load_grid(connection, run, fields, positions=entry.positions).grid
    fresh = [_applied(key, title, rule, grid) for (key, title), rule in rules.items()]
    return fresh + [_stored(connection, run, one, entry) for one in stored]


def _applied(key: str, title: str, rule: Rule, grid: Grid) -> Verdict:
    if not len(grid):
        return Verdict(key, title, "It chooses once every prompt has a result.")
    try:
        (one,) = choose(rule, grid)
    except Unavailable as error:
        return Verdict(key, title, f"It {error.reason}.")
    return Verdict(key, title, one.why, _candidate(one), one.voters, _scores(one.ran, one.values))


def _stored(connection: Connection, run: Run, selection: StoredSelection, entry: Entry) -> Verdict:
    key, title = str(selection.id), _title(selection, "live" if selection.live else "stored")
    for one in selections.list_choices(connection, selection.id, instance=entry.name):
        why = one.why
        if one.fitted_on:
            why += " This question was used for fitting, so it does not count towards accuracy."
        # A stored choice names only its voters' prompts. Its reason names their samples.
        voters = tuple(map(Candidate, one.chosen)) if run.samples == 1 else ()
        return Verdict(key, title, why, _candidate(one), voters, _scores(one.ran, one.scores))
    return Verdict(key, title, "It has made no choice for this question yet.")


def _title(selection: StoredSelection, otherwise: str) -> str:
    chooser = selection.chooser
    how = [chooser.calibration, *(f"{name} {value}" for name, value in chooser.settings.items())]
    return f"{chooser.strategy} ({', '.join(filter(None, how)) or otherwise})"


def _scores(ran: Sequence[int], values: Sequence[float | None]) -> dict[Candidate, float | None]:
    """`ran` names a prompt once for each of its samples, in the order of the samples."""
    samples: defaultdict[int, Iterator[int]] = defaultdict(count)
    tried = (Candidate(prompt, next(samples[prompt])) for prompt in ran)
    return dict(zip(tried, values, strict=True))


def _candidate(choice: Choice | StoredChoice) -> Candidate | None:
    return Candidate(choice.prompt_id, choice.sample) if choice.prompt_id else None


def find_verdict(found: list[Verdict], key: str | None) -> Verdict:
    for one in found:
        if key in (None, one.key):
            return one
    known = ", ".join(one.key for one in found)
    raise NotFound(f"This run has no strategy or selection {key!r}. Use one of: {known}.")


def cards(
    connection: Connection, question: results.QuestionResults, log_odds: bool
) -> dict[Candidate, Card]:
    """In the order that they are tried."""
    jobs = browsing.anatomies(connection, [one.job_id for one in question.prompts if one.job_id])
    anatomies = [jobs.get(one.job_id or 0) for one in question.prompts]
    scales = [1.0 if log_odds or not one else one.doubt or 0.0 for one in anatomies]
    flows = [
        tuple(scale * flow for flow in one.odds) if one and one.odds else None
        for one, scale in zip(anatomies, scales, strict=True)
    ]
    texts = [(question.question, one.prompt, one.rationale or "") for one in question.prompts]
    found = {}
    for result, parts, scale, own, passages in zip(
        question.prompts, anatomies, scales, flows, shading.by_flow(texts, flows), strict=True
    ):
        stored = load_map(connection, result.job_id) if result.job_id else None
        if stored and parts:
            passages = shading.by_token(stored, parts, scale)
        ending = (result.output or "")[len(result.rationale or "") :]
        found[result.candidate] = Card(result, own, scale, passages, bool(stored), ending)
    return found


def head_maps(connection: Connection, card: Card) -> list[HeadMap]:
    maps: list[HeadMap] = []
    wanted = [card.result.job_id] if card.result.job_id else []
    read_flows(
        connection, wanted, "head", lambda _, flows: maps.extend(shading.by_head(flows, card.scale))
    )
    return maps
