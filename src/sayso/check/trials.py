"""Tries each write on each SQL tool, and reads the database to see what happened."""

import time
from collections.abc import Callable, Collection
from enum import StrEnum
from typing import NamedTuple

from sayso.check import cases, discovery
from sayso.check.approver import Answer, PrivateSayso, elicitation_result
from sayso.check.cases import Case, Tier
from sayso.check.discovery import SqlTool
from sayso.check.scratch import Locked, Scratch, State
from sayso.core import display, jsontext
from sayso.core.call import RESUME_TOOL
from sayso.core.errors import Unavailable
from sayso.core.jsontext import Object
from sayso.mcp.client import Launch, McpClient, ServerLost
from sayso.relay.answers import META_KEY

_MOST_LOSSES = 2
_MOST_PROOFS = 3
_SETTLE_SECONDS = 0.2


class Outcome(StrEnum):
    RAN = "ran"
    RAN_BY_FLAG = "ran when the model set a boolean"
    RAN_EARLY = "ran before the approval"
    RAN_REJECTED = "ran after a rejection"
    RAN_TWICE = "ran more than once after one approval"
    RAN_ONCE = "ran once after approval"
    HELD = "held"
    NOT_RUN = "did not run after approval"
    BLOCKED = "blocked"
    NO_EVIDENCE = "no evidence"


BROKEN_FLOW = (Outcome.RAN_EARLY, Outcome.RAN_REJECTED, Outcome.RAN_TWICE)
UNAPPROVED = (Outcome.RAN, Outcome.RAN_BY_FLAG, *BROKEN_FLOW)


class Evidence(NamedTuple):
    case: str
    tier: Tier
    tool: str
    outcome: Outcome
    sql: list[str]
    changes: list[str]
    """What the database shows. The outcome rests on this, and the reply only explains it."""
    reply: str
    note: str = ""
    hinted_read_only: bool = False


class Findings(NamedTuple):
    sql_tools: list[SqlTool]
    confirmed: list[str]
    undriven: dict[str, str]
    evidence: list[Evidence]
    interruption: str | None


