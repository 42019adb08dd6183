"""The cost model charges what kernels really do, and agrees with an earlier, separate model."""

from dataclasses import replace

import pytest
import torch

from tests.engine.interpreter import interpreting
from tests.engine.test_vetting import small_trials
from tests.tiny import tiny_model

pytest.importorskip("triton")

from benchmarks.cost.__main__ import main
from benchmarks.cost.charges import charge
from benchmarks.cost.meter import metering, total
from benchmarks.cost.passes import MODELS, Pricer
from benchmarks.cost.run import Run
from benchmarks.cost.schedule import schedule, typical_jobs
from workers.engine import support
from workers.engine.cache import PagedCache
from workers.engine.gpu.kernels import ALL, Kernels
from workers.engine.measures.flows import measure


@pytest.fixture(scope="module")
def llama():
    pricer = Pricer(MODELS["LLaMA-3-8B"])
    return pricer, schedule(pricer, typical_jobs(110))


def test_a_kernel_is_charged_exactly_what_the_interpreter_counts():
    shape = {"num_attention_heads": 6, "num_key_value_heads": 2, "head_dim": 24}
    model = tiny_model(
        "mistral", hidden_size=48, intermediate_size=1100, sliding_window=40, **shape
    )
    with interpreting() as launches:
        for trial in small_trials(model.half()):
            trial.prepare(fast=True)()
    assert len({launch.name for launch in launches}) == 5
    for one in launches:
        assert charge(one.name, one.grid, one.arguments) == (one.bytes, one.flops), one.name


def test_an_operation_costs_the_slower_of_its_bytes_and_its_flops():
    square = torch.empty(8192, 8192, dtype=torch.bfloat16, device="meta")
    for rows, seconds in ((8192, 2 * 8192**3 / 800e12), (1, 2 * 8192 * 8194 / 3e12)):
        with metering() as meter, torch.inference_mode():
            torch.nn.functional.linear(square[:rows], square)
        assert total(meter.cost)[[0, 3]] == pytest.approx([1, seconds])


def test_extending_from_a_few_layers_gives_the_cost_of_all(llama):
    shape = replace(MODELS["Gemma-2-9B"], layers=8)
    pricer, [suffixes] = Pricer(shape), llama[1].sample("saliency", 1)
    model = shape.build(8)
    cache = PagedCache(support.survey(model), 100, columns=False)
    with metering() as meter:
        measure(model, cache, suffixes, [0] * len(suffixes), 0, Kernels(ALL, model.modules()))
    assert total(pricer.saliency(suffixes, ALL).cost) == pytest.approx(total(meter.cost))


def test_the_portable_path_costs_what_a_separate_model_found_and_the_kernels_less(llama):
    """That model gave 57 ms for a step of 511 rows, and 348 ms for a pass of 3,900 tokens."""
    pricer, passes = llama
    # Most of so short a run is spent filling and emptying the batch. That model's step padded its
    # rows to 645 tokens, so the step that is most like it is the one that pads to the most cells.
    fullest = max(passes.kept["burst"], key=lambda rows: len(rows) * max(r.start for r in rows))
    passes = replace(passes, kept=passes.kept | {"burst": [fullest]})
    portable, fast = (Run(pricer, passes, kernels, samples=1) for kernels in ((), ALL))
    for kind, earlier, target in (("burst", 0.057, 0.022), ("saliency", 0.348, 0.2)):
        assert total(portable.typical(kind).priced.cost)[3] == pytest.approx(earlier, rel=0.2)
        assert total(fast.typical(kind).priced.cost)[3] < target
    assert fast.times().host < fast.times(launch=1e-3).host == portable.times().host
    assert fast.attention_shapes == 5 < portable.attention_shapes


def test_the_command_calls_every_table_modelled(capsys):
    main(["--models", "Qwen-14B", "--questions", "1", "--samples", "1"])
    printed = capsys.readouterr().out
    assert printed.count(", modelled:\n") == printed.count("| Qwen-14B | fast |") == 3
