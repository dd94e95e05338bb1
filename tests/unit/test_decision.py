"""Every change of a request, as tables: a request, its facts and the time go in, and a change comes out."""

from decimal import Decimal

import pytest

from sayso.core import lifecycle, limits
from sayso.core.call import Server, digest_of
from sayso.core.errors import Conflict, Forbidden
from sayso.core.lifecycle import Status
from sayso.core.records import Controls, Grant, Relay
from sayso.core.request import NO_PREVIEW, Kind, Preview, PreviewState, Request, Share, Vote, Waiters
from sayso.core.roles import PERMISSIONS, Actor, Role
from sayso.core.verdict import Action, Charge, Escalation, Routing, Verdict
from sayso.decision import approvers, claim, commit, repeat, vote
from sayso.decision.change import Notice, expire, move
from sayso.decision.claim import Attempt, Target
from sayso.decision.repeat import Challenge, Join, Liveness
from sayso.decision.rule import Facts, Trigger, create, rule

NOW = 1_000_000.0
SERVER = Server("db", "fingerprint", "db")
OWN, OTHER = Relay("own", "coder", SERVER), Relay("other", "coder", SERVER)
WAITING = Waiters(frozenset({"own"}), 1, any_present=True)
PEOPLE = {"fay": {"finance"}, "flo": {"finance"}, "hal": {"hr"}, "dan": {"directors"}}
RUNNING, PAUSED, BROKEN = (
    Controls(1, "p", None, None, 1),
    Controls(1, "p", None, "ada", 1),
    Controls(1, None, "bad", None, 1),
)

ALLOW, ASK, DENY = (Verdict(action, f"{action}.") for action in Action)
ASK_TWO = ASK._replace(quorum={"finance": 2})
BARRING = ASK._replace(routing=Routing(bars_requester=True))
ESCALATING = ASK._replace(
    quorum={"finance": 1}, routing=Routing(escalations=(Escalation(60, "directors", ("finance",)),))
)
BUDGETED = ALLOW._replace(charges=(Charge("small", Decimal(10), Decimal(100), 3600, None),))
GRANT = Grant("g", "coder", "db", "fingerprint", "write", "definition", "bounds", 2, "fay", "r0", NOW + 60)
WANTED, MEASURED = (
    Preview(PreviewState.WANTED, NOW + 5, "reads"),
    Preview(PreviewState.MEASURED, NOW, "reads", "shown"),
)


def request(*voters, **fields):
    names = dict.fromkeys(("fingerprint", "first_round", "likeness", "original_arguments", "arguments"), "x")
    usual = Request(
        id="r", authority="r", kind=Kind.CALL, agent="coder", server=SERVER, tool="write", definition="definition",
        digest="digest", created_at=NOW - 100, expires_at=NOW + 100, relay_id="own", waiters=WAITING,
        votes=tuple(Vote(name, order) for order, name in enumerate(voters)), audience=frozenset({"anyone"}), **names,
    )  # fmt: skip
    return usual._replace(**fields)


def approved(*voters, **fields):
    return request(*voters, status=Status.APPROVED, **fields)


def facts(verdict, grant=None, spent=0, controls=RUNNING, people=PEOPLE):
    accounts = {"budget:small": Decimal(spent), "grant:g": Decimal(spent)}
    return Facts(controls, verdict, people, (grant,) if grant else (), accounts)


def person(name, role=Role.APPROVER):
    return Actor(name, PERMISSIONS[role])


def table(names, rows):
    return pytest.mark.parametrize(names, rows.values(), ids=rows)


def events(change):
    return [event.name.removeprefix("request.") for event in change.events]


