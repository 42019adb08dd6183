"""However work is batched, interrupted or starved, the results are the reference's."""

import random

import pytest
import torch

from tests.engine.engines import (
    CPU,
    GPU,
    always_answering,
    assert_agree,
    assert_nothing_held,
    fast,
    grid,
    job,
    limit_memory,
    reference,
    watch,
)
from tests.tiny import tiny_model
from workers.engine.records import EngineError, Result, drain, run

JOBS = [*grid(max_new_tokens=40), job(prompt="Don't think.", layout="user", measures=())]
VARIATIONS = {
    "cpu": {},
    "no bags": {"bags": False},
    "no drafts": {"drafts": False},
    "no tape": {"tape_bytes": 0},
    "short tape": {"tape_bytes": 2**17},
    "gpu": vars(GPU),
    "gpu with overlap": vars(GPU) | {"overlap": True},
    "cache on demand": vars(GPU) | {"on_demand": True, "rows": 2},
    "bursts, drafts and tape": {"burst": 3},
    "tiny steps": {"step_tokens": 5},
    "tiny steps with bursts": vars(GPU) | {"step_tokens": 5},
    "tiny tiles": {"tile": 2000},
    "tiny packs": {"saliency_tokens": 1},
    "few pages": {"pages": 7},
    "two rows": {"rows": 2},
}


@pytest.fixture(scope="module")
def model():
    """It never writes its end token, so it runs into loops."""
    model = tiny_model(seed=10)
    model.lm_head.weight.data[2] = 0
    return model


@pytest.fixture(scope="module")
def expected(model):
    return run(reference(model), JOBS)


def add_all(engine):
    for key, request in enumerate(JOBS):
        engine.add(key, request)


@pytest.mark.parametrize("name", VARIATIONS)
def test_every_budget_gives_the_same_results(name, model, expected):
    engine = fast(model, **VARIATIONS[name])
    assert_agree(run(engine, JOBS), expected)
    assert_nothing_held(engine)


def test_drafts_save_steps_when_a_model_loops(model):
    passes = {True: [], False: []}
    for drafts, seen in passes.items():
        engine = fast(model, drafts=drafts)
        watch(engine, lambda phase, count, seen=seen: seen.append(count))
        run(engine, [job(max_new_tokens=100)])
    assert len(passes[True]) < 0.8 * len(passes[False])


@pytest.mark.parametrize("budget", [CPU, GPU], ids=["cpu", "gpu"])
def test_jobs_may_join_at_any_step(budget, model, expected):
    engine, outcomes, chance = fast(model, budget, step_tokens=24), {}, random.Random(0)
    for key, request in enumerate(JOBS):
        engine.add(key, request, urgent=chance.random() < 0.3)
        for _ in range(chance.randrange(6)):
            outcomes.update(engine.step())
    outcomes |= drain(engine)
    assert_agree([outcomes[key] for key in range(len(JOBS))], expected)
    assert_nothing_held(engine)


@pytest.mark.parametrize("make", [lambda model: fast(model, rows=2), reference])
def test_an_urgent_job_overtakes_the_queue(make, model):
    engine = make(model)
    for key, request in enumerate(JOBS[:3]):
        engine.add(key, request)
    engine.step()
    engine.add("urgent", job("Now?", max_new_tokens=2), urgent=True)
    assert next(iter(drain(engine))) == "urgent"


@pytest.mark.parametrize("make", [lambda model: fast(model, rows=4, step_tokens=8), reference])
def test_unstarted_jobs_are_listed_in_the_order_they_would_start(make, model):
    engine = make(model)
    for key in range(6):
        engine.add(key, job(f"{key} apples?"))
    engine.step()
    engine.add("urgent", job(), urgent=True)
    assert engine.unstarted() == ["urgent", 1, 2, 3, 4, 5]
    drain(engine)
    assert engine.unstarted() == []


@pytest.mark.parametrize("moment", ["waiting", "decoding", "answered"])
def test_dropped_jobs_vanish_and_leave_the_others_alone(moment, model, expected):
    engine, outcomes = fast(model, rows=4, step_tokens=16), {}
    add_all(engine)
    while moment != "waiting" and not getattr(engine._rows, moment):
        outcomes.update(engine.step())
    victim = 0 if moment == "waiting" else getattr(engine._rows, moment)[0].key
    engine.drop([victim, 5, "unknown"])
    outcomes |= drain(engine)
    assert outcomes.keys() == set(range(len(JOBS))) - {victim, 5}
    assert_agree(outcomes.values(), [expected[key] for key in outcomes])
    assert_nothing_held(engine)


