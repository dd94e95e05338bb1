"""`sayso policy example coding-agent`, and the variables that it rests on."""

from importlib import resources

import pytest

from sayso.config.policy_file import Loaded
from sayso.core import local
from sayso.core.call import Call, Server
from sayso.policy.judge import judge
from sayso.policy.pins import Pin

EXAMPLE = (resources.files("sayso") / "examples/coding-agent.yaml").read_text()
PLACES = {
    "cwd": "/home/me/app",
    "workspace": "/home/me/app",
    "user_home": "/home/me",
    "sayso_home": "/home/me/.sayso",
}
OFFER = {"sandbox": "on", "scratch": ["/tmp", "/home/me/.claude/plans"]}


def verdict(tool="Bash", kind="shell", rules="", arguments=None, **context):
    input = {local.CONTEXT: {**PLACES, "kind": kind, "paths": [], **context}}
    call = Call(
        "claude-code",
        Server("claude-code", "", ""),
        tool,
        local.definition(tool, kind),
        arguments or {},
        input,
    )
    return judge(Loaded("policy.yaml", EXAMPLE + rules).policy, call, Pin(kind == "read"))


def of_command(command, rules="", **context):
    return verdict(rules=rules, arguments={"command": command}, **context).action


@pytest.mark.parametrize(
    "command",
    [
        *(
            "npm test",
            "make -j4 2>&1 | tail",
            "rm -rf build",
            "npx tsc",
            "python -c 'import os'",
            "echo x > /tmp/x",
        ),
        *(
            "git commit -m 'then git push'",
            "npm install --offline",
            "git config --get user.name",
            "pip --help",
        ),
        *("npm start & sleep 1; curl localhost:3000", "cp /etc/hosts .", "sort < /etc/hosts > out"),
    ],
)
def test_a_command_runs_only_on_evidence_of_its_sandbox(command):
    assert of_command(command, **OFFER) == "allow"
    if not command.startswith("git config"):
        assert {of_command(command), of_command(command, sandbox="off", gap="it is off")} == {"ask"}
    assert of_command(command, **{**OFFER, "sandbox": "left"}) == "ask"


@pytest.mark.parametrize(
    "command",
    [
        *(
            "git push",
            "npm test && git -C . push",
            "timeout 9 git fetch",
            "gh pr merge 1",
            "npm i zod",
            "npx -y cowsay",
            "uvx ruff",
            "yarn",
        ),
        *("python -m pip install x", "curl localhost:3000", "docker ps", "git config user.name x"),
        *("git branch -m x", "git switch --track origin/x"),
        *(
            "echo x >> ~/.bashrc",
            "mkdir ../other",
            "cp a ~/a",
            "sed -i s/a/b/ /etc/hosts",
            "git worktree add ../x",
        ),
    ],
)
def test_what_is_known_to_need_the_outside_is_held_at_once(command):
    assert of_command(command, **OFFER) == "ask"


def test_a_lookup_runs_unless_the_workspace_can_redirect_it():
    assert of_command("gh pr view 1 | head", **OFFER) == of_command("npm view zod", **OFFER) == "allow"
    assert of_command("npm view zod", **OFFER, npm_settings="/home/me/app/.npmrc") == "ask"
    assert of_command("gh pr view 1; cat link", **OFFER) == "ask"


def test_a_rule_lets_out_of_the_sandbox_only_what_it_can_mean_to():
    named = '  - {name: mine, when: \'only(shell.commands, ["npm test", "git fetch"])\', then: allow}\n'
    explicit = named.replace("'only", "'shell.leaves_sandbox && only")
    leaving = {**OFFER, "sandbox": "left"}

    assert of_command("git fetch", named, **OFFER) == "allow"
    assert (
        of_command("npm test && git fetch", named, **OFFER)
        == of_command("npm test", named, **leaving)
        == "ask"
    )
    assert of_command("npm test", explicit, **leaving) == "allow"


@pytest.mark.parametrize(
    ("path", "action"),
    [
        *(
            (path, "allow")
            for path in ("app/a.py", "app/.claude/worktrees/x/a.py", ".claude/plans/p.md", "/tmp/a")
        ),
        *(
            (path, "ask")
            for path in ("app/.git/hooks/x", "app/.claude/settings.json", "other/a", ".claude/settings.json")
        ),
        *(
            (path, "ask")
            for path in ("app/.claude/worktrees/x/.git", "app/.claude/worktrees/x/.claude/settings.json")
        ),
    ],
)
def test_edits(path, action):
    assert (
        verdict("Write", "edit", paths=[path if path[0] == "/" else f"/home/me/{path}"], **OFFER).action
        == action
    )


def test_a_home_in_a_temporary_folder_is_no_scratch():
    places = {"user_home": "/tmp/me", "workspace": "/tmp/me/app", **OFFER}

    assert verdict("Write", "edit", paths=["/tmp/me/.bashrc"], **places).action == "ask"


