"""Urgent jobs wait for little other work, and questions are completed in order. Work is counted."""

from itertools import count

import pytest

from tests.engine.engines import (
    CPU,
    GPU,
    PROMPTS,
    always_answering,
    assert_agree,
    assert_nothing_held,
    fast,
    job,
    reference,
    watch,
)
from tests.tiny import tiny_model
from workers.engine.records import drain, run

ASK = [job("Why?", prompt) for prompt in PROMPTS]
LONG = [job("~" * 600, prompt) for prompt in PROMPTS]
LONG_PASS = job(prompt="~" * 120)


@pytest.fixture(scope="module")
def model():
    return always_answering(tiny_model())


def add(engine, name, jobs, urgent=False):
    for index, request in enumerate(jobs):
        engine.add((name, index), request, urgent)
    return {(name, index) for index in range(len(jobs))}


def work_for_ask(engine):
    """Each pass that the engine makes until an ask is done, as its phase and its tokens."""
    passes, pending = [], add(engine, "ask", ASK, urgent=True)
    with watch(engine, lambda *one: passes.append(one)):
        while pending:
            pending -= dict(engine.step()).keys()
    return passes


def assert_rest_is_right(engine, model, name, jobs):
    outcomes = drain(engine)
    assert_agree([outcomes[name, index] for index in range(len(jobs))], run(fast(model), jobs))
    assert_nothing_held(engine)


@pytest.mark.parametrize("urgent", [False, True], ids=["run", "ask"])
@pytest.mark.parametrize("moment", ["decoding", "answered"])
@pytest.mark.parametrize("pages", [200, 26], ids=["room", "full cache"])
def test_an_ask_takes_the_same_passes_beside_a_long_question(urgent, moment, pages, model):
    engine = fast(model, pages=pages, step_tokens=256, saliency_tokens=40)
    alone = work_for_ask(engine)
    add(engine, "long", LONG, urgent)
    while not getattr(engine._rows, moment):
        assert not engine.step()
    assert work_for_ask(engine) == alone
    assert_rest_is_right(engine, model, "long", LONG)


def test_an_ask_takes_memory_from_the_last_rows_only(model):
    engine, jobs = fast(model, pages=30), [job(f"{n}" + "~" * 200) for n in range(3)]
    add(engine, "run", jobs)
    engine.step()
    before = [row.key for row in engine._rows.decoding]
    add(engine, "ask", [job("?" * 250)], urgent=True)
    engine.step()
    held = [row.key for row in engine._rows.decoding + engine._rows.answered]
    assert len(before) == 3 and set(held) == {("ask", 0), *before[:2]}
    assert_rest_is_right(engine, model, "run", jobs)


def test_on_a_card_others_decode_beside_an_ask_but_are_not_measured(model):
    engine, jobs = (
        fast(model, GPU, saliency_tokens=40),
        [job(f"{n} pens?", max_new_tokens=0) for n in range(8)],
    )
    measured = [one for one in work_for_ask(engine) if one[0] == "saliency"]
    add(engine, "run", jobs)
    assert [one for one in work_for_ask(engine) if one[0] == "saliency"] == measured
    assert engine._rows.answered
    assert_rest_is_right(engine, model, "run", jobs)


def test_asks_of_one_size_are_served_in_order_of_arrival(model):
    engine = fast(model, rows=2)
    add(engine, "ask", [job(f"{n}?", max_new_tokens=0) for n in range(8)], urgent=True)
    order = [index // 2 for _, index in drain(engine)]
    assert order == sorted(order)


def test_a_stream_of_short_asks_does_not_starve_a_long_one(model):
    engine, short = fast(model), job("Why?", max_new_tokens=0, measures=())
    engine.add("long", LONG[0], urgent=True)
    keys, outcomes = count(), {}
    while "long" not in outcomes and len(outcomes) < 500:
        while len(engine) < 10:
            engine.add(next(keys), short, urgent=True)
        outcomes.update(engine.step())
    assert 20 < len(outcomes) < 500


def interrupt_in(engine, direction):
    """Ask for an interruption in the last pass's first layer. Returns each layer that then runs."""
    layers, ran, asked = engine.model.model.layers, [], []

    def note(index, way):
        if asked:
            ran.append((way, index))
        elif way == direction:
            asked.append(engine.interrupt())

    def before(index, states):
        if states.requires_grad:
            states.register_hook(lambda _: note(index, "backward"))
        if states.shape[1] > 100:
            note(index, "forward")

    for index, layer in enumerate(layers):
        layer.mlp.register_forward_pre_hook(lambda _, inputs, index=index: before(index, inputs[0]))
    return ran, asked


def with_short_packs(model):
    return fast(model, saliency_tokens=64, step_tokens=64)


@pytest.mark.parametrize("make", [with_short_packs, reference])
@pytest.mark.parametrize("direction", ["forward", "backward"])
def test_a_long_pass_ends_at_the_next_layer_and_is_made_again(make, direction, model):
    engine = make(model)
    ran, asked = interrupt_in(engine, direction)
    engine.add("long", LONG_PASS)
    while not asked:
        assert not engine.step()
    assert ran == [] and engine.unstarted() == []
    engine.add("ask", ASK[0], urgent=True)
    outcomes = drain(engine)
    assert list(outcomes) == ["ask", "long"]
    assert_agree(outcomes.values(), run(reference(model), [ASK[0], LONG_PASS]))


def test_a_long_pass_is_abandoned_only_three_times_in_a_row(model):
    engine, passes = with_short_packs(model), []
    watch(engine, lambda phase, _: phase == "saliency" and passes.append(engine.interrupt()))
    run(engine, [LONG_PASS])
    assert len(passes) == 4
    assert_nothing_held(engine)


@pytest.mark.parametrize("budget", [CPU, GPU], ids=["cpu", "gpu"])
def test_questions_are_completed_steadily_and_roughly_in_order(budget):
    """Each question has one long rationale, and most of its jobs are answered long before it."""
    model = always_answering(tiny_model())
    engine = fast(model, budget, rows=24, saliency_tokens=100, drafts=False)
    for question in range(8):
        quick = [job(f"{question} pens?", f"Way {n}:", max_new_tokens=0) for n in range(3)]
        slow = job(f"{question} pens?", "~" * 5, max_new_tokens=24, answer="last")
        add(engine, question, [*quick, slow])
    finished = [question for question, _ in drain(engine)]
    complete = [one for index, one in enumerate(finished) if one not in finished[index + 1 :]]
    assert all(abs(place - question) <= 2 for place, question in enumerate(complete))
    partly_done = (set(finished[:cut]) & set(finished[cut:]) for cut in range(len(finished)))
    assert max(map(len, partly_done)) <= 3
