"""Short ways to the use cases, for tests in one process."""

import json

from sayso.core.call import digest_of
from sayso.core.roles import Role
from sayso.service.controls import policy_changes
from sayso.service.log import search
from sayso.service.log.search import Search
from sayso.service.people import accounts
from sayso.service.people.directory import Details
from sayso.service.requests import cards, claims
from tests.service.conftest import ADMIN, AGENT, submit

WRITE = {"name": "write", "inputSchema": {"type": "object", "additionalProperties": True}}


def join(service, name, *groups, role=Role.APPROVER, seconds=None, **details):
    details = Details(groups=list(groups), **details)
    return service.authenticate(accounts.create_token(service, ADMIN, name, role, details, seconds)["token"])


def rules(service, *lines):
    policy_changes.apply(
        service, ADMIN, "rules:\n" + "".join(f"  - {{name: r{n}, {line}}}\n" for n, line in enumerate(lines))
    )


def hold(service, tool="write", **arguments):
    return submit(service, f"{tool}{arguments}", tool, {**WRITE, "name": tool}, **arguments)["id"]


def status(service, request_id):
    return cards.summary(service, ADMIN, request_id)["status"]


def claim(service, request_id, agent=AGENT):
    return claims.claim(service, agent, "relay", request_id, digest_of(WRITE))["claim"]


def link_for(service, name, by=ADMIN):
    return accounts.create_link(service, by, name)["url"].partition("#")[2].removesuffix(".sent")


def letters(service):
    """To single people: the address, and the title."""
    with service.read() as snapshot:
        found = snapshot.column("SELECT message FROM outbox WHERE message IS NOT NULL")
    return sorted((email or "", title) for title, _, _, email, *_ in map(json.loads, found))


def logged(service, event):
    return search.find(service, ADMIN, Search(event=event), 1000)


def pass_time(service, seconds):
    clock = service.clock
    service.clock = lambda: clock() + seconds
