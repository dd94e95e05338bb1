"""The log's filters, and the calls that go with its entries."""

import csv
import io
import json

from sayso.audit import listing
from sayso.core.roles import Role
from sayso.core.shapes import Ask
from sayso.service.log import calls, erasure, search
from sayso.service.log.search import Search
from sayso.service.requests import approvals, voting
from tests.service.calls import hold_at, read, run
from tests.service.conftest import ADMIN
from tests.service.team import hold, join, pass_time

RELEASED_COLUMNS = "index time event actor request agent server tool principal reason details"


def requests(service, limit=100, after=None, **wanted):
    entries = search.find(service, ADMIN, Search(event="request.created", **wanted), limit, after)
    return [entry["request"] for entry in entries]


def table(service, **wanted):
    lines = listing.as_csv(calls.whole(service, search.every(service, ADMIN, Search(**wanted))))
    return list(csv.DictReader(io.StringIO(b"".join(lines).decode("utf-8-sig"), newline="")))


def test_names_match_as_they_are_printed_in_any_case(service):
    refund = hold_at(service, "payments", "create_refund")
    dotted = hold_at(service, "eu.Zahlungen", "v2.Überweisung", join(service, "İşçi", role=Role.AGENT))
    other = hold_at(service, "shop", "create_refund")
    last = hold_at(service, "shop", "löschen")
    voting.reject(service, join(service, "Öztürk"), refund)

    assert requests(service, tool="Create_Refund") == [refund, other]
    assert requests(service, 1, tool=" payments.create_refund ") == [refund]
    assert requests(service, 1, after=-1, tool="SHOP.LÖSCHEN") == [last]
    assert requests(service, tool="EU.zahlungen.V2.U\u0308BERWEISUNG") == [dotted]
    assert requests(service, tool="v2.überweisung") == requests(service, agent="işçi") == [dotted]
    assert requests(service, tool="überweisung") == requests(service, tool="payments") == []
    events = [entry["event"] for entry in search.find(service, ADMIN, Search(person="ÖZTÜRK"), 9)]
    assert events == ["person.added", "token.created", "request.rejected"]


def test_an_agent_finds_none_of_an_agent_with_a_like_name(service):
    agent = join(service, "bot", role=Role.AGENT)
    hold_at(service, "shop", "write", agent._replace(name="BOT"))
    own = hold_at(service, "shop", "write", agent)
    assert {entry.get("request") for entry in search.every(service, agent, Search())} == {own}


def test_approved_includes_the_calls_that_then_ran(service):
    ran = run(service, hold(service, n=1))
    voting.approve(service, ADMIN, waiting := hold(service, n=2))
    voting.reject(service, ADMIN, hold(service, n=3))
    hold(service, n=4)
    assert [requests(service, status=word) for word in ("approved", "unsent")] == [[ran, waiting], [waiting]]


def test_each_row_has_the_call_as_it_stood(service):
    read(service, path="/a")
    paid = run(service, hold(service, amount=500), "Paid Öztürk", arguments={"amount": 50}, comment="=1+1\nx")
    asked = approvals.ask(service, join(service, "bot", role=Role.AGENT), Ask(summary="Send it"))["id"]

    rows = table(service, request=paid)
    assert list(rows[0]) == [*RELEASED_COLUMNS.split(), "arguments", "input", "comment", "result"]
    assert [row["arguments"] for row in rows] == ['{"amount":500}', *['{"amount":50}'] * 5]
    assert [row["comment"] for row in rows if row["comment"]] == ["'=1+1⟨LF⟩x"]
    assert "Paid Öztürk" in rows[-1]["result"]
    assert [row["arguments"] for row in table(service, event="request.voted")] == ['{"amount":50}']
    assert [row["arguments"] for row in table(service, status="passed")] == ['{"path":"/a"}']
    assert json.loads(table(service, request=asked)[0]["input"])["brief"]["summary"] == "Send it"

    entries = search.find(service, ADMIN, Search(), 100)
    shown = list(map(listing.excerpts, calls.starts(service, entries)))
    assert {"arguments": '{"amount":50}', "result": "Paid Öztürk"} in shown
    assert shown[-1] == {"arguments": "{}", "summary": "Send it"}


def test_erased_and_expired_content_says_so(service):
    erased, old = (run(service, hold(service, name=name), "Answer") for name in ("Secret", "Kept"))
    erasure.erase_request(service, ADMIN, erased)
    pass_time(service, 100)
    erasure.expire(service, 50)
    first, second = (f"(erased by entry {row['index']})" for row in table(service, event="content.erased"))
    expected = [(first, first), ('{"name":"Kept"}', second)]
    assert [
        (row["arguments"], row["result"]) for row in table(service, event="request.succeeded")
    ] == expected
    entries = search.find(service, ADMIN, Search(event="request.succeeded"), 9)
    assert [tuple(listing.excerpts(call).values()) for call in calls.starts(service, entries)] == expected
    assert entries[1]["request"] == old


def test_a_large_call_is_whole_in_cells_that_a_spreadsheet_holds_and_an_excerpt_on_the_page(
    service, monkeypatch
):
    arguments = {"content": "=🎉" * 30_000 + "'" * 20_000 + "END"}
    ids = [hold(service, n=n, **arguments) for n in range(3)]

    first, *rest = table(service, request=ids[0])
    assert {(row["event"], row["index"], row["arguments"][0]) for row in rest} == {
        ("continued", first["index"], "'")
    }
    assert max(len(row["arguments"].encode("utf-16-le")) // 2 for row in (first, *rest)) <= 32_767
    assert json.loads(first["arguments"] + "".join(row["arguments"][1:] for row in rest)) == {
        "n": 0,
        **arguments,
    }

    entries = search.find(service, ADMIN, Search(event="request.created"), 9)
    start = calls.starts(service, entries)[0]
    assert len(start["arguments"]["text"]) < 2048
    assert listing.excerpts(start)["arguments"].endswith("… (170,023 bytes in all)")

    monkeypatch.setattr(calls, "_PAGE_BYTES", 100_000)
    pages = [calls.page(service, entries, from_end)[0] for from_end in (False, True)]
    assert pages == [entries[:2], entries[1:]]
