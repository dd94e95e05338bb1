"""What the server of `sayso db` is told with each call. It comes from the policy in force at that moment."""

from sayso.core.call import Call
from sayso.core.database import TOOL, Directions
from sayso.core.protocol import Instruction, PreviewRead
from sayso.core.request import Request
from sayso.policy.pins import leaves_reads_alone
from sayso.service.controls import policies
from sayso.store import kept_rows
from sayso.store.transaction import Snapshot


def from_policy(snapshot: Snapshot, agent: str, server: str, directions: Directions) -> Directions:
    policy = policies.in_force(snapshot)
    if policy is None:  # Nothing runs meanwhile, but a preview may still be made.
        return {**directions, "mask": ["*.*"]}
    terms = policy.terms(agent, server, TOOL)
    settings = terms.database
    return {
        **directions,
        "mask": list(settings.mask),
        "side_effects": list(settings.side_effects),
        "harmless": sorted({name for entry in terms.sql for name in entry.harmless}),
        "statement_timeout": settings.statement_timeout,
        "lock_timeout": settings.lock_timeout,
    }


def for_read(snapshot: Snapshot, call: Call) -> Instruction:
    policy = policies.in_force(snapshot)
    directions = from_policy(snapshot, call.agent, call.server.name, {"step": "read"})
    is_plain = call.tool == TOOL and not directions["mask"]
    return Instruction(
        directions=directions,
        is_standing=bool(policy and is_plain and leaves_reads_alone(policy.terms_of(call))),
    )


def for_request(snapshot: Snapshot, request: Request, directions: Directions) -> Directions:
    directions = from_policy(snapshot, request.agent, request.server.name, directions)
    if directions["step"] == "rehearse" and snapshot.controls.halt:
        directions["step"] = "preview"
    if request.undoes:
        directions["rows"] = kept_rows.body(snapshot, request.undoes)
    return directions


def completed(snapshot: Snapshot, request: Request, reads: list[PreviewRead]) -> list[PreviewRead]:
    return [
        {**read, "directions": for_request(snapshot, request, read["directions"])}
        if "directions" in read
        else read
        for read in reads
    ]
