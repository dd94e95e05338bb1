"""The gateway beside a direct call and mcp-airlock, then with 200 agents: python benchmarks/gateway.py [AIRLOCK]

AIRLOCK is the `mcp-airlock` program, installed in an environment of its own. All paths reach the same server, stay
alive and are called in short shuffled blocks. Every reply is checked. Exits with 1 if the target is missed.
"""

import compileall
import json
import os
import random
import socket
import statistics
import subprocess
import sys
import tempfile
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, suppress
from http.client import HTTPConnection
from pathlib import Path
from urllib.parse import urlsplit

import psutil

import sayso
from sayso.client.person import PersonApi
from sayso.config.environment import Environment
from sayso.config.home import Home

SAYSO = str(Path(sys.executable).with_name("sayso"))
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
TARGET = 0.5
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


def start(stack, command, **options):
    process = stack.enter_context(subprocess.Popen(command, **options))
    stack.callback(process.terminate)
    return process


def start_listener(stack, command, **options):
    """Returns its process, and its URL once it listens."""
    with socket.create_server(("127.0.0.1", 0)) as listener:
        port = listener.getsockname()[1]
    process = start(stack, [*command, "--port", str(port)], stdout=subprocess.DEVNULL, **options)
    while process.poll() is None:
        with suppress(ConnectionError), socket.create_connection(("127.0.0.1", port)):
            return process, f"http://127.0.0.1:{port}"
        time.sleep(0.1)
    sys.exit(f"{command[0]} did not start.")


def compare(agents):
    times = {name: [] for name in agents}
    for _ in range(100):
        for name in random.sample(list(agents), len(agents)):
            times[name] += [agents[name].time_echo() for _ in range(30)]
    medians = {name: statistics.median(each) for name, each in times.items()}
    print("| Path | A read | Beside a direct call |\n|---|---|---|")
    for name, median in medians.items():
        print(f"| {name} | {median * 1000:.3g} ms | {median / medians['direct']:.1f}x |")
    return medians


def crowd(agents, admin, service):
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

    print(f"\n| {len(agents)} agents at once | |\n|---|---|")
    print(f"| Until all have their first result | {everyone(Agent.time_echo)[1]:.1f} s |")
    times, seconds = everyone(lambda agent: [agent.time_echo() for _ in range(READS_EACH)])
    cuts = statistics.quantiles([each for several in times for each in several], n=100)
    print(f"| Reads a second | {len(agents) * READS_EACH / seconds:.0f} |")
    print(f"| A read, median and 99th percentile | {cuts[49] * 1000:.0f} ms, {cuts[98] * 1000:.0f} ms |")
    _, seconds = everyone(lambda agent: agent.time_echo("write"), approve_all)
    print(f"| A write each, held, approved and run | {seconds:.1f} s |")
    print(f"| The service's memory | {psutil.Process(service.pid).memory_info().rss / 2**20:.0f} MiB |")


def measure(stack, home, airlock):
    server = [sys.executable, Path(__file__).with_name("tiny_http_server.py")]
    upstream = start(stack, server, stdout=subprocess.PIPE, text=True).stdout.readline().strip()
    home.prepare()
    settings = {"version": 1, "rate_limit": 10**6, "servers": {"tiny": {"url": upstream, "wait": 300}}}
    home.write(home.config, json.dumps(settings))
    service, url = start_listener(stack, [SAYSO, "serve"])
    token = subprocess.check_output([SAYSO, "token", "create", "ada", "--role", "admin"], text=True).strip()
    admin = PersonApi(Environment(home, None, None, token), token)

    def new_agent(name):
        key = admin.post("/tokens", name=name, role="agent")["token"]
        return Agent(f"{url}/mcp/tiny", {"Authorization": f"Bearer {key}"})

    paths = {"direct": Agent(upstream), "Sayso": new_agent("alone")}
    if airlock:
        (home.path / "airlock.yaml").write_text(json.dumps(AIRLOCK_POLICY))
        _, its_url = start_listener(
            stack,
            [Path(airlock).absolute(), "--policy", "airlock.yaml", "--upstream", upstream],
            env={**os.environ, "AIRLOCK_TRUST_PRINCIPAL_HEADER": "1"},
            cwd=home.path,
            stderr=subprocess.DEVNULL,
        )
        paths["mcp-airlock"] = Agent(f"{its_url}/mcp", {"X-Airlock-Principal": "alone"})
    medians = compare(paths)
    share = medians["Sayso"] / medians["mcp-airlock"] if airlock else 0
    if airlock:
        print(f"\nSayso takes {share:.2f}x the time of mcp-airlock. The target is ≤ {TARGET}x.")

    agents = [new_agent(f"agent-{number}") for number in range(AGENTS)]
    crowd(agents, admin, service)
    written = json.loads(paths["direct"].call("written", ""))
    assert len(written) == len(set(written)) == AGENTS, "every write must run once"
    time.sleep(2)
    log = subprocess.check_output([SAYSO, "audit", "log", "--json"])
    assert log.count(b'"read.passed"') == paths["Sayso"].sent + AGENTS * (1 + READS_EACH), (
        "every read must be logged"
    )
    return share <= TARGET


def main():
    random.seed(1)
    compileall.compile_dir(Path(sayso.__file__).parent, quiet=1)
    for name in [name for name in os.environ if name.startswith("SAYSO_")]:
        del os.environ[name]
    with tempfile.TemporaryDirectory() as folder, ExitStack() as stack:
        os.environ |= {"SAYSO_HOME": folder, "BROWSER": "false"}
        is_met = measure(stack, Home(Path(folder), None), sys.argv[1] if sys.argv[1:] else None)
    sys.exit(not is_met)


if __name__ == "__main__":
    main()
