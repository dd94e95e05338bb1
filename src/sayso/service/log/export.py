"""The log for those who verify it: whole, in pages, or one request's part of it as a receipt."""

from collections.abc import Iterator, Sequence

from sayso.audit import merkle, pages, receipts, signers, story
from sayso.audit.contents import erased, kept
from sayso.audit.notes import Checkpoint, Proof
from sayso.audit.verifier import Verified, Verifier
from sayso.config import policy_file
from sayso.core import jsontext, limits
from sayso.core.errors import InvalidInput
from sayso.core.jsontext import Object
from sayso.core.request import Request
from sayso.core.roles import Actor, Permission
from sayso.service.context import Service
from sayso.service.log import checkpoints
from sayso.service.requests import records
from sayso.store import contents, grants, log
from sayso.store.log import Entry
from sayso.store.transaction import Snapshot

_PAGE_ENTRIES = 5000
_PAGE_BYTES = 8 * limits.MIB


def checkpoint(service: Service, person: Actor) -> Object:
    service.require(person, Permission.VIEW)
    note, keys = checkpoints.checkpoint(service), checkpoints.keys(service)
    return {"checkpoint": note, "key": keys[0], "keys": keys}


def page(service: Service, person: Actor, start: int, end: int) -> pages.Page:
    service.require(person, Permission.AUDIT)
    return _page(service, start, end)


def _page(service: Service, start: int, end: int) -> pages.Page:
    lines, leaves, content_lines, size, needs = [], [], [], 0, 0
    with service.read() as snapshot:
        rows = log.stretch(snapshot, start, min(end, start + _PAGE_ENTRIES))
        for (_, line, leaf), cited in zip(rows, _contents_of(snapshot, rows), strict=True):
            lines.append(line)
            leaves.append(leaf)
            for content in cited:
                content_lines.append(text := jsontext.dump(content))
                size += len(text)
                if "erased_by" in content:
                    needs = max(needs, content["erased_by"] + 1)
            if size > _PAGE_BYTES:
                break
    return pages.of(lines, leaves, content_lines, needs)


def _contents_of(
    snapshot: Snapshot, rows: Sequence[Entry | tuple[int, bytes, bytes]]
) -> Iterator[list[Object]]:
    """What is missing from a store that has been tampered with is left out, for the verifier to name."""
    cited = [(row[0], _citations(row[1])) for row in rows]
    stored = contents.with_salts(snapshot, [digest for _, names in cited for digest in names.values()])
    for index, names in cited:
        found = []
        for name, digest in names.items():
            if digest in stored:
                salt, body, erased_by = stored[digest]
                if erased_by is None:
                    # A large body is fetched only when its turn comes, so that a page's memory is bounded.
                    found.append(
                        kept(index, name, digest, salt, body or contents.body(snapshot, digest) or b"")
                    )
                else:
                    found.append(erased(index, name, digest, erased_by))
        yield found


def _citations(line: bytes) -> Object:
    if b'"content"' not in line:
        return {}
    try:
        return jsontext.object_at(jsontext.parse(line), "content")
    except InvalidInput:
        return {}


def verify(service: Service) -> Verified:
    verifier = Verifier(checkpoints.key(service), policy_file.rules_of)
    walk = pages.Walk(lambda: checkpoints.checkpoint(service), lambda start, end: _page(service, start, end))
    for each in walk:
        pages.feed(verifier, each)
    return verifier.finish(walk.note)


def receipt(service: Service, person: Actor, request_id: str) -> Object:
    service.require(person, Permission.VIEW)
    with service.peek() as snapshot:
        request = records.visible(snapshot, person, request_id)
    service.catch_up_log()
    with service.read() as snapshot:
        own = log.find(snapshot, requests=_rounds(snapshot, request))
        cited = dict(zip((row.position for row in own), _contents_of(snapshot, own), strict=True))
        rows = {row.position: row.line for row in (*own, *_context(snapshot, own, cited))}
    # Signed afterwards, so that the checkpoint holds every one of these entries.
    note = checkpoints.checkpoint(service)
    size = Checkpoint.claimed_by(note).size
    proofs = merkle.Proofs(rows, size)
    with service.read() as snapshot:
        paths = proofs.made_from(log.subtrees(snapshot, ahead=proofs.needed))
    items = [
        receipts.item(line, Proof(index, paths[index], note), cited.get(index))
        for index, line in sorted(rows.items())
    ]
    return {"format": receipts.FORMAT, "request": request.id, "entries": items}


def _rounds(snapshot: Snapshot, request: Request) -> list[str]:
    ids = [request.id]
    while request.continues:
        ids.append((request := records.get(snapshot, request.continues)).id)
    return ids


def _context(snapshot: Snapshot, own: Sequence[Entry], cited: dict[int, list[Object]]) -> list[Entry]:
    """What the story needs besides: the grant, the deciders' standing, what loosened, the erasures and the keys."""
    told = [jsontext.parse(row.line) for row in own]
    given = grants.by_ids(snapshot, {entry["grant"] for entry in told if "grant" in entry})
    people = {entry["actor"] for entry in told if entry["event"] == "request.voted" or "proof" in entry} | {
        each.granted_by for each in given
    }
    erasures = {
        content["erased_by"] for found in cited.values() for content in found if "erased_by" in content
    }
    first, last = own[0].position, own[-1].position
    grantings = log.find(snapshot, requests=[each.request_id for each in given], events=["grant.created"])
    was_unasked = not people and told[0]["verdict"] == "ask"
    standing = log.find(
        snapshot, principals=people, events=(*story.MEMBERSHIPS, *signers.EVENTS), before=last
    )
    confirmers = {
        entry["actor"] for row in standing if "proof" in (entry := jsontext.parse(row.line))
    } - people
    return [
        *standing,
        *log.find(
            snapshot, principals=confirmers, events=("passkey.enrolled", "passkey.removed"), before=last
        ),
        *log.find(snapshot, positions=erasures | {key.position for key in log.keys(snapshot)}),
        *(row for row in grantings if jsontext.parse(row.line)["grant"] in {each.id for each in given}),
        *(log.find(snapshot, events=story.LOOSENINGS, after=first, before=last) if was_unasked else ()),
    ]
