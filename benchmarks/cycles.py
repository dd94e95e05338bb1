"""Whole approval cycles a second (submit, approve, claim, report), beside as many bare commits."""

import sqlite3
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, closing, contextmanager
from uuid import uuid4

import psycopg
import seeding
import sqlalchemy as sa
from harness import Node, duration, scratch_folder, submission

from sayso.check.postgres import private_cluster, with_database
from sayso.config.home import Home
from sayso.core.call import digest_of
from sayso.core.protocol import ClaimRequest, SendReport, Submit

AGENTS, SECONDS, COMMITS = 8, 8, 4


def repeat(action):
    """How often it was done in a second."""
    started, done = time.perf_counter(), 0
    while (elapsed := time.perf_counter() - started) < SECONDS:
        action()
        done += 1
    return done / elapsed


def cycles_a_second(nodes):
    """With two nodes, the person is on the other one."""

    def agent(number):
        gate = nodes[number % len(nodes)].gate(f"agent-{number}", seeding.FILES)
        admin = nodes[(number + 1) % len(nodes)].admin.twin()

        def cycle():
            request_id = gate.send(Submit(submission=submission(waiter := str(uuid4()), path=waiter)))["id"]
            admin.decide(request_id, "approve")
            assert gate.send(ClaimRequest(request=request_id, definition=digest_of(None)))["claim"][
                "arguments"
            ] == {"path": waiter}
            gate.send(SendReport(request=request_id, report=seeding.success(waiter)))

        return cycle

    with ThreadPoolExecutor(AGENTS) as threads:
        return sum(threads.map(repeat, [agent(number) for number in range(AGENTS)]))


def bare_cycles_a_second(connection):
    connection.execute("CREATE TABLE bare (line text)")

    def cycle():
        for _ in range(COMMITS):
            connection.execute("INSERT INTO bare VALUES ('An entry.')")

    return repeat(cycle)


def turn_to_write(home):
    """The seconds and statements of one cycle during which no other node can write."""
    seconds = statements = cycles = 0
    with closing(seeding.open_store(home)) as service:
        write = service.database.write

        def note_statement(*_):
            nonlocal statements
            statements += 1

        @contextmanager
        def watched(clock):
            nonlocal seconds
            with write(clock) as transaction:
                started = time.perf_counter()
                sa.event.listen(transaction._connection, "before_cursor_execute", note_statement)
                yield transaction
            seconds += time.perf_counter() - started

        service.database.write = watched
        while seconds < SECONDS / 2:
            seeding.finish_request(service, f"cycle-{cycles}")
            cycles += 1
    return seconds / cycles, statements / cycles


def on_nodes(how_many, database_url=None):
    with ExitStack() as stack:
        return cycles_a_second([Node(stack, database_url=database_url) for _ in range(how_many)])


def measure(stack, report):
    with closing(sqlite3.connect(scratch_folder(stack) / "bare.db", isolation_level=None)) as connection:
        connection.executescript("PRAGMA journal_mode=WAL; PRAGMA synchronous=FULL")
        rates = {"SQLite": (on_nodes(1), bare_cycles_a_second(connection))}

    url = stack.enter_context(private_cluster(is_durable=True))
    connection = stack.enter_context(psycopg.connect(url, autocommit=True))
    assert connection.execute("SHOW fsync").fetchone() == ("on",)

    def new_database(name):
        connection.execute(f"CREATE DATABASE {name}")
        return with_database(url, name)

    floor = bare_cycles_a_second(connection)
    rates["PostgreSQL, one node"] = on_nodes(1, new_database("one")), floor
    rates["PostgreSQL, two nodes"] = on_nodes(2, new_database("two")), floor
    rows = [
        [name, f"{rate:.0f}", f"{bare:.0f}", f"{rate / bare:.2f}x"] for name, (rate, bare) in rates.items()
    ]
    report.table(["Store", "Cycles a second", f"{COMMITS} bare commits, a second", "Share"], rows)

    seconds, statements = turn_to_write(Home(scratch_folder(stack), new_database("turn")))
    report.table(
        ["A cycle's turns to write, on PostgreSQL", "Statements in them", "Ceiling for any number of nodes"],
        [[duration(seconds), f"{statements:.0f}", f"{1 / seconds:.0f} cycles a second"]],
    )
