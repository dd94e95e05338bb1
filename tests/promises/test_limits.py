"""Input far past a limit is refused within a cap on memory and processor time, and memory does not grow with use.

FLAT_READS=1000000 gives the full run; pass `-k flat -s --timeout 0` with it.
"""

import http.client
import json
import multiprocessing
import os
import select
import subprocess
import sys
import threading
from contextlib import closing, contextmanager, suppress
from pathlib import Path
from urllib.parse import urlsplit

import psutil
import pytest
from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PrivateKey

from sayso.audit.notes import Checkpoint, Signer
from sayso.audit.verifier import Verifier
from sayso.cli.audit import verify
from sayso.config import policy_file, yamlfile
from sayso.core import limits
from sayso.core.errors import InvalidInput, Unverified
from sayso.core.limits import MIB
from sayso.mcp.remote.events import EventReader, Stream
from sayso.mcp.remote.failures import Oversized
from sayso.policy import schema, shell, sql
from sayso.policy.conditions import Expression
from sayso.policy.local_calls import LocalCall
from sayso.web.inbox import markup
from tests.support import composio
from tests.support.peers import MODERN_META, PATIENCE, eventually, request_of, text_of, tool
from tests.support.places import IN_PROJECT

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="It caps other processes with prlimit.")

READS = os.environ.get("FLAT_READS")
FLOOD = [sys.executable, "-S", str(Path(__file__).parent.parent / "support" / "flood_server.py")]


@contextmanager
def capped(pid, mib, seconds=15):
    """Past so much more memory an allocation fails, and past so much more processor time the process ends."""
    process = psutil.Process(pid)
    caps = {
        psutil.RLIMIT_DATA: process.memory_info().data + mib * MIB,
        psutil.RLIMIT_CPU: int(sum(process.cpu_times()[:2])) + 1 + seconds,
    }
    before = {kind: process.rlimit(kind) for kind in caps}
    for kind, cap in caps.items():
        process.rlimit(kind, (cap, before[kind][1]))
    try:
        yield
    finally:
        with suppress(psutil.NoSuchProcess):
            for kind in caps:
                process.rlimit(kind, before[kind])


def resident(pid):
    return psutil.Process(pid).memory_info().rss / MIB


# Limits that one function keeps


def sparse(file):
    with file.open("wb") as opened:
        opened.truncate(4096 * MIB)
    return file


def feed_for_ever(chunk):
    reader = EventReader(Stream())
    while True:
        list(reader.feed(chunk))


def an_event_of_many_short_lines(_):
    limits.MESSAGE_BYTES = 8 * MIB
    with pytest.raises(Oversized):
        feed_for_ever(b"data:ab\n" * 8000)


def an_event_with_no_line_end(_):
    with pytest.raises(Oversized):
        feed_for_ever(b"x" * 65536)


def a_huge_settings_file(folder):
    with pytest.raises(InvalidInput, match="larger than 2 MiB"):
        yamlfile.read_text(sparse(folder / "policy.yaml"))


def a_policy_of_aliases_inside_aliases(_):
    levels = [f"k{n + 1}: &k{n + 1} [{', '.join([f'*k{n}'] * 9)}]" for n in range(12)]
    with pytest.raises(InvalidInput, match="too many values"):
        policy_file.Loaded("policy.yaml", "\n".join(["k0: &k0 [1]", *levels]))


def a_deep_policy(_):
    with pytest.raises(InvalidInput, match="not valid YAML"):
        policy_file.Loaded("policy.yaml", "- " * MIB)


def too_many_rules_or_approvers(_):
    with pytest.raises(InvalidInput, match="10000"):
        policy_file.Loaded("policy.yaml", f"rules: [&r {{name: a, then: ask}}{', *r' * limits.RULES}]")
    with pytest.raises(InvalidInput, match="20"):
        policy_file.Loaded("policy.yaml", "rules: [{name: a, then: ask, approvers: {all: 999999999999}}]")


