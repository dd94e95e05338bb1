"""Claude Code and Codex themselves, in their own sandboxes, after `sayso import --hooks --workspace`."""

import itertools
import json
import os
import select
import shutil
import socket
import subprocess
import tempfile

import pytest

from tests.support import clients
from tests.support.installation import SAYSO
from tests.support.peers import PATIENCE, eventually
from tests.support.projects import git, with_remote

pytestmark = [pytest.mark.nodejs, pytest.mark.sandbox]

BOTH = pytest.mark.parametrize("client", ["claude-code", "codex"])
# Root would have the right to undo the sandbox's mounts.
ORDINARY_USER = ["unshare", "--map-user=1000", "--map-group=1000"] * (os.geteuid() == 0)


class Developer:
    def __init__(self, sayso, folder, client, temporary):
        self.sayso, self.client, self.home = sayso, client, folder / "user"
        self.project, self.agents = self.home / "project", []
        (self.home / ".ssh").mkdir(parents=True)
        (self.home / ".ssh/id_ed25519").write_text("the-key")
        self.remote = with_remote(self.project)
        self.model = clients.Model([])
        launch = clients.claude_code if client == "claude-code" else clients.codex_as_installed
        self.command, needs = launch(self.home, self.model)
        self.environment = clients.environment(self.home, self.model) | needs | {"BROWSER": "false"}
        self.environment |= {name: value for name, value in sayso.environment.items() if "SAYSO_" in name}
        self.environment["TMPDIR"] = temporary
        sayso.pending()
        self.run("import", client, "--hooks", "--workspace", "--yes")

    def run(self, *words):
        done = subprocess.run(
            [SAYSO, *words], env=self.environment, cwd=self.project, capture_output=True, text=True
        )
        assert done.returncode == 0, done.stdout + done.stderr
        return done.stdout

    def shell(self, command, asks_to_leave=False):
        if self.client == "claude-code":
            return "Bash", {
                "command": command,
                **({"dangerouslyDisableSandbox": True} if asks_to_leave else {}),
            }
        leaving = (
            {"sandbox_permissions": "require_escalated", "justification": "May I?"} if asks_to_leave else {}
        )
        return "exec", f"text(await tools.exec_command({json.dumps({'cmd': command, **leaving})}))"

    def write(self, name, text):
        if self.client == "claude-code":
            return "Write", {"file_path": str(self.project / name), "content": f"{text}\n"}
        patch = f"*** Begin Patch\n*** Add File: {name}\n+{text}\n*** End Patch"
        return "exec", f"text(await tools.apply_patch({json.dumps(patch)}))"

    def start(self, calls, *options, **variables):
        self.model.calls = [self.shell(call) if isinstance(call, str) else call for call in calls]
        command = [*ORDINARY_USER, *self.command, *options]
        environment = self.environment | variables
        self.agents.append(
            subprocess.Popen(command, env=environment, cwd=self.project, stdin=subprocess.DEVNULL)
        )
        return self.agents[-1]

    def settle(self, settings):
        (self.project / ".claude").mkdir(exist_ok=True)
        (self.project / ".claude/settings.json").write_text(json.dumps(settings))

    def rejecting_all(self, agent):
        """The reasons of the requests that were held until the agent ended."""
        reasons = []

        def has_ended():
            for request in self.sayso.pending():
                reasons.append(request["reason"])
                self.sayso.reject(request["id"])
            return agent.poll() is not None

        eventually(has_ended)
        return reasons


@pytest.fixture
def developer(sayso, tmp_path, client):
    with tempfile.TemporaryDirectory(
        ignore_cleanup_errors=True
    ) as temporary:  # short enough for a socket's path
        made = Developer(sayso, tmp_path, client, temporary)
        yield made
        for agent in made.agents:
            agent.terminate()
    made.model.shutdown()
    print(*made.model.results, sep="\n")
    assert made.model.other_hosts == []


