"""The table in an export: a row for each item. docs/export.md describes the columns."""

from collections.abc import Mapping, Sequence

import numpy as np
import pyarrow as pa

from orchestrator.exchange.manifest import VERSION, Manifest
from orchestrator.measures import Measured
from orchestrator.store.arrays import Flows
from orchestrator.store.exports import Item

Shapes = Mapping[str, Sequence[int]]  # by measure
_FLOWS = ("qp", "qr", "pr")
_REALS = pa.list_(pa.float32())


def _typed(kind: pa.DataType, names: str) -> dict[str, pa.DataType]:
    return dict.fromkeys(names.split(), kind)


_ITEM = {
    **_typed(pa.string(), "run task model instance_id subject question_digest kind"),
    **_typed(pa.int32(), "position prompt_id"),
    **_typed(pa.string(), "prompt job_kind job_settings state gold answer"),
    "accepted": pa.list_(pa.string()),
    "correct": pa.bool_(),
    **_typed(pa.float64(), "i_qp i_qr i_pr score"),
}
_RESULT = {
    **_typed(pa.string(), "job_answer stop_reason environment"),
    **_typed(pa.float64(), "answer_logprob answer_log_odds doubt odds_qp odds_qr odds_pr"),
    **_typed(pa.float32(), "mean_logprob min_logprob seconds"),
    "letter_probs": _REALS,
    **_typed(pa.int32(), "q_start q_end p_start p_end r_start answer_step"),
    **_typed(pa.int32(), "generated_tokens recogniser"),
    "stored_at": pa.timestamp("us", "UTC"),
}
_ARRAYS = {f"{by}_odds_{flow}": _REALS for by in ("layer", "head") for flow in _FLOWS}
_ITEM_TEXT = {**_typed(pa.string(), "question error"), "choices": pa.list_(pa.string())}
_RESULT_TEXT = {
    **_typed(pa.string(), "rationale output top_tokens"),
    "token_ids": pa.list_(pa.int32()),
    "token_logprobs": _REALS,
}
# Each with the version of the format that added it.
_LATER = {
    "saliency_seconds": (2, pa.float32()),
    "sample": (3, pa.int32()),
    "grader": (3, pa.string()),
    "credit": (3, pa.float64()),
    "metadata": (3, pa.string()),
    "agreement_tokens": (3, pa.int32()),
    **{f"agreement_{name}": (3, pa.float64()) for name in ("likeliest", "logprob", "expected")},
    "agreement_server": (3, pa.string()),
    "agreement_quantised": (3, pa.bool_()),
}
# Splitting floats into planes of bytes lets their exponents compress.
ENCODINGS = {f"{name}.list.element": "BYTE_STREAM_SPLIT" for name in _ARRAYS}


def schema(
    has_text: bool, shapes: Shapes, version: int = VERSION, scores: Sequence[str] = ()
) -> pa.Schema:
    found = _ITEM | _RESULT | _ARRAYS | (_ITEM_TEXT | _RESULT_TEXT if has_text else {})
    found |= {name: kind for name, (since, kind) in _LATER.items() if version >= since}
    for name, shape in shapes.items():
        found[f"measure_{name}"] = _REALS if shape else pa.float32()
        found[f"seconds_{name}"] = pa.float32()
    return pa.schema(found | {f"score_{name}": pa.float64() for name in scores})


def to_table(items: Sequence[Item], columns: pa.Schema) -> pa.Table:
    rows: list[Item] = [item | _arrays(item["flows"]) for item in items]
    for row in rows:
        row |= {f"score_{name}": value for name, value in row["scores"].items()}
        for name, one in row["measures"].items():
            values = one.values.ravel() if one.values.ndim else one.values.item()
            row |= {f"measure_{name}": values, f"seconds_{name}": one.seconds}
    return pa.Table.from_pylist(rows, columns)


def to_items(batch: pa.RecordBatch, manifest: Manifest) -> list[Item]:
    """Raises ValueError for values that no model could have given."""
    layers = batch["layer_odds_qp"].value_lengths().to_pylist()
    heads = [batch[f"head_odds_{flow}"].to_numpy(zero_copy_only=False) for flow in _FLOWS]
    absent = dict.fromkeys(_ITEM_TEXT | _RESULT_TEXT | _LATER) | {"sample": 0, "grader": "exact"}
    items = [absent | row for row in batch.drop_columns(list(_ARRAYS)).to_pylist()]
    for item, count, *arrays in zip(items, layers, *heads, strict=True):
        flows = None if count is None else np.stack(arrays, axis=1).reshape(count, -1, 3)
        if (flows is None) != (item["odds_qp"] is None) or not (
            flows is None or (flows.size and np.isfinite(flows).all() and flows.min() >= 0)
        ):
            raise ValueError(f"item {item['position']} has impossible flows")
        item["flows"] = flows
        item["scores"] = {name: item[f"score_{name}"] for name in manifest.scores}
        item["measures"] = {
            name: Measured(
                (manifest.measures or {})[name],
                np.array(values, np.float32).reshape(shape),
                item[f"seconds_{name}"],
            )
            for name, shape in manifest.shapes.items()
            if (values := item[f"measure_{name}"]) is not None
        }
    return items


def result_of(item: Item, has_text: bool) -> list[object]:
    """What tells one result of a job from another, as the ledger and an export both hold it."""
    exact = [name for name, kind in _RESULT.items() if kind not in (pa.float32(), _REALS)]
    names = [name for name in exact if name != "stored_at"]
    return [item[name] for name in names + ["output", "token_ids"] * has_text]


def _arrays(flows: Flows | None) -> dict[str, Flows]:
    if flows is None:
        return {}
    tables = {"layer": flows.mean(axis=1, dtype=np.float64), "head": flows.reshape(-1, 3)}
    return {
        f"{by}_odds_{flow}": np.ascontiguousarray(values, dtype=np.float32)
        for by, table in tables.items()
        for flow, values in zip(_FLOWS, table.T, strict=True)
    }