@pytest.mark.parametrize(
    ("budget", "phase", "tokens", "error"),
    [
        (CPU, "generation", 6, RuntimeError),
        (CPU, "saliency", 100, RuntimeError),
        (GPU, "generation", 20, torch.OutOfMemoryError),
    ],
)
def test_out_of_memory_halves_the_batch_and_goes_on(budget, phase, tokens, error, model, expected):
    engine = fast(model, budget)
    refused = limit_memory(engine, phase, tokens, error)
    assert_agree(run(engine, JOBS), expected)
    assert 0 < len(refused) < 10
    assert_nothing_held(engine)


def test_only_the_job_that_cannot_fit_alone_fails(model, expected):
    engine = fast(model)
    limit_memory(engine, "saliency", 100)
    failure, *others = run(engine, [job(prompt="~" * 120), *JOBS])
    assert isinstance(failure, EngineError)
    [whole] = run(fast(model), [job(prompt="~" * 120)])
    assert f"saliency, with this job of {len(whole.token_ids)} tokens alone" in str(failure)
    assert_agree(others, expected)
    assert_nothing_held(engine)


@pytest.mark.parametrize("make", [fast, reference])
def test_with_no_memory_at_all_each_job_fails_and_the_run_ends(make, model):
    engine = make(model)
    limit_memory(engine, "generation", 0, RuntimeError)
    for outcome in run(engine, JOBS[:2]):
        assert isinstance(outcome, EngineError) and "tokens alone" in str(outcome)


def test_a_job_larger_than_the_cache_is_refused_with_numbers(model):
    failure, result = run(fast(model, pages=7), [job(max_new_tokens=500), job()])
    assert isinstance(failure, EngineError) and "holds 224" in str(failure)
    assert isinstance(result, Result)


def test_other_errors_surface_and_leave_the_engine_usable(model, expected):
    def fail(phase, count):
        raise RuntimeError("a bug")

    engine = fast(model)
    add_all(engine)
    engine.step()
    with watch(engine, fail), pytest.raises(RuntimeError, match="a bug"):
        engine.step()
    engine.drop(range(len(JOBS)))
    assert_nothing_held(engine)
    assert_agree(run(engine, JOBS), expected)


@pytest.mark.parametrize("make", [fast, reference])
def test_a_job_tells_saliencys_time_from_the_rest(make):
    measured, plain = run(make(always_answering(tiny_model())), [job(), job(measures=())])
    assert 0 == plain.saliency_seconds < measured.saliency_seconds < measured.seconds


def test_on_a_cpu_a_full_batch_stands_still_for_an_urgent_job():
    model = always_answering(tiny_model())
    engine, jobs = fast(model, rows=6), grid(max_new_tokens=40)
    for key, request in enumerate(jobs):
        engine.add(key, request)
    engine.step()
    batch = [row.rationale.tokens for row in engine._rows.decoding]
    lengths = list(map(len, batch))
    engine.add("ask", job("Why?", max_new_tokens=40), urgent=True)
    while "ask" not in dict(engine.step()):
        pass
    assert list(map(len, batch)) == lengths and len(batch) == 6
    outcomes = drain(engine)
    assert_agree([outcomes[key] for key in range(6)], run(reference(model), jobs))


@pytest.mark.parametrize("overlap", [False, True])
def test_the_host_reads_a_step_while_the_next_is_queued(overlap, model):
    engine, lengths = fast(model, GPU, overlap=overlap), []
    engine.add("job", job(max_new_tokens=40))
    watch(engine, lambda *_: lengths.append(len(engine._rows.decoding[0].job.tokens)))
    engine.step()
    read = [length - lengths[1] for length in lengths[1:]]
    assert read == ([0, 0, 1, 2, 3, 4, 5, 6] if overlap else [0] * 8)


def test_running_out_of_memory_in_mid_burst_loses_nothing(model, expected):
    engine, passes = fast(model, GPU, overlap=True), []

    def allocate(phase, count):
        passes.append(phase)
        if len(passes) in (6, 20):
            raise torch.OutOfMemoryError

    watch(engine, allocate)
    assert_agree(run(engine, JOBS), expected)
    assert passes[5] == passes[19] == "generation"
    assert_nothing_held(engine)


def test_a_cache_on_demand_holds_only_what_its_jobs_need(model):
    engine, held = fast(model, GPU, on_demand=True, pages=10_000), []
    watch(engine, lambda *_: held.append(len(engine._cache.keys[0])))
    run(engine, [job(max_new_tokens=100)])
    assert held[0] < held[-1] < 16
    assert {len(pool) for pool in engine._cache.keys + engine._cache.values} == {1}
