"""`sayso import --workspace`, and the policy commands on a hook's calls."""

import json

import pexpect
import pytest

from sayso.config.home import Home
from sayso.entrances.hooks import claude_sandbox, probe, repositories
from tests.support.desk import Desk
from tests.support.installation import SAYSO
from tests.support.peers import PATIENCE
from tests.support.projects import git

SETTINGS = ".claude/settings.json"


@pytest.fixture
def desk(tmp_path, monkeypatch):
    monkeypatch.setattr(claude_sandbox, "missing_programs", list)
    return Desk(tmp_path)


def explained(desk, command, *options):
    arguments = json.dumps({"command": command})
    shown = desk.run(
        "policy", "explain", "--server", "claude-code", "--tool", "Bash", "--arguments", arguments, *options
    )
    return next(line for line in shown.splitlines() if line.startswith(("allow", "ask", "deny")))


def test_without_the_offer_nothing_is_loosened_and_it_is_recommended(desk):
    assert "Recommended: with --hooks --workspace" in desk.run("import", "claude-code", "--hooks", "--yes")

    assert "sandbox" not in desk.read(SETTINGS)
    assert not (desk.home / "policy.yaml").exists()
    assert (explained(desk, "ls"), explained(desk, "make")[:3]) == ("allow: The command only reads.", "ask")


def test_the_offer_stays_through_a_later_import_and_goes_with_an_undo(desk):
    before = desk.write(SETTINGS, {"sandbox": {"filesystem": {"denyRead": ["~/mine"]}}}).read_bytes()
    desk.run("import", "claude-code", "--hooks", "--workspace", "--yes")

    assert "Nothing to change" in desk.run("import", "claude-code", "--hooks", "--yes")
    assert "Nothing to change" in desk.run("import", "claude-code", "--workspace", "--yes")
    assert desk.read(SETTINGS)["sandbox"]["filesystem"]["denyRead"][:2] == ["~/mine", str(desk.home)]
    assert "contained-commands" in explained(desk, "make")
    assert explained(desk, "git push") == "ask: It uses the network (git push)."
    assert explained(desk, "make", "--unsandboxed").startswith("ask")

    desk.write("shop/.claude/settings.local.json", {"permissions": {"allow": ["Edit(~/**)"]}})
    assert explained(desk, "make").startswith("ask")
    said = "an Edit rule in the project's local settings widens the sandbox, with `Edit(~/**)`"
    examined, imported = (
        desk.run("doctor", "claude-code", "--no-start"),
        desk.run("import", "claude-code", "--workspace", "--yes"),
    )
    assert said in examined and "--workspace" not in examined
    assert said in imported and "runs unasked" not in imported

    desk.run("import", "claude-code", "--undo", "--yes")
    assert desk.file(SETTINGS).read_bytes() == before


def test_hooks_that_live_among_the_projects_files_are_kept_read_only(desk):
    git(desk.project, "init", "-q")
    git(desk.project, "config", "core.hooksPath", "tools/hooks")
    (desk.project / "tools/hooks").mkdir(parents=True)

    desk.run("import", "claude-code", "--workspace", "--yes")

    assert f"{desk.project}/tools/hooks" in desk.read(SETTINGS)["sandbox"]["filesystem"]["denyWrite"]


@pytest.mark.parametrize("client", ["claude-code", "codex"])
def test_doctor_asks_for_an_import_once_the_hooks_have_moved(desk, client):
    def examined():
        report = json.loads(desk.run("doctor", client, "--no-start", "--json", code=int(client == "codex")))
        return {each["name"] or each["kind"]: each for each in report["findings"]}

    git(desk.project, "init", "-q")
    desk.run("import", client, "--workspace", "--yes")
    git(desk.project, "config", "core.hooksPath", ".husky/_")
    assert f"Run `sayso import {client} --workspace`" in examined()["workspace"]["fix"]

    desk.run("import", client, "--workspace", "--yes")
    found = examined()
    assert found["workspace"]["status"] == "ok"
    assert client != "codex" or "/hooks" in found["setup"]["fix"]


def test_an_edit_rule_that_would_widen_the_sandbox_moves_to_the_policy_and_comes_back(desk):
    desk.write(SETTINGS, {"permissions": {"allow": ["Edit(~/notes/**)", "Edit(src/**)"]}})

    shown = desk.run("import", "claude-code", "--workspace", "--policy", "--yes")
    assert "Edit(~/notes/**) to every command, so that is removed" in shown
    assert "notes" in (desk.home / "policy.yaml").read_text()
    assert "contained-commands" in explained(desk, "make")

    settings = desk.read(SETTINGS)
    settings["permissions"]["allow"].append("Read")
    desk.write(SETTINGS, settings)
    desk.run("import", "claude-code", "--undo", "--yes")
    assert desk.read(SETTINGS) == {"permissions": {"allow": ["Edit(src/**)", "Read", "Edit(~/notes/**)"]}}