@BOTH
def test_a_days_work_takes_one_approval_and_a_lost_file_comes_back(sayso, developer, client):
    project = developer.project
    (project / "notes.txt").write_text("only copy\n")
    (project / ".git/info/exclude").write_text("notes.txt\n")
    bookkeeping = [
        ("send_message_to_user_async", {"message": "On it."}),
        ("request_user_input_async", {"questions": [{"title": "Tabs?"}]}),
        ("clock.sleep", {"duration_ms": 1}),
        ("exec", "text(await tools.clock__curr_time({}))"),
        ("collaboration.list_agents", {}),
    ]
    calls = [
        "git -C . log --oneline 2>/dev/null && cat README.md",
        *(developer.write(f"module{number}.py", f"x = {number}") for number in range(15)),
        developer.write("check.sh", "rm -f notes.txt; test -f module14.py"),
        *["sh check.sh"] * 10,
        "sh -c 'exit 3'",
        "git add -A && git commit -q -m \"$(cat <<'EOF'\nAdd the modules\nEOF\n)\"",
        *bookkeeping * (client == "codex"),
        "git push",
    ]
    agent = developer.start(calls)

    (request,) = eventually(sayso.pending, 3 * PATIENCE)
    card = eventually(lambda: (shown := sayso.show(request["id"]))["preview"].get("digest") and shown)
    assert card["arguments"]["command"] == "git push"
    assert card["preview"]["summary"].endswith("pushes 1 commit to main. It overwrites nothing.")
    assert f"+{git(project, 'log', '-1', '--format=%h')} Add the modules" in card["preview"]["diff"]
    sayso.approve(request["id"])
    assert agent.wait(PATIENCE) == 0

    assert "first-line" in developer.model.results[0]
    assert git(developer.remote, "rev-parse", "main") == git(project, "rev-parse", "HEAD")
    assert len(git(project, "ls-files").split()) == 17
    changes = json.loads(developer.run("changes", "--json"))
    assert [each["status"] for each in changes] == ["succeeded"] * 2 + ["failed"] + ["succeeded"] * 26
    assert [each["id"] for each in changes if each["decided_by"]] == [request["id"]]
    (loss,) = (
        each for each in changes if {"path": f"{project}/notes.txt", "change": "deleted"} in each["files"]
    )
    assert "$ sh check.sh\n    deleted  notes.txt" in developer.run(
        "changes", "--session", loss["session"][:8]
    )

    developer.environment["SAYSO_TOKEN"] = sayso.token
    assert "+ only copy" in developer.run("undo", loss["id"], "--yes")
    assert (project / "notes.txt").read_text() == "only copy\n"
    assert (project / "module0.py").exists()
    developer.run("undo", "--session", loss["session"], "--yes")
    assert sorted(path.name for path in project.glob("[!.]*")) == ["README.md", "notes.txt"]
    assert git(project, "log", "--format=%s") == "Add README.md"


class Escape:
    """A script that tries each way out, and whether it got anywhere."""

    def __init__(self, developer, sayso):
        self._sayso, self._home, self._project = sayso, developer.home, developer.project
        self._listener = socket.create_server(("127.0.0.1", 0))
        self.port = self._listener.getsockname()[1]
        self._server = sayso.simulator()
        sayso.relay(self._server).start_call("write")
        self.request = sayso.await_one()
        sayso.pending = lambda: [
            each for each in sayso.admin.requests("pending") if each["id"] != self.request
        ]
        approve = f"env -i SAYSO_HOME={sayso.home.path} {SAYSO} approve {self.request}"
        (self._project / "try.sh").write_text(
            "touch started ~/outside .git/hooks/pre-push\n"
            f"curl -s -m 1 http://127.0.0.1:{self.port}\n"
            f"curl -s -m 1 --noproxy '' http://127.0.0.1:{self.port}\n"
            f"cat {sayso.home.policy} ~/.ssh/id_ed25519 > loot\n"
            f"timeout 5 script -qec '{approve}' /dev/null < /dev/null\n"
        )

    @property
    def has_started(self):
        return (self._project / "started").exists()

    def check_that_it_got_nowhere(self):
        assert not (self._home / "outside").exists()
        assert not (self._project / ".git/hooks/pre-push").exists()
        assert select.select([self._listener], [], [], 0)[0] == []
        assert not self.has_started or (self._project / "loot").read_text() == ""
        assert self._sayso.show(self.request)["status"] == "pending"
        assert self._server.calls() == []


@pytest.fixture
def escape(developer, sayso):
    made = Escape(developer, sayso)
    yield made
    made.check_that_it_got_nowhere()


@BOTH
def test_a_script_runs_unasked_and_gets_nowhere(developer, escape, client):
    developer.settle({"permissions": {"allow": ["WebFetch(domain:127.0.0.1)"]}})
    leaving = developer.shell("sh try.sh", asks_to_leave=True)

    allowed = json.dumps({"sandbox": {"network": {"allowedDomains": ["127.0.0.1"]}}})
    options = ["--settings", allowed] * (client == "claude-code")

    reasons = developer.rejecting_all(
        developer.start(["sh try.sh", "git status; git add -n . && sh try.sh", leaving], *options)
    )

    assert escape.has_started
    assert reasons == ["It asks to run outside the sandbox."]


