"""A lab for tests: real Postgres, Redis and Celery workers, driven as a user drives them."""

import itertools
import json
import os
import shutil
import signal
import subprocess
import sys
import tempfile
import time
import uuid
from contextlib import closing, suppress
from dataclasses import dataclass
from pathlib import Path

from psycopg2 import connect  # By name, as some tests replace `psycopg2.connect`.
from sqlalchemy import make_url

from benchmarks import standin
from cli.main import main
from orchestrator.dispatch.broker import Message
from orchestrator.lab import Lab
from orchestrator.local import PrivateStack
from orchestrator.settings import Settings
from orchestrator.store import demand, leases, schema, workers
from orchestrator.store.database import Database, run
from orchestrator.store.deliveries import deliver
from workers.translation import to_later, to_output, to_request

ROOT = Path(__file__).parents[1]
IAPCTL = [sys.executable, "-m", "cli"]


def eventually(condition, seconds=60):
    """Poll until `condition` gives something true. The limit only keeps a failure from hanging."""
    deadline = time.monotonic() + seconds
    while not (found := condition()):
        assert time.monotonic() < deadline, "it never happened"
        time.sleep(0.05)
    return found


def short_folder():
    """Unlike `tmp_path`, short enough for a socket and open to the Postgres account."""
    folder = Path(tempfile.mkdtemp(prefix="iap-", dir="/tmp")).resolve()
    folder.chmod(0o755)
    return folder


class Servers:
    def __init__(self):
        self._folder = short_folder()
        self.stack = PrivateStack(Settings(home=self._folder / "home"), lambda line: None)
        self.stack.start_servers()
        self._numbers = itertools.count()
        # No test cuts the power, and flushing a database for each would take minutes.
        self._administer("ALTER SYSTEM SET fsync = off")
        self._administer("SELECT pg_reload_conf()")
        with closing(Database(self.new_database("migrated", template="template0"))) as database:
            schema.upgrade(database)

    def new_database(self, name=None, template="migrated"):
        name = name or f"test{next(self._numbers)}"
        self._administer(f"CREATE DATABASE {name} TEMPLATE {template}")
        return self.stack.database_url.replace("/iapctl?", f"/{name}?")

    def drop_database(self, url):
        self._administer(f"DROP DATABASE {make_url(url).database} WITH (FORCE)")

    def _administer(self, statement):
        with closing(connect(self.stack.database_url)) as connection:
            connection.autocommit = True
            connection.cursor().execute(statement)

    def close(self):
        self.stack.erase()
        shutil.rmtree(self._folder)


@dataclass
class Ran:
    code: int
    out: str
    err: str

    @property
    def json(self):
        return json.loads(self.out)


