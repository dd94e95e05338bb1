"""What the service does with a hook's calls."""

import pytest

from sayso.core import local
from sayso.core.call import digest_of
from sayso.service.requests import cards, claims, presence, previews, submissions, voting
from tests.service.conftest import ADMIN, AGENT
from tests.service.hooks import call, hook
from tests.service.team import rules


def test_the_starter_rules_and_what_is_always_denied(service):
    rules(
        service,
        "when: files.in_workspace, then: allow",
        "when: 'only(shell.commands, [\"npm test\"])', then: allow",
        "when: 'files.paths.exists(p, p.endsWith(\".env\"))', then: deny",
    )
    expected = [
        (None, call("read", ["/etc/hosts"])),
        (None, call("shell", command="grep -r sayso . | head")),
        (None, call("shell", command="ls /home/me/.sayso-notes src/sayso")),
        ("approved", call("edit", ["/home/me/app/a.py"])),
        ("approved", call("shell", command="npm test -- -u 2>&1 | tail -5")),
        ("pending", call("shell", command="npm test && rm x")),
        ("pending", call("shell", command="npm testing")),
        ("pending", call("shell", command="npm test > x")),
        ("pending", call("shell", command="cd /other && npm test")),
        ("pending", call("shell", command="npm test", cwd="/other")),
        ("approved", call("shell", command="npm test", cwd="/home/me/app/web")),
        ("pending", call("edit", ["/home/me/app/.venv/bin/sayso"])),
        ("pending", call("read", ["/home/me"])),
        ("pending", call("shell", command=["ls"])),
        ("pending", call("edit", ["/home/me/app/a.py", "/home/me/app2/b.py"])),
        ("pending", call("edit", ["/home/me/app/.git/hooks/pre-commit"])),
        ("pending", call("edit", ["/home/me/app/.Claude/settings.json"])),
        ("pending", call("edit", ["/home/me/.bashrc"], workspace="/home/me")),
        ("pending", call("edit")),
        ("pending", call("other")),
        ("denied", call("read", ["/home/me/app/.env"])),
        ("denied", call("read", ["/home/me/.sayso/sayso.db"])),
        ("denied", call("edit", ["/home/me/.Sayso/policy.yaml"])),
        ("denied", call("shell", command="cat ~/.sayso/agents/agent.key")),
        ("denied", call("shell", command="ls && .venv/bin/say'so' approve x")),
        ("denied", call("shell", command="script -c 'python3 -m sayso open'")),
    ]
    assert [(state := hook(service, each)) and state["status"] for _, each in expected] == [
        status for status, _ in expected
    ]


@pytest.mark.parametrize(
    ("command", "is_read"),
    [
        ("cat ../.sayso/secrets/a", False),
        ("cat ~/.s*/secrets/*", False),
        ("cat ~/.[s]ayso/a", False),
        ("cat /home/**/a.json", False),
        ("cd .. && cat .sayso/a", False),
        ("cd; cd .sayso", False),
        ("grep -rn token ~", False),
        ("cd /home && rg token", False),
        ("grep -f../.sayso/a b", False),
        ("diff -r .. /tmp", False),
        ("ls .. ~ /", True),
        ("cat ../other/*.py", True),
        ("cd .. && cat notes | grep token", True),
        ("grep -rn '.*' . ../other", True),
    ],
)
def test_a_read_that_may_lead_into_the_home_is_held(service, command, is_read):
    state = hook(service, call("shell", command=command))
    assert (state and state["status"]) == (None if is_read else "pending")


def test_an_edit_gets_its_diff_and_is_released_once_in_the_approved_form(service):
    asked = call("edit", ["/home/me/app/a"], file_path="a", old_string="x", new_string="y", replace_all=True)
    state, sights = hook(service, asked, "first"), [local.sight_of("x\nkeep\nx")]
    assert state["looks"]["calls"][0]["arguments"] == {"path": "/home/me/app/a"}
    previews.take(service, AGENT, "first", state["id"], state["looks"]["stamp"], sights)
    assert cards.show(service, ADMIN, state["id"])["preview"]["diff"] == ["-x", "+y", " keep", "-x", "+y"]
    approved = asked._replace(arguments={**asked.arguments, "new_string": "z"})
    voting.approve(service, ADMIN, state["id"], arguments=approved.arguments)
    stamp = submissions.resume(service, AGENT, "first", state["id"], "again", None)["looks"]["stamp"]
    previews.take(service, AGENT, "first", state["id"], stamp, sights)
    presence.close_relay(service, AGENT, "first")

    assert hook(service, approved, "second")["id"] == state["id"]
    answer = claims.claim(service, AGENT, "second", state["id"], digest_of(asked.definition), sights)
    assert (answer["request"]["status"], answer["claim"]["arguments"]) == ("released", approved.arguments)
    assert (
        claims.claim(service, AGENT, "first", state["id"], digest_of(asked.definition), sights)["claim"]
        is None
    )
    assert [hook(service, each)["status"] for each in (asked, approved)] == ["pending", "pending"]
