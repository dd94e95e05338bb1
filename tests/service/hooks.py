"""A hook's calls, made straight to the service."""

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from sayso.core import local
from sayso.core.call import Call, Server, digest_of
from sayso.policy import shell
from sayso.service.requests import cards, claims, hook_calls, previews, relays, submissions, voting
from tests.service.conftest import ADMIN, AGENT
from tests.service.team import rules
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
    if hook_calls.glance(service, AGENT, call):
        return None
    relays.open_relay(service, AGENT, relay := relay or call.fingerprint(), call.server)
    fields = {key: getattr(call, key) for key in ("tool", "definition", "arguments", "input")}
    return submissions.submit(service, AGENT, relay, {"waiter": "w", "idempotency_key": None, **fields})


