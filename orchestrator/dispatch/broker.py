"""Redis, through Celery. It only delivers: whatever it loses, the ledger sends again."""

import socket
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any

from celery import Celery
from kombu.exceptions import KombuError
from redis import RedisError

from orchestrator.errors import IapError, Unreachable
from orchestrator.urls import checked_broker_url, masked

TASK = "iapctl.batch"
_UNREADABLE = "IAP_BROKER_URL cannot be read. %-encode special characters in its password."
_TIMEOUT_SECONDS = 3
# A worker only listens, and without these would never learn that Redis's machine had restarted.
_KEEPALIVE = {"TCP_KEEPIDLE": 20, "TCP_KEEPINTVL": 5, "TCP_KEEPCNT": 4}
_LONGEST_QUEUE = 256  # messages; only a worker that reads none has so many
# Private to Kombu: the keys under which it notes that a queue exists.
KOMBU_BINDINGS = ("_kombu.binding.%s", "_kombu.binding_permanent.%s")


@dataclass(frozen=True)
class Message:
    """One batch. Those that are sent to a worker together travel in one Celery task."""

    token: str
    model_id: int
    job_ids: list[int]


def queue_of(worker_id: str) -> str:
    return f"iapctl.{worker_id}"


def celery_app(url: str) -> Celery:
    app = Celery("iapctl", set_as_current=False)
    app.conf.update(
        # Not broker_url, which CELERY_BROKER_URL in the environment would override.
        broker_read_url=url,
        broker_write_url=url,
        accept_content=["json"],
        task_serializer="json",
        task_ignore_result=True,
        # A frozen Redis would otherwise block a publisher for good, and a full one end a worker.
        task_publish_retry=False,
        broker_transport_options={
            "socket_timeout": _TIMEOUT_SECONDS,
            "socket_connect_timeout": _TIMEOUT_SECONDS,
            "socket_keepalive": True,
            "socket_keepalive_options": {
                getattr(socket, name): v for name, v in _KEEPALIVE.items() if hasattr(socket, name)
            },
            # A dead worker's unread messages return to its queue well before that is deleted.
            "visibility_timeout": 60,
        },
        broker_connection_max_retries=None,
        broker_connection_retry_on_startup=True,
        broker_channel_error_retry=True,
        worker_cancel_long_running_tasks_on_connection_loss=False,
        worker_pool_start_method="spawn",  # CUDA cannot follow a fork.
        worker_proc_alive_timeout=120,
        worker_enable_remote_control=False,
        worker_hijack_root_logger=False,
        worker_redirect_stdouts=False,
    )
    return app


def silence_celery() -> None:
    """Celery announces its shutdown in plain text, whatever `quiet` says, by a private function."""
    from celery.apps import worker

    worker.safe_say = lambda *_, **__: None


class Broker:
    """The publishing side."""

    def __init__(self, url: str) -> None:
        self._url = checked_broker_url(url)
        self._app = celery_app(url)
        self._own = threading.local()  # Each thread keeps a connection, as opening one is slow.

    def check(self) -> None:
        with self._connected() as connection:
            connection.default_channel.client.ping()

    def publish(self, messages: list[tuple[str, Message]]) -> None:
        """Send each message to the worker whose id is beside it."""
        with self._connected() as connection:
            for worker_id in dict(messages):
                # Celery sends straight to a named queue, with no binding that a flush could lose.
                self._app.send_task(
                    TASK,
                    args=[vars(message) for to, message in messages if to == worker_id],
                    argsrepr="",
                    connection=connection,
                    queue=queue_of(worker_id),
                    declare=[],
                    ignore_result=True,
                )
                connection.default_channel.client.ltrim(queue_of(worker_id), 0, _LONGEST_QUEUE - 1)

    def delete_queues(self, worker_ids: list[str]) -> None:
        with self._connected() as connection:
            for name in map(queue_of, worker_ids):
                bindings = (pattern % name for pattern in KOMBU_BINDINGS)
                connection.default_channel.client.delete(name, *bindings)

    @contextmanager
    def _connected(self) -> Iterator[Any]:
        try:
            if not hasattr(self._own, "connection"):
                options = {"max_retries": 0}
                self._own.connection = self._app.connection_for_write(transport_options=options)
            yield self._own.connection
        except (KombuError, RedisError, OSError) as error:
            vars(self._own).clear()
            raise Unreachable(
                f"Cannot use Redis at {masked(self._url)}: {str(error).rstrip('.')}. Check that it "
                "is running and that IAP_BROKER_URL is right; `iapctl doctor` tests both."
            ) from error
        except ValueError:
            # The parser's own message can quote the password.
            raise IapError(_UNREADABLE) from None
