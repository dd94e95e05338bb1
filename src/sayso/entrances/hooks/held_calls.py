"""A call that is not a read: what a hook adds to the loop of `client/attempt.py`."""

import os
import select
import stat
import time
from contextlib import closing
from functools import partial

from sayso.client.attempt import Attempt
from sayso.core import jsontext, lifecycle, limits, local
from sayso.core.call import digest_of
from sayso.core.errors import SaysoError
from sayso.core.jsontext import Object
from sayso.core.preview_reading import failed
from sayso.core.protocol import Gate, PreviewRead, PreviewReply, RequestState
from sayso.entrances.guard.errors import refusal
from sayso.entrances.hooks import client_rules
from sayso.entrances.hooks.calls import Client, ToolCall
from sayso.entrances.hooks.definitions import Delegation, as_sent


class Blocked(SaysoError):
    """Its text is all that the model is told."""

    code = "blocked"


class HeldCall:
    def __init__(self, client: Client, call: ToolCall, parent: int) -> None:
        self._client, self._call, self._parent = client, call, parent

    def answer(self, gate: Gate, input: Object, deadline: float) -> Object:
        attempt = Attempt(gate, local.definition(self._call.tool, self._call.kind), self._read_file)
        with closing(attempt):
            if not attempt.submit(self._call.arguments, input, None, []):
                return self._client.no_decision()
            claim = attempt.wait_and_claim(deadline - time.monotonic(), self._check)
        state = attempt.state
        if claim is None:
            raise Blocked(_still_open(state) if state["status"] in lifecycle.OPEN else str(refusal(state)))
        call = self._as_approved(state, claim["arguments"])
        note = None if call is self._call else attempt.edit_note("runs", call.arguments)
        if note is None and not self._may_allow(state, call):
            return self._client.no_decision()
        return self._client.allow(call, note, by_a_person=state["decided_by"] is not None)

    def _check(self, state: RequestState) -> None:
        """Claim nothing that cannot be released: that would use up the approval."""
        if self._has_client_left():
            raise Blocked(_still_open(state))
        if state["turn"] is not None:
            self._as_approved(state, state["edited_arguments"])

    def _may_allow(self, state: RequestState, call: ToolCall) -> bool:
        """An allow skips the client's own checks, so a person must have seen their warnings on the unedited card."""
        is_edited_form = state["edited_by"] is not None and call is self._call
        was_told = state["decided_by"] is not None and not is_edited_form
        checks = partial(client_rules.checks_of, state["server"], environment=self._client.environment)
        return client_rules.may_allow(checks(call), checks(self._call).warnings if was_told else ())

    def _as_approved(self, state: RequestState, arguments: Object | None) -> ToolCall:
        """The call to release. Its paths are resolved again, since a link can have moved while it waited."""
        is_edited = arguments is not None and digest_of(arguments) != digest_of(self._call.arguments)
        now, then = self._client.call(arguments if is_edited else None), self._call
        environment = self._client.environment
        if now and now.context(environment) == then.context(environment):
            if not is_edited and now.arguments == then.arguments:
                return then
            # Only an allow is sure to carry an edit.
            if is_edited and self._client.takes(now.arguments) and self._may_allow(state, now):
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

    def _read_file(self, read: PreviewRead) -> PreviewReply:
        path = read["arguments"].get("path")
        if read["tool"] != local.READ_FILE or path not in self._call.paths:
            return failed("The call does not name this file.")
        try:
            if not stat.S_ISREG(os.stat(path).st_mode):
                return failed("It is not a regular file.")
            with open(path, "rb") as file:
                content = file.read(limits.LOOK_BYTES + 1)
            if len(content) > limits.LOOK_BYTES:
                return failed("The file is too large to show.")
            return local.sight_of(content.decode())
        except FileNotFoundError:
            return local.sight_of(None)
        except UnicodeDecodeError:
            return failed("The file is not UTF-8 text.")
        except OSError as error:
            return failed(f"The file cannot be read: {error.strerror}.")

    def _has_client_left(self) -> bool:
        """A client may exit without telling its hook."""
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
