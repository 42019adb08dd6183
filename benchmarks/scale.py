"""Times submitting, the queue and the store, and `status`, on servers that it starts and erases.

    python -m benchmarks.scale [--scale 0.1]

MMLU is read from IAP_DATA_DIR, or downloaded. Commands are timed whole, start-up included.
"""

import argparse
import os
import statistics
import subprocess
import sys
import time
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import psutil
import redis

from benchmarks import standin
from benchmarks.generated import MMLU_QUESTIONS, scratch_lab
from orchestrator.lab import Lab
from orchestrator.store.database import run

CARRIED, STORED = 30_000, 2_000_000  # jobs
RUN_SIZE = 10_000  # of the runs that make up the stored jobs
REAL_SIZED = standin.Behaviour(layers=32, heads=32, tokens=250, capacity=128)
_IAPCTL = [sys.executable, "-m", "cli"]
_TABLES = ("jobs", "items", "outputs", "texts", "flows")


class Bench:
    def __init__(self, lab: Lab) -> None:
        self.lab = lab
        self._environment = os.environ | {
            "IAP_DATABASE_URL": lab.database_url,
            "IAP_BROKER_URL": lab.broker_url,
            "IAP_MODEL": str(standin.save(lab.settings.home / "model", REAL_SIZED)),
        }
        self._redis = redis.Redis(unix_socket_path=lab.broker_url.partition("://")[2])

    def seconds(self, *arguments: object) -> float:
        start = time.perf_counter()
        command = [*_IAPCTL, *map(str, arguments)]
        ran = subprocess.run(command, env=self._environment, capture_output=True, text=True)
        if ran.returncode:
            sys.exit(ran.stderr)
        return time.perf_counter() - start

    def value(self, query: str, **parameters: Any) -> Any:
        with self.lab.database.transaction() as connection:
            return run(connection, query, **parameters).scalar()

    def results(self) -> int:
        return int(self.value("SELECT count(*) FROM ledger.outputs"))

    def redis_bytes(self) -> int:
        return int(self._redis.info("memory")["used_memory"])

    def postgres_cpu_seconds(self) -> float:
        assert self.lab.private
        server = psutil.Process(self.lab.private.parts()[0].pid)
        return float(sum(sum(one.cpu_times()[:4]) for one in (server, *server.children())))

    @contextmanager
    def worker(self) -> Iterator[None]:
        command = [*_IAPCTL, "worker", "--loader", standin.LOADER]
        with (self.lab.settings.home / "worker.log").open("ab") as log:
            process = subprocess.Popen(command, env=self._environment, stdout=log, stderr=log)
        try:
            yield
        finally:
            process.terminate()
            process.wait()

    def work_until(self, results: int) -> int:
        """Returns Redis's peak memory meanwhile."""
        peak, seen, changed = self.redis_bytes(), 0, time.monotonic()
        while (now := self.results()) < results:
            if now > seen:
                seen, changed = now, time.monotonic()
            elif time.monotonic() - changed > 60:
                sys.exit(
                    f"The worker stalled:\n{(self.lab.settings.home / 'worker.log').read_text()}"
                )
            time.sleep(0.25)
            peak = max(peak, self.redis_bytes())
        return peak


def submit(bench: Bench, questions: int) -> None:
    command = ("submit", "--task", "mmlu", "--limit", questions, "--detach")
    bench.seconds(*command, "--dry-run")  # Downloads the data, if need be.
    seconds = bench.seconds(*command, "--name", "mmlu")
    items = bench.value("SELECT items FROM ledger.runs WHERE name = 'mmlu'")
    print(f"submit, {items:,} jobs: {seconds:.1f} s")


def carry(bench: Bench, jobs: int) -> None:
    """A pilot and then the large run, through one worker and then through two."""
    bench.seconds("pause", "mmlu")
    bench.seconds("submit", "--task", "demo", "--detach")
    pilot = bench.value("SELECT items FROM ledger.runs WHERE name = 'demo-1'")
    with bench.worker():
        print(f"Redis, {pilot:,} jobs waiting: {bench.work_until(pilot) / 1e6:.2f} MB at most")
        backlog = bench.value("SELECT count(*) FROM ledger.backlog")
        bench.seconds("resume", "mmlu")
        bench.work_until(pilot + 1)
        peak = _time_carrying(bench, jobs, "one worker")
        with bench.worker():
            busy = "SELECT count(DISTINCT worker_id) FROM ledger.batches WHERE claimed"
            while bench.value(busy) < 2 and bench.value("SELECT 1 FROM ledger.backlog LIMIT 1"):
                time.sleep(0.05)
            _time_carrying(bench, jobs, "two workers")
    print(f"Redis, {backlog:,} jobs waiting: {peak / 1e6:.2f} MB at most")


