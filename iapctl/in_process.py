"""Scoring a question with a model in this process. No server is started, and nothing is stored."""

import gc
import warnings
from collections.abc import Sequence
from dataclasses import dataclass
from functools import lru_cache
from os import PathLike, fspath
from typing import TYPE_CHECKING, Any

import numpy as np
from tqdm.auto import tqdm

from orchestrator.answers import Kind
from orchestrator.answers.grading import ballots
from orchestrator.candidates import list_candidates
from orchestrator.errors import IapError
from orchestrator.local import fast_dtype
from orchestrator.measures import FLOWS
from orchestrator.models import METHOD_VERSION, Model, files
from orchestrator.options import accepts
from orchestrator.plugins import load_plugins
from orchestrator.prompts.paper import PAPER_PROMPTS
from orchestrator.selection import Grid, Overrides, choose, rule_for
from orchestrator.selection.grid import sigmoid
from orchestrator.selection.strategies import DEFAULT_STRATEGY
from orchestrator.settings import load_settings
from orchestrator.spec import JobSettings, RunSettings, RunSpec
from orchestrator.store.calibrations import check_fit, with_samples
from orchestrator.tasks.posing import pose
from workers.engine.records import EngineError, Request, Result, run

if TYPE_CHECKING:
    from orchestrator.services.calibrating import StoredCalibration


@dataclass(frozen=True)
class ScoredPrompt:
    """One prompt's rationale and answer, with the paper's three flows and their mean, `score`.

    The flows are averaged over all layers and heads. They are None if there is no answer.
    """

    prompt_id: int
    prompt: str
    answer: str | None
    rationale: str
    i_qp: float | None
    i_qr: float | None
    i_pr: float | None
    score: float | None
    result: Result  # tokens, spans, and log-odds flows by layer and head
    sample: int = 0


@dataclass(frozen=True)
class Scored:
    """The chosen answer to a question, the reason for the choice, and every prompt's result."""

    answer: str | None
    prompt_id: int | None
    why: str
    prompts: list[ScoredPrompt]
    sample: int = 0  # of the prompt that gave the answer


class LocalModel:
    """A model that is loaded in this process, and needs no servers.

    `model` is a Hugging Face id or a folder, and its default is `IAP_MODEL`. `dtype` is as for
    `iapctl submit`, and `device` is as for `iapctl worker`.
    """

    def __init__(
        self,
        model: str | PathLike[str] | None = None,
        *,
        dtype: str | None = None,
        device: str = "auto",
    ) -> None:
        from workers.engine.loading import check_config, load_engine

        RunSettings(dtype=dtype)  # It checks the value.
        settings = load_settings()
        load_plugins(settings.plugins)
        found = files.resolve(fspath(model or settings.model), settings.cache_dir)
        self.model = Model(found.name, found.revision, dtype or fast_dtype(), METHOD_VERSION)
        self._found = found
        try:
            check_config(files.read_config(found.name, found.revision), self.model.dtype)
            folder = files.fetch(found.name, found.revision, settings.cache_dir, tqdm)
            base = files.fetch_base(folder, found.revision, settings.cache_dir, tqdm)
            self._engine = load_engine(folder, self.model.dtype, warnings.warn, device, base=base)
        except EngineError as error:
            raise IapError(f"Cannot load {found.name}. {error}") from error

    @accepts(JobSettings)
    def score(
        self,
        question: str,
        *,
        kind: Kind | None = None,
        choices: Sequence[str] = (),
        prompts: Sequence[str] | None = None,
        strategy: str = DEFAULT_STRATEGY,
        calibration: "StoredCalibration | None" = None,
        overrides: Overrides | None = None,
        samples: int | None = None,
        **settings: Any,
    ) -> Scored:
        """Run every prompt on a question, and choose an answer by `strategy`.

        `prompts` is a list of texts, which are numbered from 1. The default is the paper's nine. A
        `calibration`, from `Client.calibration`, supplies its own prompts and settings.
        """
        if isinstance(calibration, str):
            raise IapError(
                f"A model in this process has no database to find {calibration!r} in. Give "
                f"`iapctl.connect().calibration({calibration!r})`."
            )
        instance = pose(question, kind, choices)
        texts = dict(enumerate(PAPER_PROMPTS if prompts is None else prompts, start=1))
        if not texts or isinstance(prompts, str) or (prompts is not None and calibration):
            raise IapError("Give a list of one or more prompts, or a calibration, and not both.")
        given = JobSettings(**settings)
        if given.generator == "server":
            raise IapError("A model in this process writes its own rationales. Use a lab's `ask`.")
        if calibration:
            texts = dict(zip(calibration.prompt_ids, calibration.prompts, strict=True))
            given = JobSettings(**given.over(calibration.settings))
        if samples is None:
            samples = int(calibration.settings.get("samples", 1)) if calibration else 1
        samples = RunSpec("", samples=samples, temperature=given.temperature).samples
        settings = self._found.settle(given.stored(self._found.usual_layout))
        alike = self._found.earlier_revisions(load_settings().cache_dir) if calibration else ()
        drawn = with_samples(settings, samples)
        unfit = check_fit(calibration, self.model, None, drawn, alike) if calibration else ()
        for notice in (*self._found.notices(settings), *unfit):
            warnings.warn(notice, stacklevel=2)
        layers = self._engine.model.config.get_text_config().num_hidden_layers
        fitted = calibration.fitted if calibration else None
        rule = rule_for(strategy, tuple(texts), fitted, overrides, layers, samples)

        settings |= {"choices": instance.choices, "measures": tuple({FLOWS, *rule.measures})}
        settings["revision"] = self.model.revision
        candidates = list_candidates(tuple(texts), samples)
        results = self._run(
            [
                Request(instance.question, texts[number], instance.kind, sample=sample, **settings)
                for number, sample in candidates
            ]
        )
        grid = _grid(tuple(texts), results, instance.kind)
        (choice,) = choose(rule, grid)
        scored = []
        for (number, sample), one, flows in zip(candidates, results, grid.flows[0], strict=True):
            qp, qr, pr, mean = (
                [*flows.tolist(), float(flows.mean())] if one.saliency else [None] * 4
            )
            written = number, texts[number], one.answer, one.rationale
            scored.append(ScoredPrompt(*written, qp, qr, pr, mean, one, sample))
        answers = {(one.prompt_id, one.sample): one.answer for one in scored}
        answer = answers.get((choice.prompt_id or 0, choice.sample))
        return Scored(answer, choice.prompt_id, choice.why, scored, choice.sample)

    def _run(self, requests: list[Request]) -> list[Result]:
        try:
            outcomes = run(self._engine, requests)
        finally:
            self._engine.drop(range(len(requests)))  # An interrupted cell leaves nothing behind.
        for outcome in outcomes:
            if isinstance(outcome, EngineError):
                raise IapError(f"The question cannot be run. {outcome}") from outcome
        return [outcome for outcome in outcomes if isinstance(outcome, Result)]


