"""Flows and tokens in Postgres's binary COPY format, which is ten times faster than text."""

import io
import struct
from collections.abc import Callable, Iterable, Sequence
from typing import Any, Literal, NamedTuple

import numpy as np
from numpy.typing import NDArray
from sqlalchemy import Connection

from orchestrator.store.database import driver_cursor

Flows = NDArray[np.float32]

_HEADER = b"PGCOPY\n\xff\r\n\0" + bytes(8)
_TRAILER = b"\xff\xff"
_REAL, _INTEGER = 700, 23  # the types' oids
_NULL = struct.pack(">i", -1)
_JSONB_VERSION = b"\1"
_ELEMENT = np.dtype([("size", ">i4"), ("value", ">f4")])
_ARRAY_HEADER = struct.Struct(">6i")  # bytes, dimensions, nulls, type, length, first index
_HEADER_WORDS = _ARRAY_HEADER.size // 4


class Text(NamedTuple):
    """A row of the table `texts`."""

    job_id: int
    token_ids: Sequence[int]
    token_logprobs: Sequence[float | None]
    output: str
    rationale_length: int
    top_tokens: str | None  # as JSON


def write_flows(connection: Connection, jobs: Iterable[tuple[int, Flows]]) -> None:
    """Store each job's log-odds flows [L, H, 3], and their means by layer."""
    data = []
    for job_id, flows in jobs:
        by_flow = np.ascontiguousarray(flows.transpose(2, 0, 1))  # [3, L, H]
        by_layer = np.add.reduce(by_flow, axis=2, dtype=np.float64) / flows.shape[1]
        data.append(struct.pack(">hiqii", 8, 8, job_id, 4, flows.shape[1]))
        data += _arrays(by_layer), _arrays(by_flow.reshape(3, -1))
    columns = "job_id, heads, layer_qp, layer_qr, layer_pr, head_qp, head_qr, head_pr"
    _copy(connection, f"flows ({columns})", data)


def write_texts(connection: Connection, texts: Iterable[Text]) -> None:
    data = []
    for one in texts:
        data += [
            struct.pack(">hiq", len(one), 8, one.job_id),
            _arrays(np.fromiter(one.token_ids, np.int32)[None]),
            _logprobs(one.token_logprobs),
            _field(one.output.encode()),
            struct.pack(">ii", 4, one.rationale_length),
            _field(_JSONB_VERSION + one.top_tokens.encode()) if one.top_tokens else _NULL,
        ]
    _copy(connection, f"texts ({', '.join(Text._fields)})", data)


def _copy(connection: Connection, target: str, rows: list[bytes]) -> None:
    sent = io.BytesIO(b"".join([_HEADER, *rows, _TRAILER]))
    with driver_cursor(connection) as cursor:
        cursor.copy_expert(f"COPY ledger.{target} FROM STDIN (FORMAT binary)", sent, size=2**20)


def read_flows(
    connection: Connection,
    job_ids: Iterable[int],
    by: Literal["layer", "head"],
    take: Callable[[int, Flows], None],
) -> None:
    """Call `take` for each of these jobs that has flows, with [L, 3] or [L, H, 3]."""
    wanted = ",".join(str(int(job_id)) for job_id in job_ids)
    with driver_cursor(connection) as cursor:
        cursor.copy_expert(
            f"COPY (SELECT job_id, heads, {by}_qp, {by}_qr, {by}_pr FROM ledger.flows "
            f"WHERE job_id = ANY ('{{{wanted}}}'::bigint[])) TO STDOUT (FORMAT binary)",
            _Rows(by == "head", take),
        )


def from_binary(sent: bytes) -> NDArray[np.float32]:
    """A `real[]` as `array_send` gives it, which is without its length in bytes."""
    return np.frombuffer(sent[_ARRAY_HEADER.size - 4 :], _ELEMENT)["value"].astype(np.float32)


def _arrays(rows: NDArray[Any]) -> bytes:
    """One `integer[]` or `real[]` for each row."""
    return _words(rows).tobytes()


def _words(rows: NDArray[Any]) -> NDArray[np.int32]:
    """Each row becomes an array's header, and then the size and the value of each element."""
    count, length = rows.shape
    oid, element = (_INTEGER, ">i4") if rows.dtype.kind == "i" else (_REAL, ">f4")
    words = np.empty((count, _HEADER_WORDS + 2 * length), ">i4")
    words[:, :_HEADER_WORDS] = 4 * (words.shape[1] - 1), 1, 0, oid, length, 1
    words[:, _HEADER_WORDS::2] = 4
    words.view(element)[:, _HEADER_WORDS + 1 :: 2] = rows
    return words


def _logprobs(values: Sequence[float | None]) -> bytes:
    reals = np.array(values, np.float32)  # None becomes NaN.
    (missing,) = (~np.isfinite(reals)).nonzero()
    if any(values[place] is not None for place in missing.tolist()):
        raise ValueError("A token's log-probability is not a finite number.")
    words = _words(reals[None]).ravel()
    if len(missing):  # A NULL has the size -1, and no value.
        words[0] -= 4 * len(missing)
        words[_HEADER_WORDS + 2 * missing] = -1
        words = np.delete(words, _HEADER_WORDS + 2 * missing + 1)
    return words.tobytes()


def _field(value: bytes) -> bytes:
    return struct.pack(">i", len(value)) + value


class _Rows:
    """A file for COPY to write to. Postgres sends one row at a time."""

    _START = struct.Struct(">6xq4xi")  # the job's id and its number of heads

    def __init__(self, by_head: bool, take: Callable[[int, Flows], None]) -> None:
        self._by_head, self._take = by_head, take

    def write(self, data: bytes) -> None:
        row = data.removeprefix(_HEADER)
        if row == _TRAILER:
            return
        job_id, heads = self._START.unpack_from(row)
        arrays = np.frombuffer(row, _ELEMENT, offset=self._START.size).reshape(3, -1)
        flows = arrays["value"][:, _ARRAY_HEADER.size // _ELEMENT.itemsize :].T.astype(np.float32)
        self._take(job_id, flows.reshape(-1, heads, 3) if self._by_head else flows)
