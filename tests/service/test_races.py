"""Three nodes on one PostgreSQL race each other. No lock is shared by all writers, so each invariant needs its own."""

import itertools
import json
import subprocess
import sys
import threading
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, closing, suppress
from functools import partial

import psycopg
import pytest

from sayso.config.home import Home
from sayso.core.call import Server, digest_of
from sayso.core.errors import Revoked
from sayso.core.roles import Role
from sayso.policy.grants import Widening
from sayso.service.context import Service
from sayso.service.controls import grants, pause, policy_changes, review
from sayso.service.log import export
from sayso.service.people import accounts
from sayso.service.requests import claims, presence, records, submissions, timers, voting
from sayso.store import tables
from tests.service.conftest import ADMIN, AGENT, rows, submit
from tests.service.team import WRITE, claim, hold, join, rules, status
from tests.support.peers import PATIENCE, eventually

pytestmark = pytest.mark.postgres
SERVER = Server("sim", "fingerprint", "sim")
ANY_CALL = Widening(any_arguments=True)


@pytest.fixture
def url(postgres):
    return postgres.new_database(migrated=True)


@pytest.fixture
def nodes(tmp_path, url):
    with ExitStack() as stack:
        nodes = [
            stack.enter_context(closing(Service(Home(tmp_path, url), "http://127.0.0.1:1"))) for _ in range(3)
        ]
        policy_changes.start(nodes[0])
        presence.open_relay(nodes[0], AGENT, "relay", SERVER)
        yield nodes
        export.verify(nodes[0])


def at_once(*actions):
    barrier = threading.Barrier(len(actions))

    def act(action):
        barrier.wait()
        return action()

    with ThreadPoolExecutor(len(actions)) as threads:
        return list(threads.map(act, actions))


def logged(node):
    return [json.loads(entry.line) for entry in rows(node, tables.entries)]


def waiting_for_locks(url):
    with psycopg.connect(url) as connection:
        return connection.execute("SELECT count(*) FROM pg_locks WHERE NOT granted").fetchone()[0]


@pytest.fixture(params=["a pause", "a revoked grant", "a revoked key", "a stricter policy"])
def restriction(request, nodes, monkeypatch):
    """An agent whose writes a grant allows, something that must stop them, and the event that tells of it."""
    monkeypatch.setattr(review, "run", lambda service: None)  # The claim alone must hold.
    agent = join(nodes[0], "coder", role=Role.AGENT)
    grant = voting.approve(nodes[0], ADMIN, hold(nodes[0]), grant=grants.Terms(600, None, ANY_CALL))[
        "new_grant"
    ]
    restrict, event = {
        "a pause": (lambda node: pause.set_paused(node, ADMIN, True), "writes.paused"),
        "a revoked grant": (lambda node: grants.revoke(node, ADMIN, grant), "grant.revoked"),
        "a revoked key": (lambda node: accounts.revoke_token(node, ADMIN, agent.token[:10]), "token.revoked"),
        "a stricter policy": (lambda node: rules(node, "then: ask, approvers: {dba: 2}"), "policy.changed"),
    }[request.param]

    def try_claim(node, request_id):
        with suppress(Revoked):
            return claim(node, request_id, agent)

    return try_claim, restrict, event


def test_no_claim_follows_a_restriction(nodes, restriction):
    try_claim, restrict, event = restriction
    ids = [hold(nodes[n % 3], n=n) for n in range(60)]
    assert {status(nodes[0], each) for each in ids} == {"approved"}
    some_ran, is_in_force = threading.Event(), threading.Event()

    def claim_all(node, ids):
        granted = []
        for request_id in ids:
            if request_id == ids[-1]:
                assert is_in_force.wait(PATIENCE)
            was_in_force = is_in_force.is_set()
            if try_claim(node, request_id):
                assert not was_in_force
                granted.append(request_id)
                some_ran.set()
        return granted

    def restrict_meanwhile():
        assert some_ran.wait(PATIENCE)
        restrict(nodes[2])
        is_in_force.set()
        return []

    granted = at_once(restrict_meanwhile, *(partial(claim_all, nodes[n % 3], ids[n::6]) for n in range(6)))
    log = logged(nodes[1])
    moment = max(entry["index"] for entry in log if entry["event"] == event)
    sent = [entry for entry in log if entry["event"] == "request.running"]
    assert sorted(entry["request"] for entry in sent) == sorted(itertools.chain(*granted))
    assert sent[-1]["index"] < moment


def test_a_restriction_waits_for_a_claim_under_way_and_later_claims_wait_for_it(nodes, url, restriction):
    try_claim, restrict, _ = restriction
    slow, late = hold(nodes[0], n=1), hold(nodes[0], n=2)
    assert try_claim(nodes[1], hold(nodes[1], n=3))  # This node now has the old controls in its cache.
    with ThreadPoolExecutor() as threads:
        with nodes[0].change(records.lock_on(slow)):
            restricting = threads.submit(restrict, nodes[2])
            eventually(lambda: waiting_for_locks(url) == 1)
            claiming = threads.submit(try_claim, nodes[1], late)
            eventually(lambda: waiting_for_locks(url) == 2)
        restricting.result()
        assert claiming.result() is None


