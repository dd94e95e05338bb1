"""One run of a hook. A client runs the tool when its hook fails, so every way out of here is an answer."""

import _thread
import importlib
import os
import signal
import sys
import time
from typing import NoReturn

from sayso.client.agent import HttpGate
from sayso.client.retries import persistently
from sayso.config.environment import Environment
from sayso.core import jsontext, limits, local
from sayso.core.call import Server, check_size, digest_of, is_name
from sayso.core.errors import InvalidInput, SaysoError, TooLarge
from sayso.core.jsontext import Object
from sayso.core.protocol import CheckRead, HookCall, Survey
from sayso.entrances.hooks import CLIENTS
from sayso.entrances.hooks.calls import NO_CALL, Client


def run_if_plain(words: list[str]) -> None:
    """Run `CLIENT [--agent A] [--wait S]`. Anything else, and every mistake, is left to click."""
    if len(words) % 2 == 0 or words[0] not in CLIENTS:
        return
    options = dict(zip(words[1::2], words[2::2], strict=True))
    agent, wait = options.pop("--agent", words[0]), options.pop("--wait", str(limits.DEFAULT_WAIT))
    if not options and is_name(agent) and wait.isdecimal() and len(wait) < 6:
        run(words[0], agent, int(wait))


def run(name: str, agent: str, wait: float, environment: Environment | None = None) -> NoReturn:
    kind: type[Client] = importlib.import_module(f"{__package__}.{name.replace('-', '_')}").Hook
    event: Object = {}
    answering, deadline = _thread.allocate_lock(), time.monotonic() + wait

    def finish(answer: Object) -> NoReturn:
        answering.acquire()
        code = 2
        try:
            sys.stdout.buffer.write(jsontext.dump(answer) + b"\n")
            sys.stdout.buffer.flush()
            code = 0
        finally:
            os._exit(code)

    def block(reason: str) -> Object:
        return kind.block(f"[Sayso] {reason}", event)

    def watchdog() -> None:
        time.sleep(wait + limits.HOOK_GRACE)
        finish(block("The call did not run: Sayso did not answer in time. Make exactly the same call again."))

    try:
        for each in ("SIGINT", "SIGTERM", "SIGHUP", "SIGQUIT"):
            if hasattr(signal, each):
                signal.signal(getattr(signal, each), signal.default_int_handler)
        _thread.start_new_thread(watchdog, ())
        parent = os.getppid()
        environment = environment or Environment.take()
        event.update(_read_event())
        answer = _answer(name, agent, kind(event, environment), deadline, parent)
    except SaysoError as error:
        answer = block(str(error) if error.code == "blocked" else f"The call did not run. {error}")
    except KeyboardInterrupt:
        answer = block("The call did not run: the hook was told to stop. Make exactly the same call again.")
    except BaseException as error:
        answer = block(f"The call did not run: the hook failed with {type(error).__name__}. Tell the user.")
    finish(answer)


def _read_event() -> Object:
    text = sys.stdin.buffer.read(limits.MESSAGE_BYTES + 1)
    if len(text) > limits.MESSAGE_BYTES:
        raise TooLarge(f"It is larger than {limits.MESSAGE_BYTES // limits.MIB} MiB. Split it.")
    try:
        event = jsontext.parse(text.removeprefix(b"\xef\xbb\xbf"))
    except InvalidInput as error:
        raise InvalidInput(f"{NO_CALL}: {error}.") from None
    if not isinstance(event, dict):
        raise InvalidInput(f"{NO_CALL}: it is not a JSON object.")
    return event


def _answer(name: str, agent: str, client: Client, deadline: float, parent: int) -> Object:
    call = client.call()
    if call is None:
        return client.no_decision()
    check_size(call.arguments)
    context = call.context(client.environment)
    server = Server(name, digest_of(["hook", name, call.workspace]), f"{name} in {call.workspace}")
    gate, input = HttpGate(client.environment, agent, server), {local.CONTEXT: context}
    definition = local.definition(call.tool, call.kind)
    asked = HookCall(
        server=gate.server, tool=call.tool, definition=definition, arguments=call.arguments, input=input
    )
    if persistently(lambda: gate.send(CheckRead(call=asked))) is True:
        return client.no_decision()

    # The service cannot see the files. Finding them takes time, so the hook asks whether any rule needs that.
    if call.kind in ("read", "shell") and persistently(lambda: gate.send(Survey(call=asked)))["is_wanted"]:
        from sayso.entrances.hooks.opened_files import survey

        surveyed = Survey(call=asked, survey=dict(survey(name, call, context)))
        if kept := persistently(lambda: gate.send(surveyed))["survey"]:
            context["survey"] = kept
        if persistently(lambda: gate.send(CheckRead(call=asked))) is True:
            return client.no_decision()

    from sayso.entrances.hooks.held_calls import HeldCall

    return HeldCall(client, call, parent).answer(gate, input, deadline)
