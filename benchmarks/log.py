"""Times export and verify on a large log beside only parsing and hashing its lines, and proofs as the log grows."""

import hashlib
import json
import os
import statistics
import subprocess
import sys
import tempfile
import time
from contextlib import closing
from pathlib import Path

import psutil

from sayso.client import local
from sayso.core.call import Server
from sayso.core.roles import PERMISSIONS, Actor, Role
from sayso.service import exporting, presence, reloading, submitting
from sayso.service.context import Service

SIZE = int(sys.argv[1]) if sys.argv[1:] else 1_000_000
AGENT, ADMIN = Actor("coder", PERMISSIONS[Role.AGENT]), Actor("ada", PERMISSIONS[Role.ADMIN])
BATCH = 2000


def median_ms(action):
    times = []
    for _ in range(200):
        start = time.perf_counter()
        action()
        times.append(time.perf_counter() - start)
    return 1000 * statistics.median(times)


def fill(service):
    reloading.start(service)
    presence.open_relay(service, AGENT, "relay", Server("files", "fingerprint", "files"))
    call = {
        "waiter": "w",
        "tool": "write",
        "definition": None,
        "arguments": {},
        "input": None,
        "idempotency_key": None,
    }
    request_id = submitting.submit(service, AGENT, "relay", call)["id"]

    def append():
        with service.change() as transaction:
            transaction.log("link.created", "ada")

    for batch in range(1, SIZE // BATCH + 1):
        reads = [
            {"time": time.time(), "tool": "read_file", "arguments": f'{{"path":"/srv/{batch}/{n}.md"}}'}
            for n in range(BATCH)
        ]
        submitting.log_reads(service, AGENT, "relay", batch, reads)
        if batch in (1, SIZE // BATCH):
            costs = median_ms(append), median_ms(lambda: exporting.receipt(service, ADMIN, request_id))
            print(f"At {batch * BATCH:,} entries: append {costs[0]:.2f} ms, receipt {costs[1]:.2f} ms")


def run(home, *arguments):
    """Its seconds, and its peak memory in MiB."""
    start, peak = time.perf_counter(), 0
    command = [sys.executable, "-m", "sayso", "audit", *map(str, arguments)]
    process = psutil.Popen(
        command, env={**os.environ, "SAYSO_HOME": str(home.path)}, stdout=subprocess.DEVNULL
    )
    while process.poll() is None:
        peak = max(peak, process.memory_info().rss)
        time.sleep(0.05)
    assert process.returncode == 0
    return time.perf_counter() - start, peak / 2**20


def floor(export):
    start = time.perf_counter()
    with (export / "entries.jsonl").open("rb") as lines:
        for line in lines:
            json.loads(line), hashlib.sha256(line).digest()
    return time.perf_counter() - start


with tempfile.TemporaryDirectory() as folder, local.scratch_home(Path(folder, "home"), "") as home:
    with closing(Service(home, "http://127.0.0.1:1")) as service:
        fill(service)
    export = Path(folder, "export")
    run(home, "key")
    measured = {"Export": run(home, "export", export), "Verify": run(home, "verify", export)}
    base = statistics.median(floor(export) for _ in range(3))
    print(f"Parsing and hashing the lines: {base:.1f} s")
    for name, (seconds, peak) in measured.items():
        print(f"{name}: {seconds:.1f} s, {seconds / base:.2f}x (target 5x), {peak:.0f} MiB")
    print(f"The service: {psutil.Process(local.find(home).status['pid']).memory_info().rss / 2**20:.0f} MiB")
