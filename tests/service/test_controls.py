"""What an unpause and an acceptance release, and what people are told of grants and budgets."""

import itertools
from decimal import Decimal

import pytest

from sayso.core.call import digest_of
from sayso.core.errors import Conflict, Forbidden
from sayso.core.roles import Role
from sayso.policy.grants import Widening
from sayso.service.controls import acceptance, allowances, grants, pause, tools
from sayso.service.log import erasure
from sayso.service.requests import cards, voting
from sayso.service.wakeups import PEOPLE
from sayso.store import request_lists
from tests.service.conftest import ADMIN, AGENT, submit
from tests.service.team import WRITE, claim, hold, join, logged, pass_time, rules, status
from tests.support.peers import eventually

ANY_N = grants.Terms(600, None, Widening(any=["n"]))
FINANCE = "when: has(args.large), then: ask, approvers: {finance: 1}"
FEW = "when: has(args.amount), then: allow, budget: {sum: args.amount, limit: 10, per: 1h}"
EARLIER = {**WRITE, "description": "As it was"}
TOOL = ("coder", "sim", "write", digest_of(WRITE))


def listing(service, *definitions):
    for definition in definitions:
        tools.register(service, AGENT, "relay", [definition], True)


def give(service, terms=ANY_N, person=ADMIN, **arguments):
    return voting.approve(service, person, hold(service, **arguments), grant=terms)["new_grant"]


def live(service, person=ADMIN):
    return allowances.in_force(service, person)["grants"]


def ids(listed):
    return [each["id"] for each in listed["requests"]]


@pytest.mark.parametrize(
    "arguments", [{"large": 1}, {"amount": 1}], ids=["others approved", "a rule allowed"]
)
def test_nobody_unpauses_over_a_request_that_they_cannot_see(service, arguments):
    rules(service, FINANCE, FEW)
    hal, fay = join(service, "hal"), join(service, "fay", "finance")
    pause.set_paused(service, hal, True)
    voting.approve(service, hal, own := hold(service, n=1))
    if status(service, hidden := hold(service, **arguments)) == "pending":
        voting.approve(service, fay, hidden)

    told = pause.describe(service, hal)
    assert (ids(told), told["hidden"]) == ([own], 1)
    assert hidden not in str(told)
    for shown in (None, told["releases"], pause.describe(service, ADMIN)["releases"]):
        with pytest.raises(Forbidden, match="a request that hal cannot see") as refusal:
            pause.set_paused(service, hal, False, shown)
        assert told["obstacle"] == str(refusal.value)
    assert (claim(service, own), claim(service, hidden)) == (None, None)

    assert pause.set_paused(service, ADMIN, False) == [own, hidden]
    assert claim(service, own) and claim(service, hidden)


@pytest.mark.parametrize("late", ["approved", "allowed", "granted", "edited"])
def test_an_unpause_releases_nothing_that_came_after_its_list(service, late):
    rules(service, FEW)
    give(service, n=0)
    pause.set_paused(service, ADMIN, True)
    listed, withdrawn = hold(service, amount=1), hold(service, amount=2)
    shown = pause.describe(service, ADMIN)["releases"]
    voting.withdraw(service, ADMIN, withdrawn)
    if late == "edited":
        rules(service, "when: has(args.amount), then: ask")
        voting.approve(service, ADMIN, newer := listed, arguments={"amount": 9000})
    elif late == "approved":
        voting.approve(service, ADMIN, newer := hold(service, other=1))
    else:
        newer = hold(service, **{"amount" if late == "allowed" else "n": 3})

    with pytest.raises(Conflict, match="a request that you were not shown"):
        pause.set_paused(service, ADMIN, False, shown)
    assert claim(service, newer) is None
    assert logged(service, "writes.unpaused") == []
    # One that has left the list is no reason to refuse.
    pause.set_paused(service, ADMIN, False, shown | pause.describe(service, ADMIN)["releases"])
    assert claim(service, newer)


def test_what_has_expired_or_waits_for_people_is_not_held_back_by_the_pause(service):
    rules(service, FEW)
    hal = join(service, "hal")
    pause.set_paused(service, hal, True)
    hold(service, amount=1), hold(service, n=1)
    pass_time(service, 3601)
    assert pause.set_paused(service, hal, False, {}) == []