def test_credential_files_are_asked_about_wherever_no_sandbox_hides_them():
    assert verdict("Read", "read", paths=["/home/me/.ssh/id_rsa"]).rules == ("credential-files",)
    assert verdict("Read", "read", paths=["/home/me/notes"]).is_read
    assert of_command("cat ~/.aws/credentials", sandbox="off", gap="it is off") == "ask"


def test_a_planner_may_not_write():
    rule = "  - {name: planner, when: 'session.mode == \"plan\" && !shell.is_read', then: deny}\n"

    assert [of_command(each, rule, mode="plan", **OFFER) for each in ("ls", "touch a")] == ["allow", "deny"]
    assert of_command("touch a", rule, mode="default", **OFFER) == "allow"


def test_gits_hooks_are_not_edited_unasked_wherever_they_live():
    hooks = "/home/me/app/tools/hooks"

    assert verdict("Write", "edit", paths=[f"{hooks}/pre-push"], git_hooks=hooks, **OFFER).action == "ask"


ANY = "  - {name: mine, tool: [Bash, Monitor], then: allow}\n"
ANY_OUTSIDE = "  - {name: mine, when: shell.leaves_sandbox, then: allow}\n"
CHECKED = {**OFFER, "own_git": [PLACES["workspace"]], "git_remotes": ["origin"]}


@pytest.mark.parametrize("rule", [ANY, ANY_OUTSIDE])
@pytest.mark.parametrize(
    ("command", "action"),
    [
        ("git fetch --depth 1 origin 2>&1 | tail -3; git log --oneline -3; echo done", "allow"),
        ("git push -u origin main", "allow"),
        *((f"git fetch; {read}", "ask") for read in ("cat notes", "cat ~/.ssh/id", "wc < notes", "git diff")),
        ("git fetch; cat notes > /tmp/x", "ask"),
        ("curl a.example | grep -f notes", "ask"),
        *(
            (each, "ask")
            for each in ("cd inner && git fetch", "git -C /tmp/x fetch", "cd inner && gh pr merge")
        ),
        *((each, "ask") for each in ("GIT_DIR=inner git fetch", "git --git-dir inner fetch")),
        *(
            (each, "ask")
            for each in ("git push inner", "git push --push-o origin ./inner", "git fetch origin *")
        ),
    ],
)
def test_no_rule_lets_a_read_of_files_or_another_repository_out(rule, command, action):
    assert of_command(command, rule, **CHECKED) == action


@pytest.mark.parametrize(
    "command",
    [
        *(
            "npm install",
            "npm ci",
            "pip install .",
            "uvx ruff",
            "npm publish",
            "terraform plan",
            "./git fetch",
        ),
        *(
            "git config core.fsmonitor x",
            "git -c core.sshCommand=x fetch",
            "git fetch --upl=x",
            "git push --exec=x",
        ),
        *("sh -c 'git fetch; make'", "uv run git fetch"),
    ],
)
def test_the_agents_code_leaves_only_by_a_rule_that_says_so(command):
    assert [of_command(command, rule, **CHECKED) for rule in (ANY, ANY_OUTSIDE)] == ["ask", "allow"]


def test_nor_does_it_leave_by_a_hook_of_gits():
    hooked = {**CHECKED, "git_hook_names": ["pre-push"]}

    assert [of_command(each, ANY, **hooked) for each in ("git fetch", "git push")] == ["allow", "ask"]


def test_no_rule_runs_a_command_while_the_sandbox_is_in_doubt():
    off = {**CHECKED, "sandbox": "off", "gap": "it is off"}
    inside = ANY_OUTSIDE.replace("shell.leaves_sandbox", "'!shell.leaves_sandbox'")
    monitor = verdict("Monitor", rules=ANY, arguments={"command": "npm test"}, scratch=[], gap="not Bash")

    assert {of_command("npm test", ANY, **off), of_command("npm test", inside, **off), monitor.action} == {
        "ask"
    }
    assert {of_command("ls", ANY, **off), of_command("npm test", ANY)} == {"allow"}


@pytest.mark.parametrize(
    ("path", "what"),
    [
        ("notes", "a file outside the workspace"),
        ("app/.husky/pre-push", "settings that can run programs (.husky)"),
        ("app/.vscode/tasks.json", "settings that can run programs (.vscode)"),
        ("app/hooks/pre-push", "one of git's hooks, which run outside any sandbox"),
        ("app/.venv/x.pth", "a file of a Python environment, from which programs run"),
    ],
)
def test_a_held_edit_says_why(path, what):
    held = verdict("Write", "edit", paths=[f"/home/me/{path}"], git_hooks="/home/me/app/hooks", **OFFER)

    assert held.reason == f"It changes {what}."
