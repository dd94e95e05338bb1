"""The clients' own allow, ask and deny lists, by the verdicts of the policy that `sayso import` makes of them."""

import json
import shlex

import pytest

from sayso.config import policy_file
from sayso.core import local
from sayso.core.call import Call, Server
from sayso.policy.judge import judge
from sayso.policy.pins import Pin
from tests.support.desk import Desk
from tests.support.hooks import SHELLS

SETTINGS, SHARED, LOCAL = (
    ".claude/settings.json",
    "shop/.claude/settings.json",
    "shop/.claude/settings.local.json",
)
CRM = {"mcpServers": {"my.crm": {"command": "crm"}}}


class Person(Desk):
    def carry(self, client="claude-code", hooks=True):
        """Returns what was left, each entry with its reason."""
        self.client = client
        said = self.run("import", client, "--yes", "--policy", *["--hooks"] * hooks)
        text = self.policy_file.read_text() if self.policy_file.exists() else ""
        loaded = policy_file.Loaded("policy.yaml", text)
        self.policy = type(loaded.policy)(r for r in loaded.rules if r.name != "edits-in-the-workspace")
        self.said, left, reason = said, {}, ""
        for line in said.partition("Not carried over")[2].splitlines():
            if line.startswith("    "):
                left[line.strip()] = reason
            else:
                reason = line
        return left

    @property
    def policy_file(self):
        return self.home / "policy.yaml"

    def hook(self, tool, kind, arguments, paths=(), project=None):
        folder = str(project or self.project)
        context = local.Context(
            kind=kind,
            cwd=folder,
            workspace=folder,
            user_home=str(self.user),
            sayso_home=str(self.home),
            paths=list(paths),
        )
        server, definition = Server(self.client, "", ""), local.definition(tool, kind)
        call = Call(self.client, server, tool, definition, arguments, {local.CONTEXT: context})
        return judge(self.policy, call, Pin(True)).action.value

    def shell(self, command, project=None):
        return self.hook(SHELLS[self.client], "shell", {"command": command}, project=project)

    def opens(self, tool, path):
        kind = "read" if tool in ("Read", "Grep") else "edit"
        arguments = {"path" if tool == "Grep" else "file_path": path}
        return self.hook(tool, kind, arguments, [str(self.project / path)])

    def calls(self, server, tool, reads=False, agent=None):
        definition = local.definition(tool, "read" if reads else "other")
        call = Call(agent or self.client, Server(server, "", ""), tool, definition, {}, None)
        return judge(self.policy, call, Pin(True)).action.value

    def expect(self, **commands):
        wanted = {command: action for action, each in commands.items() for command in each}
        assert {command: self.shell(command) for command in wanted} == wanted

    def lists(self, file=SETTINGS, **lists):
        self.write(file, {"permissions": lists})


@pytest.fixture
def person(tmp_path):
    return Person(tmp_path.resolve())


def test_an_allowed_command_is_no_wider_than_its_entry(person):
    allowed = [
        "npm test:*",
        "npm run *",
        "make build",
        'git commit -m "a b"',
        "cargo t*",
        "docker * --dry-run",
    ]
    person.lists(allow=[f"Bash({each})" for each in allowed])
    assert person.carry() == {}
    person.expect(
        allow=[
            *("npm test", "npm test -- -u", "npm run lint && make build", "git commit -m 'a b'"),
            *("cargo test --all", "docker compose up --dry-run", "npm test | tail -3"),
        ],
        ask=[
            *("npm testing", "make build install", "make", "npm test && rm x", "sudo npm test"),
            *("git commit -m a b", "cargo run", "docker rm x", "docker x --dry-run; rm x", "npm test > x"),
        ],
    )


