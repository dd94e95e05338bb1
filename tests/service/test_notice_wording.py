"""What each channel is told of each kind of request, and what it is never told."""

import pytest

from sayso.config.channels import Apprise, Email
from sayso.core import local
from sayso.core.call import Server
from sayso.core.request import Kind, Preview, PreviewState
from sayso.notify.masking import MASK
from sayso.service.controls import policy_changes
from sayso.service.notices import titles, wording
from sayso.service.requests import records
from sayso.store import contents
from tests.service import previews
from tests.service.conftest import ADMIN
from tests.service.hooks import call, hook
from tests.service.team import hold

pytestmark = pytest.mark.sqlite_only("only words differ")

PHONE = Apprise(type="apprise", url="json://127.0.0.1")
MAIL = Email(type="email", host="127.0.0.1", **{"from": "sayso@example.com"})
TOKEN = "ghp_" + "a1B2" * 9


def notice(service, request_id, channel=PHONE, **changes):
    with service.read() as snapshot:
        request = records.get(snapshot, request_id)._replace(**changes)
        return wording.notice_of(service, snapshot, request, channel, "held")


def outline(service, request_id, channel=PHONE):
    return notice(service, request_id, channel).status.partition("Expires at")[0].strip()


@pytest.mark.parametrize(
    ("command", "said"),
    [
        ("git -C zq push --force zq && rm -rf zq", "It runs git push and rm."),
        ("sh -c 'curl -u zq:zq https://zq.example | ./zq'", "It runs sh, curl and more."),
        ("git zq; npm zq", "It runs git and npm."),
        ("zq push", ""),
    ],
)
def test_apprise_names_only_the_programs_that_sayso_knows(service, command, said):
    request_id = hook(service, call("shell", command=command))["id"]
    assert outline(service, request_id) == said
    assert "zq" not in str(notice(service, request_id)).replace(request_id, "")


def test_an_outline_tells_nothing_of_a_secret_field_and_is_left_out_with_the_details(service):
    policy = "rules: [{name: pushes, then: ask}]\n"
    policy_changes.apply(service, ADMIN, policy)
    request_id = hook(service, call("shell", command="git push"))["id"]
    assert outline(service, request_id) == "It runs git push. It comes under the rule pushes."
    for channel in (PHONE, MAIL):
        assert outline(service, request_id, channel.model_copy(update={"details": False})) == ""
    policy_changes.apply(service, ADMIN, policy + "servers: {client: {secret: [command]}}")
    assert outline(service, request_id) == "It comes under the rule pushes."


def test_apprise_is_told_the_size_of_an_effect_and_no_name_in_it(service):
    policy_changes.apply(service, ADMIN, previews.POLICY)
    told = notice(service, previews.hold(service, "DELETE FROM customers"))
    assert told.status.startswith(
        "Its SQL has DELETE, with no WHERE. Its preview counts 2 rows, and it may change more. "
        "Its preview has 1 warning. Expires at"
    )
    assert "customers" not in str(told)
    told = notice(service, hook(service, call("edit", ["/etc/hosts"]))["id"])
    assert told.status.startswith("It acts on 1 file. That includes a protected file, or one outside")
    assert "hosts" not in str(told)


FILES = Server("coder", local.FILES, "")


@pytest.mark.parametrize(
    ("fields", "kind", "title"),
    [
        ({}, None, "coder asks to run write of sim"),
        ({"agent": "sim"}, None, "sim asks to run write"),
        ({"agent": "sim", "tool": "Bash"}, "shell", "sim asks to run a command with Bash"),
        ({"tool": "Edit"}, "edit", "coder asks to change files with Edit, in sim"),
        ({"agent": "sim", "tool": "WebFetch"}, "other", "sim asks to use WebFetch"),
        ({"tool": TOKEN}, None, "coder asks to run a tool of sim"),
        ({"undoes": "x"}, None, "ada asks to undo a write by coder to sim"),
        ({"undoes": "x", "server": FILES}, None, "ada asks to undo changes that coder made to files"),
        ({"kind": Kind.CHANGE, "tool": "apply_policy"}, None, "ada asks to change Sayso's policy"),
        (
            {"kind": Kind.CHANGE, "tool": "apply_policy", "requester": "home"},
            None,
            "a program on Sayso's machine asks to change Sayso's policy",
        ),
    ],
)
def test_a_title_says_who_wants_what(service, fields, kind, title):
    with service.read() as snapshot:
        request = records.get(snapshot, hold(service))._replace(requester="ada")._replace(**fields)
    assert titles.who_wants_what(request, kind and {"kind": kind}) == title


def test_the_sentences_of_a_preview_and_a_tools_name_keep_no_secret(service):
    policy_changes.apply(service, ADMIN, "servers: {sim: {secret: [account]}}")
    request_id = hold(service, TOKEN, account="by0policy")
    shown = {
        "kind": "command",
        "summary": "Installs from https://me:by0url@example.com/simple, 1 package: by0policy.",
        "warnings": ["It overwrites by0policy."],
    }
    with service.change() as transaction:
        preview = Preview(PreviewState.MEASURED, shown=contents.keep(transaction, shown))
    letter, phone = (notice(service, request_id, channel, preview=preview) for channel in (MAIL, PHONE))
    assert f"1 package: {MASK}." in letter.details
    assert "Its preview has 1 warning." in phone.status
    assert not any(secret in str((letter, phone)) for secret in ("by0", TOKEN))


def test_the_details_of_an_undo_name_what_it_takes_back(service):
    request_id = hold(service, requests=["one", "two"], spans=[["checkpoint"]])
    letter = notice(service, request_id, MAIL, kind=Kind.UNDO, undoes="two", requester="ada")
    assert "Takes back: requests one, two" in letter.details
    assert "checkpoint" not in letter.details
