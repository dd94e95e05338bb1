"""The calls after which Claude Code itself runs the hook."""

import json
import subprocess

import pytest

from tests.support import clients
from tests.support.installation import SAYSO

pytestmark = pytest.mark.nodejs


def test_no_hook_runs_after_a_read_tool(sayso, tmp_path):
    home, project, heard = tmp_path / "user", tmp_path / "project", tmp_path / "heard"
    for folder in (home, project):
        folder.mkdir()
    (project / "notes.txt").write_text("notes")
    model = clients.Model([("Read", {"file_path": str(project / "notes.txt")}), ("Bash", {"command": "ls"})])
    command, needs = clients.claude_code(home, model)
    variables = clients.environment(home, model) | needs
    variables |= {name: value for name, value in sayso.environment.items() if "SAYSO_" in name}
    subprocess.run(
        [SAYSO, "import", "claude-code", "--hooks", "--yes"], env=variables, cwd=project, check=True
    )
    settings = json.loads((file := home / ".claude/settings.json").read_text())
    for event in ("PreToolUse", "PostToolUse"):
        settings["hooks"][event][0]["hooks"][0]["command"] = f"(cat; echo) >> {heard}"
    file.write_text(json.dumps(settings))

    subprocess.run(command, env=variables, cwd=project, stdin=subprocess.DEVNULL, check=True)
    model.shutdown()

    events = [json.loads(line) for line in heard.read_text().splitlines() if line]
    assert [(each["hook_event_name"], each["tool_name"]) for each in events] == [
        *(("PreToolUse", "Read"), ("PreToolUse", "Bash"), ("PostToolUse", "Bash"))
    ]
