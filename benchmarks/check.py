"""A whole SQLite check, beside starting the same server and listing its tools."""

import os
import subprocess
import sys
import tempfile
import time
from functools import partial

from harness import PROJECT, SAYSO, duration, medians

from sayso.mcp.client import Launch, McpClient

SERVERS = {
    "mcp-server-sqlite": [
        str(PROJECT / ".tools/sqlite-server/bin/mcp-server-sqlite"),
        "--db-path",
        "{sqlite_path}",
    ],
    "a tiny server that elicits": [
        sys.executable,
        str(PROJECT / "tests/support/sql_server.py"),
        "{sqlite_path}",
        "elicits",
    ],
}


def time_start(command):
    with tempfile.TemporaryDirectory() as folder:
        filled = [word.replace("{sqlite_path}", f"{folder}/a.db") for word in command]
        started = time.perf_counter()
        peer = McpClient(Launch(filled, dict(os.environ), 30))
        peer.initialize()
        assert peer.list_tools()
        elapsed = time.perf_counter() - started
        peer.close()
    return elapsed


def time_check(command):
    started = time.perf_counter()
    subprocess.run([SAYSO, "check", "--", *command], check=True, capture_output=True)
    return time.perf_counter() - started


def measure(_stack, report):
    for name, command in SERVERS.items():
        times = medians({"start": partial(time_start, command), "check": partial(time_check, command)}, 5)
        limit = round(5 * times["start"] + 1, 2)
        report.target(
            f"`sayso check` of {name}",
            times["check"],
            limit,
            " s",
            f"it starts in {duration(times['start'])}",
        )
