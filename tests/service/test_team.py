"""Who sees and decides: separation, escalation, and what ends with a person or a token."""

import time
from functools import partial

import pytest

from sayso.audit import receipts
from sayso.core.errors import Conflict, Forbidden, InvalidInput, NotFound, Revoked, Unauthenticated
from sayso.core.roles import Role
from sayso.core.shapes import Ask
from sayso.notify import masking
from sayso.policy.grants import Widening
from sayso.service.controls import allowances, grants
from sayso.service.log import checkpoints, export, search
from sayso.service.people import accounts, credentials, sign_in
from sayso.service.people.directory import Details
from sayso.service.requests import (
    approvals,
    cards,
    claims,
    edits,
    frame,
    history,
    submissions,
    timers,
    voting,
)
from tests.service.conftest import ADMIN, AGENT
from tests.service.team import claim, hold, join, link_for, rules, status


@pytest.fixture
def wait(service):
    """Puts the service's clock forward, and lets its timers run."""
    shift = [0]
    service.clock = lambda: time.time() + shift[0]

    def wait(seconds):
        shift[0] += seconds
        timers.sweep(service)

    return wait


def logged(service, event):
    return search.find(service, ADMIN, search.Search(event=event), 1000)


def test_a_rule_bars_the_agents_own_person_even_an_admin_by_every_way(service):
    eve, bob = join(service, "eve", role=Role.ADMIN), join(service, "bob")
    join(service, "coder", role=Role.AGENT, works_for="Eve")
    voting.approve(
        service, eve, hold(service, n=0), grant=grants.Terms(600, None, Widening(any_arguments=True))
    )
    rules(service, "then: ask, self_approval: false")
    request_id = hold(service, n=1)
    assert status(service, request_id) == "pending"  # her earlier grant does not count
    with service.read() as snapshot:
        owner = credentials.actor_named(snapshot, "owner")
    for person in (eve, owner):
        for decide in (
            voting.approve,
            voting.reject,
            lambda *a: voting.approve(*a, arguments={"n": 2}),
        ):
            with pytest.raises(Forbidden, match="coder works for eve"):
                decide(service, person, request_id)
    assert len(logged(service, "attempt.refused")) == 6
    accounts.change(service, eve, "coder", Details(works_for=""))
    with pytest.raises(Forbidden):
        voting.approve(service, eve, request_id)
    voting.approve(service, bob, request_id)
    assert claim(service, request_id)["arguments"] == {"n": 1}


def test_an_edit_into_a_barring_rule_gives_its_author_no_vote(service):
    eve = join(service, "eve")
    join(service, "coder", role=Role.AGENT, works_for="eve")
    rules(service, "when: args.n > 9, then: ask, self_approval: false")
    voting.approve(service, eve, request_id := hold(service, n=1), arguments={"n": 10})
    shown = cards.show(service, eve, request_id)
    assert (shown["status"], shown["votes"], shown["may_vote"]) == ("pending", [], False)
    assert "bars them" in shown["quorum_problem"]
    voting.withdraw(service, eve, request_id)


def test_people_see_only_what_concerns_them_and_auditors_see_all(service):
    fay, hal, own = join(service, "fay", "finance"), join(service, "hal", "hr"), join(service, "own")
    audrey = join(service, "audrey", role=Role.AUDITOR)
    join(service, "coder", role=Role.AGENT, works_for="own")
    rules(service, "tool: pay, then: ask, approvers: {finance: 1}", "tool: free, then: allow")
    pay, free, anyone = hold(service, "pay", n=1), hold(service, "free"), hold(service)
    everything = {pay, free, anyone}
    for person, seen in [(fay, {pay, anyone}), (hal, {anyone}), (own, everything), (audrey, everything)]:
        assert {each["id"] for each in cards.list_requests(service, person, None, -1, 9)} == seen
        assert set(cards.waiting(service, person)["pending"]) == seen - {free}
        assert frame.overview(service, person)["pending_count"] == len(seen - {free})
        assert {
            each["id"] for each in history.search(service, person, history.Filters(), None)["requests"]
        } == seen
    for look in (cards.show, cards.summary, partial(cards.may_have_changed, revision=0), voting.ask_again):
        with pytest.raises(NotFound):
            look(service, hal, pay)
    with pytest.raises(NotFound):
        edits.review(service, hal, pay, {})
    with pytest.raises(Forbidden):
        voting.approve(service, audrey, anyone)
    voting.approve(service, fay, pay, grant=grants.Terms(600, None))
    assert [len(allowances.in_force(service, person)["grants"]) for person in (fay, hal, audrey)] == [1, 0, 1]