def test_accepting_a_tool_releases_only_the_calls_that_waited_for_that(service):
    rules(service, FINANCE, FEW)
    listing(service, EARLIER, WRITE)
    first, second, over, large, plain = (
        hold(service, **each)
        for each in ({"amount": 4}, {"amount": 5}, {"amount": 6}, {"amount": 1, "large": 1}, {"n": 1})
    )
    hal = join(service, "hal")

    trial = acceptance.try_out(service, hal, *TOOL)
    assert ids(trial) == [first, second]
    assert (status(service, first), logged(service, "tool.accepted")) == ("pending", [])

    assert acceptance.accept(service, hal, *TOOL, trial["releases"]) == [first, second]
    assert [bool(claim(service, each)) for each in (first, second, over, large, plain)] == [
        *(True, True),
        *(False, False, False),
    ]
    assert "past its budget" in cards.summary(service, ADMIN, over)["reason"]


def test_accepting_a_tool_that_now_only_reads_releases_its_call(service):
    read = {**WRITE, "annotations": {"readOnlyHint": True}}
    listing(service, WRITE, read)
    waiting = submit(service, "w", "write", read)["id"]
    assert acceptance.accept(service, ADMIN, "coder", "sim", "write", digest_of(read)) == [waiting]


def test_an_acceptance_releases_nothing_that_came_after_its_list(service):
    rules(service, FEW)
    listing(service, EARLIER, WRITE)
    listed = hold(service, amount=1)
    shown = acceptance.try_out(service, ADMIN, *TOOL)["releases"]
    late = hold(service, amount=2)
    with pytest.raises(Conflict, match="not shown"):
        acceptance.accept(service, ADMIN, *TOOL, shown)
    assert (claim(service, listed), claim(service, late)) == (None, None)
    assert tools.list_tools(service, ADMIN)[0]["review"]


def test_an_acceptance_leaves_to_people_what_a_looser_policy_left_to_them(service):
    listing(service, WRITE)
    asked = hold(service, amount=1)
    rules(service, FEW)
    assert acceptance.accept(service, ADMIN, *TOOL) == []
    assert status(service, asked) == "pending"


def test_nobody_accepts_a_tool_over_a_request_that_they_cannot_see(service, monkeypatch):
    listing(service, EARLIER, WRITE)
    rules(service, FINANCE, FEW)
    hal, hidden = join(service, "hal"), hold(service, amount=1, large=1)
    # The policy has been loosened, and its review has not reached the request yet.
    monkeypatch.setattr("sayso.service.controls.review.run", lambda _: None)
    rules(service, FEW)

    trial = acceptance.try_out(service, hal, *TOOL)
    assert (trial["requests"], trial["hidden"]) == ([], 1)
    with pytest.raises(Forbidden, match="hal cannot see"):
        acceptance.accept(service, hal, *TOOL)
    assert claim(service, hidden) is None


@pytest.mark.parametrize(
    ("cause", "words"),
    [("budget", "past its budget of 10"), ("tool", "has changed the tool"), ("schema", "has no argument x")],
)
def test_a_grant_that_would_pass_nothing_is_refused_and_nothing_is_decided(service, cause, words):
    rules(service, FEW)
    if cause == "schema":
        strict = {"name": "write", "inputSchema": {"type": "object", "properties": {"n": {}}}}
        request_id = submit(service, "w", "write", strict, n=1, x=1)["id"]
    else:
        request_id = hold(service, n=1, **({"amount": 11} if cause == "budget" else {}))
    if cause == "tool":
        tools.register(service, AGENT, "relay", [EARLIER], False)
    for attempt in (voting.try_grant, voting.approve):
        with pytest.raises(Conflict, match=f"{words}.*approve it without a grant"):
            attempt(service, ADMIN, request_id, grant=ANY_N)
    assert (status(service, request_id), live(service)) == ("pending", [])
    assert voting.approve(service, ADMIN, request_id)["status"] == "approved"


def test_a_grant_is_marked_for_as_long_as_it_passes_nothing(service):
    numbers = itertools.count(1)

    def state(definition=WRITE):
        call = submit(service, f"w{(n := next(numbers))}", "write", definition, n=n)
        return live(service)[0]["obstacle"] or "no obstacle", call["status"] == "approved"

    listing(service, WRITE)
    give(service, n=0)
    for rule, words in {
        "then: allow, budget: {sum: 5, limit: 1, per: 1h}": "past its budget",
        "then: deny": "denies it",
        "then: ask, approvers: {finance: 1}": "ada could not approve the call alone",
        "then: ask, proof: passkey": "needs a passkey",
        "then: ask": "no obstacle",
    }.items():
        rules(service, rule)
        obstacle, passes = state()
        assert words in obstacle and passes == (words == "no obstacle")
    listing(service, EARLIER)
    obstacle, passes = state(EARLIER)
    assert "has changed the tool" in obstacle and not passes
    listing(service, WRITE)
    assert state() == ("no obstacle", True)


