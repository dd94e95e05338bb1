"""A hook's answer to a passing call, beside the start of a bare Python."""

import json
import os
import subprocess
import sys
from functools import partial

from harness import SAYSO, medians, scratch_folder, timed

ROUNDS = 60
CALLS = {
    "a read tool": ("Read", {"file_path": "notes.txt"}),
    "a shell read": ("Bash", {"command": "ls -l src | grep test | head -n 20"}),
}


def measure(stack, report):
    folder = scratch_folder(stack)
    # The default home, as most people have it: finding that takes time too.
    variables = {**os.environ, "HOME": str(folder), "XDG_DATA_HOME": str(folder / "data")}
    output_of = partial(subprocess.check_output, env=variables)
    stack.callback(output_of, [SAYSO, "stop"], stderr=subprocess.DEVNULL)

    def ask(tool, arguments):
        event = {"hook_event_name": "PreToolUse", "cwd": str(folder / "work"), "tool_name": tool}
        given = json.dumps({**event, "tool_input": arguments}).encode()
        assert output_of([SAYSO, "hook", "claude-code"], input=given) == b"{}\n"

    ask(*CALLS["a read tool"])  # This starts the service.
    paths = {what: partial(timed, ask, *call) for what, call in CALLS.items()}
    times = medians({"floor": partial(timed, output_of, [sys.executable, "-c", "pass"]), **paths}, ROUNDS)
    log = output_of([SAYSO, "audit", "log", "--json"])
    assert log.count(b'"read.passed"') == 1 + ROUNDS * len(CALLS), "every read must be in the log"
    for what in CALLS:
        report.compare(f"The hook on {what}, to `python -c pass`", times[what], times["floor"], 6)
