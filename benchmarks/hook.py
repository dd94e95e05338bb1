"""A hook's answer to a passing call, beside the start of a bare Python.

The hook is the line that `sayso import --hooks --workspace` installs, run by a shell as its client would.
"""

import json
import os
import re
import subprocess
import sys
from functools import partial

from harness import SAYSO, medians, scratch_folder, timed

ROUNDS = 100
CALLS = {
    "a read tool": ("Read", {"file_path": "src/notes.txt"}),
    "a shell read": ("Bash", {"command": "ls -l src | grep test | head -n 20"}),
}


def project_in(folder, variables):
    project = folder / "project"
    (project / "src").mkdir(parents=True)
    (project / "src/notes.txt").write_text("notes")
    git = ["git", "-c", "user.name=Ann", "-c", "user.email=ann@example.com"]
    for words in (["init", "-q"], ["add", "."], ["commit", "-qm", "Start"]):
        subprocess.run([*git, *words], cwd=project, env=variables, check=True)
    return project


def measure(stack, report):
    folder = scratch_folder(stack).resolve()
    # The default home, as most people have it: finding that takes time too.
    variables = {"PATH": os.environ["PATH"], "HOME": str(folder), "LANG": "C.UTF-8", "BROWSER": "true"}
    project = project_in(folder, variables)
    output_of = partial(
        subprocess.check_output, cwd=project, env=variables | {"CLAUDE_PROJECT_DIR": str(project)}
    )
    stack.callback(output_of, [SAYSO, "stop"], stderr=subprocess.DEVNULL)
    (settings := folder / ".claude/settings.json").parent.mkdir()
    settings.write_text("{}")
    output_of([SAYSO, "import", "claude-code", "--hooks", "--workspace", "--yes"], stderr=subprocess.STDOUT)
    installed = json.loads(settings.read_text())["hooks"]

    assert not re.search(installed["PostToolUse"][0]["matcher"], "Read"), "no hook runs after a read tool"

    def run(event_name, tool, arguments, **fields):
        event = {"hook_event_name": event_name, "tool_name": tool, "tool_input": arguments, **fields}
        event |= {"cwd": str(project), "session_id": "s", "tool_use_id": "t", "permission_mode": "default"}
        line = installed[event_name][0]["hooks"][0]["command"]
        return output_of(line, shell=True, input=json.dumps(event).encode())

    def before(tool, arguments):
        answer = run("PreToolUse", tool, arguments)
        is_contained = b'"allow"' in answer and b"probe.py" in answer
        assert is_contained if tool == "Bash" else answer == b"{}\n", "it needs bubblewrap and socat"

    def after():
        assert (
            run("PostToolUse", *CALLS["a shell read"], tool_response={"stdout": "a line\n" * 20}) == b"{}\n"
        )

    before(*CALLS["a read tool"])  # This starts the service.
    paths = {f"The hook on {what}": partial(timed, before, *call) for what, call in CALLS.items()}
    paths["The hook after a shell read"] = partial(timed, after)
    times = medians({"floor": partial(timed, output_of, [sys.executable, "-c", "pass"]), **paths}, ROUNDS)
    log = output_of([SAYSO, "audit", "log", "--json"])
    assert log.count(b'"read.passed"') == 1 + ROUNDS * len(CALLS), "every read must be in the log"
    for what in paths:
        report.compare(f"{what}, to `python -c pass`", times[what], times["floor"], 3)
