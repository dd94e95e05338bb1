"""Always allow, and "This tool only reads", in the service."""

from concurrent.futures import ThreadPoolExecutor

import pytest

from sayso.config import file_writer
from sayso.core import jsontext
from sayso.core.errors import Conflict, Forbidden
from sayso.service.controls import always, policies, tools
from sayso.service.requests import cards, voting
from sayso.store import log
from tests.service.conftest import ADMIN, AGENT, submit
from tests.service.hooks import call, hook
from tests.service.team import hold, join, rules, status
from tests.support.peers import tool

FILE_ONLY = pytest.mark.sqlite_only("Only there is the policy a file.")


def allow(service, request_id, only_reads=False):
    offer = always.try_out(service, ADMIN, request_id, only_reads)
    always.approve(service, ADMIN, request_id, shown=offer["shown"], only_reads=only_reads)
    return offer


def run(service, command, **more):
    return hook(service, call("shell", command=command, **more))


def policy_text(service):
    return policies.describe(service, ADMIN)["text"]


def last_actor(service, event):
    service.catch_up_log()
    with service.read() as snapshot:
        return jsontext.parse(log.find(snapshot, events=[event])[-1].line)["actor"]


def register(service, *listed, name="sim"):
    return tools.register(service, AGENT, "relay", list(listed), True, name)


def ask(service, definition):
    return submit(service, str(definition), definition["name"], definition)["id"]


def test_the_rule_is_shown_with_what_it_covers_and_is_in_force_with_the_answer(service):
    voting.reject(service, ADMIN, run(service, "npm run lint -- --fix")["id"])
    voting.approve(service, ADMIN, run(service, "npm run lint -- src")["id"])
    run(service, "npm run build")
    run(service, "npm run lint", workspace="/home/me/other")
    waiting, own = run(service, "npm run lint -- web")["id"], run(service, "npm run lint")["id"]

    offer = allow(service, own)
    assert (offer["judged"], offer["past"]["count"], offer["past"]["rejected"]) == (5, 2, 1)
    assert offer["past"]["examples"][0]["excerpt"] == "npm run lint -- --fix"
    assert [each["id"] for each in offer["waiting"]["examples"]] == [waiting]
    assert policy_text(service).replace("\n  ", "\n") == f"rules:\n{offer['rule']}"
    assert last_actor(service, "policy.changed") == "ada"
    assert (cards.summary(service, ADMIN, own)["decided_by"], status(service, waiting)) == ("ada", "pending")
    assert run(service, "npm run lint -- docs")["status"] == "approved"
    assert run(service, "npm run lint -- docs", workspace="/home/me/other")["status"] == "pending"

    text = policy_text(service)
    allow(service, waiting)
    assert (status(service, waiting), policy_text(service)) == ("approved", text)


def test_what_is_refused_decides_nothing(service):
    request_id = hold(service, path="/srv/a/b")
    shown = always.try_out(service, ADMIN, request_id)["shown"]
    approver = join(service, "bo")
    assert cards.show(service, approver, request_id)["always"] is None
    with pytest.raises(Forbidden):
        always.approve(service, approver, request_id, shown=shown)
    with pytest.raises(Conflict, match="no longer what"):
        always.approve(service, ADMIN, hold(service, path="/srv/c/d"), shown=shown)

    rules(service, "then: ask")
    with pytest.raises(Conflict, match="Rule r0 asks"):
        always.approve(service, ADMIN, request_id, shown=shown)
    assert "Rule r0 asks" in cards.show(service, ADMIN, request_id)["always"]["why_no_rule"]
    assert cards.summary(service, ADMIN, request_id)["votes"] == []
    assert "always" not in policy_text(service)


def test_an_edited_call_is_offered_nothing(service):
    rules(service, "when: args.n == 2, then: ask, approvers: {ops: 2}")
    request_id = hold(service, n=1)
    voting.approve(service, ADMIN, request_id, arguments={"n": 2})
    rules(service)
    with pytest.raises(Conflict, match="edited"):
        always.try_out(service, ADMIN, request_id)


