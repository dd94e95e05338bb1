"""Which requests may have a term. It only narrows a search: whoever searches checks each candidate.

Requests are in blocks by their number, and a row has a bit for each request of one block that has one term. So
terms that are all common, and never together, cost no more than a rare one. A request that has changed waits in
a queue until it is indexed, and is a candidate of every search meanwhile.

The databases' own indexes would differ in what they find, and keep erased words until they next merge or vacuum.
"""

from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from typing import NamedTuple

from sayso.store import bitmaps
from sayso.store.transaction import Snapshot, Transaction

_PUT = (
    "INSERT INTO search_terms (block, term, bits) VALUES (:block, :term, :bits) "
    "ON CONFLICT (block, term) DO UPDATE SET bits = excluded.bits"
)
_ENQUEUE = "INSERT INTO search_queue (number, revision) VALUES (:number, :revision) ON CONFLICT DO NOTHING"
_IN_BLOCKS = "SELECT block, term, bits FROM search_terms WHERE block IN :blocks"
_RAISE_VERSION = "UPDATE search_state SET version = version + 1"
_FIRST_BLOCKS, _BLOCKS_AT_ONCE = 2, 64  # A common word fills its page from the first.
_FEW = 8  # So many candidates are checked sooner than a range of terms is read.

Row = tuple[int, int, bytes]
"""A block, a term and its bits. With no bits, the row is to go."""


class Query(NamedTuple):
    clauses: Sequence[Collection[int]]
    """A request must have a term of each."""
    between: tuple[int, int] | None
    """And one in this range."""


def enqueue(transaction: Transaction, number: int, revision: int) -> None:
    """A row for each change, so that the indexer takes away only what it has seen, and holds no writer up."""
    transaction.write(_ENQUEUE, number=number, revision=revision)


def queued(snapshot: Snapshot, limit: int) -> dict[int, int]:
    """The oldest numbers, each with the last revision that is among the first `limit` rows."""
    sql = "SELECT number, revision FROM search_queue ORDER BY number, revision LIMIT :limit"
    return dict(snapshot.all(sql, limit=limit))


def last_queued(snapshot: Snapshot) -> int:
    return int(snapshot.value("SELECT coalesce(max(number), 0) FROM search_queue"))


def candidates(snapshot: Snapshot, query: Query, before: int) -> Iterator[int]:
    """The numbers of requests, the largest first."""
    waiting = _in_blocks(
        snapshot.column("SELECT number FROM search_queue WHERE number < :before", before=before)
    )
    end = (before - 1) // bitmaps.SIZE + 1
    blocks = range(max(0, end - _FIRST_BLOCKS), end)
    query = query._replace(clauses=_rarest_first(snapshot, query.clauses, blocks))
    while blocks:
        found = _narrowed(snapshot, query, blocks)
        for block in reversed(blocks):
            bits = found.get(block, 0)
            if query.between and bits.bit_count() > _FEW:
                bits &= _in_range(snapshot, block, *query.between)
            if block in waiting:
                bits |= bitmaps.of(waiting[block])
            numbers = (block * bitmaps.SIZE + each for each in bitmaps.members(bits))
            yield from (number for number in numbers if number < before)
        blocks = range(max(0, blocks.start - _BLOCKS_AT_ONCE), blocks.start)


def _rarest_first(
    snapshot: Snapshot, clauses: Sequence[Collection[int]], sample: range
) -> list[Collection[int]]:
    sql = "SELECT term, sum(length(bits)) FROM search_terms WHERE block IN :blocks AND term IN :terms GROUP BY term"
    sizes: dict[int, int] = dict(
        snapshot.all(sql, blocks=sample, terms={term for clause in clauses for term in clause})
    )
    return sorted(clauses, key=lambda clause: sum(sizes.get(term, 0) for term in clause))