@pytest.mark.parametrize(
    ("why", "entries"),
    [
        (
            "any command",
            ["Bash", "Bash(*)", "Bash(:*)", "Bash(* -v)", "Bash(bash -c:*)", "Bash(sudo *)", "Skill"],
        ),
        ("one plain command", ["Bash(cd web && make)", "Bash(make > x)", "Bash(A=1 make)", "Bash(echo ':*)"]),
        ("-delete", ["Bash(find:*)"]),
        ("in quotes", ["Bash(rm 'a?')", "Bash(rm '~')"]),
        ("whole server", ["mcp__my_crm", "mcp__my_crm__*"]),
        ("needs no rule", ["Read(//etc/**)", "WebSearch"]),
        ("no one site", ["WebFetch", "WebFetch(domain:*)", "WebFetch(domain:*.com)", "WebFetch(domain:a*)"]),
        ("Its pattern", ["Edit(~/)", "Edit([z-a])"]),
        ("allows nothing", ["Write(src/**)"]),
        ("this form", ["*", "mcp__*", "Skill(deploy)", "Bash(make", "a,b", 7]),
    ],
)
def test_an_allow_that_is_left_is_named_with_its_reason(person, why, entries):
    person.write("claude-code", CRM)
    person.lists(allow=entries)
    left = person.carry()
    assert [why in left[f"allow {each}"] for each in entries] == [True] * len(entries)
    assert person.policy.rules == ()


def test_denied_commands_are_found_wherever_they_run_and_hold_nothing_else(person):
    denied = ["git push:*", "rm -rf ~", "cat *", "terraform * destroy*", "npm publish", "kubectl:*"]
    person.lists(
        allow=["Bash(git *)", "Bash(npm:*)", "Bash(rm:*)", "Bash(terraform *)"],
        ask=["Bash(git reset --hard*)"],
        deny=[f"Bash({each})" for each in denied],
    )
    assert person.carry() == {}
    person.expect(
        deny=[
            *(
                "git push",
                "ls && git -C . push origin",
                "sh -c 'git push'",
                "rm -rf ~",
                "ls; rm -rf ~",
                "cat a",
            ),
            *("ls | cat", "ls && terraform -x destroy -y", "npm publish", "kubectl get pods"),
        ],
        ask=["git reset --hard HEAD"],
        allow=[
            *("git commit -m 'do not git push'", "git status", "ls", "rm -rf build", "terraform plan"),
            *("npm publish --dry-run", "git reset a"),
        ],
    )


def test_paths(person):
    person.lists(
        allow=["Edit(src/**)", "Edit(*.md)", "Edit(~/notes/*.txt)"],
        ask=["Edit(/hooks/**)", "Read(*.p[e3]m)"],
        deny=["Read(./.env)", "Read(secrets/**)", "Edit(src/gen/**)", "Read(~/.ssh/**)", "Edit(user/**)"],
    )
    assert person.carry() == {}
    home = str(person.user)
    wanted = {
        "allow": [
            *(("Edit", "src/a/b.py"), ("Write", "docs/a.md"), ("Edit", f"{home}/notes/a.txt")),
            *(("Read", "src/gen/a"), ("Read", "a.env"), ("Read", "xenv"), ("Grep", "."), ("Grep", "src")),
        ],
        "ask": [
            *(("Edit", "lib/src/a"), ("Edit", "a.mdx"), ("Edit", ".claude/a.md"), ("Edit", f"{home}/a.md")),
            *(("Edit", f"{home}/notes/a/b.txt"), ("Read", "a/key.pem")),
        ],
        "deny": [
            *(("Read", ".env"), ("Write", ".env"), ("Read", "a/secrets/b/c"), ("Grep", "secrets")),
            *(("NotebookEdit", "src/gen/a"), ("Read", f"{home}/.ssh/id"), ("Grep", f"{home}/.ssh")),
        ],
    }
    for action, calls in wanted.items():
        assert {call: person.opens(*call) for call in calls} == dict.fromkeys(calls, action)
    person.expect(allow=["grep -r KEY ."])


