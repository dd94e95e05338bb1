"""Export and verify, beside only parsing and hashing the same lines."""

import hashlib
import json
import subprocess
import time
from typing import NamedTuple

import psutil
from harness import MIB, SAYSO, medians, scratch_folder, timed


class Cost(NamedTuple):
    seconds: float
    peak: float
    """The MiB of the command and the service together."""


def cost(node, *arguments):
    started, peak, service = time.perf_counter(), 0, psutil.Process(node.process.pid)
    command = psutil.Popen([SAYSO, "audit", *arguments], env=node.variables, stdout=subprocess.DEVNULL)
    while command.poll() is None:
        peak = max(peak, command.memory_info().rss + service.memory_info().rss)
        time.sleep(0.05)
    assert command.returncode == 0
    return Cost(time.perf_counter() - started, peak / MIB)


def parse_and_hash(export):
    with (export / "entries.jsonl").open("rb") as lines:
        for line in lines:
            json.loads(line), hashlib.sha256(line).digest()


def compare(stack, report, size, node, tenth):
    export, small_export = (scratch_folder(stack) / "export" for _ in range(2))
    costs = {
        command: (cost(node, command, export), cost(tenth, command, small_export))
        for command in ("export", "verify")
    }
    floor = medians({"floor": lambda: timed(parse_and_hash, export)}, 3)["floor"]
    for command, (large, small) in costs.items():
        report.compare(f"{size}: {command}, to parsing and hashing the lines", large.seconds, floor, 5)
        basis = f"{large.peak:.0f} MiB to {small.peak:.0f} MiB"
        report.target(
            f"{size}: memory of {command}, to a tenth of the log", large.peak / small.peak, 1.2, basis=basis
        )
