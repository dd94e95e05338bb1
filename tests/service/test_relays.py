"""Challenges, and what becomes of the rows of relays that are gone."""

import time
from types import SimpleNamespace

import pytest

from sayso.client import retries
from sayso.core import limits
from sayso.core.call import Server, digest_of
from sayso.core.errors import Unavailable, UnknownRelay
from sayso.core.protocol import ClaimRequest
from sayso.service.requests import claims, feed, operations, presence, submissions, timers, voting
from sayso.store import relays, tables
from tests.service.conftest import ADMIN, AGENT, rows
from tests.service.team import WRITE, claim, rules, status
from tests.service.test_store import SUCCESS

SERVER = Server("sim", "fingerprint", "sim")


@pytest.fixture
def wait(service):
    now = [service.clock()]
    service.clock = lambda: now[0]

    def wait(seconds):
        now[0] += seconds
        timers.sweep(service)
        presence.remove_old(service)

    return wait


def submit(service, relay, waiter="w", **arguments):
    presence.open_relay(service, AGENT, relay, SERVER)
    call = {"waiter": waiter, "tool": "write", "definition": WRITE, "arguments": arguments, "input": None}
    return submissions.submit(service, AGENT, relay, call)["id"]


def poll(service, cursor):
    return feed.news(service, AGENT, "relay", cursor, [])["cursor"]


@pytest.fixture
def running(service):
    rules(service, "then: allow")
    request_id = submit(service, "relay")
    assert claim(service, request_id)
    return request_id


def test_only_a_poll_that_was_sent_after_the_challenge_answers_it(service, running, wait):
    before = poll(service, -1)
    with pytest.raises(Unavailable, match="finding out"):
        submit(service, "second")
    challenged = poll(service, before)  # A frozen relay's poll is still open, and is served again.
    poll(service, before)
    with pytest.raises(Unavailable):
        submit(service, "second")
    poll(service, challenged)
    assert submit(service, "second") != running

    with pytest.raises(Unavailable):  # That answer says nothing of later.
        submit(service, "third")
    poll(service, challenged)
    wait(limits.CHALLENGE)
    submit(service, "third")
    assert len(rows(service, tables.requests)) == 2


def test_the_rows_of_a_closed_relay_go_and_its_requests_stay_as_they_were(service, running, wait):
    claims.report(service, AGENT, "relay", running, {**SUCCESS, "answered": ["w"]})
    unheard = submit(service, "relay", "w2", n=2)
    claim(service, unheard)
    claims.report(service, AGENT, "relay", unheard, SUCCESS)
    waiting = submit(service, "relay", "w3", n=3)
    presence.close_relay(service, AGENT, "relay")
    wait(2 * limits.MINUTE)
    assert rows(service, tables.relays) == rows(service, tables.waiters) == []
    with pytest.raises(UnknownRelay):
        poll(service, -1)

    assert submit(service, "next") != running
    assert [submit(service, "next", f"w{n}", n=n) for n in (2, 3)] == [unheard, waiting]
    assert claims.claim(service, AGENT, "next", waiting, digest_of(WRITE))["claim"]


def test_a_relay_that_is_only_gone_keeps_its_row_for_a_day_and_can_report_even_later(service, running, wait):
    wait(limits.HOUR)
    assert (status(service, running), len(rows(service, tables.relays))) == ("unknown", 1)
    wait(limits.GONE_RELAY_MEMORY + 1)
    assert rows(service, tables.relays) == []
    claims.report(service, AGENT, "relay", running, SUCCESS)
    assert status(service, running) == "succeeded"


def test_a_relay_that_was_silent_for_one_call_is_not_waited_for_by_the_next(service, running, wait):
    other = submit(service, "relay", "w2", n=2)
    with pytest.raises(Unavailable):
        submit(service, "second")
    wait(limits.CHALLENGE)
    assert [submit(service, "second"), submit(service, "second", "w2", n=2)] == [running, other]


@pytest.mark.parametrize("is_reported", [True, False])
def test_a_repeat_that_was_held_stays_held_once_the_first_turns_out_to_have_run(
    service, running, wait, is_reported
):
    wait(limits.HOUR)
    presence.leave(service, AGENT, "relay", "w", answered=True)
    held = submit(service, "second")
    if is_reported:
        claims.report(service, AGENT, "relay", running, SUCCESS)
    else:
        voting.resolve_unknown(service, ADMIN, running, ran=True)
    assert (submit(service, "second", "again"), status(service, held)) == (held, "pending")


@pytest.mark.parametrize("clock", ["monotonic", "time"])
def test_a_claim_that_lapsed_while_its_relay_was_frozen_or_asleep_is_not_used(
    service, wait, monkeypatch, clock
):
    rules(service, "then: allow")
    request_id, later = submit(service, "relay"), getattr(time, clock)() + limits.HOUR

    class Gate:
        def send(self, operation):
            answer = operations.perform(service, AGENT, "relay", operation)
            wait(limits.HOUR)
            monkeypatch.setattr(retries, "time", SimpleNamespace(**vars(time) | {clock: lambda: later}))
            return answer

    answer = retries.fresh_claim(Gate(), ClaimRequest(request=request_id, definition=digest_of(WRITE)))
    assert (answer["claim"], answer["request"]["status"]) == (None, "unknown")


def test_a_relay_with_many_requests_is_removed_in_several_steps(service, wait, monkeypatch):
    monkeypatch.setattr(relays, "_REMOVED_AT_ONCE", 2)
    ids = [submit(service, "relay", f"w{n}", n=n) for n in range(5)]
    presence.close_relay(service, AGENT, "relay")
    wait(2 * limits.MINUTE)
    assert rows(service, tables.relays) == []
    assert [submit(service, "next", f"w{n}", n=n) for n in range(5)] == ids
