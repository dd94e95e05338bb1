"""Many agents at one node's gateway: their rate of reads, and what a thousand take of its memory."""

import asyncio
import json
import os
import re
import resource
import statistics
import time
from urllib.parse import urlsplit

import psutil
import released
from gateway import META, Agent, start_server
from harness import MIB, SAYSO, Node, duration, medians

THOUSAND, READS_EACH = 1000, 20


class Caller:
    """An agent on one connection. With a thread for each, the benchmark would measure itself."""

    def __init__(self, node, name):
        self.url, self.sent, self.streams = urlsplit(node.url), 0, None
        self.head = (
            f"POST /mcp/tiny HTTP/1.1\r\nHost: {self.url.netloc}\r\nAuthorization: Bearer {node.new_key(name)}\r\n"
            "Content-Type: application/json\r\nAccept: application/json, text/event-stream\r\n"
            "MCP-Protocol-Version: 2026-07-28\r\nMcp-Method: tools/call\r\n"
        )

    async def call(self, tool="echo"):
        """Returns how long it took."""
        self.streams = self.streams or await asyncio.open_connection(self.url.hostname, self.url.port)
        self.sent += 1
        params = {"name": tool, "arguments": {"text": (text := os.urandom(50).hex())}, "_meta": META}
        body = json.dumps({"jsonrpc": "2.0", "id": self.sent, "method": "tools/call", "params": params})
        started, (reader, writer) = time.perf_counter(), self.streams
        writer.write(f"{self.head}Mcp-Name: {tool}\r\nContent-Length: {len(body)}\r\n\r\n{body}".encode())
        if length := re.search(rb"content-length: (\d+)", await reader.readuntil(b"\r\n\r\n")):
            answer = await reader.readexactly(int(length[1]))
        else:
            answer = (await reader.readuntil(b"\r\n0\r\n\r\n")).rpartition(b"data: ")[2].splitlines()[0]
        reply = json.loads(answer)
        assert reply["id"] == self.sent and reply["result"]["content"][0]["text"] == text, reply
        return time.perf_counter() - started


async def together(callers, work):
    started = time.perf_counter()
    return await asyncio.gather(*map(work, callers)), time.perf_counter() - started


async def rate(callers, seconds=2):
    deadline = time.perf_counter() + seconds

    async def read(caller):
        before = caller.sent
        while time.perf_counter() < deadline:
            await caller.call()
        return caller.sent - before

    counts, took = await together(callers, read)
    return sum(counts) / took


def new_node(stack, upstream, program=SAYSO):
    return Node(stack, version=1, program=program, servers={"tiny": {"url": upstream, "wait": 300}})


def compare_rates(stack, report, upstream, run):
    node, old_node = new_node(stack, upstream), new_node(stack, upstream, released.program())
    callers = [Caller(node, f"agent-{number}") for number in range(200)]
    old = [Caller(old_node, f"agent-{number}") for number in range(64)]
    run(together(callers + old, Caller.call))
    crowds = {"one": callers[:1], "64": callers[:64], "200": callers, "released": old}
    rates = medians({name: lambda each=each: run(rate(each)) for name, each in crowds.items()}, 5, pause=1)
    report.compare_rates(
        "Reads of 64 agents at the gateway, to the release", rates["64"], rates["released"], 3
    )
    report.compare_rates("Reads of 200 agents at the gateway, to one's", rates["200"], rates["one"], 0.7)
    node.check_logged(sum(caller.sent for caller in callers))


def approve_all(admin):
    deadline = time.monotonic() + 300
    while len(pending := list(admin.requests("pending"))) < THOUSAND:
        assert time.monotonic() < deadline, "every write must be held"
        time.sleep(1)
    for request in pending:
        admin.decide(request["id"], "approve")


async def a_thousand(node):
    """All at once, each makes a first read, then more reads, then a write that a person approves."""
    service = psutil.Process(node.process.pid)
    callers = [Caller(node, f"agent-{number}") for number in range(THOUSAND)]
    await callers[0].call()
    before = service.memory_info().rss
    yield "Until all have their first result", duration((await together(callers, Caller.call))[1])
    yield "Memory for each agent", f"{(service.memory_info().rss - before) / THOUSAND / 1024:.0f} KiB"

    async def read(caller):
        return [await caller.call() for _ in range(READS_EACH)]

    times, seconds = await together(callers, read)
    cuts = statistics.quantiles([each for several in times for each in several], n=100)
    yield "Reads a second", f"{THOUSAND * READS_EACH / seconds:.0f}"
    yield "A read, median and 99th percentile", f"{duration(cuts[49])}, {duration(cuts[98])}"
    await asyncio.sleep(2)
    service.cpu_percent()
    await asyncio.sleep(16)
    yield "Share of a core while all are idle", f"{service.cpu_percent():.1f}%"
    approving = asyncio.create_task(asyncio.to_thread(approve_all, node.admin))
    _, seconds = await together(callers, lambda caller: caller.call("write"))
    await approving
    yield "A write each, held, approved and run", duration(seconds)
    yield (
        "The service's memory and threads",
        f"{service.memory_info().rss / MIB:.0f} MiB, {service.num_threads()}",
    )


async def listed(rows):
    return [row async for row in rows]


def measure(stack, report):
    most = resource.getrlimit(resource.RLIMIT_NOFILE)[1]
    resource.setrlimit(resource.RLIMIT_NOFILE, (most, most))
    upstream, run = start_server(stack), stack.enter_context(asyncio.Runner()).run
    compare_rates(stack, report, upstream, run)
    node = new_node(stack, upstream)
    report.table([f"{THOUSAND:,} agents at once", ""], run(listed(a_thousand(node))))
    written = json.loads(Agent(upstream).call("written", ""))
    assert len(written) == len(set(written)) == THOUSAND, "every write must run once"
    node.check_logged(1 + THOUSAND * (1 + READS_EACH))