def _narrowed(snapshot: Snapshot, query: Query, blocks: range) -> dict[int, int]:
    """A clause is read only for the blocks in which those before it have left a request."""
    left = dict.fromkeys(blocks, bitmaps.ALL)
    for clause in query.clauses:
        stored = _by_block(snapshot.all(f"{_IN_BLOCKS} AND term IN :terms", blocks=left, terms=clause))
        left = {
            block: bits
            for block, rows in stored.items()
            if (bits := left[block] & bitmaps.union(rows.values()))
        }
        if not left:
            break
    return left


def _in_range(snapshot: Snapshot, block: int, low: int, high: int) -> int:
    sql = "SELECT bits FROM search_terms WHERE block = :block AND term BETWEEN :low AND :high"
    return bitmaps.union(snapshot.column(sql, block=block, low=low, high=high))


def _by_block(rows: Iterable[Row]) -> dict[int, dict[int, bytes]]:
    found: dict[int, dict[int, bytes]] = defaultdict(dict)
    for block, term, bits in rows:
        found[block][term] = bits
    return found


def version(snapshot: Snapshot) -> int:
    return int(snapshot.value("SELECT version FROM search_state"))


def merged(snapshot: Snapshot, terms: Mapping[int, Iterable[int]], replaced: Collection[int]) -> list[Row]:
    """The rows that give each request its `terms`. Of those that it had, it loses only the `replaced`."""
    rows = []
    for block, places in _in_blocks(terms).items():
        added: dict[int, list[int]] = defaultdict(list, {term: [] for term in replaced})
        for place in places:
            for term in terms[block * bitmaps.SIZE + place]:
                added[term].append(place)
        stored = _by_block(snapshot.all(f"{_IN_BLOCKS} AND term IN :terms", blocks=[block], terms=added))
        for term, holders in added.items():
            kept = old = stored[block].get(term, b"")
            if term in replaced:
                kept = bitmaps.removing(old, places, bitmaps.of(places))
            if (new := bitmaps.adding(kept, holders)) != old:
                rows.append((block, term, new))
    return sorted(rows)


def _in_blocks(numbers: Iterable[int]) -> dict[int, set[int]]:
    places: dict[int, set[int]] = defaultdict(set)
    for number in numbers:
        places[number // bitmaps.SIZE].add(number % bitmaps.SIZE)
    return places


def take(transaction: Transaction, seen: int) -> bool:
    """Raise the version. False if it is not the one `seen`, as what was read then may since have been erased."""
    return transaction.first(f"{_RAISE_VERSION} WHERE version = :seen RETURNING 1", seen=seen) is not None


def write(transaction: Transaction, rows: Sequence[Row]) -> None:
    transaction.write_many(
        _PUT, [{"block": block, "term": term, "bits": bits} for block, term, bits in rows if bits]
    )
    for block, terms in _by_block(row for row in rows if not row[2]).items():
        transaction.write(
            "DELETE FROM search_terms WHERE block = :block AND term IN :terms", block=block, terms=terms
        )


def dequeue(transaction: Transaction, revisions: Mapping[int, int]) -> None:
    for revision in set(revisions.values()):
        transaction.write(
            "DELETE FROM search_queue WHERE number IN :numbers AND revision <= :revision",
            numbers=[number for number, each in revisions.items() if each == revision],
            revision=revision,
        )


def forget(transaction: Transaction, request_ids: Collection[str]) -> None:
    """Some of their content is erased. They leave the index at once, and what remains is indexed anew."""
    numbers = transaction.column("SELECT number FROM requests WHERE id IN :ids", ids=request_ids)
    transaction.write(_RAISE_VERSION)
    for block, places in _in_blocks(numbers).items():
        bits = bitmaps.of(places)
        rows = [
            (block, term, new)
            for _, term, old in transaction.all(_IN_BLOCKS, blocks=[block])
            if (new := bitmaps.removing(old, places, bits)) != old
        ]
        write(transaction, rows)
    transaction.write_many(_ENQUEUE, [{"number": number, "revision": 0} for number in numbers])


def forget_audiences(transaction: Transaction, members: Collection[str]) -> None:
    transaction.write(_RAISE_VERSION)
    transaction.write("DELETE FROM search_sources WHERE member IN :members", members=members)
