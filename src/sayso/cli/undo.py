import subprocess
import sys
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, suppress

import click

from sayso.cli import card, common
from sayso.client.agent import HttpGate
from sayso.client.person import PersonApi
from sayso.config.environment import Environment
from sayso.core import lifecycle, limits, local
from sayso.core.call import Server
from sayso.core.errors import Conflict, SaysoError
from sayso.core.jsontext import Object

_LOOK_SECONDS = 0.05


@click.command()
@click.argument("request_id", metavar="[ID]", required=False)
@click.option("--session", metavar="ID", help="Take back all that this session changed in files.")
@click.option(
    "--yes", is_flag=True, help="Approve it without being asked, if it puts back exactly what was there."
)
@click.pass_obj
def command(environment: Environment, request_id: str | None, session: str | None, yes: bool) -> None:
    """Take back a write to files, or one that went through `sayso db`. `sayso changes` lists them.

    It exits with 0 once the write is undone, and with 1 if it is not. Then nothing has been changed.
    """
    if (request_id is None) == (session is None):
        raise click.UsageError("Give a request's ID, or --session ID.")
    with common.as_decider(environment) as api, ExitStack() as stack:
        if not (yes or common.has_terminal()):
            raise click.UsageError("There is no terminal to ask in, so add --yes.")
        named = api.get("/runs", session=session)["changes"][0]["id"] if request_id is None else request_id
        undo = api.show(api.decide(named, "undo-session" if request_id is None else "undo")["id"])

        def connect(undo: Object) -> Object:
            undo = _once(api, undo, _is_attended, limits.RECONNECT_GRACE)
            if _is_unattended(undo):
                stack.enter_context((_own_relay if undo["engine"] else _own_files)(environment, api, undo))
            return undo

        try:
            _carry_out(api, connect(undo), yes, connect)
        except (SaysoError, click.Abort, KeyboardInterrupt):
            with suppress(SaysoError):
                undo = api.show(undo["id"])
                # An approval of files whose diff was never shown cannot be used.
                if not undo["votes"] or not (undo["engine"] or undo["preview"].get("digest")):
                    api.decide(undo["id"], "withdraw")
            raise


def _is_attended(undo: Object) -> bool:
    return bool(undo["agent_waiting"])


def _is_unattended(undo: Object) -> bool:
    return undo["status"] in lifecycle.UNCLAIMED and not (undo["agent_waiting"] or undo["is_at_gateway"])


def _approve(api: PersonApi, undo: Object, yes: bool) -> None:
    click.echo("\n".join(card.preview_lines(undo["preview"], "Undo", is_ahead=False)))
    if yes and not (undo["engine"] or undo["preview"].get("is_exact")):
        raise Conflict("Nothing was changed. Run it without --yes, look at the diff, and decide.")
    if not (yes or click.confirm("\nUndo it?")):
        raise click.Abort
    if undo["may_vote"] and not undo["has_voted"]:
        api.decide(
            undo["id"], "approve", digest=undo["digest"], preview=undo["preview"].get("digest") or "none"
        )
    if (undo := api.show(undo["id"]))["status"] == "pending":
        click.echo(
            f"Not undone yet: request {undo['id']} still needs {card.safe(undo['still_needs'] or 'a vote')}."
        )
        sys.exit(1)