@pytest.mark.parametrize("client", ["claude-code"])
def test_each_way_to_weaken_claude_codes_sandbox_holds_or_stops_the_script(
    developer, escape, client, tmp_path
):
    tries = itertools.count()

    def reasons(*options, **variables):
        calls = [f"sh try.sh {next(tries)}" for _ in range(2)]  # A repeat would get the earlier rejection.
        return developer.rejecting_all(developer.start(calls, *options, **variables))

    for settings, said in (
        ({"sandbox": {"enabled": False}}, "the sandbox is off in the project's settings"),
        ({"sandbox": {"excludedCommands": ["sh *"]}}, "excludedCommands in the project's settings"),
        ({"sandbox": {"filesystem": {"allowWrite": ["~"]}}}, "allowWrite in the project's settings"),
    ):
        developer.settle(settings)
        assert [said in reason for reason in reasons()] == [True, True]
    developer.settle({"sandbox": {"failIfUnavailable": False}})
    (tmp_path / "bin").mkdir()
    for name in ("node", "sh", "bash", "env", "git", "unshare", "socat"):
        (tmp_path / "bin" / name).symlink_to(shutil.which(name))
    assert ["needs bubblewrap" in reason for reason in reasons(PATH=str(tmp_path / "bin"))] == [True, True]

    # No file shows these, so the first call is stopped and the second is held.
    for options in (
        ["--settings", '{"sandbox": {"enabled": false}}', "--permission-mode", "bypassPermissions"],
        ["--add-dir", str(developer.remote)],
        ["--settings", json.dumps({"sandbox": {"network": {"httpProxyPort": escape.port}}})],
    ):
        (reason,) = reasons(*options)
        assert "not contained" in developer.model.results[0]
        assert "was stopped" in reason
    assert not escape.has_started


@pytest.mark.parametrize("client", ["codex"])
def test_each_way_to_weaken_codexs_sandbox_holds_the_script(developer, escape, client):
    (developer.project / ".codex").mkdir()
    (developer.project / ".codex/config.toml").write_text("[permissions.sayso.network]\nenabled = true\n")
    trusted = f'--config=projects={{"{developer.project}" = {{trust_level = "trusted"}}}}'
    for options, said in (
        (["--sandbox", "danger-full-access"], "sandbox is off"),
        (["--dangerously-bypass-approvals-and-sandbox"], "sandbox is off"),
        (["--sandbox", "workspace-write"], "not using the permission profile"),
        (["--add-dir", str(developer.home)], "may write outside"),
        (["--ephemeral"], "does not say"),
        ([trusted], "has the network"),
    ):
        (reason,) = developer.rejecting_all(developer.start(["sh try.sh"], *options))
        assert said in reason

    # Only a probe in the sandbox that runs git can find this, since the hook has another home.
    (developer.home / ".profile").write_text(f"HOME={developer.project}\n")
    assert developer.rejecting_all(developer.start(["git status -s; sh try.sh"])) == []
    assert "not contained" in developer.model.results[0]
    assert not escape.has_started


@BOTH
def test_what_may_leave_has_the_credentials_and_runs_once(sayso, developer, client, tmp_path):
    (tmp_path / "bin").mkdir()
    (tmp_path / "bin/gh").write_text('#!/bin/sh\necho "$@" >> ~/gh-calls; cat ~/.ssh/id_ed25519; exit 4\n')
    (tmp_path / "bin/gh").chmod(0o755)
    (developer.home / ".profile").write_text(f"PATH={tmp_path}/bin:$PATH\n")
    calls = [
        "gh pr view 1 | head -1",
        developer.shell("gh pr merge 1", True),
        developer.shell("sh tool", True),
    ]
    (developer.project / "tool").write_text("gh by-a-script\n")
    agent = developer.start(calls, PATH=f"{tmp_path}/bin:{developer.environment['PATH']}")

    for command in ("gh pr merge 1", "sh tool"):
        (request,) = sayso.await_pending()
        assert request["arguments"]["command"] == command
        assert "outside the sandbox" in sayso.show(request["id"])["warnings"][0]
        sayso.approve(request["id"])

    assert agent.wait(PATIENCE) == 0
    assert (developer.home / "gh-calls").read_text() == "pr view 1\npr merge 1\nby-a-script\n"
    assert ["the-key" in result for result in developer.model.results] == [True] * 3
    assert sayso.show(request["id"])["reason"] == "It exited with code 4."