def a_long_or_deep_condition(_):
    for source in ("1" * MIB, "(" * 4000 + "1" + ")" * 4000, "!" * 9000 + "true", '"\\' * MIB):
        with pytest.raises(InvalidInput):
            Expression(source)


def a_schema_that_branches_for_ever(_):
    levels = {str(n): {"allOf": [{"$ref": f"#/$defs/{n + 1}"}] * 2} for n in range(40)}
    limits.SCHEMA_STEPS //= 10
    definition = {"inputSchema": {"$ref": "#/$defs/0", "$defs": {**levels, "40": {}}}}
    assert "too many steps" in str(schema.violations(definition, {})[0])


def a_pattern_that_backtracks(_):
    definition = {"inputSchema": {"properties": {"a": {"pattern": "^(a|aa)+$"}}}}
    assert "cannot be applied" in str(schema.violations(definition, {"a": "a" * 200 + "!"})[0])


def long_or_deep_sql(_):
    for text in ("SELECT 1;" * MIB, "SELECT " + "(" * 45_000 + "1" + ")" * 45_000, "/*" * 50_000):
        assert not sql.analyse(text, "postgres").is_read


def a_long_or_deep_command(_):
    for text in ("ls;" * MIB, "$(" * 5000, "ls " + '"\\' * 4000):
        assert not shell.analyse(text, IN_PROJECT).is_read


