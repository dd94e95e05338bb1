"""Challenges, and what becomes of the rows of relays that are gone."""

import pytest

from sayso.core import limits
from sayso.core.call import Server, digest_of
from sayso.core.errors import Unavailable, UnknownRelay
from sayso.service.requests import claims, feed, presence, submissions, timers
from sayso.store import tables
from tests.service.conftest import AGENT, rows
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
