"""What servers list. A listing can take a tool's standing as a read away, and never give it back."""

import sqlalchemy as sa

from sayso.core import lifecycle, roles
from sayso.core.call import Call, digest_of, is_hinted_read, is_tool_name
from sayso.core.jsontext import Object
from sayso.core.lifecycle import Status
from sayso.core.roles import Actor
from sayso.service import presence, records
from sayso.service.context import Service
from sayso.store.tables import requests, tools
from sayso.store.transaction import Row, Snapshot, Transaction

TOOL_CHANGED = "The server changed the tool's definition after the call was made."

_OF_SERVER = (tools.c.agent == sa.bindparam("of_agent"), tools.c.server == sa.bindparam("of_server"))
_ONE_TOOL = (*_OF_SERVER, tools.c.name == sa.bindparam("of_name"))
_IS_READ = sa.select(tools.c.is_read).where(*_ONE_TOOL)


def register(
    service: Service, agent: Actor, relay_id: str, listed: list[Object], complete: bool
) -> list[str]:
    """Returns the tools that the relay may pass without asking."""
    definitions: dict[str, Object | None] = {}
    for tool in listed:
        if is_tool_name(name := tool.get("name")):
            definitions[name] = None if name in definitions else tool
    with service.change() as transaction:
        relay = presence.relay_of(transaction, agent, relay_id)
        pins = transaction.all(
            sa.select(tools).where(*_OF_SERVER), of_agent=agent.name, of_server=relay.server
        )
        pin_of = {pin.name: pin for pin in pins}
        reads = [
            name
            for name, definition in definitions.items()
            if _pin(transaction, relay, name, definition, pin_of.get(name))
        ]
        if complete:
            _end_stale_requests(transaction, relay, definitions)
        return reads


def is_settled_as_read(snapshot: Snapshot, call: Call) -> bool:
    return bool(snapshot.value(_IS_READ, of_agent=call.agent, of_server=call.server.name, of_name=call.tool))


def _pin(transaction: Transaction, relay: Row, name: str, definition: Object | None, pin: Row | None) -> bool:
    is_read = is_hinted_read(definition) and (pin is None or pin.is_read)
    if pin is not None and pin.definition == digest_of(definition):
        return is_read
    values = {"definition": transaction.keep_definition(definition), "is_read": is_read}
    if pin is None:
        transaction.execute(
            tools.insert(), {"agent": relay.agent, "server": relay.server, "name": name, **values}
        )
    else:
        where = {"of_agent": relay.agent, "of_server": relay.server, "of_name": name}
        transaction.execute(tools.update().where(*_ONE_TOOL), {**where, **values})
    event = "tool.registered" if pin is None else "tool.changed"
    transaction.log(event, relay.agent, agent=relay.agent, server=relay.server, tool=name, **values)
    return is_read


def _end_stale_requests(transaction: Transaction, relay: Row, definitions: dict[str, Object | None]) -> None:
    unclaimed = sa.select(requests).where(
        requests.c.status.in_(lifecycle.UNCLAIMED),
        requests.c.agent == relay.agent,
        requests.c.relay_id == relay.id,
    )
    for request in transaction.all(unclaimed):
        if request.definition != digest_of(definitions.get(request.tool)):
            records.move(transaction, request, Status.STALE, roles.SAYSO, reason=TOOL_CHANGED)
