"""A SQLite check beside starting the same server and listing its tools: python benchmarks/check.py

Run scripts/test first, which installs mcp-server-sqlite.
"""

import os
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from sayso.check.peer import Launch, Peer

PROJECT = Path(__file__).parent.parent
SAYSO = str(Path(sys.executable).with_name("sayso"))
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
        peer = Peer(Launch(filled, dict(os.environ), Path(folder, "errors"), 30))
        peer.greet()
        assert peer.tools()
        elapsed = time.perf_counter() - started
        peer.close()
    return elapsed


def time_check(command):
    started = time.perf_counter()
    subprocess.run([SAYSO, "check", "--", *command], check=True, capture_output=True)
    return time.perf_counter() - started


missed = False
print("| Server | Start and list | Check | Target |\n|---|---|---|---|")
for name, command in SERVERS.items():
    start, check = map(
        statistics.median, zip(*((time_start(command), time_check(command)) for _ in range(5)), strict=True)
    )
    missed |= check > 5 * start + 1
    print(f"| {name} | {start:.2f} s | {check:.2f} s | ≤ {5 * start + 1:.2f} s |")
sys.exit(missed)
