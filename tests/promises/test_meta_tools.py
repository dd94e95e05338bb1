"""Calls inside calls: what reaches the server, what the approver sees, and what the agent is told."""

import pytest

from sayso.core.errors import Forbidden, InvalidInput
from tests.support.composio import DELETE, EXECUTE, FETCH, POST, SEND, TOOLS, batch
from tests.support.peers import request_of, text_of

POLICY = """
rules:
  - {name: mail-reads, tool: GMAIL_FETCH_*, then: allow}
  - {name: keep-repositories, tool: GITHUB_DELETE_*, then: deny}
  - {name: refunds, tool: STRIPE_REFUND, then: allow, budget: {sum: args.amount, limit: 100, per: 1h}}
"""


@pytest.fixture(scope="module")
def router(shared_sayso):
    shared_sayso.write_policy(POLICY)
    server = shared_sayso.simulator(TOOLS)
    return server, shared_sayso.relay(server, "--name", "router", wait=0)


@pytest.fixture
def sayso(shared_sayso):
    return shared_sayso


@pytest.fixture
def agent(router):
    return router[1]


@pytest.fixture
def sent(router):
    """The batches that have reached the server in this test."""
    before = len(router[0].calls())
    return lambda: router[0].calls()[before:]


def run(agent, arguments):
    result = agent.call(EXECUTE, arguments)
    return agent.resume(request_of(result)["id"]) if result.get("isError") else result


def test_allowed_calls_run_within_their_budget_and_a_denied_one_stops_them_all(sayso, agent, sent):
    denied = agent.call(EXECUTE, batch(FETCH, DELETE))
    assert request_of(denied)["status"] == "denied"
    assert "Call 2 (GITHUB_DELETE_A_REPOSITORY): Rule keep-repositories" in text_of(denied)
    refunds = batch(FETCH, *[("STRIPE_REFUND", {"amount": 40})] * 2)
    run(agent, refunds)
    over = agent.hold(EXECUTE, batch(*[("STRIPE_REFUND", {"amount": 15})] * 2))
    assert "past its budget" in sayso.show(over)["reason"]
    sayso.reject(over)
    assert sent() == [refunds]


def test_a_struck_call_does_not_run_and_the_agent_is_told(sayso, agent, sent):
    held = agent.hold(EXECUTE, batch(FETCH, SEND, POST))
    card = sayso.output("show", held)
    for part in (
        "Call 1 of 3: GMAIL_FETCH_EMAILS  allowed",
        "Call 2 of 3: GMAIL_SEND_EMAIL  held",
        "the end</b>",
    ):
        assert part in card
    with pytest.raises(InvalidInput, match="GITHUB_DELETE"):
        sayso.approve(held, arguments=batch(FETCH, DELETE))
    with pytest.raises(Forbidden, match="every tool behind it"):
        sayso.approve(held, grant={"seconds": 60})
    assert "no call 4" in sayso.run("approve", held, "--strike", "4", SAYSO_TOKEN=sayso.token).stderr
    assert "Struck call 2" in sayso.output("approve", held, "--strike", "2", SAYSO_TOKEN=sayso.token)
    told = text_of(agent.resume(held))
    assert sent() == [batch(FETCH, POST)]
    assert "did not run: your call 2 (GMAIL_SEND_EMAIL)" in told
    assert "index 1 is your call 3 (SLACK_SEND_MESSAGE)." in told


def test_watch_strikes_by_the_numbers_on_the_card(sayso, agent, sent):
    held = agent.hold(EXECUTE, batch(SEND, POST, FETCH))
    watch = sayso.terminal("watch")
    for line, answer in (
        ("x 1", "Struck call 1"),
        ("x 2 3", "every call"),
        ("x 2", "SLACK"),
        ("a", "Approved"),
    ):
        watch.expect_exact("[?] > ")
        watch.sendline(line)
        watch.expect_exact(answer)
    watch.close(force=True)
    agent.resume(held)
    assert sent() == [batch(FETCH)]
