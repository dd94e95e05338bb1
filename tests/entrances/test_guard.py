"""`guard()` on sync and async functions."""

import asyncio
import contextvars
import inspect
import itertools
import pickle
import sqlite3
import subprocess
import sys
import textwrap
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from dataclasses import dataclass
from datetime import date
from decimal import Decimal
from typing import Annotated

import pytest
from pydantic import AfterValidator, BaseModel

import sayso as public
from sayso import AlreadyRan, Denied, Expired, Pending, Rejected, Unavailable, guard
from sayso.client.agent import HttpGate
from sayso.core import limits
from sayso.core.errors import InvalidInput
from tests.support.nursery import QuickInstallation
from tests.support.peers import PYTHON_BIN, eventually


@dataclass
class Line:
    item: str
    price: Decimal


class Address(BaseModel):
    city: str
    since: date


@pytest.fixture(autouse=True)
def in_its_home(sayso, monkeypatch):
    for name in ("SAYSO_URL", "SAYSO_AGENT_KEY"):
        monkeypatch.delenv(name, raising=False)
    for name in ("SAYSO_HOME", "BROWSER"):
        monkeypatch.setenv(name, sayso.environment[name])
    monkeypatch.setenv("SAYSO_DATABASE_URL", sayso.home.database_url or "")
    if isinstance(sayso, QuickInstallation):
        sayso.fork_for_this_process(monkeypatch)


@pytest.fixture
def ran():
    return []


@pytest.fixture
def refund(ran):
    def refund(customer: str, amount: int = 20) -> Line:
        """Pay money back."""
        ran.append((customer, amount))
        return Line(customer, Decimal("1.10"))

    return refund


def pending(function, *args, **kwargs):
    with pytest.raises(Pending) as caught:
        function(*args, **kwargs)
    return caught.value


@pytest.mark.slow
@pytest.mark.starts_cold
def test_the_approver_sees_the_final_values_and_those_run(sayso, ran):
    @guard
    def notify(people: list[str], urgent=False, *more: int, **options: str):
        ran.append((people, urgent, more, options))
        return "sent"

    people = ["ada"]
    with ThreadPoolExecutor() as pool:
        call = pool.submit(notify, people, channel="mail")
        (request,) = sayso.await_pending()
        people.append("everyone")
        assert request["arguments"] == {
            "people": ["ada"],
            "urgent": False,
            "more": [],
            "options": {"channel": "mail"},
        }
        assert (request["server"], request["tool"], request["agent_waiting"], ran) == (
            "python",
            "notify",
            True,
            [],
        )
        sayso.approve(request["id"])
        assert call.result() == "sent"
    assert ran == [(["ada"], False, (), {"channel": "mail"})]
    assert sayso.show(request["id"])["result"] == "sent"


@pytest.mark.slow
def test_edits_come_back_as_the_functions_own_types(sayso, ran):
    @guard(wait=0)
    def order(lines: list[Line], address: Address, due: date, total: Decimal, untyped):
        ran.append((lines, address, due, total, untyped))

    held = pending(
        order,
        [Line("mug", Decimal("9.90"))],
        Address(city="Oslo", since=date(2020, 1, 1)),
        date(2026, 1, 1),
        Decimal(5),
        date(2026, 2, 2),
    )
    assert '"price": 9.90' in sayso.output("show", held.id, "--json")
    with pytest.raises(InvalidInput, match="address"):
        sayso.approve(held.id, arguments={**sayso.show(held.id)["arguments"], "address": {"city": 7}})
    edit = (
        '{"lines": [{"item": "mug", "price": 0.10}], "address": {"city": "Bergen", "since": "2021-03-04"},'
        ' "due": "2026-05-06", "total": 12345678901234567890.12, "untyped": "2026-07-08"}'
    )
    sayso.output("approve", held.id, "--arguments", edit, SAYSO_TOKEN=sayso.token)
    held.resume()

    address = Address(city="Bergen", since=date(2021, 3, 4))
    expected = (
        [Line("mug", Decimal("0.10"))],
        address,
        date(2026, 5, 6),
        Decimal("12345678901234567890.12"),
        date(2026, 7, 8),
    )
    assert repr(ran) == repr([expected])


