"""The content that goes with entries of the log, for those who have found them: see `listing.Call`."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from itertools import islice

from sayso.audit.listing import CONTENTS, Call
from sayso.core import jsontext, limits
from sayso.core.jsontext import Object
from sayso.service.context import Service
from sayso.store import contents, log
from sayso.store.contents import Stored
from sayso.store.transaction import Snapshot

_ENTRIES_AT_ONCE = 1000
_PAGE_BYTES = 8 * limits.MIB


def starts(service: Service, entries: Sequence[Object]) -> list[Call]:
    """With only the start of each large content."""
    with service.read() as snapshot:
        cited, stored = _cited(snapshot, entries)
        sizes = contents.sizes(snapshot, [digest for digest, each in stored.items() if each.body is None])
        shown = {
            digest: _shown(each._replace(body=contents.start(snapshot, digest))) | {"bytes": sizes[digest]}
            if digest in sizes
            else _shown(each)
            for digest, each in stored.items()
        }
    return [{name: shown[digest] for name, digest in names.items()} for names in cited]


def whole(service: Service, entries: Iterable[Object]) -> Iterator[tuple[Object, Call]]:
    """A large content is fetched only when its turn comes, and no snapshot stays open for a slow reader."""
    waiting = iter(entries)
    while batch := list(islice(waiting, _ENTRIES_AT_ONCE)):
        with service.read() as snapshot:
            cited, stored = _cited(snapshot, batch)
        for entry, names in zip(batch, cited, strict=True):
            yield entry, {name: _shown(_fetched(service, digest, stored)) for name, digest in names.items()}


def page(service: Service, entries: Sequence[Object], from_end: bool) -> tuple[list[Object], list[Call]]:
    """As many of the first or the last entries as make one answer, and their calls."""
    found, size, step = [], 0, -1 if from_end else 1
    for entry, call in whole(service, entries[::step]):
        found.append((entry, call))
        if (size := size + sum(len(each.get("text", "")) for each in call.values())) > _PAGE_BYTES:
            break
    return [entry for entry, _ in found[::step]], [call for _, call in found[::step]]


def _cited(
    snapshot: Snapshot, entries: Sequence[Object]
) -> tuple[list[dict[str, str]], Mapping[str, Stored]]:
    """An entry that only has a call's digest gets the arguments that the digest stands for."""
    requests = {entry["request"] for entry in entries if "request" in entry and "digest" in entry}
    versions: dict[tuple[str, str], Object] = {}
    inputs: dict[str, Object] = {}
    for row in log.find(snapshot, requests=requests, events=("request.created", "request.edited")):
        told = jsontext.parse(row.line)
        content = told.get("content", {})
        versions[told["request"], told["digest"]] = inputs.setdefault(told["request"], content) | content
    cited = [
        versions.get((entry.get("request", ""), entry.get("digest", "")), {}) | entry.get("content", {})
        for entry in entries
    ]
    stored = contents.with_salts(
        snapshot, {each[name] for each in cited for name in CONTENTS if name in each}
    )
    return [{name: each[name] for name in CONTENTS if each.get(name) in stored} for each in cited], stored


def _fetched(service: Service, digest: str, stored: Mapping[str, Stored]) -> Stored:
    if stored[digest].body is not None:
        return stored[digest]
    with service.read() as snapshot:  # It may have been erased meanwhile.
        return contents.with_salts(snapshot, [digest])[digest]._replace(body=contents.body(snapshot, digest))


def _shown(stored: Stored) -> Object:
    if stored.erased_by is not None:
        return {"erased_by": stored.erased_by}
    return {"text": (stored.body or b"").decode(errors="ignore")}
