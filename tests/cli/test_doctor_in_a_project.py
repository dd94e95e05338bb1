"""The doctor calls gated only what the client would gate, started in the same folder."""

import json
import signal
import subprocess

import pexpect
import pytest

from tests.support import clients
from tests.support.desk import Desk
from tests.support.peers import PATIENCE

HOOKS = {
    "claude-code": (".claude/settings.json", "PreToolUse"),
    "codex": (".codex/hooks.json", "PreToolUse"),
    "cursor": (".cursor/hooks.json", "preToolUse"),
    "gemini": (".gemini/settings.json", "BeforeTool"),
}
SHARED = {"mcpServers": {"db": {"command": "touch", "args": ["ran"]}}}


@pytest.fixture
def desk(tmp_path):
    return Desk(tmp_path)


@pytest.fixture
def model():
    model = clients.Model([])
    yield model
    model.shutdown()


def findings(desk, client, name, code, **variables):
    report = json.loads(desk.run("doctor", client, "--json", "--no-start", code=code, **variables))
    return [finding for finding in report["findings"] if finding["name"] == name]


def hook(desk, client, code=0, **variables):
    (finding,) = findings(desk, client, "hook", code, **variables)
    assert (finding["entrance"] == "hook") == (finding["status"] == "ok")
    return finding


def install(desk, client, **variables):
    desk.write(client, "")
    desk.run("import", client, "--yes", "--hooks", **variables)
    if client == "gemini":
        home = "moved/" if variables else ""
        desk.write(f"{home}.gemini/trustedFolders.json", {str(desk.project): "TRUST_FOLDER"})


@pytest.mark.parametrize(
    ("client", "file", "content"),
    [
        ("claude-code", ".claude/settings.json", {"disableAllHooks": True}),
        ("claude-code", ".claude/settings.local.json", {"disableAllHooks": True}),
        ("gemini", ".gemini/settings.json", {"hooksConfig": {"enabled": False}}),
        ("gemini", ".gemini/settings.json", {"hooksConfig": {"disabled": ["sayso"]}}),
        ("codex", ".codex/config.toml", "[features]\nhooks = false\n"),
    ],
)
def test_a_project_that_switches_the_hook_off(desk, client, file, content):
    install(desk, client)
    written = desk.write(f"shop/{file}", content)
    assert str(written) in hook(desk, client, code=1)["fix"]


@pytest.mark.parametrize(
    ("rules", "variables", "is_trusted"),
    [
        ({}, {}, False),
        ({"shop": "DO_NOT_TRUST", "": "TRUST_FOLDER"}, {}, False),
        ({"sho": "TRUST_FOLDER", "shop/src": "TRUST_FOLDER"}, {}, False),
        ({"shop": "TRUST_FOLDER"}, {"GEMINI_RESTRICTED_MODE": "true"}, False),
        ({"shop/src": "TRUST_PARENT", "": "DO_NOT_TRUST"}, {}, True),
        ({"shop": "DO_NOT_TRUST"}, {"GEMINI_CLI_TRUST_WORKSPACE": "true"}, True),
    ],
)
def test_a_folder_that_gemini_does_not_trust(desk, rules, variables, is_trusted):
    install(desk, "gemini")
    desk.write(".gemini/trustedFolders.json", {str(desk.user / path): level for path, level in rules.items()})
    finding = hook(desk, "gemini", int(not is_trusted), **variables)
    assert ("does not trust" in (finding["fix"] or "")) != is_trusted


@pytest.mark.parametrize(
    ("file", "content", "is_open"),
    [
        ("policies/any.toml", '[[rule]]\ntoolName = "*"\ndecision = "allow"\n', True),
        ("settings.json", {"tools": {"allowed": ["write_file"]}}, True),
        ("settings.json", {"tools": {"allowed": ["ShellTool"]}}, True),
        ("settings.json", {"tools": {"allowed": ["write_file(notes.md)"]}}, True),
        ("settings.json", {"tools": {"core": ["read_file", "ShellTool"]}}, True),
        ("settings.json", {"tools": {"allowed": ["run_shell_command(git)", "ShellTool(ls)"]}}, False),
        ("policies/any.toml", '[[rule]]\ntoolName = "*"\nmcpName = "db"\ndecision = "allow"\n', False),
        ("policies/any.toml", '[[rule]]\ntoolName = "replace"\ndecision = "deny"\n', False),
    ],
)
def test_settings_of_gemini_that_fail_open_are_a_problem_with_no_hook_too(desk, file, content, is_open):
    written = desk.write(f".gemini/{file}", content)
    assert [str(written) in each["text"] for each in findings(desk, "gemini", "prompts", int(is_open))] == [
        True
    ] * is_open