def test_reminders_come_ever_less_often_and_end_with_the_decision(service, wait):
    rules(service, "then: ask, remind: 10m")
    request_id, counts = hold(service), []
    for minutes in (9, 2, 9, 3, 10):
        wait(minutes * 60)
        counts.append(len(logged(service, "request.reminded")))
    assert counts == [0, 1, 1, 2, 2]
    voting.reject(service, ADMIN, request_id)
    wait(7200)
    assert len(logged(service, "request.reminded")) == 2


def test_an_escalation_opens_the_seats_of_its_own_rule_and_no_other(service, wait):
    dan, sue = join(service, "dan", "directors"), join(service, "sue", "security")
    rules(
        service,
        "then: ask, approvers: {finance: 1}, escalate: {after: 1h, to: Directors}",
        "then: ask, approvers: {security: 1}",
    )
    request_id = hold(service)
    wait(3590)
    with pytest.raises(Forbidden):
        voting.approve(service, dan, request_id)
    assert cards.waiting(service, dan)["pending"] == {}
    wait(20)
    voting.approve(service, dan, request_id)
    voting.approve(service, join(service, "dee", "directors"), request_id)
    shown = cards.show(service, dan, request_id)
    assert (shown["still_needs"], shown["escalated_to"]) == ("1 from security", ["directors"])
    voting.approve(service, sue, request_id)
    assert status(service, request_id) == "approved"
    assert len(logged(service, "request.escalated")) == 1


def test_an_agents_escalation_cannot_open_the_policys_seats(service, wait):
    fay, mal = join(service, "fay", "finance"), join(service, "mal")
    join(service, "bob")
    rules(service, "then: ask, approvers: {finance: 1}")
    asked = Ask(summary="Pay", approvers=["bob"], remind_after_sec=60, escalate_to=["mal"])
    request_id = approvals.ask(service, AGENT, asked)["id"]
    wait(61)
    voting.approve(service, mal, request_id)
    assert cards.summary(service, mal, request_id)["still_needs"] == "1 from finance"
    voting.approve(service, fay, request_id)
    assert approvals.get(service, AGENT, request_id)["approved"] is True


@pytest.mark.parametrize(
    "end",
    [
        lambda service: accounts.remove(service, ADMIN, "FAY"),
        lambda service: accounts.change(service, ADMIN, "fay", Details(role=Role.AUDITOR)),
    ],
    ids=["removed", "demoted"],
)
def test_whoever_can_no_longer_decide_loses_their_open_votes_and_grants(service, end):
    fay, flo = join(service, "fay", "finance"), join(service, "flo", "finance")
    rules(service, "tool: pay, then: ask, approvers: {finance: 2}")
    half, approved = hold(service, "pay"), hold(service, n=1)
    voting.approve(service, fay, half)
    voting.approve(service, fay, approved, grant=grants.Terms(600, None, Widening(any_arguments=True)))
    granted = hold(service, n=2)
    assert status(service, granted) == "approved"
    end(service)
    voting.approve(service, flo, half)
    assert [status(service, each) for each in (half, approved, granted)] == ["pending"] * 3
    assert claim(service, approved) is None
    with pytest.raises(Revoked):  # admitted just before
        voting.approve(service, fay, approved)


def test_removing_someone_ends_their_sign_ins_links_and_agents(service):
    fay = join(service, "fay", "finance", email="fay@example.com")
    agent = join(service, "coder", role=Role.AGENT, works_for="fay@example.com")
    secrets = [sign_in.link(service, fay._replace(token=None)).partition("#")[2] for _ in range(2)]
    session, request_id = sign_in.sign_in(service, secrets[0]), hold(service)
    assert sign_in.signed_in(service, *session).name == "fay"
    assert accounts.remove(service, ADMIN, "fay")["removed"] == ["fay", "coder"]
    assert status(service, request_id) == "withdrawn"
    accounts.add(service, ADMIN, "fay", Role.APPROVER, Details())
    assert [(who["groups"], who["email"], who["tokens"]) for who in accounts.list_all(service, ADMIN)] == [
        ([], None, [])
    ]
    for attempt in (
        lambda: sign_in.signed_in(service, *session),
        lambda: sign_in.sign_in(service, secrets[1]),
        lambda: voting.approve(service, fay, request_id),
        lambda: claim(service, request_id, agent),
    ):
        with pytest.raises(Unauthenticated):
            attempt()


def test_a_token_that_expires_or_is_revoked_takes_its_sessions_and_claims_with_it(service, wait):
    agent, fay = join(service, "coder", role=Role.AGENT), join(service, "fay", seconds=60)
    session = sign_in.sign_in(service, sign_in.link(service, fay).partition("#")[2])
    voting.approve(service, fay, request_id := hold(service))
    with pytest.raises(Forbidden):
        accounts.revoke_token(service, fay, agent.token[:10])
    assert accounts.revoke_token(service, ADMIN, agent.token[:10]) == "coder"
    with pytest.raises(Revoked, match="revoked"):
        claim(service, request_id, agent)
    wait(61)
    with pytest.raises(Revoked, match="expired"):
        sign_in.signed_in(service, *session)