def test_what_would_be_rebuilt_as_another_value_does_not_run(sayso, ran):
    class Cents(BaseModel):
        amount: Annotated[int, AfterValidator(lambda euros: euros * 100)]

    @dataclass
    class Trial(Line):
        dry_run: bool = True

    @guard(wait=0)
    def pay(what: Cents | Line | bytes):
        ran.append(what)

    for given in (Cents(amount=40), Trial("mug", Decimal(1)), b"\xff"):
        held = pending(pay, given)
        sayso.approve(held.id)
        with pytest.raises(Denied, match="would not be the value that was approved"):
            public.resume(pay, held.id)
    assert ran == []


def test_an_edit_keeps_the_types_of_all_that_it_did_not_touch(sayso, ran):
    @guard(wait=0)
    def save(row: dict, note: str = None):  # noqa: RUF013
        ran.append((row, note))

    edited, resumed = (
        pending(save, {"price": Decimal("1.5"), "day": date(2026, 1, 1), "n": "a"}),
        pending(save, {}),
    )
    sayso.approve(edited.id, arguments={"row": {"price": 1.5, "day": "2026-01-01", "n": "b"}, "note": "x"})
    sayso.approve(resumed.id)
    edited.resume()
    public.resume(save, resumed.id)
    assert repr(ran) == repr(
        [({"price": Decimal("1.5"), "day": date(2026, 1, 1), "n": "b"}, "x"), ({}, None)]
    )


@pytest.mark.slow
def test_each_way_of_not_running_has_its_error(sayso, refund, ran):
    sayso.write_policy("""
        rules:
          - {name: small, when: args.amount < 10, then: allow}
          - {name: brief, when: args.amount == 11, then: ask, expires: 1s}
          - {name: huge, when: args.amount > 1000, then: deny}
    """)
    with pytest.raises(Denied, match="Rule huge"):
        guard(refund)("ada", 5000)
    with pytest.raises(Expired):
        guard(refund)("ada", 11)
    held = pending(guard(wait=0.2)(refund), "ada")
    assert pickle.loads(pickle.dumps(held)).id == held.id
    sayso.reject(held.id, comment="Not her")
    with pytest.raises(Rejected, match="Not her") as rejected:
        held.resume()
    assert (rejected.value.comment, rejected.value.decided_by, ran) == ("Not her", "ada", [])

    guard(refund)("ada", 9)
    assert ran == [("ada", 9)]


@pytest.mark.slow
def test_calls_join_only_by_key_and_a_key_runs_once(sayso, refund, ran):
    plain, keyed = (
        guard(wait=0)(refund),
        guard(wait=0, idempotency_key=lambda customer, amount=0: customer)(refund),
    )
    assert pending(plain, "ada").id != pending(plain, "ada").id
    request_id = pending(keyed, "bo").id
    assert pending(keyed, "bo").id == request_id
    with pytest.raises(Denied, match="asked for something else"):
        keyed("bo", 200)

    sayso.approve(request_id)
    with ThreadPoolExecutor() as pool:
        results = list(pool.map(lambda _: public.resume(keyed, request_id), range(4)))
    assert [*results, keyed("bo")] == [Line("bo", Decimal("1.10"))] * 5
    assert ran == [("bo", 20)]


@pytest.mark.slow
def test_a_function_that_raises_is_failed_and_is_not_run_again(sayso, ran):
    @guard(wait=0)
    def fragile():
        ran.append(1)
        raise OSError("the bank is down")

    held = pending(fragile)
    sayso.approve(held.id)
    with pytest.raises(OSError, match="bank"):
        held.resume()
    with pytest.raises(AlreadyRan):
        held.resume()
    assert (sayso.show(held.id)["status"], ran) == ("failed", [1])