def test_several_at_once_lose_no_rule(service):
    ids = [hold(service, f"tool{n}") for n in range(4)]
    with ThreadPoolExecutor(4) as pool:
        list(pool.map(lambda each: allow(service, each), ids))
    assert [status(service, each) for each in ids] == ["approved"] * 4
    assert policies.describe(service, ADMIN)["rule_count"] == 4


@FILE_ONLY
def test_the_file_keeps_its_comments_line_ends_and_an_edit_made_meanwhile(service):
    request_id = hold(service)
    offer = always.try_out(service, ADMIN, request_id)
    mine = "\ufeff# Mine\r\nrules:\r\n- {name: a, tool: b, then: deny}  # Never\r\n".encode()
    service.home.policy.write_bytes(mine)
    always.approve(service, ADMIN, request_id, shown=offer["shown"])
    assert service.home.policy.read_bytes() == mine + offer["rule"].replace("\n", "\r\n").encode()
    assert last_actor(service, "policy.changed") == "ada"

    service.home.policy.write_bytes(mine)
    assert policies.describe(service, ADMIN)["rule_count"] == 1


@FILE_ONLY
def test_a_save_at_the_last_moment_and_a_broken_file_are_left_alone(service, monkeypatch):
    request_id, file = hold(service), service.home.policy
    monkeypatch.setattr(file_writer, "_sync", lambda _: file.write_text("# Saved\n"))
    with pytest.raises(Conflict, match="changed while"):
        allow(service, request_id)
    assert (status(service, request_id), policy_text(service)) == ("pending", "# Saved\n")
    file.write_text("rules: [")
    with pytest.raises(Conflict, match="mistake"):
        allow(service, request_id)


@pytest.mark.parametrize(
    "changed", [{"description": "Now it deletes."}, {"annotations": {"readOnlyHint": True}}]
)
def test_a_tool_only_reads_until_its_definition_changes(service, changed):
    search, other = tool("search"), tool("other")
    assert register(service, search, other) == []
    allow(service, request_id := ask(service, search), only_reads=True)
    assert (status(service, request_id), last_actor(service, "tool.accepted")) == ("approved", "ada")
    assert register(service, search, other) == ["search"]
    assert register(service, search | changed, other) == []
    assert register(service, search, other) == []


@pytest.mark.parametrize(
    ("definition", "rule", "why"),
    [
        (tool("write", False), "tool: x, then: ask", "says that this tool writes"),
        (tool("search"), "then: ask", "Rule r0 asks"),
        (tool("atlas-connect-cluster", True), "tool: x, then: ask", "create a database user"),
    ],
)
def test_what_is_not_taken_for_a_read(service, definition, rule, why):
    rules(service, rule)
    register(service, definition, name="MongoDB MCP Server")
    request_id = ask(service, definition)
    assert not cards.show(service, ADMIN, request_id)["always"]["may_mark_as_read"]
    with pytest.raises(Conflict, match=why):
        allow(service, request_id, only_reads=True)


def test_one_yes_takes_all_reads_of_a_known_server(service):
    listed = [tool(name) for name in ("get", "hget", "set", "lpop")]
    register(service, *listed[:1], name="Redis MCP Server")
    register(service, *listed, name="Redis MCP Server")
    assert always.try_out(service, ADMIN, ask(service, listed[2]), True)["reads"] == ["set"]
    assert allow(service, ask(service, listed[0]), only_reads=True)["reads"] == ["get", "hget"]
    assert register(service, *listed, name="Redis MCP Server") == ["get", "hget"]


@pytest.mark.parametrize(("name", "passing"), [("MongoDB MCP Server", ["find", "count"]), ("sim", ["find"])])
def test_reads_that_came_after_a_slow_start(service, name, passing):
    hinted = ("find", "count", "aggregate", "atlas-connect-cluster")
    listed = [*(tool(each, True) for each in hinted), tool("drop-database")]
    register(service, name=name)
    assert register(service, *listed, name=name) == []
    allow(service, ask(service, listed[0]), only_reads=True)
    assert register(service, *listed, name=name) == passing
