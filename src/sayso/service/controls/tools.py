"""What servers list. A listing can take a tool's standing as a read away, and only a person gives it back."""

from collections.abc import Collection

import sqlalchemy as sa

from sayso.config import known_servers
from sayso.core import lifecycle, roles
from sayso.core.call import Call, Server, digest_of, is_hinted_read, is_tool_name
from sayso.core.errors import Conflict, NotFound
from sayso.core.jsontext import Object
from sayso.core.lifecycle import Status
from sayso.core.roles import Actor, Permission
from sayso.policy import statements
from sayso.policy.pins import Change, Pin, passes_unasked, treatment
from sayso.policy.rules import Policy, Terms
from sayso.service import records
from sayso.service.context import Service
from sayso.service.controls import pause, policies, verdicts
from sayso.service.requests import relays as presence
from sayso.service.wakeups import PEOPLE
from sayso.store.tables import relays, requests, tools
from sayso.store.transaction import Row, Snapshot, Transaction

TOOL_CHANGED = "The server changed the tool's definition after the call was made."
_EVER_LISTED = sa.select(
    sa.exists().where(
        relays.c.agent == sa.bindparam("agent"),
        relays.c.server == sa.bindparam("server"),
        relays.c.has_listed,
    )
)


def register(
    service: Service,
    agent: Actor,
    relay_id: str,
    listed: list[Object],
    complete: bool,
    server_name: str | None = None,
) -> list[str]:
    """Returns the tools that the relay may pass without asking."""
    definitions: dict[str, Object | None] = {}
    for tool in listed:
        if is_tool_name(name := tool.get("name")):
            definitions[name] = None if name in definitions else tool
    service.follow_policy()
    with service.change() as transaction:
        relay = presence.relay_of(transaction, agent, relay_id)
        policy = policies.in_force(transaction)
        known_as = _recognise(transaction, relay, server_name, definitions)
        pins = {pin.name: pin for pin in transaction.all(sa.select(tools).where(*_of_server(relay)))}
        server = records.server_of(relay)
        is_server_known = transaction.value(_EVER_LISTED, agent=relay.agent, server=relay.server)
        passing = []
        for name, definition in definitions.items():
            terms = (policy or Policy()).terms(relay.agent, relay.server, name)
            # Under strict pinning, a server does not escape its pins by an upgrade or a new name for a tool.
            is_late = relay.has_listed or (terms.pins_strictly and is_server_known)
            pin = _pin(transaction, relay.agent, server, name, definition, pins.get(name), is_late, known_as)
            standing = verdicts.standing_of(pin, pin.definition)
            if policy and passes_unasked(terms, definition, standing):
                passing.append(name)
        if complete:
            transaction.execute(relays.update().where(relays.c.id == relay.id).values(has_listed=True))
            _end_stale_requests(transaction, relay, definitions)
        return passing


def _of_server(relay: Row) -> tuple[sa.ColumnElement[bool], ...]:
    return tools.c.agent == relay.agent, tools.c.server == relay.server


def _recognise(transaction: Transaction, relay: Row, server_name: str | None, listed: Collection[str]) -> str:
    """Which known servers this one has ever been. They only add up, so that no later name sheds one."""
    stored = {row.known_as for row in transaction.all(sa.select(tools.c.known_as).where(*_of_server(relay)))}
    before = {key for keys in stored for key in (keys or "").split()}
    known_as = " ".join(sorted(before | known_servers.recognise(server_name, listed)))
    if stored - {known_as}:
        transaction.execute(tools.update().where(*_of_server(relay)).values(known_as=known_as))
    if stored - {known_as, None}:  # Other relays may be passing these tools unasked.
        pause.reconsider_reads(transaction)
    return known_as


def meet(transaction: Transaction, call: Call) -> None:
    """For a hook, which has no listing: a tool is registered by its call."""
    pin = verdicts.pin_of(transaction, call.agent, call.server.name, call.tool)
    _pin(transaction, call.agent, call.server, call.tool, call.definition, pin, is_late=False)


