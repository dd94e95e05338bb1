"""The overview's figures, and the prompts that a rule could end."""

from datetime import UTC

import pytest

from sayso.core.errors import Conflict, Forbidden
from sayso.core.roles import Role
from sayso.policy.grants import Widening
from sayso.service.controls import always, grants, policy_changes
from sayso.service.log import erasure
from sayso.service.overview import figures, prompts
from sayso.service.requests import voting
from tests.service.calls import read, run
from tests.service.conftest import ADMIN
from tests.service.team import hold, join, pass_time, rules, status

DAY = 86400


def figures_of(service, person=ADMIN):
    return figures.of(service, person, figures.edges(service.clock(), 7, UTC), UTC)


def prompts_of(service, person=ADMIN):
    return prompts.find(service, person, 0, service.clock() + 1).found


def approve(service, folder, tool="write", count=3):
    for n in range(count):
        voting.approve(service, ADMIN, request_id := hold(service, tool, path=f"/srv/{folder}/{n}"))
    return request_id


def test_each_call_is_counted_once_on_its_day_and_for_those_who_may_see_it(service):
    now = (service.clock() // DAY + 1.5) * DAY
    service.clock = lambda: now
    fay = join(service, "fay")
    join(service, "max", "legal")
    rules(
        service,
        "tool: ok, then: allow",
        "tool: drop, then: deny",
        "tool: sign, then: ask, approvers: {legal: 1}",
    )
    hold(service, "drop", n="too old")
    pass_time(service, 7 * DAY)
    read(service)
    voting.withdraw(service, ADMIN, hold(service, "ok", n=1))
    pass_time(service, DAY)
    hold(service, "ok", n=2), hold(service, "drop"), hold(service, "sign")
    voting.withdraw(service, ADMIN, hold(service, n="unanswered"))
    for seconds, decide in ((4, run), (30, run), (700, lambda _, each: voting.reject(service, ADMIN, each))):
        request_id = hold(service, n=seconds)
        pass_time(service, seconds)
        decide(service, request_id)

    found = figures_of(service)
    answers = {"approved": 2, "rejected": 1, "unanswered": 1}
    assert [+step.counts for step in found.steps] == [
        *[{}] * 5,
        {"passed": 1, "allowed": 1},
        {"allowed": 1, "denied": 1, "asked": 5, "pending": 1, **answers},
    ]
    assert found.waits == (30, 700, [1, 1, 0, 1, 0])
    theirs = figures_of(service, fay)
    assert (theirs.totals, theirs.is_whole) == ({"asked": 4, **answers}, False)


def test_a_call_that_was_held_stays_asked_whatever_ends_it(service):
    first, *_ = (hold(service, n=n) for n in range(3))
    hold(service, "drop")
    pass_time(service, 5)
    terms = grants.Terms(600, None, Widening((), {}, ("n",), False), None)
    voting.approve(service, ADMIN, first, grant=terms)
    hold(service, n="under the grant")
    rules(service, "tool: drop, then: deny")
    assert figures_of(service).totals == {"asked": 4, "approved": 3, "unanswered": 1, "allowed": 1}


def test_a_prompt_is_listed_only_if_its_rule_covers_nothing_that_was_refused(service):
    for folder in ("rejected", "edited", "docs"):
        approve(service, folder, count=4 if folder == "docs" else 3)
    approve(service, "seldom", count=2)
    voting.reject(service, ADMIN, hold(service, path="/srv/rejected/deeper/x"))
    voting.approve(
        service, ADMIN, edited := hold(service, path="/srv/edited/x"), arguments={"path": "/srv/docs/x"}
    )
    voting.withdraw(service, ADMIN, edited)

    (prompt,) = prompts_of(service)
    offer = always.try_out(service, ADMIN, hold(service, path="/srv/docs/next"))
    assert (prompt.approvals, prompt.rule, prompt.words) == (4, offer["rule"], offer["meaning"])

    voting.reject(service, ADMIN, unknown := hold(service, path="/srv/docs/y"))
    erasure.erase_request(service, ADMIN, unknown)
    assert prompts_of(service) == []


def test_a_prompt_that_no_rule_can_end_says_why_and_only_to_those_who_see_it(service):
    fay = join(service, "fay")
    lawyer = join(service, "lea", "legal")
    rules(service, "tool: sign, then: ask, approvers: {legal: 1}")
    for n in range(3):
        voting.approve(service, lawyer, hold(service, "sign", n=n))
    (prompt,) = prompts_of(service)
    assert prompt.rule is None and prompt.words.startswith("An allow rule would change nothing.")
    assert (prompts_of(service, lawyer), prompts_of(service, fay)) == ([prompt], [])


def test_the_rule_ends_the_prompt_when_it_is_added_or_copied(service):
    approve(service, "added", count=4), approve(service, "copied")
    added, copied = prompts_of(service)
    with pytest.raises(Forbidden):
        prompts.end(service, join(service, "fay"), added.latest.id, added.shown)
    with pytest.raises(Conflict, match="no longer the rule"):
        prompts.end(service, ADMIN, added.latest.id, copied.shown)
    assert status(service, hold(service, path="/srv/added/before")) == "pending"

    assert prompts.end(service, ADMIN, added.latest.id, added.shown) is None
    assert status(service, hold(service, path="/srv/added/after")) == "approved"
    assert [each.rule for each in prompts_of(service)] == [copied.rule]

    policy_changes.apply(service, ADMIN, f"rules:\n{added.rule}{copied.rule}")
    assert status(service, hold(service, path="/srv/copied/after")) == "approved"
    assert prompts_of(service) == []


@pytest.mark.sqlite_only("it does not depend on the store")
def test_under_governance_the_rule_becomes_a_request(service):
    approve(service, "docs")
    policy_changes.apply(service, ADMIN, "governance: {approvers: {owners: 2}}\n")
    first, _ = (join(service, name, "owners", role=Role.ADMIN) for name in ("ola", "oz"))
    (prompt,) = prompts_of(service)
    assert prompts.end(service, first, prompt.latest.id, prompt.shown).kind == "change"
    assert status(service, hold(service, path="/srv/docs/after")) == "pending"
