"""A hook's calls: which commands are reads, what a real shell does with those, and the service's side."""

import shutil
import subprocess

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from sayso.core import local
from sayso.core.call import Call, Server, digest_of
from sayso.policy import shell
from sayso.service.requests import cards, claims, hook_calls, previews, relays, submissions, voting
from tests.service.conftest import ADMIN, AGENT
from tests.service.team import rules
from tests.support.places import IN_PROJECT

READS = r"""
ls -la
cat a.txt | grep -n "rm -rf" | head -5
cd src && ls *.py; pwd
grep -r 'a > b; $(x)' .
git status --short && git diff --stat HEAD~1 && git log --oneline -5
git --no-pager show HEAD:a.txt
git branch -a
rg -n --glob '*.py' -A3 TODO src/*.py
find . -name '*.py' -not -path './.git/*' -type f
find . \( -name a -o -name b \) -print
sed -n '1,20p' a.txt
sort -rn a.txt | uniq -c
wc -l ~/notes/*.md
""".strip().split("\n")
NOT_READS = [
    *r"""
rm a.txt
ls > a.txt
ls 2>/dev/null
cat <<< x
cat $(rm a.txt)
cat "$(rm a.txt)"
cat `rm a.txt`
cat <(rm a.txt)
echo ${x:=1}
ls; rm a.txt
ls & rm a.txt
(rm a.txt)
PAGER=x git log
./ls
/tmp/cat a
l? a.txt
env rm a.txt
xargs rm
find . -delete
find . -exec rm {} +
find . "-del"ete
find . -fprint a.txt
find * -name x
find . -{delete,print}
sort -o a.txt b
sort -ro a.txt b
sort --out=a.txt b
sort --compress-program=sh b
uniq a.txt b.txt
sed -i s/a/b/ a.txt
sed -n '1w out' a.txt
sed -n 1p -i a.txt
rg --pre sh x
rg -z x
tree -o a.txt
date 010100002030
git diff --output=a.txt
git -c core.pager=sh log
git -C other status
cd other && git status
git grep -Osh x
git branch new
git tag v1
git stash
git push
ls *(e:'rm a.txt':)
ls =rm
ls # ; rm a.txt
cat 'a
""".strip().split("\n"),
    *(
        "",
        "ls\nrm a.txt",
        "find . -de\\\nlete",
        "ls\rrm a.txt",
        "ls\u00a0a",
        "echo " + "a" * 10_000,
        "(" * 5000,
    ),
]


@pytest.mark.parametrize("command", READS)
def test_a_plain_read_passes(command):
    assert shell.analyse(command, IN_PROJECT).is_read


@pytest.mark.parametrize("command", NOT_READS, ids=lambda command: command[:40])
def test_anything_else_is_held(command):
    assert not shell.analyse(command, IN_PROJECT).is_read


PIECES = [
    "echo",
    "cat",
    "sort",
    "find",
    "touch",
    "f",
    "-o",
    "-delete",
    *"\"'\\ \n\t;|&<>()$`{}*#=!~[]",
    "&&",
    " ",
    " ",
    " ",
]


@settings(max_examples=1500)
@given(st.sampled_from(["echo ", "sort ", "find "]), st.lists(st.sampled_from(PIECES), max_size=7))
def test_what_passes_changes_nothing_in_a_real_shell(tmp_path_factory, start, pieces):
    if shell.analyse(command := start + "".join(pieces), IN_PROJECT).is_read and "~" not in command:
        folder = tmp_path_factory.mktemp("shell")
        for name in ("f", "-o", "-delete"):
            (folder / name).write_text("2\n1\n")
        subprocess.run(
            [shutil.which("bash"), "-c", command], cwd=folder, stdin=subprocess.DEVNULL, capture_output=True
        )
        assert {file.name: file.read_text() for file in folder.iterdir()} == dict.fromkeys(
            ("f", "-o", "-delete"), "2\n1\n"
        )


def call(kind, paths=(), workspace="/home/me/app", cwd=None, **arguments):
    places = {"kind": kind, "cwd": cwd or workspace, "workspace": workspace, "paths": list(paths)}
    no_files = {"sure": [], "maybe": [], "is_complete": True, "rules": None}
    input = {local.CONTEXT: IN_PROJECT | places | {"survey": no_files}}
    return Call(
        "coder",
        Server("client", "fingerprint", "client"),
        kind,
        local.definition(kind, kind),
        arguments,
        input,
    )


def hook(service, call, relay=None):
    """None for a read."""
    if hook_calls.glance(service, AGENT, call):
        return None
    relays.open_relay(service, AGENT, relay := relay or call.fingerprint(), call.server)
    fields = {key: getattr(call, key) for key in ("tool", "definition", "arguments", "input")}
    return submissions.submit(service, AGENT, relay, {"waiter": "w", "idempotency_key": None, **fields})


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
    relays.close_relay(service, AGENT, "first")

    assert hook(service, approved, "second")["id"] == state["id"]
    answer = claims.claim(service, AGENT, "second", state["id"], digest_of(asked.definition), sights)
    assert (answer["request"]["status"], answer["claim"]["arguments"]) == ("released", approved.arguments)
    assert (
        claims.claim(service, AGENT, "first", state["id"], digest_of(asked.definition), sights)["claim"]
        is None
    )
    assert [hook(service, each)["status"] for each in (asked, approved)] == ["pending", "pending"]