CALL, VOTE, PREVIEW, REVIEW = Trigger
RULINGS = {
    "a rule allows": (request(), facts(ALLOW), CALL, "approved"),
    "a rule asks": (request(), facts(ASK), CALL, "pending"),
    "a rule denies": (request(), facts(DENY), CALL, "denied"),
    "a denial outranks votes": (approved("fay"), facts(DENY), REVIEW, "denied"),
    "a denial outranks a grant": (request(), facts(DENY, GRANT), CALL, "denied"),
    "no policy decides nothing": (request("fay"), facts(DENY, controls=BROKEN), VOTE, "pending"),
    "one vote": (request("fay"), facts(ASK), VOTE, "approved"),
    "half a quorum": (request("fay"), facts(ASK_TWO), VOTE, "pending"),
    "a vote from outside the group": (request("fay", "hal"), facts(ASK_TWO), VOTE, "pending"),
    "a whole quorum": (request("fay", "flo"), facts(ASK_TWO), VOTE, "approved"),
    "a lower quorum does not count old votes": (request("fay"), facts(ASK), REVIEW, "pending"),
    "nor does the agent's repeat": (request("fay"), facts(ASK), CALL, "pending"),
    "a higher quorum takes an approval back": (approved("fay"), facts(ASK_TWO), REVIEW, "pending"),
    "so does a voter's leaving the group": (
        approved("fay", "flo"),
        facts(ASK_TWO, people={"fay": {"finance"}}),
        CALL,
        "pending",
    ),
    "a stricter rule takes an allowance back": (approved(), facts(ASK), REVIEW, "pending"),
    "a looser rule leaves it to people": (request(), facts(ALLOW), REVIEW, "pending"),
    "the agent's person is barred": (request("fay", requester="fay"), facts(BARRING), VOTE, "pending"),
    "and so is the machine's owner": (request("owner", requester="fay"), facts(BARRING), VOTE, "pending"),
    "a stand-in before the escalation": (request("dan"), facts(ESCALATING), VOTE, "pending"),
    "a stand-in after it": (request("dan", escalated_at=NOW), facts(ESCALATING), VOTE, "approved"),
    "a budget with just enough room": (request(), facts(BUDGETED, spent=90), CALL, "approved"),
    "a budget without": (request(), facts(BUDGETED, spent=91), CALL, "pending"),
    "a grant does not lift a budget": (
        request(),
        facts(BUDGETED, GRANT._replace(uses=None), spent=91),
        CALL,
        "pending",
    ),
    "a vote does": (request("fay"), facts(BUDGETED, spent=91), VOTE, "approved"),
    "a grant": (request(), facts(ASK, GRANT, spent=1), CALL, "approved"),
    "a grant that is used up": (request(), facts(ASK, GRANT, spent=2), CALL, "pending"),
    "a grant that has ended": (request(), facts(ASK, GRANT._replace(expires_at=NOW)), CALL, "pending"),
    "a grant is one vote only": (request(), facts(ASK_TWO, GRANT), CALL, "pending"),
    "a grant of the barred person": (request(requester="fay"), facts(BARRING, GRANT), CALL, "pending"),
    "a verdict that needs a person": (
        request(),
        facts(ASK._replace(needs_a_person=True), GRANT),
        CALL,
        "pending",
    ),
    "a request that needs a person": (request(needs_a_person=True), facts(ALLOW, GRANT), CALL, "pending"),
    "an unknown twin stops a rule": (request(unknown_twin="r0"), facts(ALLOW), CALL, "pending"),
    "and a grant": (request(unknown_twin="r0"), facts(ASK, GRANT), CALL, "pending"),
    "but not a person": (request("fay", unknown_twin="r0"), facts(ASK), VOTE, "approved"),
    "votes wait for a preview that rules use": (
        request("fay", preview=WANTED),
        facts(ASK._replace(uses_preview=True)),
        VOTE,
        "pending",
    ),
    "and count when it comes": (
        request("fay", preview=MEASURED),
        facts(ASK._replace(uses_preview=True)),
        PREVIEW,
        "approved",
    ),
    "votes on an edit wait for its preview": (
        request("fay", preview=WANTED._replace(seen_before_edit="s")),
        facts(ASK),
        VOTE,
        "pending",
    ),
    "a later round runs on the first's votes": (request("fay", authority="r0"), facts(ASK), CALL, "approved"),
    "unless that voter is gone": (request("gus", authority="r0"), facts(ASK), CALL, "pending"),
    "no rule answers a question to people": (
        request(kind=Kind.APPROVAL),
        facts(ALLOW, GRANT),
        CALL,
        "pending",
    ),
    "a vote does, for good": (request("fay", kind=Kind.APPROVAL), facts(ASK), VOTE, "released"),
    "but not in a pause": (request("fay", kind=Kind.APPROVAL), facts(ASK, controls=PAUSED), VOTE, "approved"),
}


@table(("before", "known", "trigger", "status"), RULINGS)
def test_rule(before, known, trigger, status):
    change = rule(before, known, trigger, NOW)
    assert change.request.status == status
    assert (status in events(change)) == (status != before.status)
    if change.request.status in lifecycle.UNCLAIMED:
        assert rule(change.request, known, trigger, NOW)[:2] == (change.request, ()), (
            "ruling twice changes it"
        )


