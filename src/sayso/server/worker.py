"""One of the processes of `sayso serve --workers`. It is a node like any other, but for its port and its home."""

import gc
import os
import shutil
import signal
import socket
import sys
import threading
from contextlib import ExitStack, closing, suppress
from pathlib import Path
from typing import Any, NamedTuple

from sayso.config.home import Address, Home
from sayso.core import jsontext, limits
from sayso.core.errors import SaysoError
from sayso.gateway import sessions
from sayso.server import logs, node
from sayso.server.connections import Connection
from sayso.server.handover import Handover, WorkerConnection, adopt
from sayso.service import metrics
from sayso.service.context import Service

# The lines that a worker sends to its parent. Any other is the reason why it could not start.
ALIVE, STOP = b"alive", b"stop"


class Orders(NamedTuple):
    """The one line that a parent sends, as JSON. Secrets stay off the command line."""

    number: int
    parent: int
    home: str
    database_url: str
    url: str
    address: list[Any]
    owns_localhost: bool
    logs_json: bool
    listeners: list[int]
    own_queue: int
    queues: list[int]


class _Worker(node.Server):
    def __init__(self, service: Service, orders: Orders, parent: socket.socket) -> None:
        super().__init__(service, Address(*orders.address), None, False)
        state = self.app.state
        state.pid, state.workers, state.stop = orders.parent, len(orders.queues), lambda: self._tell(STOP)
        self._parent = parent
        self._handover = Handover(orders.number, adopt(orders.own_queue), list(map(adopt, orders.queues)))

    def new_connection(self, **arguments: Any) -> Connection:
        return WorkerConnection(self._connections, self._handover, **arguments)

    def _tell(self, line: bytes) -> None:
        with suppress(OSError):  # A parent that is frozen must not hold its workers up.
            self._parent.send(line + b"\n", socket.MSG_DONTWAIT)

    async def on_tick(self, counter: int) -> bool:
        self._tell(ALIVE)
        return await super().on_tick(counter)

    async def main_loop(self) -> None:
        shared = {"config": self.config, "server_state": self.server_state, "app_state": self.lifespan.state}
        self._handover.listen(lambda handed: self.new_connection(handed=handed, **shared))
        await super().main_loop()
        self._handover.stop_listening()


def _end_with(parent: socket.socket, metrics_folder: str) -> None:
    with suppress(OSError):
        parent.recv(1)
    shutil.rmtree(metrics_folder, ignore_errors=True)
    signal.alarm(limits.WORKER_END)
    os.kill(os.getpid(), signal.SIGTERM)


def _work(orders: Orders, parent: socket.socket) -> None:
    listeners = list(map(adopt, orders.listeners))
    sessions.worker.set(orders.number)
    with ExitStack() as running:
        service = running.enter_context(
            closing(Service(Home(Path(orders.home), orders.database_url), orders.url))
        )
        service.owns_localhost = orders.owns_localhost
        server = _Worker(service, orders, parent)
        del os.environ[metrics.SHARED_FOLDER]  # A server of the gateway may have metrics of its own.
        node.start_chores(service, running)
        gc.freeze()
        server.run(listeners)


def main() -> None:
    parent = adopt(int(sys.argv[1]))
    with parent.makefile("rb") as lines:
        orders = Orders(*jsontext.parse(lines.readline()))
    threading.Thread(target=_end_with, args=(parent, os.environ[metrics.SHARED_FOLDER]), daemon=True).start()
    if orders.logs_json:
        logs.write_json()
    try:
        _work(orders, parent)
    except SaysoError as error:
        with suppress(OSError):
            parent.sendall(" ".join(str(error).splitlines()).encode() + b"\n")
        sys.exit(1)
