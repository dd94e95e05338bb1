"""From a coding agent's shell nothing decides or loosens, and a person's own terminal still does."""

import click
import pexpect
import pytest
from click.testing import CliRunner

from sayso.cli.commands import sayso as root
from sayso.core.errors import Forbidden
from tests.support.peers import eventually
from tests.support.terminal import EDITORS_TERMINAL

FOR_PEOPLE = [
    *(
        "approve a",
        "reject a",
        "withdraw a",
        "dismiss --all",
        "settle a --ran",
        "undo a --yes",
        "watch",
        "open",
        "open --print",
        "unpause",
    ),
    *("tools hold a", "import --workspace --yes"),
    *("tools accept", "token create me --role admin", "token create me --role agent", "token revoke a"),
    *("people add me --role admin", "people set ada --email me@example.com", "people link ada"),
    *("people remove ada", "people sign-out ada", "audit erase a", "audit key --rotate"),
    *("people reset ada", "people confirm ada"),
    *("policy apply FILE", "stop", "store restore FILE", "store move postgresql://127.0.0.1:1/none"),
    *("import --undo --yes", "import --trust --yes", "import --hooks --policy --yes"),
]
FOR_ANYONE = [
    *(
        "run",
        "db",
        "hook",
        "mcp",
        "composio",
        "login",
        "serve",
        "check",
        "demo",
        "explain",
        "doctor",
        "status",
    ),
    *(
        "pending",
        "changes",
        "show",
        "pause",
        "grants revoke",
        "token list",
        "notify test",
        "store backup",
    ),
    *("audit log", "audit export", "audit receipt", "audit verify", "audit checkpoint", "audit passkeys"),
    *("policy check", "policy explain", "policy test", "policy replay", "policy example", "policy schema"),
]


def commands(group, path=()):
    for name in group.list_commands(None):
        command = group.get_command(None, name)
        yield from commands(command, (*path, name)) if isinstance(command, click.Group) else [(*path, name)]


def test_every_command_is_on_one_of_the_lists():
    listed = [tuple(line.split()) for line in (*FOR_PEOPLE, *FOR_ANYONE)]
    assert [path for path in commands(root) if not any(each[: len(path)] == path for each in listed)] == []


@pytest.mark.parametrize("token", [None, "sayso_admin_inherited"])
@pytest.mark.parametrize("line", FOR_PEOPLE)
def test_a_persons_command_refuses_before_it_touches_anything(tmp_path, line, token):
    (file := tmp_path / "file").write_text("version: 1\n")
    variables = {"HOME": str(tmp_path), "SAYSO_HOME": str(tmp_path / "home"), "SAYSO_TOKEN": token}
    words = [str(file) if word == "FILE" else word for word in line.split()]

    done = CliRunner().invoke(root, words, env={**variables, "CURSOR_AGENT": "1"})

    assert isinstance(done.exception, Forbidden)
    assert "Cursor's agent" in str(done.exception)
    assert list(tmp_path.iterdir()) == [file]


def test_a_terminal_decides_for_a_person_and_not_for_an_agent(sayso, server):
    sayso.relay(server).start_call("write")
    request = sayso.await_one()

    sayso.terminal("approve", request, GEMINI_CLI="1").expect("terminal of their own")
    assert [each["id"] for each in sayso.json("pending", GEMINI_CLI="1")] == [request]
    assert server.calls() == []

    sayso.terminal("approve", request, **EDITORS_TERMINAL).expect(pexpect.EOF)
    assert len(eventually(server.calls)) == 1
    assert "Paused" in sayso.output("pause", GEMINI_CLI="1")


@pytest.mark.slow
@pytest.mark.starts_cold
def test_the_demo_gives_an_agent_no_link_and_takes_no_decision_from_it(sayso):
    printed = sayso.output("demo", "--browser", stdin="r\n" * 9, CODEX_CI="1")
    assert "/sign-in" not in printed
    assert printed.splitlines()[-2:] == sayso.output("demo", "--terminal").splitlines()[-2:]


@pytest.mark.slow
@pytest.mark.starts_cold
@pytest.mark.parametrize("by_an_agent", [False, True])
def test_the_service_gives_no_sign_in_link_to_its_output_or_to_an_agents_browser(sayso, server, by_an_agent):
    browser, shown = sayso.folder / "browser", sayso.folder / "shown"
    browser.write_text(f'#!/bin/sh\necho "$1"\necho "$1" > {shown}\n')
    browser.chmod(0o700)
    sayso.environment["BROWSER"] = str(browser)
    if by_an_agent:
        sayso.environment["CODEX_CI"] = "1"
        sayso.serve_by_hand()
        del sayso.environment["CODEX_CI"]

    sayso.relay(server, wait=0).call("write")

    eventually(lambda: sayso.log("link.created") if by_an_agent else shown.exists())
    sayso.output("stop")
    assert shown.exists() != by_an_agent
    assert by_an_agent or "/sign-in" not in sayso.home.service_log.read_text()