def _time_carrying(bench: Bench, jobs: int, by: str) -> int:
    """Returns Redis's peak memory."""
    first, start, cpu = bench.results(), time.perf_counter(), bench.postgres_cpu_seconds()
    peak = bench.work_until(first + jobs)
    carried, seconds = bench.results() - first, time.perf_counter() - start
    cpu, rate = bench.postgres_cpu_seconds() - cpu, carried / seconds
    print(f"queue and store, {carried:,} jobs, {by}: {rate:,.0f} jobs/s")
    print(f"  Postgres's processor time: {1000 * cpu / carried:.2f} ms a job")
    print(f"  GPUs fed, at 5 and at 20 jobs/s each: {rate / 5:.0f} and {rate / 20:.0f}")
    return peak


def weigh(bench: Bench) -> None:
    """Tables and indexes as they lie on disk, dead rows included."""
    sizes = {}
    for table in _TABLES:
        query = f"SELECT pg_total_relation_size('ledger.{table}') / count(*) FROM ledger.{table}"
        sizes[table] = bench.value(query)
    parts = ", ".join(f"{table} {size:,}" for table, size in sizes.items())
    print(f"bytes stored per job: {sum(sizes.values()):,} ({parts})")


def age(bench: Bench, jobs: int) -> None:
    """Add finished runs, and one failed job in a thousand. `status` reads no texts or flows."""
    for number in range(jobs // RUN_SIZE):
        bench.value(
            """
            SET LOCAL session_replication_role = replica;  -- skips the checks of foreign keys
            WITH old AS (
                INSERT INTO ledger.runs (name, owner, task_id, model_id, prompt_ids, settings, seed,
                                         instances, items)
                SELECT :name, owner, task_id, model_id, '{1}', settings, 0, :size, :size
                FROM ledger.runs WHERE name = 'mmlu' RETURNING id
            ), added AS (
                INSERT INTO ledger.jobs (key, kind, question_id, prompt_id, settings, state, error)
                SELECT int8send(CAST(:first AS bigint) + n) || sha224(''), 'saliency', 1, 1, '{}',
                       CAST(CASE WHEN n % 1000 = 0 THEN 'failed' ELSE 'done' END
                            AS ledger.job_state),
                       CASE WHEN n % 1000 = 0 THEN 'It needs ' || n || ' tokens.' END
                FROM generate_series(1, :size) AS n RETURNING id, state
            ), listed AS (
                INSERT INTO ledger.items (run_id, position, instance_id, job_id)
                SELECT old.id, row_number() OVER (), 1, added.id FROM old, added
            )
            INSERT INTO ledger.outputs (job_id, stop_reason, q_start, q_end, p_start, p_end,
                                        r_start, generated_tokens, seconds, recogniser, environment)
            SELECT id, 'end', 0, 1, 1, 2, 2, 1, 1, 1, 'stand-in' FROM added WHERE state = 'done';
            SELECT 1
            """,
            name=f"old-{number}",
            size=RUN_SIZE,
            first=number * RUN_SIZE,
        )


def status(bench: Bench) -> None:
    times = [bench.seconds("status") for _ in range(5)]
    backlog = bench.value("SELECT count(*) FROM ledger.backlog")
    print(
        f"status, {bench.results():,} jobs stored and {backlog:,} waiting: "
        f"{statistics.median(times):.2f} s (median of 5; at most {max(times):.2f} s)"
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--scale", type=float, default=1.0, help="A share of the full sizes.")
    scale = parser.parse_args().scale
    with scratch_lab() as lab:
        bench = Bench(lab)
        submit(bench, round(MMLU_QUESTIONS * scale))
        carry(bench, round(CARRIED * scale))
        weigh(bench)
        age(bench, round(STORED * scale))
        status(bench)


if __name__ == "__main__":
    main()
