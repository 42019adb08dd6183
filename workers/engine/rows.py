"""The jobs that are inside the engine, and the cache and tape that each one holds."""

from bisect import bisect, insort
from collections.abc import Hashable
from dataclasses import dataclass, field
from functools import cached_property

from workers.engine.cache import PagedCache, pages_for
from workers.engine.cpu import drafts
from workers.engine.cpu.linear import Tape
from workers.engine.generators.rationale import Rationale
from workers.engine.jobs import Job
from workers.engine.ranks import Rank, Waiting, by_rank

_HEADROOM = 3  # free pages for each row ahead of a job, below which it is not admitted


@dataclass(eq=False)
class Prefix:
    """The tokens before the prompt, which a question's jobs have in common."""

    tokens: tuple[int, ...]
    fed: int = 0  # how many of them are in the cache
    pages: list[int] = field(default_factory=list)
    rows: list["Row"] = field(default_factory=list)


@dataclass(eq=False)
class Row:
    key: Hashable
    job: Job
    rank: Rank
    prefix: Prefix
    fed: int  # how many of its tokens are in the cache, counting the prefix as such
    pages: list[int] = field(default_factory=list)
    slots: list[int] = field(default_factory=list)  # on the tape, for tokens after the prefix
    text: str = ""  # its tokens, as `drafts` searches them

    @cached_property
    def rationale(self) -> Rationale:
        """The job of a row that is writing its tokens."""
        assert isinstance(self.job, Rationale)
        return self.job

    @property
    def shared(self) -> int:
        return len(self.prefix.tokens)

    @property
    def suffix_length(self) -> int:
        """The tokens that saliency runs over."""
        return (self.job.read_to or self.shared) - self.shared


class Rows:
    """Admits jobs by their present length, as few come near their budget.

    If the cache fills up after all, the last rows by rank leave it. They keep their tokens, and are
    fed again once there is room. Both lists of rows are sorted by rank.
    """

    def __init__(self, cache: PagedCache, tape: Tape, overrun: int) -> None:
        self.decoding: list[Row] = []  # with given traces, until their question is in the cache
        self.answered: list[Row] = []  # waiting to be measured
        self._cache, self._tape = cache, tape
        self._overrun = overrun  # tokens that a burst may write past a rationale's end
        self._prefixes: dict[tuple[int, ...], Prefix] = {}

    def pages_alone(self, job: Job) -> int:
        return pages_for(_shared(job)) + self._own_pages(job, ahead=job.longest)

    def ahead_of(self, rank: Rank) -> int:
        """How many decoding rows come before this rank."""
        return bisect(self.decoding, rank, key=by_rank)

    def admit(self, waiting: Waiting) -> bool:
        job = waiting.job
        tokens = tuple(job.tokens[: _shared(job)])
        needed = self._own_pages(job) + _HEADROOM * self.ahead_of(waiting.rank)
        if (
            needed + pages_for(len(tokens)) * (tokens not in self._prefixes)
            > self._cache.free_pages
        ):
            return False
        prefix = self._prefixes.setdefault(tokens, Prefix(tokens))
        row = Row(waiting.key, job, waiting.rank, prefix, fed=len(tokens))
        self._cache.grow(prefix.pages, pages_for(len(tokens)))
        self._cache.grow(row.pages, self._own_pages(job))
        prefix.rows.append(row)
        insort(self.decoding, row, key=by_rank)
        return True

    def make_room(self) -> list[Waiting]:
        """Give each row the pages for its next step. Returns those that had to leave."""
        left = []
        for row in self.decoding:  # It shrinks only from its end.
            pages = self._own_pages(row.job)
            while pages - len(row.pages) > self._cache.free_pages:
                left.append(self.evict_last())
                if left[-1].job is row.job:
                    return left
            self._cache.grow(row.pages, pages)
        return left

    @property
    def last(self) -> Row | None:
        return max(self.decoding[-1:] + self.answered[-1:], key=by_rank, default=None)

    def evict_last(self) -> Waiting:
        row = self.last
        assert row
        self.remove(row)
        return Waiting(row.key, row.job, row.rank)

    def _own_pages(self, job: Job, ahead: int = drafts.MOST_TOKENS) -> int:
        """Beyond its question's, to write `ahead` more tokens: by default, those of one step."""
        reach = min(len(job.tokens) + ahead, job.longest)
        return 0 if job.done else pages_for(reach + self._overrun - _shared(job))

    def await_saliency(self, row: Row) -> None:
        self._stop_decoding(row)
        # The last token was never fed, and a slot in its place is a rejected guess's.
        self._tape.truncate(row.slots, min(row.suffix_length, len(row.job.tokens) - 1 - row.shared))
        insort(self.answered, row, key=by_rank)

    def remove(self, row: Row) -> None:
        if row in self.answered:
            self.answered.remove(row)
        else:
            self._stop_decoding(row)
        self._tape.truncate(row.slots)
        prefix = row.prefix
        prefix.rows.remove(row)
        if not prefix.rows:
            self._cache.release(prefix.pages)
            del self._prefixes[prefix.tokens]

    def _stop_decoding(self, row: Row) -> None:
        self.decoding.remove(row)
        self._cache.release(row.pages)


def _shared(job: Job) -> int:
    # Even with no prompt, a row keeps one token of its own, which predicts its first.
    return min(job.spans.p_start, job.spans.r_start - 1)
