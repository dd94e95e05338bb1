"""A read through the gateway beside a direct call and mcp-airlock, all to one server. Then 200 agents at once."""

import json
import os
import statistics
import subprocess
import sys
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from http.client import HTTPConnection
from urllib.parse import urlsplit

import peers
import psutil
from harness import HERE, MIB, Node, duration, medians, scratch_folder, start, start_listener

META = {
    "io.modelcontextprotocol/protocolVersion": "2026-07-28",
    "io.modelcontextprotocol/clientCapabilities": {},
}
AIRLOCK_POLICY = {
    "version": 1,
    "environment": "prod",
    "blast_radius": {"max_per_call": 50, "max_per_principal": 10**9, "window_s": 3600},
    "tools": {"echo": {"tiers": {"prod": "L0"}}},
}
AGENTS, READS_EACH = 200, 50


class Agent:
    def __init__(self, url, headers=None):
        self.url, self.sent = urlsplit(url), 0
        self.connection = HTTPConnection(self.url.netloc, timeout=300)
        self.headers = {
            "Content-Type": "application/json",
            "Accept": "application/json, text/event-stream",
            "MCP-Protocol-Version": "2026-07-28",
            "Mcp-Method": "tools/call",
            **(headers or {}),
        }

    def call(self, tool, text):
        self.sent += 1
        params = {"name": tool, "arguments": {"text": text}, "_meta": META}
        body = json.dumps(
            {"jsonrpc": "2.0", "id": self.sent, "method": "tools/call", "params": params}
        ).encode()
        started = time.perf_counter()
        self.connection.request("POST", self.url.path, body, {**self.headers, "Mcp-Name": tool})
        answer = self.connection.getresponse().read()
        self.elapsed = time.perf_counter() - started
        reply = json.loads(
            answer if answer.startswith(b"{") else answer.rpartition(b"data: ")[2].splitlines()[0]
        )
        assert reply["id"] == self.sent and "result" in reply, reply
        return reply["result"]["content"][0]["text"]

    def time_echo(self, tool="echo"):
        text = os.urandom(50).hex()
        echoed = self.call(tool, text)
        assert echoed == text, echoed
        return self.elapsed


def crowd(agents, admin):
    """All at once, each agent makes a first read, then more reads, then a write that a person approves."""
    together = threading.Barrier(len(agents))

    def everyone(work, meanwhile=lambda: None):
        started = time.perf_counter()
        with ThreadPoolExecutor(len(agents)) as threads:
            results = threads.map(lambda agent: (together.wait(), work(agent))[1], agents)
            meanwhile()
            return list(results), time.perf_counter() - started

    def approve_all():
        deadline = time.monotonic() + 120
        while len(pending := list(admin.requests("pending"))) < len(agents):
            assert time.monotonic() < deadline, "every write must be held"
            time.sleep(0.5)
        for request in pending:
            admin.decide(request["id"], "approve")

    yield "Until all have their first result", duration(everyone(Agent.time_echo)[1])
    times, seconds = everyone(lambda agent: [agent.time_echo() for _ in range(READS_EACH)])
    cuts = statistics.quantiles([each for several in times for each in several], n=100)
    yield "Reads a second", f"{len(agents) * READS_EACH / seconds:.0f}"
    yield "A read, median and 99th percentile", f"{duration(cuts[49])}, {duration(cuts[98])}"
    _, seconds = everyone(lambda agent: agent.time_echo("write"), approve_all)
    yield "A write each, held, approved and run", duration(seconds)


def start_airlock(stack, upstream):
    folder = scratch_folder(stack)
    (folder / "policy.yaml").write_text(json.dumps(AIRLOCK_POLICY))
    _, url = start_listener(
        stack,
        [peers.program("mcp-airlock"), "--policy", "policy.yaml", "--upstream", upstream],
        env={**os.environ, "AIRLOCK_TRUST_PRINCIPAL_HEADER": "1"},
        cwd=folder,
        stderr=subprocess.DEVNULL,
    )
    return Agent(f"{url}/mcp", {"X-Airlock-Principal": "alone"})


def measure(stack, report):
    server = [sys.executable, HERE / "tiny_http_server.py"]
    upstream = start(stack, server, stdout=subprocess.PIPE, text=True).stdout.readline().strip()
    node = Node(stack, version=1, servers={"tiny": {"url": upstream, "wait": 300}})

    def new_agent(name):
        return Agent(f"{node.url}/mcp/tiny", {"Authorization": f"Bearer {node.new_key(name)}"})

    paths = {
        "direct": Agent(upstream),
        "Sayso": new_agent("alone"),
        "mcp-airlock": start_airlock(stack, upstream),
    }
    times = medians({name: agent.time_echo for name, agent in paths.items()}, 100, 30)
    report.table(["Path over HTTP", "100 B read"], [[name, duration(each)] for name, each in times.items()])
    report.compare("Read through the gateway, to mcp-airlock", times["Sayso"], times["mcp-airlock"], 0.5)

    rows = list(crowd([new_agent(f"agent-{number}") for number in range(AGENTS)], node.admin))
    memory = psutil.Process(node.process.pid).memory_info().rss / MIB
    report.table([f"{AGENTS} agents at once", ""], [*rows, ["The service's memory", f"{memory:.0f} MiB"]])
    written = json.loads(paths["direct"].call("written", ""))
    assert len(written) == len(set(written)) == AGENTS, "every write must run once"
    time.sleep(2)
    node.check_logged(paths["Sayso"].sent + AGENTS * (1 + READS_EACH))