class Site:
    def __init__(self, servers, folder, monkeypatch, capfd):
        self.servers, self.folder = servers, folder
        self._monkeypatch, self._capfd = monkeypatch, capfd
        self._processes = []
        self.database_url = servers.new_database()
        self.model = standin.save(folder / "model")
        for name, value in {
            "IAP_DATABASE_URL": self.database_url,
            "IAP_BROKER_URL": servers.stack.broker_url,
            "IAP_MODEL": self.model,
            "IAP_OWNER": "first",
            "PYTHONPATH": ROOT,
        }.items():
            monkeypatch.setenv(name, str(value))
        self.lab = Lab(Settings(), lambda line: None)
        self.database = self.lab.database

    def iapctl(self, *arguments, code=0):
        """Run a command in this process. `code` is the exit status that it must have."""
        self._capfd.readouterr()
        self._monkeypatch.setattr(sys, "argv", ["iapctl", *map(str, arguments)])
        status = 0
        try:
            main()
        except SystemExit as end:
            status = end.code or 0
        ran = Ran(status, *self._capfd.readouterr())
        assert code is None or status == code, ran
        return ran

    def submit(self, *arguments):
        """Queue a run of the demo task, and return its counts."""
        command = ("submit", "--task", "demo", "--detach", "--format", "json", *arguments)
        return self.iapctl(*command).json

    def sql(self, query, **parameters):
        with self.database.transaction() as connection:
            result = run(connection, query, **parameters)
            return result.all() if result.returns_rows else None

    def value(self, query, **parameters):
        return self.sql(query, **parameters)[0][0]

    def spawn(self, *arguments, **options):
        """Start a command in a session of its own. Its output is in the file `process.log`."""
        log = self.folder / f"process-{len(self._processes)}.log"
        with log.open("wb") as output:
            process = subprocess.Popen(
                [*IAPCTL, *map(str, arguments)],
                stdout=output,
                stderr=output,
                start_new_session=True,
                # A test run that a shell started in the background would pass on ignoring Ctrl-C.
                preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),
                **options,
            )
        process.log = log
        self._processes.append(process)
        return process

    def start_worker(self, model=None, real=False):
        """A Celery worker: on the stand-in, unless the model is `real`."""
        loader = [] if real else ["--loader", standin.LOADER]
        process = self.spawn("worker", "--model", model or self.model, *loader)

        def registered():
            assert process.poll() is None, process.log.read_text()
            return self.sql("SELECT FROM ledger.workers WHERE pid = :pid", pid=process.pid)

        eventually(registered)
        return process

    def work_off(self, invent=None):
        """Finish every queued job through the ledger, in this process, for tests that need only
        results. `invent` gives a request's result."""
        invent = invent or (lambda request: standin.invent(request, standin.Behaviour()))
        worker = HandWorker(self, capacity=1000)
        while messages := worker.collect():
            for message in messages:
                worker.store(message, worker.claim(message), invent)
        worker.leave()

    def close(self):
        for process in self._processes:
            with suppress(ProcessLookupError):
                os.killpg(process.pid, signal.SIGKILL)
            process.wait()
        self.database.close()


class HandWorker:
    """A worker whose every move in the ledger a test makes itself."""

    def __init__(self, site, capacity=4, serves=None, model_id=None):
        self.id, self._database, self._capacity = str(uuid.uuid4()), site.database, capacity
        self._identity = workers.Identity(self.id, "hand", 0, serves)
        self.beat()
        self.load(model_id)

    def beat(self):
        workers.heartbeat(self._database, self._identity, 3600)

    def load(self, model_id, **condition):
        condition = workers.Condition("hand", model_id, self._capacity, **condition)
        workers.report(self._database, self.id, condition)

    def collect(self):
        """Repair the queue, and return the messages that fill this worker up."""
        demand.sweep(self._database)
        return [Message(*batch) for batch in demand.hand_out(self._database, self.id)]

    def claim(self, message, seconds=60):
        self.load(message.model_id)
        claimed = leases.claim(self._database, self.id, {message.token: message.job_ids}, seconds)
        return list(claimed.values())

    def store(self, message, jobs, invent=None, settle=True):
        """Returns how many of the results passed the fence."""
        invent = invent or (lambda request: standin.invent(request, standin.Behaviour()))

        def ending(job):
            if job.kind != "measurement":
                return to_output(invent(to_request(job, "")), "hand")
            found = standin.invent_measures(job.trace, job.measures, standin.Behaviour())
            return to_later(job, found)

        return self._deliver(message, {job.id: ending(job) for job in jobs}, settle)

    def fail(self, message, jobs, error, settle=True):
        return self._deliver(message, {job.id: error for job in jobs}, settle)

    def leave(self):
        workers.remove(self._database, self.id)
        demand.settle(self._database)

    def _deliver(self, message, endings, settle):
        held = {leases.Held(message.token, job_id): one for job_id, one in endings.items()}
        stored = deliver(self._database, held)
        if settle:
            demand.settle(self._database)
            demand.sweep(self._database)
        return len(stored)