@pytest.mark.parametrize(
    ("name", "details", "complaint"),
    [
        ("coder", Details(role=Role.ADMIN), "cannot become a person"),
        ("fay", Details(works_for="fay"), "Only an agent"),
        ("coder", Details(works_for="nobody"), "There is no person"),
        ("fay", Details(slack_id="@fay"), "member ID"),
        ("fay", Details(slack_id="u0bob"), "bob already has"),
        ("fay", Details(email="a@b\r\nBcc: c@d"), "not an e-mail"),
    ],
)
def test_a_change_that_makes_no_sense_is_refused(service, name, details, complaint):
    join(service, "fay"), join(service, "bob", slack_id="U0BOB"), join(service, "coder", role=Role.AGENT)
    with pytest.raises((InvalidInput, Conflict, NotFound), match=complaint):
        accounts.change(service, ADMIN, name, details)


def test_an_edit_of_an_escalated_call_meets_the_new_rules_escalation(service, wait):
    lea = join(service, "lea", "leads")
    rules(
        service,
        "when: args.n > 9, then: ask, approvers: {dba: 1}, escalate: {after: 1h, to: leads}",
        "when: args.n <= 9, then: ask, approvers: {ops: 1}, escalate: {after: 1h, to: leads}",
    )
    request_id = hold(service, n=10)
    wait(3601)
    voting.approve(service, lea, request_id, arguments={"n": 1})
    submissions.resume(service, AGENT, "relay", request_id, "back", None)
    assert claim(service, request_id)["arguments"] == {"n": 1}


def test_a_call_that_a_rule_allows_no_longer_names_a_voter_who_was_removed(service):
    fay = join(service, "fay")
    rules(service, "when: args.n <= 50, then: allow")
    voting.approve(service, fay, request_id := hold(service, n=500), arguments={"n": 50})
    accounts.remove(service, ADMIN, "fay")
    assert claim(service, request_id) and cards.summary(service, ADMIN, request_id)["decided_by"] is None


@pytest.mark.parametrize("ending", [None, accounts.remove, accounts.create_link])
def test_an_approval_covers_a_later_round_unless_its_giver_is_removed_or_reset(service, ending):
    voting.approve(service, join(service, "fay"), request_id := hold(service))
    claim(service, request_id)
    asks = {
        "status": "succeeded",
        "result": "{}",
        "reason": None,
        "question": {"state": "s", "methods": {}},
        "answered": [],
    }
    claims.report(service, AGENT, "relay", request_id, asks)
    if ending:
        ending(service, ADMIN, "fay")
    later = submissions.resume(service, AGENT, "relay", request_id, "later", {"requestState": "s"})["id"]
    assert (claim(service, later) is None) == bool(ending)
    told = receipts.verify(export.receipt(service, ADMIN, later), checkpoints.key(service)).summary()
    assert [each["person"] for each in told["decisions"]] == ([] if ending else ["fay"])


def test_a_corrected_address_ends_the_links_that_were_sent(service):
    join(service, "bob", email="bob@exmaple.com")
    secret = link_for(service, "bob")
    accounts.change(service, ADMIN, "bob", Details(email="bob@example.com"))
    with pytest.raises(Unauthenticated):
        sign_in.sign_in(service, secret)


@pytest.mark.parametrize(
    "arguments",
    [
        {"database_url": "postgres://u:hunter22@h/db"},
        {"env": ["API_KEY=hunter22"]},
        {"headers": [["Authorization", "Bearer hunter22"]]},
        {"command": "curl -H 'Authorization: Bearer hunter22'"},
        {"ParameterKey": "DBPassword", "ParameterValue": "hunter22"},
        {"body": '{"password": "hunter22"}'},
    ],
)
def test_a_secret_in_a_common_shape_is_masked(arguments):
    assert "hunter22" not in str(masking.masked([arguments], {}, ()))


def test_an_approval_is_of_one_call_and_of_one_definition_of_its_tool(service):
    fay, flo = join(service, "fay", "finance"), join(service, "flo", "finance")
    rules(service, "then: ask, approvers: {finance: 2}")
    voting.approve(service, fay, request_id := hold(service, n=1))
    seen = cards.summary(service, fay, request_id)["digest"]
    voting.approve(service, flo, request_id, arguments={"n": 2})
    assert cards.summary(service, fay, request_id)["votes"] == ["flo"]
    with pytest.raises(Conflict, match="has changed since you saw it"):
        voting.approve(service, fay, request_id, digest=seen)
    voting.approve(service, fay, request_id)
    answer = claims.claim(service, AGENT, "relay", request_id, "the digest of another definition")
    assert (answer["claim"], answer["request"]["status"]) == (None, "stale")