TEN, USE = Share("budget:small", Decimal(10), NOW), Share("grant:g", Decimal(1), NOW)


@table(
    ("before", "known", "shares"),
    {
        "an allowed call takes from its budget": (request(), facts(BUDGETED), (TEN,)),
        "a claim takes no second share": (
            approved(shares=(TEN._replace(taken_at=1),)),
            facts(BUDGETED),
            (TEN,),
        ),
        "a granted call takes one use": (request(), facts(ASK, GRANT), (USE,)),
        "one that is held again gives back": (approved(shares=(USE,)), facts(ASK), ()),
        "one that is denied gives back": (approved(shares=(TEN,)), facts(DENY), ()),
        "a denied later round keeps the first's": (
            approved(shares=(TEN,), authority="r0"),
            facts(DENY),
            (TEN,),
        ),
        "a person's approval takes nothing": (approved("fay"), facts(BUDGETED), ()),
    },
)
def test_shares(before, known, shares):
    assert rule(before, known, CALL, NOW).request.shares == shares


@table(
    ("verdict", "logged", "is_told"),
    {
        "allowed": (ALLOW, ["created", "approved"], False),
        "held": (ASK_TWO, ["created"], True),
        "denied": (DENY, ["created", "denied"], False),
    },
)
def test_create(verdict, logged, is_told):
    change = create(request(audience=frozenset()), facts(verdict), NOW)
    assert (events(change), Notice.HELD in change.notices) == (logged, is_told)
    assert [approvers.can_see(change.request, person(name), PEOPLE) for name in ("fay", "hal")] == [
        is_told,
        False,
    ]


HELD_FOR_TWO = request(quorum={"finance": 2}, audience=frozenset({"group:finance"}), requester="hal")


@table(
    ("held", "who", "options", "error"),
    {
        "a member": (HELD_FOR_TWO, person("fay"), {}, None),
        "an outsider": (HELD_FOR_TWO, person("dan"), {}, Forbidden),
        "an admin outside the group": (HELD_FOR_TWO, person("ada", Role.ADMIN), {}, Forbidden),
        "an auditor": (request(), person("aud", Role.AUDITOR), {}, Forbidden),
        "an agent": (request(), person("coder", Role.AGENT), {}, Forbidden),
        "the barred person": (
            request(requester="fay", routing=BARRING.routing),
            person("fay"),
            {},
            Forbidden,
        ),
        "another digest": (request(), person("fay"), {"digest": "before the edit"}, Conflict),
        "a decided request": (approved(), person("fay"), {}, Conflict),
        "an outsider hears nothing of that": (
            HELD_FOR_TWO._replace(status=Status.REJECTED),
            person("dan"),
            {},
            Forbidden,
        ),
        "an admin cleans up": (HELD_FOR_TWO, person("ada", Role.ADMIN), {"is_cleanup": True}, None),
        "the agent's person cleans up": (
            approvers.involve(HELD_FOR_TWO, "hal"),
            person("hal"),
            {"is_cleanup": True},
            None,
        ),
        "a later namesake does not": (HELD_FOR_TWO, person("hal"), {"is_cleanup": True}, Forbidden),
        "an outsider does not": (HELD_FOR_TWO, person("dan"), {"is_cleanup": True}, Forbidden),
    },
)
def test_who_may_act(held, who, options, error):
    refusal = vote.refusal(held, who, PEOPLE, **{"digest": "digest", **options})
    assert (refusal and type(refusal)) is error


def test_each_person_counts_once_and_an_edit_voids_all_votes():
    half = vote.vote(HELD_FOR_TWO, facts(ASK_TWO), person("fay"), None, None, NOW).request
    with pytest.raises(Conflict, match="counts once"):
        vote.vote(half, facts(ASK_TWO), person("fay"), None, None, NOW)
    whole = vote.vote(half, facts(ASK_TWO), person("flo"), None, None, NOW)
    assert (events(whole), whole.request.decided_by) == (["voted", "approved"], "fay, flo")
    edited = vote.edit(half, "flo", "new arguments", "new digest", "x", Preview()).request
    assert vote.vote(edited, facts(ASK_TWO), person("flo"), None, None, NOW).request.status == "pending"


@table(
    ("preview", "named", "seen"),
    {
        "the current one": (MEASURED, "shown", "shown"),
        "none named": (MEASURED, None, "shown"),
        "there is none": (WANTED, NO_PREVIEW, None),
        "one has come since": (MEASURED, NO_PREVIEW, Conflict),
        "another": (MEASURED, "older", Conflict),
    },
)
def test_a_vote_is_bound_to_the_preview_seen(preview, named, seen):
    try:
        found = vote.preview_seen(request(preview=preview), named)
    except Conflict:
        found = Conflict
    assert found == seen


