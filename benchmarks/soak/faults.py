"""The faults. Each is a context manager: entering it does the harm, and leaving it repairs that."""

import random
import signal
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager, suppress
from dataclasses import dataclass
from functools import partial
from typing import Any

import psutil
import redis
from redis.backoff import NoBackoff
from redis.retry import Retry

from benchmarks.rig import Rig, await_that
from benchmarks.soak.clients import Clients, Missed
from benchmarks.soak.disk import Disk
from benchmarks.soak.fleet import SURVIVOR, WORKERS, Fleet, frozen
from orchestrator.dispatch.broker import Message

Harm = Callable[[], AbstractContextManager[object]]

ALL_KILLED, GENERATOR_FROZEN, DISK_FULL = "all workers killed", "generator frozen", "disk full"
# In the order in which they come. The first leaves the surviving worker a whole soak to live
# through, and the last stops all results only once the other kinds of run have ended.
SPELLS = (ALL_KILLED, DISK_FULL, "read-only", "Redis killed", GENERATOR_FROZEN)
SPELL_SECONDS = 70
_CLIENTS = 3  # at once
_POSTGRES, _REDIS = frozenset(["postgres"]), frozenset(["redis"])
_GENERATOR = frozenset(["generator"])


@dataclass(frozen=True)
class Fault:
    name: str
    victims: frozenset[str]  # Faults overlap only if they have none in common.
    seconds: float
    harm: Harm