def _carry_out(api: PersonApi, undo: Object, yes: bool, connect: Callable[[Object], Object]) -> None:
    undo, has_reconnected = _previewed(api, undo), False
    while undo["status"] in lifecycle.OPEN:
        if undo["status"] == "pending":
            _approve(api, undo, yes)
        undo = _once(api, undo, lambda found: found["halt"] or _is_unattended(found), float("inf"))
        if _is_unattended(undo) and not undo["halt"]:  # What seemed to attend to it had died.
            if has_reconnected:
                raise Conflict(f"Nothing is connected that can carry out request {undo['id']}. Try again.")
            undo, has_reconnected = _once(api, connect(undo), _is_attended, limits.LISTING_TIMEOUT), True
        if undo["halt"]:
            api.decide(undo["id"], "withdraw")
            raise Conflict(f"Nothing was changed. {undo['halt']}")
        if undo["asked_again_as"]:
            click.echo("\nIt would not have done just that, so nothing was changed.")
            undo = _previewed(api, api.show(undo["asked_again_as"]))
            if yes and undo["status"] == "pending":
                click.echo("\n".join(card.preview_lines(undo["preview"], "It would", is_ahead=False)))
                click.echo(f"To undo it even so, run `sayso approve {undo['id']}`.")
                sys.exit(1)
    if undo["status"] != "succeeded":
        preview = undo["preview"] or {}
        if preview.get("has_conflicts") and undo["engine"]:
            click.echo("\n".join(card.preview_lines(preview, "Undo", is_ahead=False)))
        what = "The session" if undo["arguments"].get("session") else f"Request {undo['undoes']}"
        raise Conflict(
            f"{what} was not undone. {card.safe(preview.get('obstacle', '')) or card.failure(undo)}"
        )
    click.echo(f"Undone, by request {undo['id']}.")


def _previewed(api: PersonApi, undo: Object) -> Object:
    seconds = limits.PREVIEW_TIME if undo["engine"] else limits.LISTING_TIMEOUT
    return _once(
        api, undo, lambda found: (found["preview"] or {}).get("digest"), seconds, bool(undo["engine"])
    )


def _once(
    api: PersonApi,
    undo: Object,
    is_ready: Callable[[Object], object],
    seconds: float,
    is_preview: bool = False,
) -> Object:
    """The request once it is ready or has ended, or else after `seconds`."""
    deadline = time.monotonic() + seconds
    while (undo := api.show(undo["id"]))["status"] in lifecycle.OPEN and time.monotonic() < deadline:
        has_none = is_preview and undo["agent_waiting"] and undo["preview"]["status"] == "unavailable"
        if is_ready(undo) or has_none:
            break
        time.sleep(_LOOK_SECONDS)
    return undo


@contextmanager
def _own_relay(environment: Environment, api: PersonApi, undo: Object) -> Iterator[None]:
    """The agent's has ended. Sayso stores no password, so this works where the driver needs none or finds it."""
    advice = (
        f"No `sayso db` is connected to {undo['command']} as the agent {undo['agent']}, so nothing was changed. "
        "Start the agent's client, or that same command in another terminal, and try again."
    )
    if environment.url:
        raise Conflict(advice)
    options = ["--name", undo["server"], "--agent", undo["agent"], "--", undo["command"]]
    with subprocess.Popen(
        [sys.executable, "-P", "-m", "sayso", "db", *options],
        stdin=subprocess.PIPE,
        stdout=subprocess.DEVNULL,
        stderr=subprocess.DEVNULL,
        env=environment.for_own_command(),
    ) as relay:
        undo = _once(
            api,
            undo,
            lambda found: found["agent_waiting"] or relay.poll() is not None,
            limits.LISTING_TIMEOUT,
        )
        if undo["status"] in lifecycle.UNCLAIMED and not undo["agent_waiting"]:
            raise Conflict(advice)
        yield


@contextmanager
def _own_files(environment: Environment, _api: PersonApi, undo: Object) -> Iterator[None]:
    """The service has no checkpoints of it, as when it runs on another machine."""
    from sayso.entrances.undo import carry_out
    from sayso.workspace import checkpoints

    if not checkpoints.is_kept(environment.home.path, undo["arguments"]["spans"][0][0]):
        raise Conflict(
            f"Its checkpoints are not in {environment.home.path}, so nothing was changed. "
            "They have been pruned, or are on the machine where the agent ran."
        )
    server = Server(undo["server"], local.FILES, undo["command"])
    gate = HttpGate(environment, undo["agent"], server)
    threading.Thread(target=carry_out, args=(environment.home, gate, undo["id"]), daemon=True).start()
    yield
