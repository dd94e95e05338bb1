"""Takes the requests that have changed into the index. No write waits for that, and no search depends on it."""

import time

from sayso.service import turns
from sayso.service.context import Service
from sayso.service.search import terms, texts
from sayso.store import contents, history, search_index
from sayso.store.history import Record
from sayso.store.transaction import Snapshot

_QUEUE_ROWS, _MOST_RUNS, _READING_SECONDS = 4000, 60_000, 2
_ROWS_A_COMMIT = 2000  # On SQLite, every other writer waits for these.
_LONGEST_TURN_SECONDS = 45


def catch_up(service: Service) -> None:
    """After an upgrade there may be more than one turn can do. The other chores must not wait for it all.

    Requests that are made meanwhile wait for the next turn. A few at a time, they would keep it busy to its end.
    """
    deadline = time.monotonic() + _LONGEST_TURN_SECONDS
    with service.peek() as snapshot:
        last = search_index.last_queued(snapshot)
    while not service.wakeups.closed and time.monotonic() < deadline and index_some(service, last):
        pass


def index_some(service: Service, last: float = float("inf")) -> bool:
    """False once none is queued up to the number `last`, or another node or an erasure has come between."""
    with service.read() as snapshot:
        version, queued = search_index.version(snapshot), search_index.queued(snapshot, _QUEUE_ROWS)
        if not queued or min(queued) > last:
            return False
        records = history.records(snapshot, queued)[::-1]
        with turns.long():
            found = _terms_of(snapshot, records)
            rows = search_index.merged(snapshot, found, terms.STATUSES)
    # Half a batch does no harm, as its requests are in the queue until the end.
    for start in range(0, len(rows), _ROWS_A_COMMIT):
        with service.change() as transaction:
            if not search_index.take(transaction, version):
                return False
            search_index.write(transaction, rows[start : start + _ROWS_A_COMMIT])
        version += 1
    later = {record.number for record in records[len(found) :]}
    with service.change() as transaction:
        if not search_index.take(transaction, version):
            return False
        search_index.dequeue(transaction, {key: each for key, each in queued.items() if key not in later})
        history.note_sources(transaction, records[: len(found)])
    return True


def _terms_of(snapshot: Snapshot, records: list[Record]) -> dict[int, list[int]]:
    """Of as many of the first as make a batch."""
    stored = texts.stored_for(snapshot, records)
    sizes = contents.sizes(snapshot, [digest for digest, each in stored.items() if each.body is None])
    indexer, found, deadline = terms.Indexer(), {}, time.monotonic() + _READING_SECONDS
    for record in records:
        is_large = any(sizes.get(digest, 0) > terms.MOST_BYTES for digest in texts.digests_of(record))
        found[record.number] = indexer.terms_of(
            record, None if is_large else texts.of(snapshot, record, stored)
        )
        if indexer.size > _MOST_RUNS or time.monotonic() > deadline:
            break
    return found
