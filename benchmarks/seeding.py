"""Fills a store in bulk: one request goes through the real use cases, and the rest are made in its image."""

from contextlib import closing

from harness import submission

from sayso.core import jsontext
from sayso.core.call import Call, Server, digest_of
from sayso.core.roles import PERMISSIONS, Actor, Role
from sayso.policy.likeness import likeness
from sayso.service.context import Service
from sayso.service.controls import policy_changes
from sayso.service.log import reads
from sayso.service.requests import claims, presence, records, submissions, voting
from sayso.service.search import indexing
from sayso.store import contents, log, requests

AGENT, APPROVER = Actor("coder", PERMISSIONS[Role.AGENT]), Actor("owner", PERMISSIONS[Role.ADMIN])
FILES = Server("files", "fingerprint", "files")
RESULT = '{"content":[{"type":"text","text":"Written."}]}'
BATCH = 500


def success(waiter):
    return {"status": "succeeded", "result": RESULT, "question": None, "reason": None, "answered": [waiter]}


def finish_request(service, waiter):
    request_id = submissions.submit(service, AGENT, "relay", submission(waiter, path=waiter))["id"]
    voting.approve(service, APPROVER, request_id)
    assert claims.claim(service, AGENT, "relay", request_id, digest_of(None))["claim"]
    claims.report(service, AGENT, "relay", request_id, success(waiter))
    return request_id


def open_store(home):
    home.prepare()
    service = Service(home, "http://127.0.0.1:1")
    policy_changes.start(service)
    presence.open_relay(service, AGENT, "relay", FILES)
    return service


def seed(home, count):
    """`count` finished requests, and ten entries for each. Returns the id of one more, the first."""
    with closing(open_store(home)) as service:
        request_id = finish_request(service, "first")
        with service.read() as snapshot:
            model = records.get(snapshot, request_id)._replace(relay_id=None, collected_at=service.clock())
            story = [jsontext.parse(entry.line) for entry in log.find(snapshot, request=request_id)]
        for first in range(0, count, BATCH):
            with service.change() as transaction:
                _add_batch(transaction, model, story, range(first, min(first + BATCH, count)))
    return request_id


def _add_batch(transaction, model, story, numbers):
    calls = [Call(AGENT.name, FILES, "write", None, {"path": f"/srv/{number}.md"}) for number in numbers]
    kept = contents.keep_texts(transaction, [jsontext.dump(call.arguments) for call in calls])
    results = contents.keep_texts(transaction, [RESULT.encode()] * len(calls))
    for call, arguments, result in zip(calls, kept, results, strict=True):
        request_id, digest, fingerprint = records.new_id(), call.digest(arguments, None), call.fingerprint()
        request = model._replace(id=request_id, authority=request_id, digest=digest, result=result)
        request = request._replace(fingerprint=fingerprint, first_round=fingerprint, likeness=likeness(call))
        requests.save(transaction, None, request._replace(arguments=arguments, original_arguments=arguments))
        cited = {"arguments": arguments, "result": result}
        for entry in story:
            details = {
                name: value
                for name, value in entry.items()
                if name not in ("index", "time", "event", "actor")
            }
            if "content" in details:
                details["content"] = {name: cited[name] for name in details["content"]}
            transaction.log(
                entry["event"], entry["actor"], **details | {"request": request_id, "digest": digest}
            )
    read = reads.PassedRead(transaction.now, AGENT.name, FILES.name, "read", b'{"path":"/srv/a.md"}')
    reads.log(transaction, [read] * (len(calls) * (10 - len(story))))


def index(home):
    """A store that grew by use has its search index. One made in bulk would be making it during all that is timed."""
    with closing(Service(home, "http://127.0.0.1:1")) as service:
        while indexing.index_some(service):
            pass
