"""A hook's answer to a passing call, beside the start of a bare Python: python benchmarks/hook.py

The commands take turns in shuffled order, every answer is checked, and medians are compared. Exits with 1 if
the target is missed.
"""

import compileall
import json
import os
import random
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import sayso

SAYSO = str(Path(sys.executable).with_name("sayso"))
ROUNDS = 60
TARGET = 6
CALLS = {
    "A read tool": ("Read", {"file_path": "notes.txt"}),
    "A shell read": ("Bash", {"command": "ls -l src | grep test | head -n 20"}),
}


def timed(command, event, expected):
    started = time.perf_counter()
    answer = subprocess.run(command, input=event, stdout=subprocess.PIPE, check=True).stdout
    elapsed = time.perf_counter() - started
    assert answer == expected, answer
    return elapsed


def measure(workspace):
    runs = {"floor": ([sys.executable, "-c", "pass"], b"", b"")}
    for what, (tool, arguments) in CALLS.items():
        event = {
            "hook_event_name": "PreToolUse",
            "cwd": workspace,
            "tool_name": tool,
            "tool_input": arguments,
        }
        runs[what] = ([SAYSO, "hook", "claude-code"], json.dumps(event).encode(), b"{}\n")
    times = {what: [] for what in runs}
    for _ in range(1 + ROUNDS):  # The first starts the service.
        for what in random.sample(list(runs), len(runs)):
            times[what].append(timed(*runs[what]))
    log = subprocess.check_output([SAYSO, "audit", "log", "--json"])
    assert log.count(b'"read.passed"') == (1 + ROUNDS) * len(CALLS), "every read must be in the log"
    return {what: statistics.median(seconds[1:]) for what, seconds in times.items()}


def main():
    random.seed(1)
    compileall.compile_dir(Path(sayso.__file__).parent, quiet=1)
    with tempfile.TemporaryDirectory() as folder:
        for name in [name for name in os.environ if name.startswith(("SAYSO_", "CLAUDE_"))]:
            del os.environ[name]
        # The default home, as most people have it: finding that takes time too.
        os.environ.update(HOME=folder, XDG_DATA_HOME=f"{folder}/data")
        try:
            medians = measure(f"{folder}/work")
        finally:
            subprocess.run([SAYSO, "stop"], capture_output=True)
    floor = medians.pop("floor")
    print("| Call | Bare Python | Hook | Result | Target |\n|---|---|---|---|---|")
    for what, seconds in medians.items():
        verdict = "" if seconds / floor <= TARGET else " (missed)"
        figures = f"{floor * 1000:.3g} ms | {seconds * 1000:.3g} ms | {seconds / floor:.2f}x"
        print(f"| {what} | {figures} | ≤ {TARGET}x{verdict} |")
    sys.exit(max(medians.values()) / floor > TARGET)


if __name__ == "__main__":
    main()
