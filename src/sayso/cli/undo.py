import subprocess
import sys
import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, suppress

import click

from sayso.cli import card, common
from sayso.client.person import PersonApi
from sayso.config.environment import Environment
from sayso.core import lifecycle, limits
from sayso.core.errors import Conflict, SaysoError
from sayso.core.jsontext import Object

_LOOK_SECONDS = 0.05


@click.command()
@click.argument("request_id", metavar="ID")
@click.option(
    "--yes", is_flag=True, help="Approve it without being asked, if it puts back exactly what was there."
)
@click.pass_obj
def command(environment: Environment, request_id: str, yes: bool) -> None:
    """Take back a write that went through `sayso db`.

    It exits with 0 once the write is undone, and with 1 if it is not. Then nothing has been changed.
    """
    with common.as_decider(environment) as api, ExitStack() as stack:
        if not (yes or common.has_terminal()):
            raise click.UsageError("There is no terminal to ask in, so add --yes.")
        undo = api.show(api.decide(request_id, "undo")["id"])
        try:
            undo = _once(api, undo, lambda found: found["agent_waiting"], limits.RECONNECT_GRACE)
            if undo["status"] in lifecycle.UNCLAIMED and not (undo["agent_waiting"] or undo["is_at_gateway"]):
                stack.enter_context(_own_relay(environment, api, undo))
            _carry_out(api, undo, yes)
        except (SaysoError, click.Abort, KeyboardInterrupt):
            with suppress(SaysoError):
                if not api.show(undo["id"])["votes"]:
                    api.decide(undo["id"], "withdraw")
            raise


def _carry_out(api: PersonApi, undo: Object, yes: bool) -> None:
    undo = _once(
        api, undo, lambda found: (found["preview"] or {}).get("digest"), limits.PREVIEW_TIME, is_preview=True
    )
    while undo["status"] == "pending":
        click.echo("\n".join(card.preview_lines(undo["preview"], "Undo", is_ahead=False)))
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
        undo = _once(api, undo, lambda found: found["halt"], float("inf"))
        if undo["halt"]:
            api.decide(undo["id"], "withdraw")
            raise Conflict(f"Nothing was changed. {undo['halt']}")
        if undo["asked_again_as"]:
            click.echo("\nIt would not have done just that, so it was rolled back.")
            undo = api.show(undo["asked_again_as"])
            if yes and undo["status"] == "pending":
                click.echo("\n".join(card.preview_lines(undo["preview"], "It would", is_ahead=False)))
                click.echo(f"To undo it even so, run `sayso approve {undo['id']}`.")
                sys.exit(1)
    if undo["status"] != "succeeded":
        if (undo["preview"] or {}).get("has_conflicts"):
            click.echo("\n".join(card.preview_lines(undo["preview"], "Undo", is_ahead=False)))
        raise Conflict(f"Request {undo['undoes']} was not undone. {card.failure(undo)}")
    click.echo(f"Undone, by request {undo['id']}.")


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