class Faults:
    def __init__(self, rig: Rig, fleet: Fleet, clients: Clients, disk: Disk | None) -> None:
        self._rig, self._fleet, self._clients, self._disk = rig, fleet, clients, disk

    def draw(self, chance: random.Random) -> Fault:
        """A short fault."""
        kinds = self._kinds(random.Random(chance.random()))
        [name] = chance.choices(list(kinds), [weight for weight, *_ in kinds.values()])
        _, victims, longest, harm = kinds[name]
        return Fault(name, victims, chance.uniform(0.1, 1) * longest, harm)

    def spell(self, name: str) -> Harm:
        if name == ALL_KILLED:
            return self._fleet.all_killed
        return self._kinds(random.Random(0))[name][-1]

    def _kinds(self, chance: random.Random) -> dict[str, tuple[int, frozenset[str], float, Harm]]:
        """By name: how many there are in a thousand, the victims, the most seconds, and the harm.

        Those that start a Python process are the rarer ones, because they take the processor.
        """
        slot = chance.choice([one for one in range(WORKERS) if one != SURVIVOR])
        worker = frozenset([f"worker {slot}"])
        client = frozenset([f"client {chance.randrange(_CLIENTS)}"])
        both, generator = _POSTGRES | _REDIS, self._fleet.generator
        stop_client = partial(self._clients.frozen, chance=chance)
        kinds: dict[str, tuple[int, frozenset[str], float, Harm]] = {
            "worker killed": (35, worker, 0, partial(self._signalled, slot, signal.SIGKILL)),
            "worker stopped": (25, worker, 0, partial(self._signalled, slot, signal.SIGTERM)),
            "child killed": (35, worker, 0, partial(self._child_killed, slot)),
            "worker frozen": (80, worker, 10, lambda: frozen(self._fleet.workers[slot])),
            "slow link": (130, frozenset(["link"]), 4, partial(self._slow, chance.random())),
            "messages repeated": (175, _REDIS, 0, self._messages_repeated),
            "Redis flushed": (140, _REDIS, 0, self._redis_flushed),
            "Redis full": (40, _REDIS, 1.5, self._redis_full),
            "Redis frozen": (20, _REDIS, 4, self._redis_frozen),
            "Redis killed": (15, _REDIS, 1.5, partial(self._down, "redis", signal.SIGKILL)),
            "Postgres restarted": (10, both, 3, partial(self._down, "postgres", signal.SIGINT)),
            "Postgres crashed": (10, both, 1.5, partial(self._down, "postgres", signal.SIGKILL)),
            "connections cut": (25, _POSTGRES, 0, self._connections_cut),
            "read-only": (25, _POSTGRES, 2, self._read_only),
            "generator down": (30, _GENERATOR, 2, generator.down),
            GENERATOR_FROZEN: (65, _GENERATOR, 3, generator.frozen),
            "generator failing": (60, _GENERATOR, 2, generator.failing),
            "client frozen": (25, client, 8, partial(stop_client, with_locks=False)),
            # Postgres is left alone meanwhile, because most of its faults would free the locks.
            "client frozen with locks": (30, _POSTGRES, 6, partial(stop_client, with_locks=True)),
        }
        return kinds | ({DISK_FULL: (25, _POSTGRES, 2, self._disk.full)} if self._disk else {})

    @contextmanager
    def _signalled(self, slot: int, number: int) -> Iterator[None]:
        if (worker := self._fleet.workers[slot]).poll() is not None:
            raise Missed
        worker.send_signal(number)
        yield

    @contextmanager
    def _child_killed(self, slot: int) -> Iterator[None]:
        try:
            children = psutil.Process(self._fleet.workers[slot].pid).children()
            next(one for one in children if "spawn_main" in " ".join(one.cmdline())).kill()
        except (psutil.NoSuchProcess, StopIteration):
            raise Missed from None
        yield

    @contextmanager
    def _slow(self, share: float) -> Iterator[None]:
        self._fleet.link.round_trip = 0.05 + 0.45 * share
        yield
        self._fleet.link.round_trip = 0

    @contextmanager
    def _messages_repeated(self) -> Iterator[None]:
        batches = self._rig.rows(
            "SELECT worker_id::text, token::text, b.model_id, array_agg(j.id) "
            "FROM ledger.batches b JOIN ledger.jobs j ON batch = token GROUP BY token"
        )
        if not batches:
            raise Missed
        self._rig.lab.broker.publish([(to, Message(*message)) for to, *message in batches])
        yield

    @contextmanager
    def _redis_flushed(self) -> Iterator[None]:
        self._tell_redis("FLUSHALL")
        yield

    @contextmanager
    def _redis_full(self) -> Iterator[None]:
        self._tell_redis("CONFIG", "SET", "maxmemory", "1")
        yield
        self._tell_redis("CONFIG", "SET", "maxmemory", "0")

    @contextmanager
    def _redis_frozen(self) -> Iterator[None]:
        server = self._server("redis")
        server.suspend()
        try:
            yield
        finally:
            server.resume()

    @contextmanager
    def _down(self, name: str, number: int) -> Iterator[None]:
        server = self._server(name)
        server.send_signal(number)
        yield
        await_that(f"{name} has ended", lambda: not _is_alive(server))
        self._rig.stack.start_servers()

    @contextmanager
    def _connections_cut(self) -> Iterator[None]:
        self._rig.rows(
            "SELECT pg_terminate_backend(pid) FROM pg_stat_activity "
            "WHERE backend_type = 'client backend' AND application_name <> 'benchmark'"
        )
        yield

    @contextmanager
    def _read_only(self) -> Iterator[None]:
        self._configure("SET default_transaction_read_only = on")
        yield
        self._configure("RESET default_transaction_read_only")

    def _configure(self, change: str) -> None:
        self._rig.rows(f"ALTER SYSTEM {change}")
        self._rig.rows("SELECT pg_reload_conf()")

    def _tell_redis(self, *command: str) -> None:
        path, once = str(self._rig.redis_socket), Retry(NoBackoff(), 0)
        with redis.Redis(unix_socket_path=path, socket_timeout=30, retry=once) as client:
            client.execute_command(*command)

    def _server(self, name: str) -> Any:
        [pid] = [part.pid for part in self._rig.stack.parts() if part.name == name and part.pid]
        return psutil.Process(pid)


def _is_alive(process: Any) -> bool:
    with suppress(psutil.NoSuchProcess):
        return bool(process.is_running() and process.status() != psutil.STATUS_ZOMBIE)
    return False
