"""The relay beside the floor, `cat | server | cat`, in one run: python benchmarks/relay.py

Both paths stay alive and are called in short shuffled blocks, every reply is checked, and medians are
compared. Exits with 1 if a target is missed.
"""

import compileall
import json
import os
import random
import shlex
import statistics
import subprocess
import sys
import tempfile
import threading
import time
from pathlib import Path

import psutil

import sayso

SERVER = [sys.executable, str(Path(__file__).with_name("tiny_server.py"))]
SAYSO = str(Path(sys.executable).with_name("sayso"))
COMMANDS = {
    "floor": ["sh", "-c", f"cat | {shlex.join(SERVER)} | cat"],
    "sayso": [SAYSO, "run", "--", *SERVER],
}
MIB = 1024 * 1024


class Driver:
    def __init__(self, command):
        started = time.perf_counter()
        self.process = subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, bufsize=MIB)
        self.sent = self.reads = 0
        info = {"name": "benchmark", "version": "1"}
        self.exchange(self.line("initialize", protocolVersion="2025-11-25", capabilities={}, clientInfo=info))
        self.send(b'{"jsonrpc":"2.0","method":"notifications/initialized"}\n')
        assert b'"echo"' in self.exchange(self.line("tools/list"))
        self.start_time = time.perf_counter() - started

    def line(self, method, **params):
        self.sent += 1
        return (
            json.dumps({"jsonrpc": "2.0", "id": self.sent, "method": method, "params": params}).encode()
            + b"\n"
        )

    def read_line(self, size):
        self.reads += 1
        return self.line("tools/call", name="echo", arguments={"size": size})

    def send(self, data):
        self.process.stdin.write(data)
        self.process.stdin.flush()

    def exchange(self, line):
        self.send(line)
        return self.process.stdout.readline()

    def time_read(self, size):
        line = self.read_line(size)
        started = time.perf_counter()
        reply = self.exchange(line)
        elapsed = time.perf_counter() - started
        check(reply, self.sent, size)
        return elapsed

    def time_pipelined_read(self, count):
        first = self.sent + 1
        lines = b"".join(self.read_line(100) for _ in range(count))
        started = time.perf_counter()
        threading.Thread(target=self.send, args=(lines,)).start()
        replies = [self.process.stdout.readline() for _ in range(count)]
        elapsed = time.perf_counter() - started
        for call_id, reply in enumerate(replies, first):
            check(reply, call_id, 100)
        return elapsed / count

    def close(self):
        self.process.stdin.close()
        self.process.wait()


def check(reply, call_id, size):
    message = json.loads(reply)
    assert message["id"] == call_id
    assert len(message["result"]["content"][0]["text"]) == size


def medians(measure, blocks, block_size, pause=0.0):
    times = {name: [] for name in COMMANDS}
    for _ in range(blocks):
        for name in random.sample(list(times), len(times)):
            times[name] += [measure(name) for _ in range(block_size)]
            time.sleep(pause)
    return [statistics.median(times[name]) for name in ("floor", "sayso")]


def time_start(name):
    driver = Driver(COMMANDS[name])
    driver.close()
    return driver.start_time


def peak_memory(process):
    status = Path(f"/proc/{process.pid}/status").read_text()
    return int(status.partition("VmHWM:")[2].split()[0]) * 1024


def measure():
    """Rows of (what, floor, sayso, the figure that the target is for, target)."""
    drivers = {name: Driver(command) for name, command in COMMANDS.items()}
    relay = drivers["sayso"]
    relay.time_read(100)

    def compare(what, pair, target):
        floor, gated = pair
        return what, f"{floor * 1000:.3g} ms", f"{gated * 1000:.3g} ms", gated / floor, "x", target

    yield compare("Passing read, 100 B", medians(lambda name: drivers[name].time_read(100), 100, 100), 2)
    resident = psutil.Process(relay.process.pid).memory_info().rss
    yield "Relay's memory after 10,000 reads", "", "", resident / MIB, " MiB", 30
    yield compare(
        "Pipelined read", medians(lambda name: drivers[name].time_pipelined_read(5000), 7, 1, 0.5), 3.33
    )
    yield compare("1 MB result", medians(lambda name: drivers[name].time_read(10**6), 30, 10), 2.5)
    yield compare("20 MB result", medians(lambda name: drivers[name].time_read(20 * 10**6), 7, 2), 2.5)
    yield "Peak memory, as a multiple of 20 MB", "", "", peak_memory(relay.process) / (20 * 10**6), "x", 5
    for driver in drivers.values():
        driver.close()

    log = subprocess.check_output([SAYSO, "audit", "log", "--json"])
    assert log.count(b'"read.passed"') == relay.reads, "every read must be in the log"
    yield compare("Start to first tool list", medians(time_start, 25, 1, 0.1), 3.5)


def main():
    random.seed(1)
    compileall.compile_dir(Path(sayso.__file__).parent, quiet=1)
    missed = False
    with tempfile.TemporaryDirectory() as home:
        for name in [name for name in os.environ if name.startswith("SAYSO_")]:
            del os.environ[name]
        os.environ["SAYSO_HOME"] = home
        print("| Measure | Floor | Sayso | Result | Target |\n|---|---|---|---|---|")
        try:
            for what, floor, gated, figure, unit, target in measure():
                verdict = "" if figure <= target else " (missed)"
                missed |= bool(verdict)
                print(f"| {what} | {floor} | {gated} | {figure:.2f}{unit} | ≤ {target}{unit}{verdict} |")
        finally:
            subprocess.run([SAYSO, "stop"], capture_output=True)
    sys.exit(missed)


if __name__ == "__main__":
    main()