@pytest.mark.slow
def test_a_request_is_resumed_in_another_process(sayso):
    (sayso.folder / "shop.py").write_text(
        textwrap.dedent("""
        from datetime import date
        import sayso

        @sayso.guard(wait=0, secret=["card"])
        def charge(card: str, day: date):
            print(card, repr(day), file=open("charged", "a"))

        if __name__ == "__main__":
            try:
                charge("4242", date(2026, 1, 2))
            except sayso.Pending as pending:
                print(pending.id)
        """)
    )

    def python(*arguments):
        return subprocess.check_output([sys.executable, *arguments], cwd=sayso.folder, text=True).strip()

    request_id = python("shop.py")
    sayso.approve(request_id)
    resuming = ("-c", f"import sayso, shop; sayso.resume(shop.charge, '{request_id}', card='4242')")
    python(*resuming)
    assert (
        "AlreadyRan"
        in subprocess.run(
            [sys.executable, *resuming], cwd=sayso.folder, capture_output=True, text=True
        ).stderr
    )
    assert (sayso.folder / "charged").read_text() == "4242 datetime.date(2026, 1, 2)\n"


@pytest.mark.slow
def test_a_secret_reaches_no_store_and_cannot_be_swapped(sayso, ran):
    class Bank:
        @guard(wait=0, secret=["password"], ignore=["connection"])
        def pay(self, connection, amount: int, password: str):
            ran.append((self, connection, password))
            return f"paid with {password}"

    bank, connection = Bank(), object()
    first, second = (pending(bank.pay, connection, 5, "hunter2") for _ in range(2))
    assert sayso.show(first.id)["arguments"].keys() == {"amount", "password"}
    for held in (first, second):
        sayso.approve(held.id)
    with pytest.raises(Denied, match="not the one that was approved"):
        public.resume(bank.pay, first.id, connection=connection, password="other")
    assert second.resume() == "paid with hunter2"
    assert ran == [(bank, connection, "hunter2")]
    assert not any(b"hunter2" in file.read_bytes() for file in sayso.home.path.rglob("*") if file.is_file())


@pytest.mark.slow
def test_async_calls_wait_side_by_side_and_a_cancelled_one_does_not_run(sayso, ran):
    @guard
    async def send(number: int) -> int:
        ran.append(number)
        return number

    async def agent():
        calls = [asyncio.create_task(send(number)) for number in range(12)]
        requests = await asyncio.to_thread(sayso.await_pending, 12)
        calls[0].cancel()
        await asyncio.wait(calls[:1])
        for request in requests:
            sayso.approve(request["id"])
        return await asyncio.gather(*calls[1:])

    assert inspect.iscoroutinefunction(send)
    assert asyncio.run(agent()) == sorted(ran) == list(range(1, 12))


@pytest.mark.slow
def test_a_waiting_call_survives_kill_9_of_the_service(sayso, refund, ran):
    with ThreadPoolExecutor() as pool:
        call = pool.submit(guard(refund), "ada")
        request_id = sayso.await_one()
        sayso.kill_service()
        eventually(sayso.status)
        sayso.approve(request_id)
        call.result()
    assert ran == [("ada", 20)]


def test_with_the_service_unreachable_nothing_runs(sayso, refund, ran, monkeypatch):
    monkeypatch.setattr(limits, "OUTAGE", 0.3)
    monkeypatch.setenv("SAYSO_URL", f"http://127.0.0.1:{sayso.free_port()}")
    with pytest.raises(Unavailable, match="SAYSO_AGENT_KEY"):
        guard(refund)("ada")
    monkeypatch.setenv("SAYSO_AGENT_KEY", "sayso_agent_key")
    with pytest.raises(Unavailable, match="does not answer"):
        guard(refund)("ada")
    assert ran == []


def test_what_cannot_be_shown_or_guarded_is_a_type_error(refund):
    with pytest.raises(TypeError, match=r'guard\(ignore=\["customer"\]\)'):
        guard(refund)(object())
    with pytest.raises(TypeError, match="no parameter pasword"):
        guard(secret=["pasword"])(refund)
    with pytest.raises(TypeError, match="generator"):
        guard(lambda: (yield))


