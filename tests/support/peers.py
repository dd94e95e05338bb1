"""The two ends of a relay: a client that speaks raw JSON-RPC, and a handle on the simulator."""

import itertools
import json
import subprocess
import sys
import threading
import time
from pathlib import Path

PATIENCE = 40
NODE = Path(__file__).parent.parent / "node"
NODE_BIN = NODE / "node_modules" / ".bin"
TOOLS = Path(__file__).parent.parent.parent / ".tools"
PYTHON_BIN = Path(sys.executable).parent
MODERN_META = {
    "io.modelcontextprotocol/protocolVersion": "2026-07-28",
    "io.modelcontextprotocol/clientCapabilities": {},
}


def eventually(look, patience=PATIENCE):
    start = time.monotonic()
    while not (found := look()):
        waited = time.monotonic() - start
        assert waited < patience, f"never happened: {look}"
        time.sleep(min(0.02 + waited / 5, 0.2))  # Looking takes the CPU from what is waited for.
    return found


def tool(name, hint=None, **more):
    annotations = {} if hint is None else {"annotations": {"readOnlyHint": hint}}
    return {
        "name": name,
        "inputSchema": {"type": "object", "additionalProperties": True},
        **annotations,
        **more,
    }


REFUND = tool(
    "refund",
    inputSchema={
        "type": "object",
        "properties": {"amount": {"type": "integer", "minimum": 1}, "note": {"type": "string"}},
        "required": ["amount"],
    },
)
USUAL_TOOLS = [tool("read", True), tool("write"), REFUND]


def text_of(result):
    return "\n".join(block["text"] for block in result["content"])


def held(result):
    """What Sayso says of the request in an answer, which is nothing in a server's own."""
    return result.get("_meta", {}).get("sayso/request", {})


def request_of(result):
    """The id and status in the answer to a call that did not run."""
    assert result["isError"] is True
    assert "structuredContent" not in result
    return result["_meta"]["sayso/request"]


class Simulator:
    def __init__(self, folder, tools=USUAL_TOOLS, **script):
        folder.mkdir()
        self.folder = folder
        self.command = [sys.executable, "-S", str(Path(__file__).with_name("simulator.py")), str(folder)]
        self.set(tools, **script)

    def set(self, tools, **script):
        (self.folder / "draft").write_text(json.dumps({"tools": tools, **script}))
        (self.folder / "draft").replace(self.folder / "script.json")

    def lines(self):
        journal = self.folder / "journal"
        return journal.read_bytes().split(b"\n")[:-1] if journal.exists() else []

    def received(self, method):
        return [message for message in map(json.loads, self.lines()) if message.get("method") == method]

    def calls(self, name=None):
        """The arguments of each call that arrived, of one tool or of all."""
        params = [message["params"] for message in self.received("tools/call")]
        return [each.get("arguments") for each in params if name in (None, each["name"])]

    def release(self, tag=None):
        (self.folder / f"release-{tag}").touch()

    def pids(self):
        return [int(pid) for pid in (self.folder / "pids").read_text().split()]


class RawClient:
    def __init__(self, command, environment, errors, cwd, modern=False):
        self._errors = errors
        with errors.open("ab") as stderr:
            self.process = subprocess.Popen(
                command,
                stdin=subprocess.PIPE,
                stdout=subprocess.PIPE,
                stderr=stderr,
                env=environment,
                cwd=cwd,
            )
        self._begin(modern)
        self._reader = threading.Thread(target=self._read, daemon=True)
        self._reader.start()

    def _begin(self, modern):
        self.modern = modern
        self.lines = []
        self.messages = []
        self._replies = {}
        self._ids = itertools.count(1)
        self._arrived = threading.Condition()

    def _read(self):
        for line in self.process.stdout:
            self._receive(line)

    def _receive(self, line):
        with self._arrived:
            self.lines.append(line)
            message = json.loads(line)
            self.messages.append(message)
            if "method" not in message:
                self._replies[message.get("id")] = message
            self._arrived.notify_all()

    def initialize(self, name="raw"):
        info = {"name": name, "version": "1"}
        self.request("initialize", protocolVersion="2025-11-25", capabilities={}, clientInfo=info)
        self.notify("notifications/initialized")

    def send_bytes(self, data):
        self.process.stdin.write(data)
        self.process.stdin.flush()

    def send(self, **message):
        self.send_bytes(json.dumps({"jsonrpc": "2.0", **message}).encode() + b"\n")

    def notify(self, method, **params):
        self.send(method=method, params=params)

    def start(self, method, **params):
        if self.modern:
            params["_meta"] = {**MODERN_META, **params.get("_meta", {})}
        call_id = next(self._ids)
        self.send(id=call_id, method=method, params=params)
        return call_id

    def reply(self, call_id):
        with self._arrived:
            assert self._arrived.wait_for(lambda: call_id in self._replies, PATIENCE), self.stderr()
            return self._replies.pop(call_id)

    def has_reply(self, call_id):
        return call_id in self._replies

    def result(self, call_id):
        reply = self.reply(call_id)
        assert "result" in reply, reply
        return reply["result"]

    def request(self, method, **params):
        return self.result(self.start(method, **params))

    def start_call(self, name, arguments=None, **params):
        return self.start("tools/call", name=name, arguments=arguments or {}, **params)

    def call(self, name, arguments=None, **params):
        return self.result(self.start_call(name, arguments, **params))

    def hold(self, name, arguments=None, **params):
        """Make a call that must come back pending, and return its request's id."""
        request = request_of(self.call(name, arguments, **params))
        assert request["status"] == "pending"
        return request["id"]

    def start_resume(self, request_id, **params):
        return self.start_call("sayso_resume", {"id": request_id}, **params)

    def resume(self, request_id, **params):
        """Resume, as a model would, until the approved call has ended."""
        while True:
            result = self.result(self.start_resume(request_id, **params))
            if result.get("_meta", {}).get("sayso/request", {}).get("status") not in ("approved", "running"):
                return result

    def cancel(self, call_id):
        self.notify("notifications/cancelled", requestId=call_id)

    def sync(self):
        """Returns once the relay and the server have seen all that was sent before."""
        self.request("ping")

    def notifications(self, method):
        return [message.get("params") for message in self.messages if message.get("method") == method]

    def stderr(self):
        return self._errors.read_text(errors="replace")

    def leave(self):
        self.process.stdin.close()

    def close(self):
        self.leave()
        return self.wait()

    def wait(self):
        code = self.process.wait(PATIENCE)
        self._reader.join(PATIENCE)
        return code

    def kill(self):
        self.process.kill()
        self.process.wait()


def status_of(result):
    return result.get("_meta", {}).get("sayso/request", {}).get("status", "ran")


def outcome(client, name, arguments=None):
    """ "ran", or why not. The relay must have been started with no wait."""
    return status_of(ended(client, client.call(name, arguments)))


def ended(client, result):
    """A short wait can end while an approved call is still on its way."""
    return client.resume(request_of(result)["id"]) if is_under_way(result) else result


def is_under_way(result):
    return status_of(result) in ("approved", "running")
