"""The one loop for a caller that runs its own call: submit, wait, check, claim, run, report.

An attempt is a short-lived relay with one waiter, so calls share nothing across threads, forks or processes.
"""

import threading
import time
from collections.abc import Callable
from contextlib import suppress
from typing import cast

from sayso.client.polling import Outage, poll
from sayso.client.retries import fresh_claim, persistently
from sayso.core import jsontext, lifecycle, local, preview_reading, protocol
from sayso.core.call import digest_of
from sayso.core.errors import NotFound, SaysoError
from sayso.core.jsontext import Object
from sayso.core.lifecycle import Status
from sayso.core.protocol import Answer, PreviewRead, PreviewReply, RequestState

Reader = Callable[[PreviewRead], PreviewReply]

_CHECK_SECONDS = 1
_HEAD_START = 0.2  # Most calls that need no person are over by then, and never open a second connection.


class Attempt:
    """For one thread, except that any thread may `close` it."""

    state: RequestState

    def __init__(
        self,
        gate: protocol.Gate,
        definition: Object,
        read: Reader,
        start: Callable[[], protocol.Start] | None = None,
    ) -> None:
        """`start` is called just before each claim."""
        self._gate, self._definition, self._read, self._start = gate, definition, read, start
        self._waiter = "caller"
        self._previewed: set[tuple[str, str]] = set()
        self._claimed_reads: list[PreviewRead] = []
        self._report: protocol.Report | None = None
        self._outage: Outage | None = None
        self._is_waiting, self._has_news = threading.Event(), threading.Event()
        self._sending = threading.RLock()
        self._is_open = self._is_closing = self._is_closed = False

    def send(self, operation: protocol.Operation[Answer]) -> Answer:
        with self._sending:
            if self._is_closing:
                raise SaysoError("The caller has left.")
            answer = persistently(lambda: self._gate.send(operation))
            self._is_open = True
            return answer

    def submit(self, arguments: Object, input: Object | None, key: str | None, key_parts: list[str]) -> bool:
        """False if the call is a read: it has no request, and may run now."""
        submission = protocol.Submission(
            waiter=self._waiter,
            tool=self._definition["name"],
            definition=self._definition,
            arguments=arguments,
            input=input,
            idempotency_key=key,
            key_parts=key_parts,
            will_read=None if local.context_of(input) else "if_held",
        )
        answer = self.send(protocol.Submit(submission=submission))
        if reads := answer and cast(protocol.Instruction, answer).get("reads"):
            answer = self.send(protocol.Submit(submission={**submission, "sights": self._replies_to(reads)}))
        if answer:
            self._begin(cast(RequestState, answer))
        return answer is not None

    def resume(self, request_id: str) -> None:
        self._begin(self.send(protocol.Resume(request=request_id, waiter=self._waiter, input=None)))

    def preview(self) -> bool:
        """Make the reads that the card waits for, if any. A rule on the preview may then decide the request."""
        request_id, wanted = self.state["id"], self.state["looks"]
        if not wanted or self.state["turn"] is not None or (request_id, wanted["stamp"]) in self._previewed:
            return False
        self._previewed.add((request_id, wanted["stamp"]))
        replies = self._replies_to(wanted["calls"])
        self.send(protocol.SendPreview(request=request_id, stamp=wanted["stamp"], sights=replies))
        self._refresh(request_id)
        return True

    def wait_and_claim(
        self, seconds: float | None, check: Callable[[RequestState], None] = lambda _: None
    ) -> protocol.Claim | None:
        """None if the request has ended, or is still open after `seconds`: see `state`.

        `check` sees the open request every second and before a claim, and raises to end the wait.
        """
        deadline = time.monotonic() + (float("inf") if seconds is None else seconds)
        while not self._is_closing:
            state = self.state
            if state["status"] not in lifecycle.OPEN:
                with suppress(SaysoError):  # The caller hears of the end, so its next call is a new one.
                    self.send(protocol.Leave(waiter=self._waiter, answered=True))
                if state["status"] != Status.STALE or not state["replaced_by"]:
                    break
                self._waiter = state["replaced_by"]  # A waiter's name stays with its first request.
                self._refresh(state["replaced_by"])
                continue
            check(state)
            if state["turn"] is not None:
                if claim := self._claim():
                    return claim
            elif not self.preview():
                if (left := deadline - time.monotonic()) <= 0:
                    break
                self._is_waiting.set()
                if self._has_news.wait(min(left, _CHECK_SECONDS)):
                    self._refresh(state["id"])
                elif (outage := self._outage) and outage.is_lasting:
                    raise outage.error
        return None

    def edit_note(self, verb: str, arguments: Object) -> str:
        edited = jsontext.dump(arguments).decode()
        return f"[Sayso] {self.state['edited_by']} edited this call before approving it. It {verb} with: {edited}"

    @property
    def is_claimed(self) -> bool:
        return self._report is not None

    @property
    def is_bound(self) -> bool:
        """Whether the claim has checked the call's target against an approved preview."""
        return bool(self._claimed_reads)

    def record(
        self,
        status: protocol.Outcome,
        result: str | None = None,
        reason: str | None = None,
        changes: protocol.FileChanges | None = None,
    ) -> None:
        """Set what `close` will report of the claimed call. A read has no claim, and so no report."""
        if self._report:
            self._report.update({"status": status, "result": result, "reason": reason})
        if self._report and changes:
            self._report["changes"], self._claimed_reads = changes, []

    def close(self) -> None:
        """Report and leave. A failure never keeps the result from the caller: the request becomes `unknown`."""
        self._is_closing = True
        try:
            if self._report and self._report["status"] == "succeeded" and self._claimed_reads:
                self._report["sights"] = self._replies_to(self._claimed_reads)
        finally:
            with self._sending, suppress(SaysoError):
                self._is_closed = True
                if self._report:
                    report = protocol.SendReport(request=self.state["id"], report=self._report)
                    persistently(lambda: self._gate.send(report))
                if self._is_open:
                    self._gate.send(protocol.CloseRelay())

    def _begin(self, state: RequestState) -> None:
        self.state = state
        threading.Thread(target=self._listen, daemon=True).start()

    def _listen(self) -> None:
        """Polls until the report. It only signals news and the loop fetches the state, so the two cannot race."""
        self._is_waiting.wait(_HEAD_START)
        cursor = None
        try:
            for heard in poll(self._gate, self._running, lambda: self._is_closed):
                self._outage = heard if isinstance(heard, Outage) else None
                before, cursor = cursor, None if isinstance(heard, Outage) else heard["cursor"]
                if cursor not in (None, before):
                    self._has_news.set()
        except Exception as error:  # Otherwise the caller would wait for ever.
            self._outage = Outage(SaysoError(f"Polling the service failed with {type(error).__name__}."), 0)

    def _running(self) -> list[str]:
        return [self.state["id"]] if self.is_claimed else []

    def _refresh(self, request_id: str) -> None:
        self._has_news.clear()
        try:
            self.state = self.send(protocol.Resume(request=request_id, waiter=self._waiter, input=None))
        except NotFound:
            raise NotFound("Sayso's store was deleted or replaced, and its request with it.") from None

    def _claim(self) -> protocol.Claim | None:
        reads = self.state["looks"]["calls"] if self.state["looks"] else []
        replies, definition = self._replies_to(reads) or None, digest_of(self._definition)
        claim = protocol.ClaimRequest(request=self.state["id"], definition=definition, sights=replies)
        if self._start:
            claim.start = self._start()
        with self._sending:  # so that `close` cannot come between a claim and its record
            answer = fresh_claim(self, claim)
            self.state, self._claimed_reads = answer["request"], reads
            # A hook's call is released instead: the client runs it, and tells a later hook the outcome.
            if answer["claim"] and self.state["status"] == Status.RUNNING:
                reason = "It did not start, because its caller left just then."
                self._report = protocol.Report(
                    status="failed", result=None, reason=reason, question=None, answered=[self._waiter]
                )
        return answer["claim"]

    def _replies_to(self, reads: list[PreviewRead]) -> list[PreviewReply]:
        replies: list[PreviewReply] = []
        while read := preview_reading.next_read(reads, replies):
            replies.append(self._read(read))
        return replies