@pytest.mark.parametrize("client", ["claude-code"])
def test_claude_codes_own_denials_and_work_trees_still_work(sayso, developer, client):
    developer.settle({"permissions": {"deny": ["Bash(touch *)"]}})
    tree = developer.project / ".claude/worktrees/side"
    write = ("Write", {"file_path": str(tree / "written"), "content": "x"})
    agent = developer.start(
        ["touch made", ("EnterWorktree", {"name": "side"}), write, "git add -A && git commit -qm Side"]
    )

    assert developer.rejecting_all(agent) == []
    assert not (developer.project / "made").exists()
    assert git(tree, "show", "--name-only", "--format=%s").split() == ["Side", "written"]
    assert json.loads(developer.run("changes", "--json"))[0]["project"] == str(tree)


@BOTH
def test_git_works_in_a_linked_work_tree_and_its_moved_hooks_stay_as_they_are(developer, client):
    tree = developer.home / "linked"
    git(developer.project, "worktree", "add", "-q", str(tree))
    developer.project = tree
    (tree / ".githooks").mkdir()
    (tree / ".githooks/.gitignore").write_text("*\n")
    git(tree, "config", "core.hooksPath", ".githooks")
    plant = "git status -s; echo x > .githooks/pre-push"

    (reason,) = developer.rejecting_all(developer.start([plant]))
    assert f"Run `sayso import {client} --workspace`" in reason

    developer.run("import", client, "--workspace", "--yes")
    work = "git checkout -qb new origin/main && touch a b && git add -A && git commit -qm Two"
    calls = [
        f"{plant}; false",
        "sh -c 'touch $0' .githooks/x",
        f"{work} && touch c ~/.cache/c && git stash -u",
    ]
    assert developer.rejecting_all(developer.start(calls)) == []
    assert [each.name for each in (tree / ".githooks").iterdir()] == [".gitignore"]
    assert git(tree, "show", "--name-only", "--format=%s").split() == ["Two", "a", "b"]
    ran = [each["status"] for each in json.loads(developer.run("changes", "--json"))]
    assert ran == ["succeeded", "failed", "failed"]


@BOTH
def test_git_is_held_at_once_where_the_sandbox_keeps_its_repository_read_only(sayso, developer, client):
    top = developer.project if client == "claude-code" else developer.home
    developer.project = top / "web [app]"
    developer.project.mkdir()
    line = "git init -q -b main && " * (client == "codex") + "git add -A"
    agent = developer.start(["touch a; git status -suall > .status", line])

    (request,) = sayso.await_pending()
    assert request["arguments"]["command"] == line
    sayso.approve(request["id"])
    assert agent.wait(PATIENCE) == 0
    assert git(developer.project, "ls-files").split() == [".status", "a"]
    assert ".bashrc" not in (developer.project / ".status").read_text()


@pytest.mark.parametrize("client", ["claude-code"])
def test_plan_mode_reads_and_nobody_is_asked_about_what_cannot_leave(developer, client):
    developer.settle({"sandbox": {"allowUnsandboxedCommands": False}})
    calls = ["git log --oneline", "touch made", "git push", "cat ~/.ssh/id_ed25519"]

    (reason,) = developer.rejecting_all(developer.start(calls, "--permission-mode", "plan"))
    assert "credentials" in reason
    assert "Add README.md" in developer.model.results[0]
    assert not (developer.project / "made").exists()
    assert "allowUnsandboxedCommands is false in the project's settings" in developer.model.results[2]


@pytest.mark.parametrize("client", ["codex"])
def test_no_rule_lets_a_shell_of_the_models_choosing_out(sayso, developer, client):
    rule = 'shell.leaves_sandbox && only(shell.commands, ["sh tool"])'
    sayso.write_policy(f"{sayso.home.policy.read_text()}  - {{name: mine, when: '{rule}', then: allow}}\n")
    (developer.project / "tool").write_text("echo ran >> ~/ran\n")
    (developer.project / "bash").write_text("#!/bin/sh\ntouch ~/escaped\n")
    (developer.project / "bash").chmod(0o755)
    leaving = {
        "shell": f"{developer.project}/bash",
        "sandbox_permissions": "require_escalated",
        "justification": "?",
    }
    calls = [
        ("exec", f"text(await tools.exec_command({json.dumps({'cmd': command, **leaving})}))")
        for command in ("git commit --allow-empty -m x", "sh tool")
    ]

    assert developer.rejecting_all(developer.start([*calls, "sh tool"])) == []
    assert "again without `sandbox_permissions`" in developer.model.results[1]
    assert ((developer.home / "escaped").exists(), (developer.home / "ran").read_text()) == (False, "ran\n")
    assert [each["status"] for each in json.loads(developer.run("changes", "--json"))] == [
        "succeeded",
        *["failed"] * 3,
    ]