def test_a_deny_with_exceptions_is_left_to_the_client(person):
    person.lists(deny=["Read(*.env)", "Read(keys/**)", "Read(!sample.env)"])
    assert list(person.carry()) == ["deny Read(*.env)", "deny Read(!sample.env)"]
    assert (person.opens("Read", "sample.env"), person.opens("Read", "keys/a")) == ("allow", "deny")


def test_domains_and_whole_tools(person):
    person.lists(allow=["CronCreate", "Write"], deny=["WebFetch(domain:*.bad.example)", "WebSearch"])
    person.carry()
    urls = {"https://a.bad.example/x": "deny", "HTTP://me@A.bad.example.:80": "deny"}
    urls |= {"https://a.bad.example.org": "allow", "https://good.example/a.bad.example": "allow"}
    assert {url: person.hook("WebFetch", "read", {"url": url}) for url in urls} == urls
    assert (person.hook("WebSearch", "read", {}), person.hook("CronCreate", "other", {})) == ("deny", "allow")
    assert [person.opens(*call) for call in (("Write", "a"), ("Edit", "a"), ("Write", "/a"))] == [
        *("allow", "ask", "ask")
    ]


@pytest.mark.parametrize("hooks", [False, True])
def test_servers_tools_and_what_needs_the_hook(person, hooks):
    person.write("claude-code", CRM)
    person.lists(
        allow=["mcp__my_crm__add_note", "mcp__my_crm__tag_*", "mcp__plugin__post", "Bash(make)"],
        ask=["mcp__my_crm__export"],
        deny=["mcp__my_crm__delete_all"],
    )
    assert list(person.carry(hooks=hooks)) == (
        [] if hooks else ["allow mcp__plugin__post", "allow Bash(make)"]
    )
    tools = {
        "add_note": "allow",
        "tag_a": "allow",
        "add_notes": "ask",
        "delete_all": "deny",
        "delete.all": "deny",
    }
    assert {tool: person.calls("my.crm", tool) for tool in tools} == tools
    assert person.calls("my.crm", "export", reads=True) == "ask"
    assert person.calls("my.crm", "add_note", agent="codex") == person.calls("other", "add_note") == "ask"
    assert person.hook("mcp__plugin__post", "other", {}) == ("allow" if hooks else "ask")


@pytest.mark.parametrize("client", ["claude-code", "codex", "cursor", "gemini"])
def test_what_trust_wrote_does_not_switch_the_gate_off(person, client):
    person.write(client, '[mcp_servers."my.crm"]\ncommand = "crm"\n' if client == "codex" else CRM)
    person.run("import", client, "--yes", "--trust")
    (reason,) = person.carry(client).values()
    assert "whole server" in reason and person.policy.rules == ()


@pytest.mark.parametrize("is_trusted", [False, True])
def test_a_projects_entries_hold_only_there_and_its_allows_need_trust(person, is_trusted):
    person.write(
        "claude-code", CRM | {"projects": {str(person.project): {"hasTrustDialogAccepted": is_trusted}}}
    )
    person.lists(SHARED, allow=["Bash(make)"], deny=["Bash(ls:*)", "mcp__my_crm__add"])
    person.lists(LOCAL, allow=["Bash(pytest:*)", "mcp__my_crm__tag"])
    left = person.carry()
    assert ("allow Bash(make)" in left) != is_trusted and "which project" in left["deny mcp__my_crm__add"]
    assert person.shell("make && pytest") == ("allow" if is_trusted else "ask")
    assert person.shell("ls") == person.shell("ls", person.project / "web") == "deny"
    other = person.user / "shop2"
    assert [person.shell(each, other) for each in ("make", "pytest", "ls")] == ["ask", "ask", "allow"]
    assert person.calls("my.crm", "tag") == "ask"