def test_a_grant_for_a_tool_as_it_is_now_works_before_that_is_accepted(service):
    listing(service, EARLIER, WRITE)
    give(service, n=0)
    assert (live(service)[0]["obstacle"], status(service, hold(service, n=1))) == (None, "approved")


def test_a_budget_tells_paid_from_reserved_and_lists_what_the_reader_may_see(service):
    def budget(person=ADMIN):
        return allowances.in_force(service, person)["budgets"][0]

    rules(service, FEW)
    assert claim(service, hold(service, amount=9))
    pass_time(service, 3601)
    assert claim(service, paid := hold(service, amount=Decimal("0.1")))
    reserved, returned = (hold(service, amount=Decimal(each)) for each in ("0.2", "4"))
    voting.withdraw(service, ADMIN, returned)

    assert [str(budget()[key]) for key in ("spent", "paid", "reserved")] == ["0.3", "0.1", "0.2"]
    uses = [(each["id"], str(each["amount"]), each["is_reserved"]) for each in budget()["requests"]]
    assert uses == [(reserved, "0.2", True), (paid, "0.1", False)]
    theirs = budget(join(service, "hal"))
    assert (theirs["used"], theirs["requests"]) == (2, [])


def test_a_grant_lists_its_latest_uses_to_those_who_may_see_them(service):
    fay, hal = join(service, "fay"), join(service, "hal")
    give(service, person=fay, n=0)
    assert claim(service, hold(service, n=1))
    uses = [hold(service, n=n) for n in range(2, 13)]
    (own,), (others,) = live(service, fay), live(service, hal)
    assert (own["used"], own["reserved"], ids(own)) == (12, 11, uses[:0:-1])
    assert (others["used"], others["requests"]) == (12, [])


def test_ended_grants_stay_findable(service):
    rules(service, FINANCE)
    fay, hal = join(service, "fay", "finance"), join(service, "hal")
    expired = give(service, grants.Terms(60), kind="short")
    revoked = give(service, grants.Terms(600), fay, large=1)
    used_up = give(service, ANY_N._replace(uses=1), n=0)
    use = hold(service, n=1)
    assert used_up in [each["id"] for each in live(service)]  # It can still be revoked.
    assert claim(service, use)
    grants.revoke(service, fay, revoked)
    pass_time(service, 61)

    assert live(service) == []
    first = allowances.ended(service, join(service, "audrey", role=Role.AUDITOR), limit=2)
    rest = allowances.ended(service, ADMIN, first["next"], limit=2)
    found = [*first["grants"], *rest["grants"]]
    assert [(each["id"], each["ended"]) for each in found] == [
        (used_up, "used up"),
        (revoked, "revoked"),
        (expired, "expired"),
    ]
    assert (ids(found[0]), found[1]["revoked_by"], rest["next"]) == ([use], "fay", None)
    assert [each["id"] for each in allowances.ended(service, hal)["grants"]] == [used_up, expired]

    voting.withdraw(service, ADMIN, found[2]["request"])
    erasure.erase_request(service, ADMIN, found[2]["request"])
    assert "short" not in str(allowances.ended(service, ADMIN))


def test_every_change_of_the_controls_wakes_the_page(service):
    made, fay = {}, join(service, "fay")
    steps = {
        "a policy": lambda: rules(service, FEW),
        "a new tool": lambda: listing(service, EARLIER),
        "a changed tool": lambda: listing(service, WRITE),
        "an acceptance": lambda: acceptance.accept(service, ADMIN, *TOOL),
        "a pause": lambda: pause.set_paused(service, ADMIN, True),
        "an unpause": lambda: pause.set_paused(service, ADMIN, False),
        "a request": lambda: made.update(first=hold(service, n=0)),
        "a grant": lambda: made.update(voting.approve(service, fay, made["first"], grant=ANY_N)),
        "its use": lambda: hold(service, n=1),
        "its revocation": lambda: grants.revoke(service, ADMIN, made["new_grant"]),
        "a share reserved": lambda: made.update(paid=hold(service, amount=1), back=hold(service, amount=2)),
        "a share paid": lambda: claim(service, made["paid"]),
        "a share given back": lambda: voting.withdraw(service, ADMIN, made["back"]),
    }

    def cursor():
        with service.peek() as snapshot:
            return request_lists.inbox_revision(snapshot)

    for step in steps.values():
        woken = []
        service.database.drain()
        with service.wakeups.listening([PEOPLE], lambda woken=woken: woken.append(True)):
            before = cursor()
            step()
            eventually(lambda woken=woken, before=before: woken and cursor() > before)
