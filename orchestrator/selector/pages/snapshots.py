"""Keeping a figure's data for a while, so that its picture and its files all show one moment."""

import hashlib
import threading
from collections import OrderedDict
from collections.abc import Hashable
from dataclasses import dataclass, field

from orchestrator.reporting.figures import FigureKind, Record
from orchestrator.selector.turns import HEAVY

_MOST_BYTES = 2**27


@dataclass(frozen=True, eq=False)
class Snapshot:
    kind: FigureKind
    record: Record
    digest: str  # of the data, so the same data has the same name after a restart
    files: dict[str, bytes] = field(default_factory=dict)  # by format, as they are asked for

    @staticmethod
    def of(kind: FigureKind, record: Record) -> "Snapshot":
        data = record.csv()
        digest = hashlib.sha256(data + record.note.encode()).hexdigest()[:16]
        return Snapshot(kind, record, digest, {"csv": data})

    def file(self, ending: str) -> bytes:
        if ending not in self.files:
            with HEAVY:
                self.files[ending] = self.kind.file(self.record, ending)
        return self.files[ending]

    @property
    def size(self) -> int:
        columns = sum(column.nbytes for column in self.record.columns.values())
        return columns + sum(map(len, list(self.files.values())))


class Shelf:
    """Holds the most recently used snapshots, and always the newest one."""

    def __init__(self, most_bytes: int = _MOST_BYTES) -> None:
        self._most_bytes = most_bytes
        self._held: OrderedDict[Hashable, Snapshot] = OrderedDict()
        self._lock = threading.Lock()

    def add(self, figure: Hashable, snapshot: Snapshot) -> Snapshot:
        with self._lock:
            snapshot = self._held.setdefault((figure, snapshot.digest), snapshot)
            self._held.move_to_end((figure, snapshot.digest))
            size = sum(one.size for one in self._held.values())
            while size > self._most_bytes and len(self._held) > 1:
                size -= self._held.popitem(last=False)[1].size
        return snapshot

    def get(self, figure: Hashable, digest: str) -> Snapshot | None:
        with self._lock:
            if snapshot := self._held.get((figure, digest)):
                self._held.move_to_end((figure, digest))
        return snapshot