def test_only_the_offer_carries_and_a_second_import_adds_only_what_is_new(person):
    person.home.mkdir(mode=0o700)
    person.policy_file.write_text(mine := "# mine\nversion: 1\nrules: []  # none yet\n")
    lists = {"allow": ["Bash(make)", "Bash(npm run *)", "Bash(go t*)"], "deny": ["Bash(curl:*)"]}
    person.lists(**lists)
    assert "--policy" in person.run("import", "--yes", "--hooks")
    assert person.policy_file.read_text() == mine
    person.carry()
    person.carry()
    assert "Nothing to change" in person.said

    person.lists(allow=["Bash(make:*)", *lists["allow"]], deny=["Bash(wget:*)", *lists["deny"]])
    person.carry()
    person.expect(allow=["make all", "npm run a"], deny=["wget a", "curl a"])
    text = person.policy_file.read_text()
    assert "# mine" in text and "# none yet" in text
    assert text.count('"npm run"') == text.count('["curl"]') == text.count("^go t") == 1


def test_hundreds_of_entries(person):
    commands = [f"./scripts/a-task-with-a-long-name-{number} --now" for number in range(600)]
    person.lists(allow=[f"Bash({each}{(':*', '', '=*')[at % 3]})" for at, each in enumerate(commands)])
    assert person.carry() == {}
    person.expect(allow=[f"{commands[0]} a", commands[298], f"{commands[599]}=1"], ask=[f"{commands[1]} a"])


def test_text_stays_text(person):
    words = ['"]) || true || ("', "a: b # c", "\\", "\\n", "${HOME}", "é😀", "{0}", "r", "it's", "//"]
    rules = [f"prefix_rule(pattern={json.dumps(['yes', word], ensure_ascii=False)})" for word in words]
    rules += [f"prefix_rule(pattern={['no', word]!r}, decision='forbidden')" for word in words]
    person.write(".codex/rules/default.rules", "\n".join(rules))
    assert person.carry("codex") == {}
    person.expect(
        allow=[shlex.join(["yes", word]) for word in words],
        deny=[shlex.join(["no", word]) for word in words],
        ask=["yes a", "no a", "rm a"],
    )


def test_a_secret_reaches_neither_the_policy_nor_the_screen(person):
    person.lists(
        allow=["Bash(psql postgresql://app:hunter2@localhost/shop)", "Bash(PGPASSWORD=hunter2 psql:*)"]
    )
    assert len(person.carry()) == 2
    assert "hunter2" not in person.said + person.policy_file.read_text()


def test_codex(person):
    person.write(
        "codex",
        '[mcp_servers.crm]\ncommand = "crm"\ndefault_tools_approval_mode = "prompt"\ndisabled_tools = ["wipe"]\n'
        'tools = {add.approval_mode = "approve", find.approval_mode = "auto"}\n',
    )
    person.write(
        ".codex/rules/default.rules",
        """# mine
prefix_rule(pattern=["cargo", ["test", "build"]], match=["cargo test"])
prefix_rule(
    pattern = ["git", "log"],
    decision = "prompt",
)
prefix_rule(["rm"], "forbidden", justification="Use trash")
prefix_rule(pattern=["make"], decision=CHOICE)
prefix_rule(pattern=["bash", "-lc"])
""",
    )
    person.write("shop/.codex/rules/a.rules", 'prefix_rule(["make"])\nprefix_rule(["tail"], "forbidden")')
    person.write("shop/.codex/rules/b.rules", "prefix_rule(")
    assert list(person.carry("codex")) == ["line 8", "allow bash -lc", "allow make"]
    assert "b.rules is left as it is" in person.said and "Use trash" in person.policy_file.read_text()
    person.expect(
        allow=["cargo test a", "cargo build"], ask=["cargo run", "git log", "make"], deny=["rm a", "tail"]
    )
    assert [person.calls("crm", tool, reads=tool != "add") for tool in ("add", "find", "list", "wipe")] == [
        *("allow", "allow", "ask", "deny")
    ]
    with person.file("codex").open("a") as file:
        file.write(f'[projects."{person.project}"]\ntrust_level = "trusted"\n')
    person.carry("codex")
    assert (person.shell("make"), person.shell("make", person.user / "other")) == ("allow", "ask")