def a_command_as_large_as_arguments_may_be(_):
    for part in ("ls ", "a;"):
        command = part * (limits.ARGUMENTS_BYTES // len(part) - 9)
        call = LocalCall(IN_PROJECT, {"command": f"{command};sayso approve 1"})
        assert call.refusal and not call.default.is_read


def code_that_is_slow_to_highlight(_):
    for text, language in (("x" * MIB, "sql"), ("a=(" * 33_000, "bash"), ("/* " * 33_000, "javascript")):
        assert markup.code(text, language).count(text[0]) >= text.count(text[0])


def a_huge_receipt_or_checkpoint(folder):
    for read in (verify._receipt, verify._text):
        with pytest.raises(Unverified, match="too large"):
            read(sparse(folder / "file"))


def an_endless_line_in_an_export(folder):
    key = Signer("log", Ed25519PrivateKey.generate())
    limits.EXPORT_LINE_BYTES //= 32
    note = key.sign(str(Checkpoint("log", 1, bytes(32))))
    for name, text in (("checkpoint", note), ("leaves", "0" * 64 + "\n"), ("contents.jsonl", "")):
        (folder / name).write_text(text)
    sparse(folder / "entries.jsonl")
    with pytest.raises(Unverified, match="Entry 0 has been changed"):
        verify._verify_export(Verifier(key.key, policy_file.rules_of), folder)


def within_caps(case, folder):
    with capped(os.getpid(), mib=128):
        case(folder)


@pytest.mark.parametrize(
    "case",
    [
        an_event_of_many_short_lines,
        an_event_with_no_line_end,
        a_huge_settings_file,
        a_policy_of_aliases_inside_aliases,
        a_deep_policy,
        too_many_rules_or_approvers,
        a_long_or_deep_condition,
        a_schema_that_branches_for_ever,
        a_pattern_that_backtracks,
        long_or_deep_sql,
        a_long_or_deep_command,
        a_command_as_large_as_arguments_may_be,
        code_that_is_slow_to_highlight,
        a_huge_receipt_or_checkpoint,
        an_endless_line_in_an_export,
    ],
)
def test_it_is_refused_within_the_caps(case, tmp_path):
    processes = multiprocessing.get_context("forkserver")
    processes.set_forkserver_preload([__name__])
    process = processes.Process(target=within_caps, args=(case, tmp_path), daemon=True)
    process.start()
    process.join()
    assert process.exitcode == 0


# Limits of a relay and of the service


@pytest.fixture
def sayso(shared_sayso):
    return shared_sayso


@pytest.fixture
def service(sayso):
    sayso.admin.get("/policy")
    return sayso.status()["pid"]


def test_a_relay_drops_an_endless_message_from_either_side(sayso):
    client = sayso.relay(FLOOD, "--name", "flood")
    client.call("read")
    with capped(client.process.pid, mib=128):
        client.send_bytes(b'{"jsonrpc":"2.0","id":"big","method":"ping","params":{"a":"')
        for _ in range(200):
            client.send_bytes(b"x" * MIB)
        client.send_bytes(b'"}}\n')
        assert "nothing ran" in client.reply("big")["error"]["message"]
    with capped(client.process.pid, mib=128):
        reply = client.reply(client.start_call("read", {"kib": 200 * 1024}))
        assert "the request ran" in reply["error"]["message"]
    with capped(client.process.pid, mib=128):
        client.send_bytes(b'{"jsonrpc":"2.0","id":"deep","method":"ping","params":' + b"[" * 9 * MIB + b"\n")
        assert "200 levels" in client.reply("deep")["error"]["message"]
        assert "name of a tool" in client.reply(client.start_call("x" * 9 * MIB))["error"]["message"]
        assert text_of(client.call("read")) == ""


@pytest.mark.slow
def test_calls_and_lists_past_their_limits_reach_no_server(sayso, service):
    router = sayso.simulator(composio.TOOLS)
    endless = sayso.simulator(listing="endless")
    crowded = sayso.simulator([tool(f"t{n}", True) for n in range(limits.TOOLS_PER_SERVER + 1)])
    with capped(service, mib=256):
        for server, name, arguments, complaint in (
            (router, "write", {"a": "x" * limits.ARGUMENTS_BYTES}, "larger than 16 MiB"),
            (router, "write", {"a": json.loads("[" * 190 + "]" * 190)}, "more than 64 levels"),
            (router, composio.EXECUTE, composio.batch(*[("A", {})] * 10_000), "1 to 100 calls"),
            (endless, "read", {}, "more than 200 pages"),
            (crowded, "t1", {}, "more than 10000 tools"),
        ):
            client = sayso.relay(server, "--name", server.folder.name, wait=0)
            with capped(client.process.pid, mib=192):
                result = client.call(name, arguments)
            assert request_of(result)["status"] == ("denied" if server is router else "pending")
            assert complaint in text_of(result) + client.stderr()
            assert server.calls() == []


def test_the_service_refuses_long_names_comments_and_policies(sayso, service):
    with capped(service, mib=128):
        with pytest.raises(InvalidInput, match="at most"):
            sayso.new_token("x" * 200_000, "approver")
        with pytest.raises(InvalidInput, match="10000"):
            sayso.reject("abcdef", comment="x" * 200_000)
        with pytest.raises(InvalidInput, match="2 MiB"):
            sayso.admin.post("/policy/apply", text="#" * 8 * MIB)


class Visitor:
    """Speaks HTTP to the service, and reads an answer only when it is told to."""

    def __init__(self, sayso, name, path=None):
        url = urlsplit(sayso.offer("flood", command=FLOOD))
        self._host, self._path = url.netloc, path or url.path
        self.headers = {
            "Authorization": f"Bearer {sayso.new_token(name, 'agent')}",
            "Accept": "application/json, text/event-stream",
            "Content-Type": "application/json",
        }

    def post(self, body, connection=None):
        connection = connection or http.client.HTTPConnection(self._host, timeout=PATIENCE)
        with suppress(ConnectionError):  # An oversized body is refused before its end.
            connection.request("POST", self._path, body, self.headers)
        return connection

    def ask(self, call_id, method, connection=None, **params):
        message = {"jsonrpc": "2.0", "id": call_id, "method": method, "params": params}
        return self.post(json.dumps(message).encode(), connection)

    def begin(self):
        connection = self.ask(0, "initialize", protocolVersion="2025-11-25", capabilities={})
        response = connection.getresponse()
        self.headers["Mcp-Session-Id"] = response.getheader("Mcp-Session-Id")
        response.read()
        assert b"content" in self.ask(0, "tools/call", connection, name="read").getresponse().read()
        return connection


@pytest.mark.parametrize(("path", "name"), [(None, "gateway"), ("/api/v1/approvals", "api")])
def test_the_service_refuses_an_endless_body(sayso, service, path, name):
    visitor = Visitor(sayso, name, path)
    with capped(service, mib=256), closing(visitor.post(b" " * MIB for _ in range(400))) as connection:
        assert connection.getresponse().status == 413


# Memory


def read_line(call_id, **arguments):
    params = {"name": "read", "arguments": arguments, "_meta": MODERN_META}
    return (
        json.dumps({"jsonrpc": "2.0", "id": call_id, "method": "tools/call", "params": params}).encode()
        + b"\n"
    )


@pytest.fixture
def relay(sayso, service):
    """With nobody at its output."""
    command = [sayso.program, "run", "--name", "flood", "--", *FLOOD]
    relay = sayso.spawn(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE)
    relay.stdin.write(read_line("first"))
    relay.stdin.flush()
    assert b"content" in relay.stdout.readline()
    yield relay
    relay.stdin.close()
    relay.wait()


def assert_flat(sizes, slack):
    """The first two tenths fill the caches."""
    print(f"MiB after each tenth: {[round(size) for size in sizes]}")
    assert max(sizes[-2:]) < max(sizes[:2]) + slack


@pytest.mark.slow
def test_memory_is_flat_over_reads_on_stdio(sayso, service, relay):
    tenth, sizes = int(READS or 20_000) // 10, []

    def send(numbers):
        relay.stdin.writelines(read_line(n, n=n) for n in numbers)
        relay.stdin.flush()

    def log_size():
        return int(sayso.admin.get("/log/checkpoint")["checkpoint"].split("\n")[1])

    logged = log_size()
    for end in range(tenth, 11 * tenth, tenth):
        threading.Thread(target=send, args=(range(end - tenth, end),), daemon=True).start()
        assert all(b"content" in relay.stdout.readline() for _ in range(tenth))
        eventually(lambda end=end: log_size() >= logged + end, 120)
        sizes.append((resident(relay.pid), resident(service)))
    assert_flat([size for size, _ in sizes], slack=6)
    assert_flat([size for _, size in sizes], slack=16)


def test_memory_is_flat_over_reads_at_the_gateway(sayso, service):
    visitor, sizes = Visitor(sayso, "reader"), []
    tenth, padding = int(READS or 500) // 10, "" if READS else "x" * 80_000
    config = json.loads(sayso.home.config.read_text())
    sayso.home.write(sayso.home.config, json.dumps({**config, "rate_limit": 100_000}))
    with closing(visitor.begin()) as connection:
        for n in range(1, 10 * tenth + 1):
            visitor.ask(n, "tools/call", connection, name="read", arguments={"n": n, "padding": padding})
            assert b"content" in connection.getresponse().read()
            if n % tenth == 0:
                sizes.append(resident(service))
    assert_flat(sizes, slack=24)


def test_a_client_that_stops_reading_stops_its_relay_and_loses_nothing(relay):
    with capped(relay.pid, mib=48):
        sent = 0
        while select.select([], [relay.stdin], [], 0.5)[1]:
            os.write(relay.stdin.fileno(), read_line(sent, kib=256))
            sent += 1
            assert sent < 10_000
        assert sent * 256 * 1024 > 48 * MIB
        for n in range(sent):
            assert relay.stdout.readline().startswith(b'{"jsonrpc":"2.0","id":%d,"result"' % n)


def test_a_client_that_stops_reading_at_the_gateway_loses_only_its_stream(sayso, service):
    visitor = Visitor(sayso, "sleeper")
    flood = {"name": "read", "arguments": {"notices": 5000}, "_meta": {"progressToken": 1}}
    with (
        closing(visitor.begin()) as awake,
        capped(service, mib=224),
        closing(visitor.ask(1, "tools/call", **flood)) as asleep,
    ):
        stream = asleep.getresponse()
        assert b"result" in visitor.ask(2, "ping", awake).getresponse().read()
        with pytest.raises(http.client.IncompleteRead):
            stream.read()