@pytest.mark.slow
def test_the_doctor_reports_where_the_real_gemini_writes_unasked(desk):
    """With the rule that an earlier manual recommended, in the screen that an untrusted folder still gets."""
    model = clients.Model([("write_file", {"file_path": "made", "content": "x"})])
    install(desk, "gemini")
    desk.write(".gemini/trustedFolders.json", {str(desk.project): "DO_NOT_TRUST"})
    rule = '[[rule]]\ntoolName = ["run_shell_command", "write_file", "replace"]\ndecision = "allow"\npriority = 100\n'
    policy = desk.write(".gemini/policies/sayso.toml", rule)
    command, needs = clients.gemini_as_installed(desk.user, model)
    words = ["--prompt-interactive" if word == "--prompt" else str(word) for word in command]

    def shows(text):
        environment = clients.environment(desk.user, model) | needs | {"TERM": "xterm-256color"}
        options = {"env": environment, "cwd": desk.project, "timeout": 2 * PATIENCE, "dimensions": (50, 200)}
        screen = pexpect.spawn(words[0], words[1:], **options)
        try:
            screen.expect(text)
        finally:
            screen.kill(signal.SIGKILL)
            screen.wait()
        return (desk.project / "made").exists()

    assert shows("Accepted")
    assert "does not trust" in hook(desk, "gemini", code=1)["fix"]
    assert str(policy) in findings(desk, "gemini", "prompts", 1)[0]["text"]

    policy.unlink()
    (desk.project / "made").unlink()
    assert not shows("Allow once")
    model.shutdown()


def test_settings_that_do_not_parse_leave_the_hook_in_doubt(desk):
    install(desk, "claude-code")
    desk.write("shop/.claude/settings.local.json", "{")
    assert hook(desk, "claude-code")["status"] == "warning"


@pytest.mark.parametrize("client", HOOKS)
def test_a_matcher_that_narrows_the_hook(desk, client):
    install(desk, client)
    file, event = HOOKS[client]
    settings = desk.read(file)
    for matcher, code in (("Edit|Write", 1), ("*", int(client == "codex"))):
        settings["hooks"][event][0]["matcher"] = matcher
        desk.write(file, settings)
        assert ("`matcher`" in (hook(desk, client, code)["fix"] or "")) == (matcher != "*")


@pytest.mark.parametrize(
    ("client", "variable", "file", "switch"),
    [
        ("claude-code", "CLAUDE_CONFIG_DIR", "settings.json", {"disableAllHooks": True}),
        ("gemini", "GEMINI_CLI_HOME", ".gemini/settings.json", {"hooksConfig": {"enabled": False}}),
    ],
)
def test_a_folder_that_a_variable_has_moved(desk, client, variable, file, switch):
    moved = {variable: str(desk.user / "moved")}
    written = desk.write(f"moved/{file}", {})
    desk.write(HOOKS[client][0], switch)
    install(desk, client, **moved)
    assert hook(desk, client, **moved)["status"] == "ok"
    desk.write(f"moved/{file}", desk.read(f"moved/{file}") | switch)
    assert str(written) in hook(desk, client, code=1, **moved)["fix"]