def test_a_writer_that_stalls_holds_up_no_other_request(nodes):
    stalled = hold(nodes[0])
    with nodes[0].change(records.lock_on(stalled)) as transaction:
        transaction.log("attempt.refused", "ada")
        voting.approve(nodes[1], ADMIN, other := hold(nodes[2], n=1))
        assert claim(nodes[0], other)
        assert logged(nodes[1])[-1]["event"] == "request.running"


def test_other_writers_go_on_while_pending_requests_are_judged_again(nodes, monkeypatch):
    ids, rule_again, written = [hold(nodes[0], n=n) for n in range(60)], review.rule_again, []

    def meanwhile(transaction, request):
        if request.id == ids[30] and not written:
            written.append(submit(nodes[1], "other", "other")["status"])
        return rule_again(transaction, request)

    monkeypatch.setattr(review, "rule_again", meanwhile)
    rules(nodes[0], "tool: write, then: deny")
    assert (written, {status(nodes[2], each) for each in ids}) == (["pending"], {"denied"})


def test_a_review_that_its_node_did_not_live_to_finish_is_done_by_another(nodes):
    request_id = hold(nodes[0])
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(review, "run", lambda service: None)
        rules(nodes[0], "then: deny")
    assert status(nodes[1], request_id) == "pending"
    nodes[1].clock = lambda: nodes[0].clock() + 60
    timers.sweep(nodes[1])
    assert status(nodes[1], request_id) == "denied"


@pytest.mark.parametrize("allowance", ["budget", "grant"])
def test_many_calls_get_exactly_what_one_allowance_has(nodes, allowance):
    if allowance == "budget":
        rules(nodes[0], "then: allow, budget: {sum: args.amount, limit: 175, per: 1h}")
    else:
        voting.approve(nodes[0], ADMIN, hold(nodes[0]), grant=grants.Terms(600, 25, ANY_CALL))

    def write(caller):
        ids = [hold(nodes[(caller + n) % 3], caller=caller, n=n, amount=7) for n in range(8)]
        return [bool(claim(nodes[caller % 3], each)) for each in ids]

    sent = at_once(*(partial(write, caller) for caller in range(12)))
    assert Counter(itertools.chain(*sent)) == {True: 25, False: 71}


def test_one_call_from_many_sides_is_one_request_with_one_claim(nodes):
    rules(nodes[0], "then: allow")
    for n in range(10):
        ids = at_once(
            *(partial(submit, nodes[side % 3], f"{n}/{side}", definition=WRITE, n=n) for side in range(6))
        )
        (request_id,) = {state["id"] for state in ids}
    presence.close_relay(nodes[0], AGENT, "relay")

    def succeed(side):
        node, relay = nodes[side % 3], f"successor-{side}"
        presence.open_relay(node, AGENT, relay, SERVER)
        submissions.resume(node, AGENT, relay, request_id, "w", None)
        return claims.claim(node, AGENT, relay, request_id, digest_of(WRITE))["claim"]

    assert sum(map(bool, at_once(*(partial(succeed, side) for side in range(6))))) == 1


def test_votes_that_cross_all_count(nodes):
    people = [join(nodes[0], f"person{n}", "dba") for n in range(3)]
    rules(nodes[0], "then: ask, approvers: {dba: 3}")
    for n in range(10):
        request_id = hold(nodes[0], n=n)
        at_once(
            *(
                partial(voting.approve, node, person, request_id)
                for node, person in zip(nodes, people, strict=True)
            )
        )
        assert status(nodes[0], request_id) == "approved"


SEQUENCER_THAT_HANGS = """
import sys, time
from sayso.store import sequencer
from sayso.store.database import Database

def hang(transaction, *_):
    transaction.flush()
    print(transaction.tree.size, flush=True)
    time.sleep(60)

sequencer.finish = hang
Database(sys.argv[1]).drain()
"""


def test_a_sequencer_that_is_killed_in_mid_batch_loses_and_doubles_nothing(nodes, url):
    before = logged(nodes[0])
    with psycopg.connect(url) as holding_the_head:
        holding_the_head.execute("SELECT 1 FROM head FOR UPDATE")
        ids = [hold(nodes[n % 3], n=n) for n in range(30)]
        doomed = subprocess.Popen([sys.executable, "-c", SEQUENCER_THAT_HANGS, url], stdout=subprocess.PIPE)
        eventually(lambda: waiting_for_locks(url) == 1)
    with doomed:
        assert int(doomed.stdout.readline()) == len(before) + 30
        at_once(*(partial(voting.reject, nodes[n % 3], ADMIN, each) for n, each in enumerate(ids[:9])))
        doomed.kill()
    log = logged(nodes[2])
    assert [entry["index"] for entry in log] == list(range(len(before) + 39))
    assert [entry["request"] for entry in log[len(before) :][:30]] == ids


def test_events_whose_ids_commit_out_of_order_all_reach_the_log(nodes, url):
    with psycopg.connect(url) as slow:
        body = json.dumps([[1e9, "attempt.refused", "slow", {}]]).encode()
        slow.execute("INSERT INTO events VALUES (nextval('serials'), %s)", [body])
        hold(nodes[0])
        assert logged(nodes[1])[-1]["event"] == "request.created"
    assert logged(nodes[1])[-1]["actor"] == "slow"