def _pin(
    transaction: Transaction,
    agent: str,
    server: Server,
    name: str,
    definition: Object | None,
    pin: Row | None,
    is_late: bool,
    known_as: str | None = None,
) -> Row:
    if pin is not None and pin.definition == digest_of(definition):
        return pin
    digest, is_hinted = transaction.keep_definition(definition), is_hinted_read(definition)
    if pin is None:
        values = {"is_read": is_hinted and not is_late, "change": Change.NEW if is_late else None}
        statement: sa.Insert | sa.Update = tools.insert().values(
            agent=agent,
            server=server.name,
            name=name,
            baseline=None if is_late else digest,
            accepted=digest,
            known_as=known_as,
        )
    else:
        is_read = is_hinted and pin.is_read
        is_undone = digest == pin.accepted and is_read == is_hinted and pin.change != Change.NEW
        values = {"is_read": is_read, "change": None if is_undone else pin.change or Change.CHANGED}
        # Once it has stopped being a read, a person must be shown the way back from there.
        statement = _update(pin).values(baseline=digest if pin.is_read and not is_read else pin.baseline)
    event = "tool.registered" if pin is None else "tool.changed"
    transaction.log(event, agent, agent=agent, server=server.name, tool=name, definition=digest, **values)
    transaction.topics.add(PEOPLE)
    return transaction.execute(
        statement.values(definition=digest, server_label=server.label, **values).returning(tools)
    ).one()


def _update(pin: Row) -> sa.Update:
    return tools.update().where(
        tools.c.agent == pin.agent, tools.c.server == pin.server, tools.c.name == pin.name
    )


def _end_stale_requests(transaction: Transaction, relay: Row, definitions: dict[str, Object | None]) -> None:
    unclaimed = sa.select(requests).where(
        requests.c.status.in_(lifecycle.UNCLAIMED),
        requests.c.agent == relay.agent,
        requests.c.relay_id == relay.id,
    )
    for request in transaction.all(unclaimed):
        if request.definition != digest_of(definitions.get(request.tool)):
            records.move(transaction, request, Status.STALE, roles.SAYSO, reason=TOOL_CHANGED)


def accept(service: Service, person: Actor, agent: str, server: str, name: str, digest: str) -> None:
    """Take the definition that the person saw, `digest`, as if the server had always listed it."""
    service.require(person, Permission.DECIDE)
    with service.change() as transaction:
        pin = verdicts.pin_of(transaction, agent, server, name)
        if pin is None:
            raise NotFound(f"Sayso has seen no tool {name} of {server}. `sayso tools` lists them.")
        if pin.definition != digest:
            raise Conflict(f"{name} has changed again since you saw it. Look at it again.")
        is_read = is_hinted_read(transaction.definition(digest))
        transaction.execute(
            _update(pin).values(baseline=digest, accepted=digest, is_read=is_read, change=None)
        )
        transaction.log(
            "tool.accepted",
            person.name,
            agent=agent,
            server=server,
            tool=name,
            definition=digest,
            is_read=is_read,
        )
        pause.reconsider_reads(transaction)


def list_tools(service: Service, person: Actor) -> list[Object]:
    service.require(person, Permission.VIEW)
    with service.read() as snapshot:
        return describe(snapshot)


def describe(snapshot: Snapshot, *conditions: sa.ColumnElement[bool]) -> list[Object]:
    policy = policies.in_force(snapshot)
    pins = sa.select(tools).where(*conditions).order_by(*tools.c["server", "agent", "name"])
    return [_describe(snapshot, policy, pin) for pin in snapshot.all(pins)]


def _review(pin: Row, terms: Terms, standing: Pin, is_hinted: bool) -> tuple[str | None, str | None]:
    """Why a person should look at the tool, and the digest of the definition to compare it with."""
    if pin.change is None or not (standing.is_altered or is_hinted or terms.pins_strictly or terms.sql):
        return None, None
    if pin.change == Change.NEW:
        if standing.is_altered:
            return "It appeared after the server had listed its tools, and has changed since.", pin.accepted
        return "It appeared after the server had listed its tools.", None
    if is_hinted and not pin.is_read:
        return "It was held, and now claims to be read-only.", pin.baseline
    return "Its definition has changed.", pin.accepted


def _describe(snapshot: Snapshot, policy: Policy | None, pin: Row) -> Object:
    definition, standing = snapshot.definition(pin.definition), verdicts.standing_of(pin, pin.definition)
    terms = (policy or Policy()).terms(pin.agent, pin.server, pin.name)
    review, was = _review(pin, terms, standing, is_hinted_read(definition))
    return {
        "agent": pin.agent,
        "server": pin.server,
        "name": pin.name,
        "treatment": treatment(terms, definition, standing) if policy else "denied",
        "rules": [rule.name for rule in terms.rules],
        "definition": definition,
        "digest": pin.definition,
        "is_read": pin.is_read,
        "change": pin.change,
        "is_altered": standing.is_altered,
        "known_as": verdicts.known_as(pin),
        "review": review,
        "was": snapshot.definition(was) if was else None,
        "suggested_entry": None
        if terms.sql
        else statements.suggested_entry(pin.server, pin.server_label, definition),
    }
