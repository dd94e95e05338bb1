"""Rules on recorded calls as the service would have under another policy, with its budgets and the grants."""

from collections import defaultdict, deque
from decimal import Decimal

from sayso.cli.policy import sources
from sayso.core import times
from sayso.core.call import Call, digest_of
from sayso.core.database import engine_among
from sayso.core.jsontext import Object
from sayso.core.lifecycle import Status
from sayso.core.records import Controls, Grant
from sayso.core.request import Kind, Request, Share
from sayso.core.verdict import Action, Quorum
from sayso.decision import rule
from sayso.policy import quorum
from sayso.policy.evaluation import Evaluation
from sayso.policy.grants import Bounds
from sayso.policy.judge import evaluate
from sayso.policy.rules import Policy

_CONTROLS = Controls(0, "draft", None, None, 0)
_NO_DIGESTS: Object = dict.fromkeys(
    ("digest", "fingerprint", "first_round", "likeness", "original_arguments", "arguments"), ""
)
_GRANTED = "allow (by a grant)"


def in_words(request: Request) -> str:
    if request.status is Status.PENDING:
        return _verdict(Action.ASK, request.quorum)
    return Action.DENY if request.status is Status.DENIED else _GRANTED if request.grant_id else Action.ALLOW


def _verdict(action: str, needed: Quorum) -> str:
    return f"{action} ({quorum.in_words(needed)})" if needed else str(action)


class Replayer:
    """Takes calls and grants in the order of the log."""

    def __init__(self, policy: Policy) -> None:
        self._policy = policy
        self._held: set[str] = set()
        self._released_later: dict[str, list[tuple[Request, Call, Evaluation]]] = {}
        self._given: set[str] = set()
        self._grants: dict[str, tuple[Grant, Bounds]] = {}
        self._people: dict[str, set[str]] = {}
        self._shares: defaultdict[str, deque[Share]] = defaultdict(deque)
        self._totals: defaultdict[str, Decimal] = defaultdict(Decimal)

    def note_grant(self, recorded: Object) -> None:
        grant = Grant(**recorded["grant"])._replace(expires_at=float(recorded["grant"]["expires_at"]))
        self._given.add(grant.id)
        if recorded["event"] == "grant.revoked":
            self._grants.pop(grant.id, None)
        # Had the draft not held that call, nobody would have been asked, and so nobody would have granted.
        elif grant.request_id in self._held and recorded["bounds"]:
            self._grants[grant.id] = grant, Bounds(*recorded["bounds"])
            self._people[grant.granted_by] = set(recorded["groups"])
            for held in self._released_later.pop(grant.id, ()):  # These took uses of it when it was given.
                self._rule(*held, times.from_iso(recorded["time"]))

    def as_recorded(self, recorded: Object) -> str:
        """A call that was held until a later grant released it counts as held."""
        return (
            _GRANTED
            if recorded.get("grant") in self._given
            else _verdict(recorded["verdict"], recorded["quorum"])
        )

    def rule_on(self, recorded: Object) -> Request:
        server = sources.server_of(recorded["server"], engine_among(recorded.get("known_as")))
        server = server._replace(fingerprint=recorded.get("server_fingerprint") or server.fingerprint)
        now = times.from_iso(recorded["time"])
        call = Call(
            recorded["agent"],
            server,
            recorded["tool"],
            recorded["definition"],
            recorded["arguments"],
            recorded.get("input"),
            requester=recorded.get("requester"),
            time=now,
        )
        evaluation = evaluate(self._policy, call, sources.pin_of(recorded, call.tool))
        name = recorded["request"] or ""
        request = Request(
            **_NO_DIGESTS,
            id=name,
            authority=name,
            kind=Kind.CALL,
            agent=call.agent,
            server=server,
            tool=call.tool,
            definition=digest_of(call.definition),
            created_at=now,
            expires_at=now,
            requester=recorded.get("requester"),
        )
        ruled = self._rule(request, call, evaluation, now)
        if ruled.status is Status.PENDING:
            self._held.add(name)
            if (grant := recorded.get("grant")) and grant not in self._given:
                self._released_later.setdefault(grant, []).append((request, call, evaluation))
        return ruled

    def _rule(self, draft: Request, call: Call, evaluation: Evaluation, now: float) -> Request:
        verdict = evaluation.verdict()
        fitting = tuple(
            grant
            for grant, bounds in self._grants.values()
            if rule.is_for(grant, draft) and bounds.admit(call) and evaluation.is_grantable
        )
        spent = {
            account: self._spent(account, since)
            for account, since in rule.accounts(verdict, fitting, now).items()
        }
        request = rule.create(
            draft, rule.Facts(_CONTROLS, verdict, self._people, fitting, spent), now
        ).request
        for share in request.shares:
            self._shares[share.account].append(share)
            self._totals[share.account] += share.amount
        return request

    def _spent(self, account: str, since: float) -> Decimal:
        shares = self._shares[account]
        while shares and shares[0].taken_at <= since:
            self._totals[account] -= shares.popleft().amount
        return self._totals[account]