@table(
    ("surprise", "status", "votes"),
    {"as seen": (None, "approved", 1), "other rows": ("Other rows.", "pending", 0)},
)
def test_votes_on_an_edit_count_only_if_its_preview_is_no_surprise(surprise, status, votes):
    waiting = request("fay", preview=MEASURED._replace(seen_before_edit="earlier"))
    after = vote.count_votes_on_edit(waiting, facts(ASK, GRANT), surprise, NOW).request
    assert (after.status, len(after.votes)) == (status, votes)
    assert rule(after, facts(ALLOW, GRANT), CALL, NOW).request.status == status


BOUND = approved("fay", preview=MEASURED._replace(approved="shown"))
USUAL = Attempt(OWN, "definition")


@table(
    ("before", "known", "attempt", "status"),
    {
        "its own relay": (approved("fay"), facts(ASK), USUAL, "running"),
        "a hook": (approved("fay"), facts(ASK), USUAL._replace(is_hook=True), "released"),
        "not approved": (request(), facts(ALLOW), USUAL, "pending"),
        "nobody waits": (approved("fay", waiters=Waiters()), facts(ASK), USUAL, "approved"),
        "a pause": (approved("fay"), facts(ASK, controls=PAUSED), USUAL, "approved"),
        "a broken policy": (approved("fay"), facts(ASK, controls=BROKEN), USUAL, "approved"),
        "a twin relay": (approved("fay"), facts(ASK), USUAL._replace(relay=OTHER), "approved"),
        "a successor": (
            approved("fay", is_relay_gone=True),
            facts(ASK),
            USUAL._replace(relay=OTHER),
            "running",
        ),
        "another server": (
            approved("fay", is_relay_gone=True),
            facts(ASK),
            USUAL._replace(relay=OTHER._replace(server=SERVER._replace(fingerprint="elsewhere"))),
            "approved",
        ),
        "a changed tool": (approved("fay"), facts(ASK), USUAL._replace(definition="other"), "stale"),
        "a server that lists nothing now": (
            approved("fay"),
            facts(ASK),
            USUAL._replace(definition=None),
            "approved",
        ),
        "one that never did": (
            approved("fay", definition=digest_of(None)),
            facts(ASK),
            USUAL._replace(definition=None),
            "running",
        ),
        "a policy that now denies": (approved("fay"), facts(DENY), USUAL, "denied"),
        "a grant that was revoked": (approved(grant_id="g"), facts(ASK), USUAL, "pending"),
        "no second look": (BOUND, facts(ASK), USUAL, "approved"),
        "the same target": (BOUND, facts(ASK), USUAL._replace(target=Target.SAME), "running"),
        "a changed target": (BOUND, facts(ASK), USUAL._replace(target=Target.CHANGED), "stale"),
        "an unreadable target": (BOUND, facts(ASK), USUAL._replace(target=Target.UNREADABLE), "stale"),
    },
)
def test_claim(before, known, attempt, status):
    after = claim.claim(before, known, attempt, NOW).request
    assert (after.status, after.claimed_by) == (
        status,
        attempt.relay.id if status in ("running", "released") else None,
    )


@pytest.mark.parametrize("status", sorted(set(Status) - {Status.APPROVED}), ids=str)
def test_nothing_else_is_claimed_or_moved_to_running(status):
    before = request("fay", status=status, is_relay_gone=True)
    assert claim.claim(before, facts(ALLOW), USUAL, NOW) == (before, (), frozenset())
    with pytest.raises(Conflict):
        move(before, Status.RUNNING, "coder", NOW)


@pytest.mark.parametrize("status", Status, ids=str)
def test_only_what_is_unclaimed_expires_and_a_restore_leaves_nothing_to_claim(status):
    before = request("fay", status=status, question={"state": "s", "methods": {}})
    assert expire(before, before.expires_at - 1).request == before
    assert expire(before, before.expires_at).request.status == (
        "expired" if status in lifecycle.UNCLAIMED else status
    )
    restored = claim.after_restore(before, NOW).request
    assert restored.status == ("unknown" if status in ("approved", "running") else status)
    assert restored.question is None and (
        status != "pending" or (restored.votes, restored.needs_a_person) == ((), True)
    )