def test_a_setting_that_keeps_approved_commands_in_is_named(desk):
    desk.write("shop/.claude/settings.json", {"sandbox": {"allowUnsandboxedCommands": False}})
    said = "even if you approve, since allowUnsandboxedCommands is false in the project's settings"

    assert said in desk.run("import", "claude-code", "--workspace", "--yes")
    assert said in desk.run("doctor", "claude-code", "--no-start")


@pytest.mark.slow
def test_an_import_that_asks_prints_each_rule_once(desk):
    desk.write(SETTINGS, {"permissions": {"deny": ["Bash(shred:*)"]}})
    words = ["import", "claude-code", "--workspace"]
    with pexpect.spawn(SAYSO, words, env=desk.environment, cwd=desk.project, timeout=PATIENCE) as terminal:
        terminal.sendline("y\ny")
        shown = terminal.read().decode()

    names = [line for line in (desk.home / "policy.yaml").read_text().splitlines() if "- name:" in line]
    assert "shred" in shown and {
        shown.count(f"+{line}\r") + shown.count(f"+{line}\x1b") for line in names
    } == {1}


@pytest.mark.parametrize(
    ("user", "http", "socks", "is_foreign"),
    [("srt.a:b@", "1", "1", False), ("", "2", "1", True), ("srt.a:b@", "1", "2", True), ("", "2", "2", True)],
)
def test_the_probe_tells_claude_codes_proxy_from_another(monkeypatch, user, http, socks, is_foreign):
    monkeypatch.setenv("SANDBOX_RUNTIME", "1")
    monkeypatch.setenv("HTTP_PROXY", f"http://{user}127.0.0.1:3128")
    monkeypatch.setenv("CLAUDE_CODE_HOST_HTTP_PROXY_PORT", http)
    monkeypatch.setenv("CLAUDE_CODE_HOST_SOCKS_PROXY_PORT", socks)

    assert probe._has_foreign_proxy() is is_foreign


def test_codexs_older_sandbox_setting_makes_way_and_comes_back(desk):
    file = desk.write("codex", '# mine\nsandbox_mode = "read-only"\n\n[tui]\nanimations = false\n')

    assert "sandbox_mode" in desk.run("import", "codex", "--workspace", "--yes")
    assert (desk.read("codex")["default_permissions"], "sandbox_mode" in desk.read("codex")) == (
        "sayso",
        False,
    )
    file.write_text(file.read_text() + "\n[notice]\nseen = true\n")
    desk.run("import", "codex", "--undo", "--yes")

    assert desk.read("codex") == {
        "sandbox_mode": "read-only",
        "tui": {"animations": False},
        "notice": {"seen": True},
    }


def test_a_client_with_no_sandbox_is_told_what_it_gets(desk):
    assert "Its commands are still held" in desk.run("import", "gemini", "--workspace", "--yes")


def test_policy_test_judges_a_hooks_call_as_the_hook_does(desk):
    desk.write("shop/policy.yaml", desk.run("policy", "example", "coding-agent"))
    cases = [
        {"tool": "Bash", "arguments": {"command": "ls"}, "expect": "allow"},
        {"tool": "Bash", "arguments": {"command": "make"}, "expect": "ask"},
        {"tool": "Bash", "arguments": {"command": "make"}, "sandboxed": True, "expect": "allow"},
        {"tool": "Edit", "arguments": {"file_path": "a.py"}, "expect": "allow", "rule": "workspace-edits"},
        {"tool": "Edit", "arguments": {"file_path": "/srv/app/a"}, "project": "/srv/other", "expect": "ask"},
        {"tool": "TodoWrite", "expect": "allow"},
    ]
    tests = [{"server": "claude-code", **case} for case in cases]
    file = desk.write("shop/cases.yaml", {"policy": "policy.yaml", "tests": tests})

    assert "6 passed, 0 failed" in desk.run("policy", "test", str(file))


def test_a_replay_can_assume_the_sandbox(desk):
    policy = desk.write("shop/policy.yaml", desk.run("policy", "example", "coding-agent"))
    uses = [
        {"type": "tool_use", "id": command, "name": "Bash", "input": {"command": command}}
        for command in ("ls", "make", "gh pr list", "git push")
    ]
    record = {"timestamp": "2026-01-01T00:00:00Z", "cwd": "/srv/app", "message": {"content": uses}}
    replay = (
        "policy",
        "replay",
        str(policy),
        "--transcripts",
        str(desk.write("t.jsonl", json.dumps(record))),
    )

    assert "2 of 4" in desk.run(*replay)
    assert "1 of 4" in desk.run(*replay, "--sandboxed")


def test_importing_again_accepts_a_repository_that_has_appeared_and_says_so(desk):
    project = desk.project.resolve()
    (web := project / "web").mkdir()
    context = {"workspace": str(web), "sayso_home": str(desk.home)}
    desk.run("import", "claude-code", "--workspace", "--yes")
    assert not (desk.home / "repositories").exists()  # or a clone below would be foreign
    for folder in (web, project):
        repositories.note_once(Home(desk.home), str(folder))
    git(project, "init", "-q")
    assert not repositories.is_own(str(web), context)

    assert "for your own" in desk.run("import", "claude-code", "--workspace", "--yes")

    assert repositories.is_own(str(web), context)
