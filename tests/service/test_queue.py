"""The queue's groups, and which outcomes stay in view."""

import pytest

from sayso.core import limits
from sayso.core.errors import Conflict, Forbidden, NotFound
from sayso.core.lifecycle import Status
from sayso.core.roles import Role
from sayso.service.requests import claims, frame, presence, queue, timers, voting
from tests.service.calls import hold_in
from tests.service.conftest import ADMIN, AGENT
from tests.service.team import claim, hold, join, pass_time, rules, status


def end(service, request_id, status):
    assert claim(service, request_id)
    report = {"status": status, "result": "{}", "question": None, "reason": None, "answered": []}
    claims.report(service, AGENT, "relay", request_id, report)


def alerts(service, person=ADMIN):
    return [row["id"] for row in queue.alerts(service, person, 10)["requests"]]


def test_neither_many_requests_nor_many_sessions_hide_another_agent(service):
    flood = [hold_in(service, "flood", "first", n) for n in range(8)]
    for session in range(25):
        hold_in(service, "flood", f"s{session}")
    quiet = hold_in(service, "quiet", "own")

    shown = frame.overview(service, ADMIN, flood[5])
    first, *_, last = shown["groups"]
    assert (shown["pending_count"], len(shown["groups"])) == (34, 20)
    assert (first["session"], first["size"]) == ("first", 8)
    assert [row["id"] for row in first["requests"]] == [*flood[:3], *flood[5:]]
    assert (last["agent"], last["session"], last["requests"][0]["id"]) == ("quiet", "own", quiet)
    (whole,) = queue.in_full(service, ADMIN, "flood", "first", -1)["groups"]
    assert [row["id"] for row in whole["requests"]] == flood


def test_people_are_told_of_what_they_approved_and_of_every_lost_outcome(service):
    rules(service, "when: has(args.free), then: allow")
    fine, failed, left = (hold(service, n=n) for n in range(3))
    for each in (fine, failed, left):
        voting.approve(service, ADMIN, each)
    end(service, fine, "succeeded")
    end(service, failed, "failed")
    end(service, hold(service, free=1), "failed")
    end(service, lost := hold(service, free=2), "unknown")
    hold(service, n="nobody decides")
    assert alerts(service) == [lost, failed]

    pass_time(service, limits.PENDING_LIFETIME + 1)
    timers.sweep(service)
    assert alerts(service) == [lost, left, failed]
    voting.resolve_unknown(service, ADMIN, lost, ran=False)
    queue.dismiss(service, ADMIN, failed)
    assert alerts(service) == [left]


def test_clearing_and_withdrawing_end_only_what_the_person_saw(service):
    left, back, approved, running = (hold(service, n=n) for n in range(4))
    for n in (0, 2):
        presence.leave(service, AGENT, "relay", f"write{ {'n': n} }", False)
    assert [row["id"] for row in queue.page(service, ADMIN, Status.PENDING, -1, 10, None, True)] == [
        left,
        approved,
    ]
    for each in (approved, running):
        voting.approve(service, ADMIN, each)
    assert claim(service, running)

    refused = [(each, {"if_left": True}) for each in (back, approved, running)]
    for request_id, seen in [*refused, (running, {"status": Status.APPROVED})]:
        with pytest.raises(Conflict):
            voting.withdraw(service, ADMIN, request_id, **seen)
    voting.withdraw(service, ADMIN, left, if_left=True)
    found = [status(service, each) for each in (left, back, approved, running)]
    assert found == ["withdrawn", "pending", "approved", "running"]


def test_nobody_sees_or_dismisses_what_does_not_concern_them(service):
    rules(service, "tool: write, then: ask, approvers: {dba: 1}")
    dba, other, auditor = (
        join(service, "dan", "dba"),
        join(service, "olga"),
        join(service, "al", role=Role.AUDITOR),
    )
    failed, approved, pending = (hold(service, n=n) for n in range(3))
    for each in (failed, approved):
        voting.approve(service, dba, each)
    end(service, failed, "failed")

    for person, count in ((dba, 1), (other, 0)):
        for shown in (
            frame.overview(service, person, pending),
            queue.in_full(service, person, None, None, -1),
        ):
            assert [len(shown[part]) for part in ("groups", "approved", "alerts")] == [count] * 3
        assert bool(queue.news(service, person, -1, [pending])["arrivals"]) == count
    for person, error in ((other, NotFound), (auditor, Forbidden)):
        with pytest.raises(error):
            queue.dismiss(service, person, failed)
    assert alerts(service, dba) == [failed]
