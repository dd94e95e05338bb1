"""Searches of the history among 100,000 requests, beside the same among 10,000, on both databases."""

import random
import time
from contextlib import ExitStack, closing
from functools import partial
from http.client import HTTPConnection
from itertools import accumulate
from string import ascii_lowercase
from urllib.parse import urlencode, urlsplit
from uuid import uuid4

import psycopg
import seeding
from harness import Node, duration, medians, scratch_folder, timed

from sayso.check.postgres import private_cluster, with_database
from sayso.config.home import Home
from sayso.core import jsontext, times
from sayso.core.call import Server
from sayso.core.lifecycle import Status
from sayso.service.requests import history, records
from sayso.service.search import indexing
from sayso.store import contents, requests

REQUESTS = 100_000
NOW, DAY = time.time(), 86400
SERIALS = 5
"""A request's life takes about so many serial numbers, and the index has a block for every 16,384."""
RARE = 10
TOOLS = [("files", "write_file"), ("payments", "create_refund"), ("shop", "execute_sql"), ("git", "push")]
SEARCHES = {
    "a rare word": ({"text": "ÖZTÜRK"}, RARE),
    "a common word": ({"text": "invoice"}, history.PAGE),
    "no match": ({"text": "zebrafish"}, 0),
    "two common words that never meet": ({"text": "invoice payroll"}, 0),
    "a rare word, with filters": ({"text": "ÖZTÜRK", "status": "approved", "since": NOW - 400 * DAY}, RARE),
    "a common word, with filters": (
        {"text": "invoice", "agent": "agent-1", "status": "approved", "until": NOW - 180 * DAY},
        history.PAGE,
    ),
    "no match, with filters": ({"text": "invoice", "server": "files", "status": "expired"}, 0),
}


def seed(home, count):
    """A year of requests, each with thirty words drawn as in a language, a customer's number and a result."""
    chance = random.Random(1)
    words = ["".join(chance.choices(ascii_lowercase, k=chance.randint(2, 9))) for _ in range(20_000)]
    weights = list(accumulate(1 / rank for rank in range(1, len(words) + 1)))
    with closing(seeding.open_store(home)) as service:
        first = seeding.finish_request(service, "first")
        with service.read() as snapshot:
            model = records.get(snapshot, first)._replace(relay_id=None, collected_at=NOW)
        for start in range(0, count, seeding.BATCH):
            with service.change() as transaction:
                for n in range(start, start + seeding.BATCH):
                    note = " ".join(chance.choices(words, cum_weights=weights, k=30))
                    _add(transaction, model, n, count, note, chance)
        started = time.perf_counter()
        while indexing.index_some(service):
            pass
        return time.perf_counter() - started


def _add(transaction, model, n, count, note, chance):
    is_rare = n % (count // RARE) == 0
    server, tool = chance.choice(TOOLS)
    arguments = {
        "customer": f"cus_{chance.getrandbits(32):08x}",
        "for": chance.choice(["invoice", "payroll"]),
    }
    text = f"Done for {'Öztürk' if is_rare else 'them'}: {chance.randrange(10**6)}"
    result = {"result": {"content": [{"type": "text", "text": text}]}}
    kept, result = contents.keep_texts(
        transaction, [jsontext.dump(arguments | {"note": note}), jsontext.dump(result)]
    )
    for _ in range(SERIALS - 1):
        transaction.new_number()
    request_id = records.new_id()
    request = model._replace(id=request_id, authority=request_id, arguments=kept, original_arguments=kept)
    request = request._replace(agent=f"agent-{chance.randrange(8)}", server=Server(server, "", ""), tool=tool)
    request = request._replace(result=result, created_at=NOW - 365 * DAY * (1 - n / count))
    is_rejected = not is_rare and chance.random() < 0.05
    requests.save(transaction, None, request._replace(status=Status.REJECTED) if is_rejected else request)


class Store:
    def __init__(self, stack, count, url):
        home = Home(scratch_folder(stack), url)
        self.indexing = seed(home, count)
        if url:  # As autovacuum does within a minute.
            with psycopg.connect(url, autocommit=True) as connection:
                connection.execute("VACUUM ANALYZE")
        self.service = stack.enter_context(closing(seeding.open_store(home)))
        self.node = Node(stack, home=home, database_url=url)
        self.browser = stack.enter_context(closing(HTTPConnection(urlsplit(self.node.url).netloc)))

    def page(self, filters, count):
        query = {"q": filters["text"]} | {
            name: times.iso(value) if name in ("since", "until") else value for name, value in filters.items()
        }
        assert self.get(f"/history?{urlencode(query)}").count(b'href="/requests/') == count

    def get(self, path):
        self.browser.request("GET", path, headers={"Authorization": f"Bearer {self.node.token}"})
        response = self.browser.getresponse()
        assert response.status == 200
        return response.read()

    def search(self, filters, count):
        found = history.search(self.service, seeding.APPROVER, history.Filters(**filters), None)
        assert len(found["requests"]) == count


def compare(report, database, new_url):
    with ExitStack() as stack:
        stores = {
            "large": Store(stack, REQUESTS, new_url()),
            "small": Store(stack, REQUESTS // 10, new_url()),
        }
        rows = [["building the index", *(duration(store.indexing) for store in stores.values())]]
        for what, search in SEARCHES.items():
            pages, alone = (
                medians(
                    {name: partial(timed, action, store, *search) for name, store in stores.items()}, 10, 5
                )
                for action in (Store.page, Store.search)
            )
            report.compare(f"Search on {database}: {what}", pages["large"], pages["small"], 2)
            rows.append([f"{what}, without the page", *map(duration, alone.values())])
        overviews = {name: partial(timed, store.get, "/overview?days=90") for name, store in stores.items()}
        rows.append(["the overview of 90 days, as a page", *map(duration, medians(overviews, 3).values())])
    report.table([f"On {database}", f"{REQUESTS:,}", f"{REQUESTS // 10:,}"], rows)


def measure(stack, report):
    compare(report, "SQLite", lambda: None)

    url = stack.enter_context(private_cluster(is_durable=True))
    connection = stack.enter_context(psycopg.connect(url, autocommit=True))

    def new_database():
        connection.execute(f"CREATE DATABASE {(name := f'd{uuid4().hex}')}")
        return with_database(url, name)

    compare(report, "PostgreSQL", new_database)
