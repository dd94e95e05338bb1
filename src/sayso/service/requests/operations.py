"""The use case behind each operation of the agent protocol, for the HTTP routes and the gateway alike."""

from typing import Any

from sayso.core import protocol
from sayso.core.call import Call, Server
from sayso.core.roles import Actor
from sayso.service.context import Service
from sayso.service.controls import tools
from sayso.service.databases import commits
from sayso.service.requests import claims, feed, hook_calls, presence, previews, submissions
from sayso.service.workspaces import changes


def perform(
    service: Service, agent: Actor, relay_id: str, operation: protocol.Operation[Any], is_pooled: bool = False
) -> Any:
    """A `Wait` answers at once: each transport does its own blocking."""
    caller = (service, agent, relay_id)
    match operation:
        case protocol.OpenRelay():
            return presence.open_relay(*caller, Server(**operation.server), is_pooled, operation.has_listed)
        case protocol.CloseRelay():
            return presence.close_relay(*caller)
        case protocol.Register():
            return tools.register(*caller, operation.tools, operation.complete, operation.server_name)
        case protocol.ListExtensions():
            return tools.extensions(*caller)
        case protocol.Submit():
            return submissions.submit(*caller, operation.submission)
        case protocol.Resume():
            return submissions.resume(*caller, operation.request, operation.waiter, operation.input)
        case protocol.Follow(request=request_id, waiter=waiter):
            return submissions.follow(*caller, request_id, waiter, operation.responses, operation.cancels)
        case protocol.Leave():
            return presence.leave(*caller, operation.waiter, operation.answered)
        case protocol.SendPreview():
            return previews.take(*caller, operation.request, operation.stamp, operation.sights)
        case protocol.ClaimRequest():
            return claims.claim(
                *caller, operation.request, operation.definition, operation.sights, operation.start
            )
        case protocol.Prepare():
            return commits.prepare(*caller, operation)
        case protocol.SendReport():
            return claims.report(*caller, operation.request, operation.report)
        case protocol.LogReads():
            return submissions.log_reads(*caller, operation.batch, operation.reads)
        case protocol.Wait():
            return feed.news(*caller, operation.cursor, operation.running)
        case protocol.CheckRead():
            return hook_calls.check_read(service, agent, _call_of(agent, operation.call))
        case protocol.ReportRelease():
            return changes.report_release(service, agent, operation)
        case protocol.Survey():
            return hook_calls.survey(service, agent, _call_of(agent, operation.call), operation.survey)
    raise TypeError(f"{type(operation).__name__} has no use case.")


def _call_of(agent: Actor, call: protocol.HookCall) -> Call:
    server = Server(**call["server"])
    return Call(agent.name, server, call["tool"], call["definition"], call["arguments"], call["input"])