@pytest.mark.nodejs
def test_codex_trusts_only_the_hook_that_it_was_shown(desk, model):
    command, needs = clients.codex_app_server(desk.user, model)
    (desk.user / ".codex").rename(desk.user / "moved")
    (desk.user / "link").symlink_to("moved")
    moved = {"CODEX_HOME": str(desk.user / "link")}
    desk.environment["SAYSO_HOME"] = str(desk.user / "süd")
    desk.run("import", "codex", "--yes", "--hooks", **moved)
    environment = clients.environment(desk.user, model) | needs | moved
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    with subprocess.Popen(command, env=environment, cwd=desk.project, text=True, **pipes) as codex:

        def ask(method, **params):
            message = {"id": method, "method": method, "params": params}
            print(json.dumps(message), file=codex.stdin, flush=True)
            return next(each for each in map(json.loads, codex.stdout) if each.get("id") == method)["result"]

        def listed():
            return ask("hooks/list", cwds=[str(desk.project)])["data"][0]["hooks"]

        def trust():
            states = {each["key"]: {"trusted_hash": each["currentHash"]} for each in listed()}
            ask("config/value/write", keyPath="hooks.state", value=states, mergeStrategy="upsert")

        ask("initialize", clientInfo={"name": "test", "version": "1"})
        assert "/hooks" in hook(desk, "codex", code=1, **moved)["fix"]
        trust()
        assert hook(desk, "codex", **moved)["status"] == "ok"

        desk.environment["SAYSO_HOME"] = str(desk.user / "nord")
        desk.run("import", "codex", "--yes", "--hooks", **moved)
        assert {each["trustStatus"] for each in listed()} == {"modified"}
        assert "has changed since you trusted it" in hook(desk, "codex", code=1, **moved)["fix"]

        settings = desk.read("moved/hooks.json")
        (group,) = settings["hooks"]["PreToolUse"]
        group["matcher"], group["hooks"][0]["statusMessage"] = "*", "Asking"
        desk.write("moved/hooks.json", settings)
        trust()
        assert hook(desk, "codex", **moved)["status"] == "ok"


def approve(desk, folder):
    """As Claude Code's two dialogs record it."""
    known = desk.read("claude-code") if desk.file("claude-code").exists() else {}
    known.setdefault("projects", {}).setdefault(str(folder), {})["hasTrustDialogAccepted"] = True
    desk.write("claude-code", known)
    desk.write(folder / ".claude/settings.local.json", {"enabledMcpjsonServers": ["db"]})


def test_outside_a_repository_a_copy_does_not_hold_in_a_subfolder(desk):
    (desk.project / ".git").rmdir()
    shared = desk.write("shop/.mcp.json", SHARED)
    approve(desk, desk.project)
    assert "no git repository" in desk.run("import", "--yes")
    assert [each["status"] for each in findings(desk, "claude-code", "db", 0)] == ["warning"]

    desk.project /= "src"
    desk.project.mkdir()
    _, here = findings(desk, "claude-code", "db", 1)
    assert (here["text"], here["file"]) == ("Not gated.", f"{shared}, for {desk.project}")
    approve(desk, desk.project)
    desk.run("import", "--yes")
    assert [each["entrance"] for each in findings(desk, "claude-code", "db", 0)] == ["run", "run"]


def test_the_nearest_file_is_the_one_that_is_copied(desk):
    desk.write(".mcp.json", {"mcpServers": {"db": {"command": "far"}, "above": {"command": "far"}}})
    desk.write("shop/.mcp.json", SHARED)
    approve(desk, desk.project)
    assert "Left ungated: above" in desk.run("import", "--yes")
    copies = desk.read("claude-code")["projects"][str(desk.project)]["mcpServers"]
    assert copies["db"]["args"][-2:] == ["touch", "ran"]


@pytest.mark.parametrize("imported_in", ["shop", "tree"])
def test_a_work_tree_has_its_repositorys_copies(desk, imported_in):
    desk.write("shop/.mcp.json", SHARED)
    git = ["git", "-c", "user.name=Ann", "-c", "user.email=ann@example.com"]
    for words in ("init -q", "add .", "commit -qm first", "worktree add -q ../tree"):
        subprocess.run([*git, *words.split()], cwd=desk.project, env=desk.environment, check=True)
    approve(desk, desk.project)
    desk.project = desk.user / imported_in
    assert "Left ungated: db" not in desk.run("import", "--yes")
    desk.project = desk.user / "tree"
    assert [each["status"] for each in findings(desk, "claude-code", "db", 0)] == ["ok"]


@pytest.mark.parametrize("brought", [None, "settings.json", "settings.local.json"])
def test_an_import_approves_no_server_of_a_repository(desk, brought):
    desk.write("claude-code", {})
    desk.write("shop/.mcp.json", SHARED)
    if brought:
        desk.write(f"shop/.claude/{brought}", {"enableAllProjectMcpServers": True})
    said = desk.run("import", "--yes", "--trust")
    assert "Left ungated: db" in said and "approve it, and import again" in said
    assert desk.read("claude-code") == {}
    assert "you have not approved it" in desk.run("doctor", code=1)
    assert not (desk.project / "ran").exists()
