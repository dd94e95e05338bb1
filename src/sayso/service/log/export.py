"""The log for those who verify it: whole, in pages, or one request's part of it as a receipt."""

from collections.abc import Iterator, Sequence

import sqlalchemy as sa

from sayso.audit import contents, merkle, pages, receipts, story
from sayso.audit.notes import Checkpoint, Proof
from sayso.audit.verifier import Verified, Verifier
from sayso.config import policy_file
from sayso.core import jsontext, limits
from sayso.core.errors import InvalidInput
from sayso.core.jsontext import Object
from sayso.core.roles import Actor, Permission
from sayso.service import panels, records
from sayso.service.context import Service
from sayso.service.log import checkpoints
from sayso.store import tables
from sayso.store.tables import entries
from sayso.store.transaction import Row, Snapshot

_PAGE_ENTRIES = 5000
_PAGE_BYTES = 8 * limits.MIB
_SMALL_BYTES = 2048

_stored = tables.contents.c
# A large body is fetched only when its turn comes, so that a page's memory is bounded.
_CITED = sa.select(
    _stored.digest,
    _stored.salt,
    sa.case((sa.func.length(_stored.body) <= _SMALL_BYTES, _stored.body)),
    _stored.erased_by,
).where(_stored.digest.in_(sa.bindparam("digests", expanding=True, type_=sa.String)))
_LINES = sa.select(*entries.c["position", "line", "hashes"]).order_by(entries.c.position)


def checkpoint(service: Service, person: Actor) -> Object:
    service.require(person, Permission.VIEW)
    note, keys = checkpoints.checkpoint(service), checkpoints.keys(service)
    return {"checkpoint": note, "key": keys[0], "keys": keys}


def page(service: Service, person: Actor, start: int, end: int) -> pages.Page:
    service.require(person, Permission.AUDIT)
    return _page(service, start, end)


def _page(service: Service, start: int, end: int) -> pages.Page:
    within = entries.c.position.between(start, min(end, start + _PAGE_ENTRIES) - 1)
    lines, leaves, content_lines, size, needs = [], [], [], 0, 0
    with service.read() as snapshot:
        rows = snapshot.all(_LINES.where(within))
        for (_, line, hashes), cited in zip(rows, _contents_of(snapshot, rows), strict=True):
            lines.append(line)
            leaves.append(hashes[: merkle.HASH_BYTES])
            for content in cited:
                content_lines.append(text := jsontext.dump(content))
                size += len(text)
                if "erased_by" in content:
                    needs = max(needs, content["erased_by"] + 1)
            if size > _PAGE_BYTES:
                break
    return pages.of(lines, leaves, content_lines, needs)


def _contents_of(snapshot: Snapshot, rows: Sequence[Row]) -> Iterator[list[Object]]:
    """What is missing from a store that has been tampered with is left out, for the verifier to name."""
    cited = [(position, _citations(line)) for position, line, _ in rows]
    digests = [digest for _, names in cited for digest in names.values()]
    stored = {row[0]: row for row in snapshot.all(_CITED, digests=digests)}
    for index, names in cited:
        found = []
        for name, digest in names.items():
            if digest in stored:
                _, salt, body, erased_by = stored[digest]
                if erased_by is None:
                    found.append(
                        contents.kept(index, name, digest, salt, body or snapshot.content(digest) or b"")
                    )
                else:
                    found.append(contents.erased(index, name, digest, erased_by))
        yield found


def _citations(line: bytes) -> Object:
    try:
        return jsontext.object_at(jsontext.parse(line), "content")
    except InvalidInput:
        return {}


def verify(service: Service) -> Verified:
    verifier = Verifier(checkpoints.key(service), policy_file.rules_of)
    log = pages.Walk(lambda: checkpoints.checkpoint(service), lambda start, end: _page(service, start, end))
    for each in log:
        pages.feed(verifier, each)
    return verifier.finish(log.note)


def receipt(service: Service, person: Actor, request_id: str) -> Object:
    service.require(person, Permission.VIEW)
    with service.read() as snapshot:
        request = panels.visible(snapshot, person, request_id)
        own = snapshot.all(_LINES.where(entries.c.request_id.in_(_rounds(snapshot, request))))
        cited = dict(zip((row.position for row in own), _contents_of(snapshot, own), strict=True))
        rows = {row.position: row.line for row in (*own, *_context(snapshot, own, cited))}
    # Signed afterwards, so that the checkpoint holds every one of these entries.
    note = checkpoints.checkpoint(service)
    size = Checkpoint.claimed_by(note).size
    with service.read() as snapshot:
        subtree = checkpoints.subtrees(snapshot, ahead=merkle.needed_for(rows, size))
        items = [
            receipts.item(
                line, Proof(index, merkle.inclusion_proof(index, size, subtree), note), cited.get(index)
            )
            for index, line in sorted(rows.items())
        ]
    return {"format": receipts.FORMAT, "request": request.id, "entries": items}


def _rounds(snapshot: Snapshot, request: Row) -> list[str]:
    ids = [request.id]
    while request.continues:
        ids.append((request := records.get(snapshot, request.continues)).id)
    return ids


def _context(snapshot: Snapshot, own: Sequence[Row], cited: dict[int, list[Object]]) -> list[Row]:
    """What the story needs besides: the grant, the deciders' groups, what loosened, the erasures and the keys."""
    told = [jsontext.parse(row.line) for row in own]
    given = sa.select(tables.grants).where(
        tables.grants.c.id.in_({entry["grant"] for entry in told if "grant" in entry})
    )
    grants = snapshot.all(given)
    people = {entry["actor"] for entry in told if entry["event"] == "request.voted"} | {
        each.granted_by for each in grants
    }
    erasures = {
        content["erased_by"] for found in cited.values() for content in found if "erased_by" in content
    }
    keys = {row.position for row in snapshot.all(sa.select(tables.log_keys.c.position))}
    is_before_end, is_meanwhile = entries.c.position < own[-1].position, entries.c.position > own[0].position
    was_unasked = not people and told[0]["verdict"] == "ask"
    conditions = [
        entries.c.position.in_(erasures | keys),
        entries.c.request_id.in_([each.request_id for each in grants]) & (entries.c.event == "grant.created"),
        entries.c.principal.in_(people) & entries.c.event.in_(story.STANDINGS) & is_before_end,
        *[entries.c.event.in_(story.LOOSENINGS) & is_meanwhile & is_before_end] * was_unasked,
    ]
    return [row for condition in conditions for row in snapshot.all(_LINES.where(condition))]
