"""The work that an engine counts as done on its unfinished jobs."""

import random
from types import SimpleNamespace

import pytest
import torch

from orchestrator.traces import Spans
from tests.engine.engines import always_answering, fast, grid, job
from tests.tiny import END, tiny_model, tiny_tokenizer
from workers.engine.forecast import Forecast
from workers.engine.records import Free

INPUT = 10


def write_together(lengths, budget):
    """After each token, the forecast and the truth about the work done, both in average jobs."""
    forecast, jobs = Forecast(), []
    for key in range(len(lengths)):
        spans = Spans(0, 0, 0, INPUT, INPUT)
        one = SimpleNamespace(tokens=[0] * INPUT, spans=spans, measures=(), read_to=0)
        one.done, one.seconds, one.longest = False, 0.0, INPUT + budget
        forecast.add(key, one)
        jobs.append(one)
    mean = INPUT + sum(lengths) / len(lengths)
    for step in range(1, max(lengths)):
        for key, (one, length) in enumerate(zip(jobs, lengths, strict=True)):
            if not one.done:
                one.tokens.append(0)
                one.seconds, one.done = 1.0, step == length
                if one.done:
                    forecast.finish(key)
        partial, finished = forecast.partial_jobs(), sum(one.done for one in jobs)
        truth = sum(len(one.tokens) for one in jobs) / mean
        yield None if partial is None else finished + partial, truth


@pytest.mark.parametrize("shape", [0.7, 3, 20], ids=["varied", "typical", "alike"])
def test_the_forecast_is_silent_at_first_and_then_near_the_truth(shape):
    draw = random.Random(0)
    lengths = [min(256, 1 + round(draw.gammavariate(shape, 80 / shape))) for _ in range(96)]
    steps = list(write_together(lengths, budget=256))
    spoken = [(found, truth) for found, truth in steps if found is not None]
    assert steps[0][0] is None and spoken[0][1] < 0.95 * len(lengths)
    assert {type(found) for found, _ in spoken} == {float}  # The database driver takes no other.
    assert all(0.7 < found / truth < 1.4 for found, truth in spoken)


def test_a_few_early_answers_say_nothing_about_the_rest():
    steps = list(write_together([2] * 12 + [200] * 84, budget=256))
    assert {found for found, _ in steps[:80]} == {None}


def test_an_engine_counts_its_unfinished_jobs_and_forgets_dropped_ones():
    engine, counts, finished = fast(always_answering(tiny_model()), saliency_tokens=1), [], 0
    for key, request in enumerate(grid() * 2):
        engine.add(key, request)
    engine.add("dropped", job(max_new_tokens=500))
    engine.drop(["dropped"])
    assert engine.partial_jobs() is None
    while len(engine):
        finished += len(engine.step())
        if (partial := engine.partial_jobs()) is not None:
            counts.append((finished, finished + partial))
    assert counts[0][1] > counts[0][0] + 2 and counts[-1] == (12, 12)


def test_rationales_that_all_end_at_once_give_a_number():
    model = tiny_model()
    end = torch.tensor(tiny_tokenizer().vocab[END])
    model.lm_head.register_forward_hook(lambda _, __, logits: logits.index_fill(-1, end, 1e4))
    engine = fast(model, rows=6, tape_bytes=0)
    for key in range(12):
        engine.add(key, job(f"{key}?", free=Free(), measures=()))
    assert [one.token_logprobs for _, one in engine.step()] == [()] * 6
    assert engine.partial_jobs() == pytest.approx(0, abs=1)