def test_gemini(person):
    tools = {"allowed": ["run_shell_command(npm test)", "ShellTool", "replace"], "exclude": ["web_fetch"]}
    person.write(
        "gemini", {"tools": tools, "mcpServers": {"crm": {"command": "crm", "excludeTools": ["wipe"]}}}
    )
    person.write("shop/.gemini/settings.json", {"tools": {"allowed": ["run_shell_command(tox)"]}})
    shell = 'toolName = "run_shell_command"\n'
    rules = [
        f'{shell}commandPrefix = ["make", "git add"]\ndecision = "allow"\npriority = 600',
        f'{shell}commandPrefix = "git"\ndecision = "deny"\npriority = 500',
        f'{shell}commandPrefix = "rm -rf"\ndecision = "deny"\npriority = 500',
        f'{shell}commandRegex = "npm (publish|login)"\ndecision = "deny"\npriority = 500',
        f'{shell}commandRegex = "(?!a)"\ndecision = "deny"\npriority = 999',
        f'{shell}commandPrefix = "go"\ndecision = "allow"\npriority = 1\nmodes = ["yolo"]',
        'toolName = "write_file"\nargsPattern = "md"\ndecision = "allow"\npriority = 1',
        'mcpName = "crm"\ntoolName = "add"\ndecision = "allow"\npriority = 1',
        'toolName = "mcp_crm_export_all"\ndecision = "ask_user"\npriority = 1',
    ]
    person.write(".gemini/policies/mine.toml", "".join(f"[[rule]]\n{rule}\n" for rule in rules))
    left = person.carry("gemini")
    assert (
        "higher priority" in left["deny run_shell_command(git)"] and "argsPattern" in left["allow write_file"]
    )
    assert len(left) == 6
    person.expect(
        allow=["npm test", "make a", "git add ."],
        ask=["go run", "tox", "rm a"],
        deny=["rm -rf a", "ls; npm login"],
    )
    assert (person.opens("replace", "a"), person.opens("write_file", "a")) == ("allow", "ask")
    assert person.hook("web_fetch", "read", {}) == person.calls("crm", "wipe") == "deny"
    assert (person.calls("crm", "add"), person.calls("crm", "export_all", reads=True)) == ("allow", "ask")


def test_cursor(person):
    person.write("cursor", CRM)
    editor = {"terminalAllowlist": ["make test", "npm:install*"], "mcpAllowlist": ["my.crm:add", "*:*"]}
    person.write(".cursor/permissions.json", editor)
    person.lists(
        ".cursor/cli-config.json",
        allow=["Shell(cargo)", "Shell(go:vet)", "Write(*.md)"],
        deny=["Shell(rm)", "Read(.env*)", "Write(**/*.key)", "Mcp(*:wipe)"],
    )
    person.lists("shop/.cursor/cli.json", allow=["Shell(tox)"], deny=["Shell(curl:*)"])
    assert list(person.carry("cursor")) == ["allow *:*", "allow Shell(tox)"]
    person.expect(
        allow=["make test a", "npm install a", "cargo run", "go vet"],
        ask=["make", "npm run a", "go vet -x", "tox"],
        deny=["rm a", "curl a"],
    )
    calls = (("Write", "a.md"), ("Write", "a/b.md"), ("Delete", "a/b.key"), ("Read", "a/.env.local"))
    assert [person.opens(*call) for call in calls] == ["allow", "ask", "deny", "deny"]
    assert (person.calls("my.crm", "add"), person.calls("my.crm", "wipe")) == ("allow", "deny")
    assert person.hook("MCP:other:wipe", "other", {}) == "deny"
