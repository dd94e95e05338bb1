"""The terms of a request and of a search. A word is found by its runs of up to three characters, in any script."""

from collections.abc import Collection, Iterable
from functools import lru_cache
from hashlib import blake2b
from itertools import chain, zip_longest

from sayso.core import limits, status_filters
from sayso.store.history import Record
from sayso.store.request_lists import Audiences
from sayso.store.search_index import Query

MOST_BYTES = 256 * 1024
_MOST_RUNS = 20_000
_LAST_HOUR = 2**31


def _term(text: str) -> int:
    return int.from_bytes(blake2b(text.encode(errors="surrogatepass"), digest_size=7).digest())


@lru_cache(maxsize=1024)
def _facet(name: str, value: str) -> int:
    """No run of a word has a space."""
    return _term(f"{name} {value}")


def _hour(time: float) -> int:
    """Below zero, where no other term is, so that a period is a range."""
    return -1 - int(min(max(time // limits.HOUR, 0), _LAST_HOUR))


STATUSES = frozenset(_facet("status", status) for status in status_filters.OF_REQUESTS)
"""The terms that a request loses in the course of its life."""
_TOO_LARGE = _facet("text", "too large")


class Indexer:
    """For one batch of requests, which have most of their words in common."""

    def __init__(self) -> None:
        self._terms: dict[str, int] = {}

    @property
    def size(self) -> int:
        return len(self._terms)

    def terms_of(self, record: Record, texts: Iterable[str] | None) -> list[int]:
        """With no `texts`, or too varied ones, the request is a candidate for every word."""
        terms = [_facet(name, getattr(record, name)) for name in ("status", "agent", "server")]
        terms += [_hour(record.created_at), *(_facet("audience", member) for member in record.audience)]
        runs = None if texts is None else _runs({word for text in texts for word in text.split()})
        if runs is None or len(runs) > _MOST_RUNS:
            return [*terms, _TOO_LARGE]
        self._terms |= {run: _term(run) for run in runs.difference(self._terms)}
        return [*terms, *map(self._terms.__getitem__, runs)]


def _runs(words: Iterable[str]) -> set[str]:
    runs = {word[start : start + 3] for word in words for start in range(len(word))}
    runs |= {run[:2] for run in runs}
    return runs | {run[0] for run in runs}


def query(
    words: Iterable[str],
    statuses: Collection[str],
    agent: str,
    server: str,
    audiences: Audiences,
    since: float | None,
    until: float | None,
) -> Query:
    # The words take turns, so that two which are never together soon leave nothing.
    of_each = ([word[start : start + 3] for start in range(max(1, len(word) - 2))] for word in words)
    runs = dict.fromkeys(filter(None, chain.from_iterable(zip_longest(*of_each))))
    facets = {
        "status": statuses,
        "agent": [agent] if agent else (),
        "server": [server] if server else (),
        "audience": audiences or (),
    }
    hours = _hour(_LAST_HOUR * limits.HOUR if until is None else until), _hour(since or 0)
    clauses = [[_facet(name, value) for value in values] for name, values in facets.items() if values]
    clauses += [[_term(run), _TOO_LARGE] for run in runs]
    return Query(clauses, None if since is None and until is None else hours)