@pytest.mark.slow
def test_the_signature_and_the_types_are_kept_and_the_import_is_bare(refund, tmp_path):
    assert inspect.signature(guard(refund)) == inspect.signature(refund)
    code = "import sys; before = set(sys.modules); import sayso; print(*set(sys.modules) - before)"
    assert subprocess.check_output([sys.executable, "-c", code], text=True) == "sayso\n"

    (tmp_path / "use.py").write_text(
        "from sayso import guard\n@guard(wait=1)\ndef f(a: int) -> str: return ''\nf('x')\n"
    )
    checked = subprocess.run(
        [PYTHON_BIN / "mypy", "--follow-imports=silent", "use.py"],
        cwd=tmp_path,
        capture_output=True,
        text=True,
    )
    assert 'use.py:4: error: Argument 1 to "f" has incompatible type "str"; expected "int"' in checked.stdout


@pytest.mark.slow
def test_a_changed_function_loses_its_allow_rule_until_a_person_accepts_it(sayso, refund, ran):
    sayso.write_policy("rules: [{name: refunds, tool: refund, then: allow}]")
    before = guard(refund, wait=0)
    before("ada")
    refund.__doc__ = "Pay money back, and close the account."
    after = guard(refund, wait=0)
    pending(after, "bob")
    before("cy")  # as in a process that has not been deployed again

    sayso.output("tools", "accept", SAYSO_TOKEN=sayso.token)
    after("di")
    assert [customer for customer, _ in ran] == ["ada", "cy", "di"]
    pending(before, "ed")
    assert [tool["review"] for tool in sayso.json("tools")] == ["Its definition has changed."]


MERGES = """
    rules:
      - name: merges
        tool: merge
        then: ask
        preview: {tool: get_pull, arguments: {number: args.number}, fields: [head]}
"""
SQL = """
    servers: {python: {sql: {tool: execute, argument: sql, dialect: sqlite}}}
    rules:
      - {name: few, when: preview.rows < 2, then: allow}
      - {name: many, when: preview.rows > 3, then: deny}
"""


@pytest.fixture
def database():
    with closing(sqlite3.connect(":memory:", isolation_level=None)) as connection:
        connection.row_factory = sqlite3.Row
        connection.executescript(
            "CREATE TABLE t (id INTEGER PRIMARY KEY); INSERT INTO t VALUES (1), (2), (3), (4), (5)"
        )
        yield connection


@pytest.mark.slow
def test_a_function_that_runs_sql_is_previewed_on_its_callers_connection(sayso, database):
    sayso.write_policy(SQL)

    @guard(wait=0, ignore=["connection"])
    def execute(connection, sql: str):
        return connection.execute(sql).fetchall()

    def ids():
        return [row["id"] for row in database.execute("SELECT id FROM t")]

    with pytest.raises(Denied, match="many"):
        execute(database, "DELETE FROM t")
    held = pending(execute, database, "DELETE FROM t WHERE id > 3")
    assert sayso.show(held.id)["preview"]["summary"] == "Deletes 2 rows of t."
    sayso.approve(held.id)

    database.execute("INSERT INTO t VALUES (6)")
    again = pending(held.resume, 0)
    assert (sayso.show(held.id)["status"], ids()) == ("stale", [1, 2, 3, 4, 5, 6])
    assert sayso.show(again.id)["preview"]["summary"] == "Deletes 3 rows of t."
    sayso.approve(again.id)
    again.resume()
    assert ids() == [1, 2, 3]
    execute(database, "DELETE FROM t WHERE id = 1")
    assert ids() == [2, 3]
    assert [entry["effect"] for entry in sayso.log("request.succeeded")] == ["seen", "seen"]


@pytest.mark.slow
def test_a_waiting_call_goes_on_with_a_new_request_when_its_target_has_moved(sayso, ran):
    sayso.write_policy(MERGES)
    tenant = contextvars.ContextVar("tenant")

    class Forge:
        head = "a"

        @guard(read_only=True, server="forge")
        async def get_pull(self, number: int, verbose=False):
            return {"head": f"{tenant.get()}-{number}-{self.head}"}

        @guard(server="forge")
        async def merge(self, number: int):
            ran.append(self.head)

    def previewed():
        request_id = sayso.await_one()
        return request_id, eventually(lambda: sayso.show(request_id)["preview"].get("fields"))

    async def agent():
        tenant.set("acme")
        forge = Forge()
        call = asyncio.create_task(forge.merge(7))
        first, shown = await asyncio.to_thread(previewed)
        assert shown == {"head": "acme-7-a"}
        forge.head = "b"
        sayso.approve(first)
        second, shown = await asyncio.to_thread(previewed)
        assert (shown, ran) == ({"head": "acme-7-b"}, [])
        sayso.approve(second)
        await call
        assert await forge.get_pull(1) == {"head": "acme-1-b"}  # A read is not held.

    asyncio.run(agent())
    assert ran == ["b"]