@accepts(JobSettings)
def score(
    question: str,
    model: str | PathLike[str] | None = None,
    *,
    kind: Kind | None = None,
    choices: Sequence[str] = (),
    prompts: Sequence[str] | None = None,
    samples: int = 1,
    **settings: Any,
) -> Scored:
    """Answer one question by IAP-mv, with a model in this process. Nothing is stored.

    The most recently used model stays loaded for the next call. Use `LocalModel` to choose the
    device, the dtype or another strategy.
    """
    return _loaded(fspath(model or load_settings().model)).score(
        question, kind=kind, choices=choices, prompts=prompts, samples=samples, **settings
    )


@lru_cache(maxsize=1)
def _loaded(model: str) -> LocalModel:
    # The cache would keep the last model until this one is in, and two may not fit.
    _loaded.cache_clear()
    gc.collect()
    return LocalModel(model)


def _grid(prompt_ids: tuple[int, ...], results: Sequence[Result], kind: Kind) -> Grid:
    """One question's. An answer's code is the column of the first job that votes as it does."""

    def row(values: Sequence[Any], dtype: type = float) -> Any:
        return np.array([values], dtype=dtype)

    answers = [one.answer for one in results]
    if kind == "math":
        votes = ballots(filter(None, answers))
        answers = [one and votes[one] for one in answers]
    lengths = [one.answer_step and one.answer_step - one.spans.r_start for one in results]
    own = [
        [logprob for logprob in one.token_logprobs[:length] if logprob is not None]
        for one, length in zip(results, lengths, strict=True)
    ]
    shape = next((one.saliency.flows.shape for one in results if one.saliency), (1, 1, 3))
    heads = row([one.saliency.flows if one.saliency else np.full(shape, np.nan) for one in results])
    log_odds = row([one.saliency and one.saliency.log_odds for one in results])
    others = max((one.measures for one in results), key=len)  # An unanswered job has none.
    return Grid(
        prompt_ids=prompt_ids,
        samples=len(results) // len(prompt_ids),
        questions=np.zeros(1, dtype=np.int64),
        answers=row([-1 if each is None else answers.index(each) for each in answers], int),
        logprob=row([one.answer_logprob for one in results]),
        flows=heads.mean(axis=(2, 3)) * sigmoid(-log_odds)[..., None],
        tokens=row([one.generated_tokens for one in results]),
        seconds=row([one.seconds for one in results]),
        log_odds=log_odds,
        layer_flows=heads.mean(axis=3),
        head_flows=heads,
        length=row(lengths),
        block_sizes=row([_block_sizes(one) for one in results]),
        mean_logprob=row([np.mean(each) if each else None for each in own]),
        min_logprob=row([min(each, default=None) for each in own]),
        triggered=row([one.stop_reason != "answer" for one in results], bool),
        truncated=row([one.stop_reason in ("budget", "context") for one in results], bool),
        measures={
            name: row(
                [
                    one.measures[name].values if one.measures else first.values * np.nan
                    for one in results
                ]
            )
            for name, first in others.items()
        },
    )


def _block_sizes(result: Result) -> tuple[float, float, float]:
    spans = result.spans
    question, prompt = spans.q_end - spans.q_start, spans.p_end - spans.p_start
    rationale = np.nan if result.answer_step is None else result.answer_step - spans.r_start
    return prompt * question, rationale * question, rationale * prompt
