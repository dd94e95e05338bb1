"""Whether a hook's call is a read. A hook lives for one call, so a relay would cost more than the answer."""

import time

from sayso.core.call import Call, checked_name, digest_of
from sayso.core.errors import InvalidInput
from sayso.core.roles import Actor
from sayso.policy import ambiguity
from sayso.service.context import Service
from sayso.service.controls import policies, tools, verdicts
from sayso.service.log.reads import PassedRead
from sayso.service.requests import relays


def glance(service: Service, agent: Actor, call: Call) -> bool:
    """True means that it is a read, and is on its way to the log. Anything else is to be submitted."""
    relays.check_reach(agent, checked_name(call.server.name, "a server"))
    if call.context is None or call.server.name in service.settings().servers:
        raise InvalidInput("This is for a hook's calls, under a name that no server of the gateway has.")
    service.follow_policy()
    ambiguity.check_call(call)
    with service.read() as snapshot:
        pin = verdicts.pin_of(snapshot, call.agent, call.server.name, call.tool)
    if pin is None or pin.definition != digest_of(call.definition):
        with service.change() as transaction:
            tools.meet(transaction, call)
    began = time.monotonic()
    with service.read() as snapshot:
        judged_under, verdict = policies.controls(snapshot), verdicts.verdict_on(snapshot, call)
    passes = verdict.is_read and verdicts.still_holds(service, agent, judged_under, began)
    if passes:
        service.unlogged.admit(PassedRead.judged(service.clock(), call, judged_under.policy, verdict))
    return passes
