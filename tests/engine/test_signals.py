"""The built-in measures beside flows: the packed pass gives what plain transformers code gives."""

from dataclasses import replace

import numpy as np
import pytest
import torch

from orchestrator.measures import FLOWS, MEASURES
from orchestrator.measures.confidence import WINDOW, PTrue
from tests.engine.engines import (
    CPU,
    GPU,
    always_answering,
    assert_agree,
    assert_nothing_held,
    fast,
    grid,
    job,
    reference,
)
from tests.engine.test_traces import TRACES, trace
from tests.tiny import tiny_model, tiny_tokenizer
from workers.engine.cpu import kernels
from workers.engine.measures import reading
from workers.engine.records import EngineError, drain, run

ALL = tuple(MEASURES)
OTHERS = [name for name in ALL if name != FLOWS]


@pytest.fixture(scope="module")
def model():
    return always_answering(tiny_model())


def by_definition(model, one):
    """Each measure of a trace or a result, with none of the engine's code."""
    tokenizer, spans, step = tiny_tokenizer(), one.spans, one.answer_step
    model.set_attn_implementation("eager")
    tokens = torch.tensor([one.token_ids[: step + 1]])
    labels = tokens.masked_fill(torch.arange(step + 1) < spans.r_start, -100)
    output = model(tokens, labels=labels, output_attentions=True, output_hidden_states=True)
    slopes = torch.autograd.grad(output.loss, output.attentions)
    maps = (torch.cat(slopes) * torch.cat(output.attentions)).abs().detach()
    question, prompt = slice(spans.q_start, spans.q_end), slice(spans.p_start, spans.p_end)
    rationale = slice(spans.r_start, step)
    blocks = ((prompt, question), (rationale, question), (rationale, prompt))
    logprobs = output.logits[0, spans.r_start - 1 : step].detach().log_softmax(-1)
    uniform = 1 / logprobs.shape[1]
    distances = (uniform * (np.log(uniform) - logprobs)).sum(-1)
    asked = [*one.token_ids, *tokenizer.encode(PTrue.follow_up)]
    verdict = model(torch.tensor([asked])).logits[0, -1].detach()
    yes_no = [tokenizer.encode(word)[0] for word in (" Yes", " No")]
    first, second = logprobs[-1].exp().topk(2).values
    layers = len(output.attentions)
    depths = (layers // 2, 3 * layers // 4, layers)
    return {
        "answer-margin": first - second,
        "certainty": distances.mean(),
        "worst-certainty": distances.unfold(0, min(WINDOW, len(distances)), 1).mean(1).min(),
        "p-true": verdict[yes_no].softmax(0)[0],
        "hidden-states": torch.stack([output.hidden_states[at][0, step - 1] for at in depths]),
        "rationale-flows": torch.stack(
            [maps[:, :, *block].mean((1, 2, 3)).nan_to_num() for block in blocks], -1
        ),
    }


def assert_as_defined(model, source, outcome):
    expected = by_definition(model, source)
    assert outcome.measures
    for name, measured in outcome.measures.items():
        wanted = expected[name].detach().numpy()
        np.testing.assert_allclose(measured.values, wanted, 2e-3, 1e-4 * abs(wanted).max())
        assert measured.seconds > 0


def refuse_lone_passes(monkeypatch):
    for name in ("plain_pass", "eager_rationale_flows"):
        monkeypatch.setattr(reading, name, lambda *_: pytest.fail("A job took a pass of its own."))


@pytest.mark.parametrize(
    ("budget", "names"), [(CPU, ()), (CPU, kernels.ALL), (GPU, ())], ids=["cpu", "kernels", "gpu"]
)
def test_one_packed_pass_gives_every_measure_and_leaves_the_flows_alone(
    budget, names, model, monkeypatch
):
    jobs = grid(max_new_tokens=30, measures=ALL)
    expected = run(reference(model), [replace(one, measures=(FLOWS,)) for one in jobs])
    refuse_lone_passes(monkeypatch)
    engine = fast(model, budget, kernels=names)
    results = run(engine, jobs)
    assert_agree(results, expected)
    for result in results:
        assert list(result.measures) == OTHERS
        assert_as_defined(model, result, result)
    assert_nothing_held(engine)


def test_the_reference_engine_gives_every_measure(model):
    for result in run(reference(model), grid(max_new_tokens=30, measures=ALL)):
        assert_as_defined(model, result, result)


def test_jobs_that_want_different_measures_share_an_engine(model, monkeypatch):
    refuse_lone_passes(monkeypatch)
    engine = fast(model)
    wishes = [(one, [name]) for one in TRACES for name in OTHERS]
    for key, (one, names) in enumerate(wishes):
        engine.add_trace(key, one, names)
    outcomes = drain(engine)
    for key, (one, _) in enumerate(wishes):
        assert_as_defined(model, one, outcomes[key])


def test_a_rationale_from_a_file_gets_every_measure_and_its_own_log_probabilities(model):
    written = job(rationale=" Tom has 13 pens. The answer is 7. That is all", measures=ALL)
    [result], [expected] = run(fast(model), [written]), run(reference(model), [written])
    assert_agree([result], [expected])
    assert_as_defined(model, result, result)


@pytest.mark.parametrize("make", [fast, reference])
def test_a_follow_up_that_does_not_fit_in_the_context_fails_its_job_alone(make, model):
    engine, given = make(model), trace()
    filler = given.token_ids[-1:] * (engine.language.context - len(given.token_ids))
    engine.add_trace("long", replace(given, token_ids=given.token_ids + filler), ["p-true"])
    engine.add_trace("short", given, ["p-true"])
    outcomes = drain(engine)
    assert isinstance(outcomes["long"], EngineError) and "context" in str(outcomes["long"])
    assert_as_defined(model, given, outcomes["short"])
