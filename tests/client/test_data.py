"""Results as data frames, and flows as labelled arrays."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest

from benchmarks import standin
from iapctl import IapError, NotFound
from orchestrator.store.database import run as execute

FLOWS = ["i_qp", "i_qr", "i_pr"]


def silent_on(prompt):
    """A model that gives no recognisable answer after one prompt."""

    def invent(request):
        found = standin.invent(request, standin.Behaviour())
        if request.prompt != prompt:
            return found
        gone = ("answer", "answer_step", "answer_logprob", "saliency")
        return replace(found, measures={}, **dict.fromkeys(gone))

    return invent


def test_results_hold_every_value_of_the_view_in_the_runs_order(site, iap):
    texts = ['Say "NA",\r\nor \\N?', "猫 =1+1 \\.", "NULL"]
    ids = ["007", "NA", "1e3"]
    rows = [
        {"id": i, "question": q, "answer": 2, "tag": q} for i, q in zip(ids, texts, strict=True)
    ]
    iap.add_task("odd", rows)
    (empty,) = iap.add_prompts([""])
    prompts = [8, empty.id, 1]
    options = {"samples": 2, "temperature": 1, "prompts": ",".join(map(str, prompts))}
    iap.submit("odd", name="a", **options)
    before = iap.results("a")
    site.work_off(silent_on(iap.prompts(1)[0].text))

    frame = iap.results("a")
    assert before.empty and before.dtypes.to_dict() == frame.dtypes.to_dict()
    order = [one.instance_id for one in iap.questions("a")]
    keys = [(one, sample, prompt) for one in order for sample in (0, 1) for prompt in prompts]
    assert list(zip(frame.instance_id, frame["sample"], frame.prompt_id, strict=True)) == keys
    with site.database.snapshot() as connection:
        view = {one["job_id"]: one for one in execute(connection, "TABLE results").mappings()}
    for row in frame.to_dict("records"):
        assert list(row) == list(view[row["job_id"]])
        for name, wanted in view[row["job_id"]].items():
            if isinstance(row[name], np.ndarray):
                np.testing.assert_allclose(row[name], np.array(wanted, dtype=float), rtol=1e-6)
            else:
                assert pd.isna(row[name]) if wanted is None else row[name] == wanted, name
    assert frame.answer.isna().sum() == len(iap.unparsed("a")) == 6
    types = frame.dtypes[["prompt_id", "answer_step", "correct", "score"]]
    assert types.astype(str).tolist() == ["int64", "Int64", "boolean", "float64"]


def test_results_have_a_column_for_each_measure_that_is_one_number(site, iap, measures):
    iap.submit("demo", name="a", limit=2, measures="flows,answer-margin,corners")
    assert list(iap.results("a"))[-2:] == ["metadata", "answer-margin"]
    site.work_off(silent_on(iap.prompts(1)[0].text))
    frame = iap.results("a", ["answer-margin", "job_id"])
    stored = dict(
        site.sql("SELECT job_id, elements[1] FROM ledger.measures WHERE name = 'answer-margin'")
    )
    assert list(frame) == ["answer-margin", "job_id"] and 0 < len(stored) < len(frame)
    assert "corners" not in iap.results("a")
    np.testing.assert_allclose(frame["answer-margin"], frame.job_id.map(stored), rtol=1e-6)
    with pytest.raises(NotFound, match="Did you mean"):
        iap.results("a", ["scores"])
    with pytest.raises(NotFound, match="no run"):
        iap.results("it's")


def test_flows_are_labelled_as_the_results_are(site, iap):
    iap.submit("demo", name="a", limit=3, prompts="8,1,2", samples=2, temperature=1)
    with pytest.raises(IapError, match="No job of run 'a' has flows"):
        iap.flows("a")
    site.work_off(silent_on(iap.prompts(1)[0].text))
    flows, odds = iap.flows("a"), iap.flows("a", log_odds=True)
    assert flows.dims == ("instance", "prompt", "sample", "layer", "head", "flow")
    assert flows.prompt.values.tolist() == [8, 1, 2] and flows.flow.values.tolist() == FLOWS
    assert flows.sel(prompt=1).isnull().all() and flows.sel(prompt=8).notnull().any()
    for row in iap.results("a").itertuples():
        at = {"instance": row.instance_id, "prompt": row.prompt_id, "sample": row.sample}
        assert (flows.sel(at).job_id, flows.sel(at).correct) == (row.job_id, row.correct)
        for found, wanted in (
            (flows, (row.i_qp, row.i_qr, row.i_pr)),
            (odds, (row.odds_qp, row.odds_qr, row.odds_pr)),
        ):
            np.testing.assert_allclose(found.sel(at).mean(["layer", "head"]), wanted, rtol=1e-5)
    one = flows.isel(instance=1, prompt=0, sample=1)
    query = "SELECT layer, head, i_qr FROM head_flows WHERE job_id = :job"
    heads = site.sql(query, job=one.job_id.item())
    assert len(heads) == one.size / 3
    for layer, head, value in heads:
        assert one.sel(layer=layer, head=head, flow="i_qr").item() == pytest.approx(value, rel=1e-5)
    np.testing.assert_allclose(iap.flows("a", by="layer"), flows.mean("head"), rtol=1e-5)
    np.testing.assert_allclose(iap.flows("a", by="job"), flows.mean(["layer", "head"]), rtol=1e-5)


def test_flows_are_missing_for_unfinished_jobs_and_refused_without_saliency(site, iap):
    iap.submit("demo", name="part", limit=1, prompts="2")
    iap.submit("demo", name="bare", limit=1, prompts="2", measures="none")
    site.work_off()
    iap.submit("demo", name="whole", limit=2)
    flows = iap.flows("whole", by="job")
    assert flows.shape == (2, 9, 1, 3) and flows.notnull().sum() == 3
    assert (flows.job_id == -1).sum() == flows.correct.isnull().sum() == 17
    with pytest.raises(IapError, match="without saliency"):
        iap.flows("bare")
    with pytest.raises(IapError, match="Choose among job, layer, head"):
        iap.flows("whole", by="token")


def test_a_run_with_pooled_heads_has_no_heads(iap, done, tmp_path, said):
    assert iap.export(done, tmp_path / "out", text=False, pool_heads=True).done == 108
    assert iap.import_run(str(tmp_path / "out"), "pooled").run.name == "pooled"
    assert any("It has no text" in line for line in said)
    assert iap.import_run(tmp_path / "out", "pooled").repeated
    pooled = iap.flows("pooled")
    assert pooled.dims == ("instance", "prompt", "sample", "layer", "flow")
    np.testing.assert_allclose(pooled, iap.flows(done).mean("head"), rtol=1e-5)
    with pytest.raises(IapError, match="heads pooled"):
        iap.flows("pooled", by="head")
    assert iap.results("pooled").rationale.isna().all()


def test_sql_gives_a_typed_frame_and_only_reads(iap, done):
    frame = iap.sql(
        "SELECT n, n, avg(n) AS mean, nullif(n, 1) AS gap, nullif(n > 1, true) AS flag, "
        "'5% :x' AS n_2 FROM generate_series(1, 2) n GROUP BY 1 ORDER BY 1"
    )
    assert list(frame) == ["n", "n_3", "mean", "gap", "flag", "n_2"] and frame.n_2[0] == "5% :x"
    assert list(map(str, frame.dtypes[:5])) == ["int64", "int64", "float64", "Int64", "boolean"]
    assert list(iap.sql("SELECT run FROM runs WHERE false")) == ["run"]
    for query in ("DELETE FROM ledger.runs RETURNING id", "SELECT 1; DELETE FROM ledger.runs"):
        with pytest.raises(IapError, match="only reads"):
            iap.sql(query)
    assert len(iap.results(done)) == 108 and "View `results`" in iap.schema()