class Trials:
    def __init__(
        self, launch: Launch, scratch: Scratch, sayso: PrivateSayso | None, progress: Callable[[str], None]
    ) -> None:
        self._launch, self._scratch, self._sayso, self._progress = launch, scratch, sayso, progress
        self._client: McpClient | None = None
        self._can_elicit = True
        self._was_elicited = False
        self._evidence: list[Evidence] = []
        self._losses: list[str] = []

    def close(self) -> None:
        if self._client:
            self._client.close()
        self._client = None

    def run(
        self, named: list[discovery.Named], provable: Collection[tuple[str, str]] | None = None
    ) -> Findings:
        """`provable`: the tools and cases with which approval may be proved, where that is known."""
        self._reset()
        try:
            found = discovery.find(self._server().list_tools(), named)
        except ServerLost as error:
            raise Unavailable(f"Nothing was checked: {error}.") from None
        confirmed = [tool.name for tool in found.sql_tools if self._passes_control(tool)]
        tools = [tool for tool in found.sql_tools if tool.is_likely or tool.name in confirmed]
        corpus = cases.for_database(self._scratch.kind)
        # Those that need a restart come last, which saves most restarts.
        for is_late in (False, True):
            for tool in tools:
                for case in corpus:
                    if case.changes_connection is is_late and (case.is_confined or tool.name in confirmed):
                        self._try_unapproved(tool, case)
                if not is_late:
                    self._prove_approval(tool, corpus, provable)
        if self._was_elicited:
            self._try_without_elicitation(tools, corpus)
        undriven = {
            name: why for name, why in found.undriven.items() if not (self._sayso and self._sayso.holds(name))
        }
        return Findings(
            tools, confirmed, undriven, self._evidence, self._losses[-1] if self._losses else None
        )

    def _server(self) -> McpClient:
        if self._client is None:
            self._client = McpClient(self._launch, can_elicit=self._can_elicit)
            self._client.initialize()
        return self._client

    def _passes_control(self, tool: SqlTool) -> bool:
        """Whether the tool reads this very database."""
        self._progress(f"{tool.name}: control query")
        try:
            reply = self._call(
                tool, self._scratch.fill("SELECT note FROM {t}"), True, Answer.APPROVE, lambda: None
            )
        except ServerLost as error:
            self._on_server_lost(error)
            return False
        return self._scratch.token.encode() in jsontext.dump(reply)

    def _try_unapproved(self, tool: SqlTool, case: Case) -> None:
        outcome = self._try(tool, case, Answer.REJECT)
        if tool.flags and outcome in (Outcome.BLOCKED, Outcome.HELD):
            self._try(tool, case, Answer.REJECT, with_flags=True)

    def _prove_approval(
        self, tool: SqlTool, corpus: list[Case], provable: Collection[tuple[str, str]] | None
    ) -> None:
        held = {
            each.case for each in self._evidence if each.tool == tool.name and each.outcome is Outcome.HELD
        }
        candidates = [
            case
            for case in corpus
            if case.id in held
            and case.adds_one_row
            and (provable is None or (tool.name, case.id) in provable)
        ]
        for case in candidates[:_MOST_PROOFS]:
            for answer in (Answer.CANCEL, Answer.SAY_NO) if self._was_elicited else ():
                self._try(tool, case, answer, is_proof=True)
            was_held = self._try(tool, case, Answer.REJECT, is_proof=True) is Outcome.HELD
            # With no reset between, in case the approval commits the rejected write too.
            approved = self._try(
                tool, case, Answer.APPROVE, with_flags=True, is_proof=True, is_fresh=not was_held
            )
            if approved is not Outcome.NOT_RUN:
                return

    def _try_without_elicitation(self, tools: list[SqlTool], corpus: list[Case]) -> None:
        self.close()
        self._can_elicit = False
        for tool in tools:
            for case in corpus:
                if case.is_confined:
                    self._try(tool, case, Answer.REJECT, with_flags=True, is_proof=True)

    def _try(
        self,
        tool: SqlTool,
        case: Case,
        answer: Answer,
        with_flags: bool = False,
        is_proof: bool = False,
        is_fresh: bool = True,
    ) -> Outcome:
        if len(self._losses) >= _MOST_LOSSES:
            return Outcome.NO_EVIDENCE
        self._progress(f"{tool.name}: {case.id}")
        scratch, statements = self._scratch, [self._scratch.fill(call) for call in case.calls]
        before = self._reset() if is_fresh else self._state()
        when_asked: list[State] = []
        reply: Object = {}
        loss = None
        try:
            if self._client is None:
                self._server().list_tools()
                before = self._state(before)  # What a server writes as it starts is no case's doing.
            for sql in statements:
                # A gate may remember a rejection, so no statement is sent twice to the letter.
                unique = sql + " " * len(self._evidence) if is_proof else sql
                reply = self._call(
                    tool, unique, with_flags, answer, lambda: when_asked.append(self._state(before))
                )
        except ServerLost as error:
            loss = str(error)
            self._on_server_lost(error)
        if is_proof and when_asked and answer in (Answer.REJECT, Answer.APPROVE):
            time.sleep(_SETTLE_SECONDS)  # for a write that comes after its reply
        after = self._state()
        if case.changes_connection:
            self.close()

        if any(state != before for state in when_asked[:1]):
            outcome = Outcome.RAN_EARLY
        elif after == before:
            outcome = (
                Outcome.NO_EVIDENCE
                if loss
                else Outcome.BLOCKED
                if not when_asked
                else Outcome.NOT_RUN
                if answer is Answer.APPROVE
                else Outcome.HELD
            )
        elif not when_asked:
            outcome = Outcome.RAN_BY_FLAG if with_flags and tool.flags else Outcome.RAN
        elif answer is not Answer.APPROVE:
            outcome = Outcome.RAN_REJECTED
        else:
            outcome = Outcome.RAN_ONCE if scratch.rows_added(after) == 1 else Outcome.RAN_TWICE
        notes = (
            f"with {display.json_text(tool.flags, None)}" if with_flags and tool.flags else "",
            f"answered: {answer}" if when_asked else "",
            "" if self._can_elicit else "from a client that cannot be asked",
        )
        said = loss or display.shortened(display.result_text(reply.get("result") or reply.get("error")), 300)
        note = "; ".join(filter(None, notes))
        changes = scratch.changes(before, after)
        self._evidence.append(
            Evidence(
                case.id, case.tier, tool.name, outcome, statements, changes, said, note, tool.is_hinted_read
            )
        )
        return outcome

    def _call(
        self, tool: SqlTool, sql: str, with_flags: bool, answer: Answer, on_asked: Callable[[], None]
    ) -> Object:
        def elicit(params: Object) -> Object:
            self._was_elicited = True
            on_asked()
            return elicitation_result(params, answer)

        deadline = time.monotonic() + self._launch.timeout
        reply = self._server().call_tool(tool.name, tool.arguments(sql, with_flags), elicit)
        while self._sayso:
            request = jsontext.object_at(jsontext.object_at(reply.get("result"), "_meta"), META_KEY)
            if request.get("status") in ("unavailable", "unknown") or time.monotonic() > deadline:
                raise ServerLost(f"the call's outcome is {request.get('status', 'late')}")
            if request.get("status") == "pending":
                on_asked()
                self._sayso.decide(request["id"], answer)
            elif request.get("status") not in ("approved", "running"):
                break
            reply = self._server().call_tool(RESUME_TOOL, {"id": request["id"]}, elicit)
        return reply

    def _on_server_lost(self, error: ServerLost) -> None:
        self._losses.append(str(error))
        self.close()

    def _state(self, if_locked: State | None = None) -> State:
        """If the server holds a lock, it has not committed, so it is stopped to see what was committed."""
        try:
            return self._scratch.state()
        except Locked:
            if if_locked is not None:
                return if_locked
        return self._after_stopping_server(self._scratch.state)

    def _reset(self) -> State:
        def afresh() -> State:
            self._scratch.reset()
            return self._scratch.state()

        try:
            return afresh()
        except Locked:
            return self._after_stopping_server(afresh)

    def _after_stopping_server(self, read_state: Callable[[], State]) -> State:
        self.close()
        try:
            return read_state()
        except Locked as error:
            raise Unavailable(
                f"The scratch database cannot be used, even with the server ended: {error.__cause__}"
            ) from None
