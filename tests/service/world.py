"""A client, real relays, the real service and a server, in one thread and with a clock of their own."""

import itertools
import json
from contextlib import contextmanager

from sayso.config.home import Home
from sayso.core.call import Server
from sayso.core.errors import SaysoError, Unavailable
from sayso.core.protocol import Wait
from sayso.gateway.gate import LocalGate
from sayso.relay.machine import Relay
from sayso.service.context import Service
from sayso.service.controls import policy_changes
from sayso.service.log import export
from sayso.service.requests import presence, timers
from tests.service.conftest import AGENT
from tests.support.peers import MODERN_META, tool

SERVER = Server("sim", "fingerprint", "sim")


class World:
    def __init__(self, folder, on_effect=lambda arguments: None):
        self.now = 1.8e9
        self.tools = [tool("read", True), tool("write")]
        self.effects, self.replies, self.open_calls = [], {}, set()
        self.writes, self.fault = 0, None
        """`fault` is the number of the write that fails, and whether it is committed all the same."""
        self.is_server_answering = True
        self._on_effect, self._home = on_effect, Home(folder)
        self._numbers = itertools.count(1)
        self._start_service()
        self.restart_relay()

    def _start_service(self):
        self.service = Service(self._home, "http://127.0.0.1:1", lambda: self.now)
        write = self.service.database.write

        @contextmanager
        def faulty(*arguments):
            self.writes += 1
            number = self.writes
            with write(*arguments) as transaction:
                yield transaction
                if self.fault == (number, False):
                    raise Unavailable("It failed.")
            if self.fault == (number, True):
                raise Unavailable("It failed, and was committed.")

        self.service.database.write = faulty
        self.persistently(lambda: policy_changes.start(self.service))

    def restart_service(self):
        self.service.close()
        self._start_service()
        self.persistently(lambda: presence.doubt(self.service))
        self._gate._service = self.service

    def restart_relay(self):
        """As by `kill -9`: it says no goodbye."""
        if hasattr(self, "_gate"):
            self.persistently(lambda: presence.doubt(self.service))
            self.now += 3
            self.persistently(self._sweep)
        self.relay, self._cursor = Relay(f"sayso-{next(self._numbers)}", 50, lambda: self.now), -1
        self._gate = LocalGate(self.service, AGENT, SERVER, is_pooled=False)
        self.open_calls.clear()

    def _sweep(self):
        self.now += 0.4
        timers.sweep(self.service)

    @staticmethod
    def persistently(action):
        try:
            return action()
        except Unavailable:
            return action()

    def send(self, method, **params):
        self.open_calls.add(call_id := next(self._numbers))
        self._say(id=call_id, method=method, params={**params, "_meta": MODERN_META})
        return call_id

    def call(self, name, arguments):
        return self.send("tools/call", name=name, arguments=arguments)

    def cancel(self, call_id):
        self.open_calls.discard(call_id)
        self._say(method="notifications/cancelled", params={"requestId": call_id})

    def _say(self, **message):
        self.relay.from_client(json.dumps({"jsonrpc": "2.0", **message}).encode(), self.now)
        self.settle()

    def wait(self, seconds):
        self.now += seconds
        self.relay.tick(self.now)
        self.settle()
        self.persistently(self._sweep)
        self.settle()

    def settle(self):
        """Until nobody has anything more to say."""
        outbox = self.relay.outbox
        for _ in range(500):
            if outbox.server:
                self._serve(json.loads(outbox.server.popleft()))
            elif outbox.client:
                reply = json.loads(outbox.client.popleft())
                self.replies[reply.get("id")] = reply
                self.open_calls.discard(reply.get("id"))
            elif outbox.service:
                self._ask(outbox.service.popleft())
            else:
                news = self.persistently(
                    lambda: self._gate.send(Wait(cursor=self._cursor, running=self.relay.running, seconds=0))
                )
                self._cursor = news["cursor"]
                self.relay.from_service(news, self.now)
                if not (outbox.server or outbox.client or outbox.service):
                    return
        raise AssertionError("The relay and the service never come to rest.")

    def _ask(self, ask):
        try:
            answer = self.persistently(lambda: self._gate.send(ask.operation))
        except SaysoError as error:
            ask.failed(error)
        else:
            ask.done(answer)

    def _serve(self, message):
        if "id" not in message:
            return
        result = (
            {"tools": self.tools}
            if message["method"] == "tools/list"
            else {"content": [], "echo": message["params"]}
        )
        if message["params"].get("name") == "write":
            self._on_effect(message["params"]["arguments"])
            self.effects.append(message["params"]["arguments"])
            if not self.is_server_answering:
                return
        self.relay.from_server(
            json.dumps({"jsonrpc": "2.0", "id": message["id"], "result": result}).encode() + b"\n", self.now
        )

    def close(self):
        """Returns what the log's verifier found."""
        self.fault = None
        verified = export.verify(self.service)
        self.service.close()
        return verified