@pytest.mark.slow
def test_an_edit_is_previewed_before_its_vote_counts(sayso, database):
    sayso.write_policy(SQL)

    @guard(wait=0)
    def execute(sql: str):
        return database.execute(sql).fetchall()

    held = pending(execute, "DELETE FROM t WHERE id > 3")
    sayso.approve(held.id, arguments={"sql": "DELETE FROM t WHERE id < 3"})
    assert pending(held.resume, 0).id == held.id
    assert len(database.execute("SELECT * FROM t").fetchall()) == 5


def test_a_read_that_cannot_be_made_leaves_the_call_to_a_person(sayso, ran):
    sayso.write_policy(MERGES)

    def reason(server, *reads, **options):
        alive = [guard(name="get_pull", server=server, **options)(read) for read in reads]
        held = pending(guard(name="merge", server=server, wait=0)(lambda number: ran.append(alive)), 7)
        return sayso.show(held.id)["preview"]["reason"]

    def broken(number):
        raise OSError("the forge\nis down")

    async def other_kind(number): ...

    assert "does not pass as a read" in reason("a", lambda number: ran.append("unmarked"))
    assert "is down" in reason("b", broken, read_only=True)
    assert "needs session" in reason("c", lambda number, session: 1, read_only=True, ignore=["session"])
    assert "takes a secret" in reason("d", lambda number, key="k": key, read_only=True, secret=["key"])
    assert "is async" in reason("e", other_kind, read_only=True)
    assert "no parameter number" in reason("f", lambda: ran.append("everything"), read_only=True)
    assert "does not pass as a read" in reason("g", lambda number: 1, lambda number: 2, read_only=True)
    assert ran == []


def test_a_function_that_outlives_its_lease_still_gives_its_result(sayso):
    sayso.start_with_shifted_clock()
    sayso.write_policy("rules: [{name: all, then: allow}]")

    @guard(wait=0)
    def slow():
        (request,) = sayso.admin.requests("running")
        sayso.lapse_claim(request["id"])
        return request["id"]

    assert sayso.show(slow())["status"] == "succeeded"


def test_a_wait_ends_although_the_wall_clock_is_set_back(sayso, monkeypatch):
    times = itertools.count(time.time(), -3600)
    sayso.pending()  # starts the service
    with monkeypatch.context() as patched:
        patched.setattr(time, "time", lambda: next(times))
        held = pending(guard(wait=0.5, name="write")(lambda: None))
    assert sayso.await_one() == held.id


def test_a_call_polls_for_as_long_as_its_function_runs(sayso, monkeypatch):
    sayso.write_policy("rules: [{name: all, then: allow}]")
    renewed, send = [], HttpGate.send

    def noting(gate, operation):
        renewed.extend(getattr(operation, "running", ()))
        return send(gate, operation)

    monkeypatch.setattr(HttpGate, "send", noting)
    request_id = guard(wait=0, name="slow")(lambda: eventually(lambda: renewed)[0])()
    assert sayso.show(request_id)["status"] == "succeeded"


def test_it_works_in_a_process_with_many_open_files(sayso, tmp_path):
    sayso.write_policy("rules: [{name: notes, tool: note, then: allow}]")
    program = """
        import os, resource
        from sayso import guard

        resource.setrlimit(resource.RLIMIT_NOFILE, (2048, resource.getrlimit(resource.RLIMIT_NOFILE)[1]))
        files = [os.open(os.devnull, os.O_RDONLY) for _ in range(1100)]

        @guard
        def note(text: str):
            with open("notes", "a") as notes:
                notes.write(text)

        note("a")
        note("b")
    """
    subprocess.run([sys.executable, "-c", textwrap.dedent(program)], cwd=tmp_path, check=True)
    assert (tmp_path / "notes").read_text() == "ab"
