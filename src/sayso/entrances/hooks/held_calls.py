"""A call that is no read: submit it, show its file, wait, and claim it."""

import os
import select
import stat
from contextlib import suppress
from functools import partial

from sayso.client.retries import persistently
from sayso.core import jsontext, lifecycle, limits, local, protocol
from sayso.core.call import digest_of
from sayso.core.errors import SaysoError
from sayso.core.jsontext import Object
from sayso.core.lifecycle import Status
from sayso.core.protocol import Gate, PreviewRead, PreviewReply, RequestState, Submission
from sayso.entrances.guard.attempt import refusal
from sayso.entrances.guard.watcher import Watch
from sayso.entrances.hooks import client_rules
from sayso.entrances.hooks.calls import Client, ToolCall
from sayso.entrances.hooks.definitions import Delegation, as_sent

_POLL = 1  # The client may go without a word, and its retry cannot join a request that is still waited for.


class Blocked(SaysoError):
    """Its text is all that the model is told."""

    code = "blocked"


class Hold:
    def __init__(self, gate: Gate, client: Client, call: ToolCall, parent: int) -> None:
        self._gate, self._client, self._call, self._parent = gate, client, call, parent
        self._definition = local.definition(call.tool, call.kind)
        self._waiter = "hook"
        self._shown: set[tuple[str, str]] = set()

    def answer(self, input: Object, seconds: float) -> Object:
        submission = Submission(
            waiter=self._waiter,
            tool=self._call.tool,
            definition=self._definition,
            arguments=self._call.arguments,
            input=input,
            idempotency_key=None,
        )
        watch = Watch(self._gate, seconds, _POLL)
        state = persistently(lambda: self._gate.send(protocol.Submit(submission=submission)))
        try:
            return self._client.no_decision() if state is None else self._follow(state, watch)
        finally:
            with suppress(SaysoError):
                self._gate.send(protocol.CloseRelay())

    def _follow(self, state: RequestState, watch: Watch) -> Object:
        while state["status"] in lifecycle.UNCLAIMED or (
            state["status"] == Status.STALE and state["replaced_by"]
        ):
            if self._has_client_left():
                raise Blocked(_still_open(state))
            if state["status"] == Status.STALE:
                state = self._go_on_with_replacement(state)
            elif state["turn"] is not None:
                state, allowing = self._claim(state)
                if allowing is not None:
                    return allowing
            else:
                self._show(state)
                if watch.is_over:
                    raise Blocked(_still_open(state))
                state = watch.next(state)
        with suppress(SaysoError):  # The agent hears of the end, so its next call is a new one.
            self._gate.send(protocol.Leave(waiter=self._waiter, answered=True))
        raise Blocked(str(refusal(state)))

    def _go_on_with_replacement(self, state: RequestState) -> RequestState:
        persistently(lambda: self._gate.send(protocol.Leave(waiter=self._waiter, answered=True)))
        request_id = self._waiter = str(state["replaced_by"])  # A waiter's name stays with its first request.
        return persistently(
            lambda: self._gate.send(protocol.Resume(request=request_id, waiter=self._waiter, input=None))
        )

    def _show(self, state: RequestState) -> None:
        if (looks := state["looks"]) and (state["id"], looks["stamp"]) not in self._shown:
            self._shown.add((state["id"], looks["stamp"]))
            sights = [self._sight(look) for look in looks["calls"]]
            persistently(
                lambda: self._gate.send(
                    protocol.SendPreview(request=state["id"], stamp=looks["stamp"], sights=sights)
                )
            )

    def _claim(self, state: RequestState) -> tuple[RequestState, Object | None]:
        self._as_approved(state, state["edited_arguments"])  # What cannot be let go is not claimed.
        sights = [self._sight(look) for look in state["looks"]["calls"]] if state["looks"] else None
        answer = persistently(
            lambda: self._gate.send(
                protocol.ClaimRequest(
                    request=state["id"], definition=digest_of(self._definition), sights=sights
                )
            )
        )
        state, claim = answer["request"], answer["claim"]
        if claim is None:
            return state, None
        call, note = self._as_approved(state, claim["arguments"]), None
        if call is not self._call:
            edited = jsontext.dump(call.arguments).decode()
            note = (
                f"[Sayso] {state['edited_by']} edited this call before approving it. It runs with: {edited}"
            )
        if note is None and not self._may_allow(state, call):
            return state, self._client.no_decision()
        return state, self._client.allow(call, note, by_a_person=state["decided_by"] is not None)

    def _may_allow(self, state: RequestState, call: ToolCall) -> bool:
        """Only a person was told of anything, and only of what the card had before any edit."""
        is_edited_form = state["edited_by"] is not None and call is self._call
        was_told = state["decided_by"] is not None and not is_edited_form
        checks = partial(client_rules.checks_of, state["server"], environment=self._client.environment)
        return client_rules.may_allow(checks(call), checks(self._call).warnings if was_told else ())

    def _as_approved(self, state: RequestState, arguments: Object | None) -> ToolCall:
        """The call to let go. Looked at anew, since a link can have moved while it waited."""
        is_edited = arguments is not None and digest_of(arguments) != digest_of(self._call.arguments)
        now, then = self._client.call(arguments if is_edited else None), self._call
        is_same_place = now and now.context(self._client.environment) == then.context(
            self._client.environment
        )
        if now and is_same_place and not is_edited and now.arguments == then.arguments:
            return then
        # Only an allow is sure to carry an edit.
        if (
            now
            and is_same_place
            and is_edited
            and self._client.takes(now.arguments)
            and self._may_allow(state, now)
        ):
            return now
        if arguments is None or not is_edited:
            change = (
                "it would run something other" if isinstance(then, Delegation) else "its path leads elsewhere"
            )
            raise Blocked(
                f"The call did not run: {change} than when request {state['id']} was made. "
                "Make the call again to ask anew."
            )
        form = as_sent(arguments) if isinstance(then, Delegation) else arguments
        raise Blocked(
            f"The call did not run. {state['edited_by']} approved request {state['id']} in another form. "
            f"Call {then.tool} again with exactly this input: {jsontext.dump(form).decode()}"
        )

    def _sight(self, look: PreviewRead) -> PreviewReply:
        path = look["arguments"].get("path")
        if look["tool"] != local.READ_FILE or path not in self._call.paths:
            return PreviewReply(reply=None, failure="The call does not name this file.")
        try:
            if not stat.S_ISREG(os.stat(path).st_mode):
                return PreviewReply(reply=None, failure="It is not a regular file.")
            with open(path, "rb") as file:
                content = file.read(limits.LOOK_BYTES + 1)
            if len(content) > limits.LOOK_BYTES:
                return PreviewReply(reply=None, failure="The file is too large to show.")
            return local.sight_of(content.decode())
        except FileNotFoundError:
            return local.sight_of(None)
        except UnicodeDecodeError:
            return PreviewReply(reply=None, failure="The file is not UTF-8 text.")
        except OSError as error:
            return PreviewReply(reply=None, failure=f"The file cannot be read: {error.strerror}.")

    def _has_client_left(self) -> bool:
        """A claim for a client that has gone would use up the approval for nothing."""
        if os.getppid() != self._parent:
            return True
        if not hasattr(select, "poll"):
            return False
        output = select.poll()
        output.register(1, 0)
        return any(events & (select.POLLERR | select.POLLHUP) for _, events in output.poll(0))


def _still_open(state: RequestState) -> str:
    why = state["halt"] or f"It waits for a person, at {state['url']}"
    return (
        f"The call has not run. Request {state['id']} is {state['status']}. {why}\n"
        "Tell the user. To go on waiting, make exactly the same call again. Do not try another way to do it."
    )