SENT = request(status=Status.RUNNING, claimed_by="own")
DELIVERED = Waiters(answered=True)
JOINS, TAKES_OVER, CHALLENGES, IS_NEW = "joins", "takes over", "challenges", "is new"


@table(
    ("earlier", "relay", "liveness", "outcome"),
    {
        "through the same relay": (request(), OWN, None, JOINS),
        "through another": (SENT, OTHER, None, CHALLENGES),
        "which answers": (SENT, OTHER, Liveness.ANSWERED, IS_NEW),
        "which is silent": (SENT, OTHER, Liveness.SILENT, TAKES_OVER),
        "which is gone": (SENT._replace(is_relay_gone=True), OTHER, None, TAKES_OVER),
        "which serves the same clients": (SENT, OTHER, Liveness.SAME_CLIENTS, JOINS),
        "which lives on without its client": (
            SENT._replace(waiters=Waiters()),
            OTHER,
            Liveness.ANSWERED,
            JOINS,
        ),
        "a twin's held call": (request(waiters=Waiters()), OTHER, Liveness.ANSWERED, IS_NEW),
        "an outcome that nobody was given": (
            SENT._replace(status=Status.SUCCEEDED),
            OTHER,
            Liveness.SILENT,
            TAKES_OVER,
        ),
        "however long ago": (SENT._replace(status=Status.UNKNOWN, ended_at=1), OWN, None, JOINS),
        "one that was given": (SENT._replace(status=Status.SUCCEEDED, waiters=DELIVERED), OWN, None, IS_NEW),
        "a fresh rejection": (
            request(status=Status.REJECTED, ended_at=NOW - 1, waiters=DELIVERED),
            OTHER,
            None,
            JOINS,
        ),
        "an old one": (
            request(status=Status.REJECTED, ended_at=NOW - limits.REJECTION_MEMORY, waiters=DELIVERED),
            OWN,
            None,
            IS_NEW,
        ),
        "an expiry of long ago": (request(status=Status.EXPIRED, ended_at=1), OWN, None, IS_NEW),
        "one that was asked again": (request(status=Status.EXPIRED, asked_again_as="r2"), OWN, None, IS_NEW),
    },
)
def test_repeat(earlier, relay, liveness, outcome):
    expected = {
        JOINS: Join(earlier),
        TAKES_OVER: Join(earlier, True),
        CHALLENGES: Challenge({"own"}),
        IS_NEW: None,
    }
    assert repeat.find([earlier], relay, {"own": liveness} if liveness else {}, NOW) == expected[outcome]


def test_a_call_is_new_only_when_every_other_relay_has_answered():
    earlier = [SENT, SENT._replace(id="r2", relay_id="third", claimed_by="third")]
    assert repeat.find(earlier, OTHER, {"own": Liveness.ANSWERED}, NOW) == Challenge({"third"})
    assert repeat.find(earlier, OTHER, {"own": Liveness.ANSWERED, "third": Liveness.SILENT}, NOW) == Join(
        earlier[1], True
    )


DATABASE = Server("db", "db:postgres:1", "db")
NEXT = Relay("next", "coder", DATABASE)


def writing(ticket, **fields):
    return request(status=Status.RUNNING, server=DATABASE, claimed_by="own", ticket=ticket, **fields)


@table(
    ("ticket", "lapsed", "withdrawn"),
    {
        "before the commit was allowed": (None, "failed", "withdrawn"),
        "with an engine that can be asked": ("7", "running", "unknown"),
        "with one that cannot": ("", "unknown", "unknown"),
    },
)
def test_only_a_write_with_no_ticket_is_known_not_to_have_run(ticket, lapsed, withdrawn):
    assert commit.lapse(writing(ticket), NOW).request.status == lapsed
    assert vote.end(writing(ticket), Status.WITHDRAWN, "fay", None, NOW).request.status == withdrawn


@table(
    ("before", "relay", "is_adopted"),
    {
        "a write in doubt": (writing("7", is_relay_gone=True), NEXT, True),
        "not while its relay lives": (writing("7"), NEXT, False),
        "not by a relay to another database": (writing("7", is_relay_gone=True), OTHER, False),
        "an undo": (request(kind=Kind.UNDO, server=DATABASE, is_relay_gone=True), NEXT, True),
        "no call that an agent has left": (request(server=DATABASE, is_relay_gone=True), NEXT, False),
    },
)
def test_what_another_relay_adopts(before, relay, is_adopted):
    assert (commit.adopt(before, relay, NOW).request.relay_id == relay.id) is is_adopted
