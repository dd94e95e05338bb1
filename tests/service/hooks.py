"""A hook's calls, made straight to the service."""

from sayso.core import local
from sayso.core.call import Call, Server
from sayso.service.requests import hook_calls, presence, submissions
from tests.service.conftest import AGENT
from tests.support.places import IN_PROJECT


def call(kind, paths=(), workspace="/home/me/app", cwd=None, **arguments):
    places = {"kind": kind, "cwd": cwd or workspace, "workspace": workspace, "paths": list(paths)}
    no_files = {"sure": [], "maybe": [], "is_complete": True, "rules": None}
    input = {local.CONTEXT: IN_PROJECT | places | {"survey": no_files}}
    return Call(
        "coder",
        Server("client", "fingerprint", "client"),
        kind,
        local.definition(kind, kind),
        arguments,
        input,
    )


def hook(service, call, relay=None):
    """None for a read."""
    if hook_calls.check_read(service, AGENT, call):
        return None
    presence.open_relay(service, AGENT, relay := relay or call.fingerprint(), call.server)
    fields = {key: getattr(call, key) for key in ("tool", "definition", "arguments", "input")}
    return submissions.submit(service, AGENT, relay, {"waiter": "w", "idempotency_key": None, **fields})
