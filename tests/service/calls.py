"""Requests that have run, for the tests of the history, the log and the overview."""

import json

from sayso.core.call import Server, digest_of
from sayso.core.local import CONTEXT
from sayso.service.requests import claims, presence, submissions, voting
from tests.service.conftest import ADMIN, AGENT
from tests.service.team import WRITE


def run(service, request_id, said="Done.", by=ADMIN, **approval):
    """The result has its escapes, as from a server in Python."""
    if by:
        voting.approve(service, by, request_id, **approval)
    assert claims.claim(service, AGENT, "relay", request_id, digest_of(WRITE))["claim"]
    result = json.dumps({"jsonrpc": "2.0", "result": {"content": [{"type": "text", "text": said}]}})
    report = {"status": "succeeded", "result": result, "reason": None, "question": None, "answered": []}
    claims.report(service, AGENT, "relay", request_id, report)
    return request_id


def hold_at(service, server, tool, agent=AGENT, **arguments):
    presence.open_relay(service, agent, relay := f"{agent.name}/{server}", Server(server, server, server))
    submission = {
        "waiter": f"{tool}{arguments}",
        "tool": tool,
        "definition": {**WRITE, "name": tool},
        "arguments": arguments,
    }
    return submissions.submit(service, agent, relay, submission | {"input": None, "idempotency_key": None})[
        "id"
    ]


def hold_in(service, agent, session, n=0):
    actor = AGENT._replace(name=agent)
    presence.open_relay(service, actor, agent, Server("sim", "fingerprint", "sim"))
    places = dict.fromkeys(("cwd", "workspace", "user_home"), "/p") | {"sayso_home": "/s"}
    context = {"kind": "other", "paths": [], "session": session, **places}
    call = {
        "tool": "write",
        "definition": WRITE,
        "arguments": {"n": f"{session}{n}"},
        "input": {CONTEXT: context},
    }
    return submissions.submit(service, actor, agent, {"waiter": f"{session}{n}", **call})["id"]


def read(service, batch=1, **arguments):
    reads = [{"time": service.clock(), "tool": "read", "arguments": json.dumps(arguments)}]
    submissions.log_reads(service, AGENT, "relay", batch, reads)
