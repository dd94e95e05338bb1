"""The history's search. Each answer must be the same before the index has heard of a change, and after."""

import json
from contextlib import closing
from pathlib import Path

import pytest

from sayso.core.roles import Role
from sayso.core.shapes import Ask
from sayso.service.context import Service
from sayso.service.log import erasure
from sayso.service.people import accounts
from sayso.service.requests import approvals, cards, history, voting
from sayso.service.search import indexing, terms, texts
from sayso.store import bitmaps, search_index, tables
from tests.service.calls import hold_at, hold_in, run
from tests.service.conftest import ADMIN, AGENT, rows, submit
from tests.service.team import hold, join, pass_time, rules
from tests.support.released import as_released

WRITTEN_AND_TYPED = [
    ("Öztürk", "ÖZTÜRK"),
    ("Rene\u0301e", "renée"),
    ("Łukasz Søren", "lukasz soren"),
    ("Zoë", "ZOE\u0308"),
    ("Straße", "STRASSE"),
    ("GROẞMANN", "großmann"),
    ("Οδυσσεύς", "ΟΔΥΣΣΕΥΣ"),
    ("ΚΟΣΜΗΜΑ", "κος"),
    ("İstanbul", "istanbul"),
    ("Diyarbak\u0131r", "D\u0130YARBAKIR"),
    ("Москва", "мОСК"),
    ("東京都の請求書", "請求"),
    ("\u1112\u1161\u11ab\u1100\u1173\u11af", "한글"),
    ("\uff30\uff21\uff39\uff30\uff21\uff2c", "paypal"),
    ("zero\u200bwidth", "zerowidth"),
    ("\U00010400\U00010401", "\U00010428"),
    ('C:\\temp\\"100%_sure"', '\\"100%_'),
    ("nul\0byte", "nul\0b"),
]


def found(service, text="", person=ADMIN, **filters):
    page = history.search(service, person, history.Filters(text, **filters), None)
    return [each["id"] for each in page["requests"]]


def before_and_after_indexing(service):
    assert rows(service, tables.search_queue)
    yield
    indexing.catch_up(service)
    assert rows(service, tables.search_queue) == []
    yield


def is_indexed(service, word):
    """Whether any part of the word is."""
    query = terms.query([texts.fold(word)], (), "", "", None, None, None)
    runs = {clause[0] for clause in query.clauses}
    return any(row.term in runs for row in rows(service, tables.search_terms))


def test_case_and_unicode_form_are_ignored_in_any_script(service):
    ids = [hold(service, name=written) for written, _ in WRITTEN_AND_TYPED]
    for _ in before_and_after_indexing(service):
        assert [found(service, typed) for _, typed in WRITTEN_AND_TYPED] == [[each] for each in ids]


def test_names_arguments_edits_comments_and_results_are_searched(service):
    refund = hold_at(service, "payments", "create_refund", amount=12.50, deep=[{"key": True}])
    nested = json.dumps({"customer": "Müller 🎉", "folder": 'D:\\"quoted"'})
    ran = run(
        service,
        hold(service, to="alpha"),
        f"Paid Öztürk: {nested}",
        arguments={"to": "omega"},
        comment="Voilà, ça va",
    )
    hidden = hold(service, to="abc", other="bcd")
    for _ in before_and_after_indexing(service):
        for text in ("PAYMENTS.Create_Refund", refund, refund[:6].upper(), "12.5 key true"):
            assert found(service, text) == [refund], text
        for text in (
            "ÖZTÜRK",
            "MÜLLER",
            "🎉",
            'd:\\"quoted"',
            "alpha",
            "omega",
            "voilà ça",
            "ada omega paid",
        ):
            assert found(service, text) == [ran], text
        assert found(service, "coder") == found(service, " \u200b ") == [hidden, ran, refund]
        for text in ("jsonrpc", "omega refund", "abcd", "\ud800", "' OR 1=1 --"):
            assert found(service, text) == [], text


def test_sayso_s_own_keys_find_nothing(service):
    approval = approvals.ask(service, AGENT, Ask(summary="Delete a user"))["id"]
    hook = hold_in(service, "coder", "night")
    assert (found(service, "delete"), found(service, "night")) == ([approval], [hook])
    assert [found(service, word) for word in ("terms", "brief", "summary", "workspace", "context")] == [
        []
    ] * 5


def test_a_change_after_indexing_is_found_and_the_old_status_is_not(service):
    request_id = hold(service, n=1)
    indexing.catch_up(service)
    run(service, request_id, "Shipped")
    for _ in before_and_after_indexing(service):
        assert found(service, "shipped", status="succeeded") == [request_id]
        assert found(service, status="pending") == []
    with service.read() as snapshot:
        query = terms.query([], ["pending"], "", "", None, None, None)
        assert list(search_index.candidates(snapshot, query, 1000)) == []


def test_a_text_too_large_for_the_index_is_searched_to_its_end(service):
    large = submit(service, "w1", content="." * terms.MOST_BYTES + "Öztürk")["id"]
    varied = submit(service, "w2", content="".join(map(chr, range(0x4E00, 0x9000))) + "Öztürk")["id"]
    for _ in before_and_after_indexing(service):
        assert (found(service, "ÖZTÜRK"), found(service, "absent")) == ([varied, large], [])
    assert len(rows(service, tables.search_terms)) < 20


def test_filters_match_what_the_pages_print(service, monkeypatch):
    monkeypatch.setattr(search_index, "_FEW", 0)
    bot = join(service, "billing-bot", role=Role.AGENT)
    asked = approvals.ask(service, bot, Ask(summary="Send the invoice"))["id"]
    voting.approve(service, ADMIN, asked)
    ran = run(service, hold(service, n=1))
    middle = service.clock() + 3600
    pass_time(service, 3601)
    voting.approve(service, ADMIN, waiting := hold(service, n=2))
    voting.reject(service, ADMIN, rejected := hold(service, n=3))
    for _ in before_and_after_indexing(service):
        page = history.search(service, ADMIN, history.Filters(), None)
        assert (page["agents"], page["servers"]) == (["billing-bot", "coder"], ["sayso", "sim"])
        assert found(service, agent="billing-bot") == found(service, "INVOICE", server="sayso") == [asked]
        assert found(service, status="approved") == [waiting, ran, asked]
        assert found(service, status="unsent") == [waiting]
        assert found(service, status="released") == found(service, status="nonsense") == []
        assert found(service, since=middle) == [rejected, waiting]
        assert found(service, until=middle) == [ran, asked]
        assert found(service, "write", since=middle - 7200, until=middle, status="approved") == [ran]


def test_pages_go_through_every_block(service, monkeypatch):
    monkeypatch.setattr(history, "PAGE", 2)
    monkeypatch.setattr(search_index, "_BLOCKS_AT_ONCE", 2)
    ids = []
    for n in range(9):
        ids.insert(0, hold(service, n=n, kind="odd" if n % 2 else "even!"))
        with service.change() as transaction:
            if service.database.is_shared:
                transaction.all(f"SELECT setval('serials', nextval('serials') + {bitmaps.SIZE - 3})")
            else:
                transaction._serial = transaction.serial + bitmaps.SIZE - 3
                transaction.has_written = True
    for _ in before_and_after_indexing(service):
        for filters, expected in ((history.Filters("even!"), ids[::2]), (history.Filters(), ids)):
            pages = [history.search(service, ADMIN, filters, None)]
            while before := pages[-1]["older_than"]:
                pages.append(history.search(service, ADMIN, filters, before))
            assert [each["id"] for page in pages for each in page["requests"]] == expected
    assert len({row.block for row in rows(service, tables.search_terms)}) >= 8


def test_a_person_finds_only_what_concerns_them(service):
    fay, max_ = join(service, "fay", "finance"), join(service, "max", "legal")
    rules(service, "tool: pay, then: ask, approvers: {finance: 1}")
    secret = hold_at(service, "bank", "pay", join(service, "treasurer", role=Role.AGENT), to="Öztürk")
    public = hold(service, to="Öztürk")
    for _ in before_and_after_indexing(service):
        assert found(service, "öztürk", fay) == found(service, person=fay) == [public, secret]
        assert found(service, "öztürk", max_) == found(service, person=max_) == [public]
        assert found(service, secret, max_) == found(service, person=max_, agent="treasurer") == []
        page = history.search(service, max_, history.Filters(), None)
        assert (page["agents"], page["servers"]) == (["coder"], ["sim"])

    rules(service, "tool: pay, then: ask, approvers: {legal: 1}")
    for _ in before_and_after_indexing(service):
        assert [found(service, "bank", each) for each in (fay, max_)] == [[], [secret]]

    voting.reject(service, max_, secret)
    indexing.catch_up(service)
    accounts.remove(service, ADMIN, "max")
    page = history.search(service, join(service, "max"), history.Filters("bank"), None)
    assert (page["requests"], page["agents"]) == ([], ["coder"])


def test_what_is_erased_leaves_the_index_with_the_same_commit(service):
    edited = hold(service, name="Ζυγός")
    indexing.catch_up(service)
    run(service, edited, "Жираф", arguments={"name": "שלום"}, comment="ありがとう")
    other = hold(service, name="Kept")
    indexing.catch_up(service)
    words = ("Ζυγός", "Жираф", "שלום", "ありがとう")
    assert all(is_indexed(service, word) and found(service, word) == [edited] for word in words)

    erasure.erase_request(service, ADMIN, edited)
    for _ in before_and_after_indexing(service):
        assert [word for word in words if is_indexed(service, word) or found(service, word)] == []
        assert (found(service, "write"), found(service, "kept")) == ([other, edited], [other])


def test_retention_takes_results_out_of_the_index_and_leaves_the_arguments(service):
    old = run(service, hold(service, name="Öztürk"), "Жираф")
    pass_time(service, 100)
    recent = run(service, hold(service, name="Other"), "Ζυγός")
    indexing.catch_up(service)
    erasure.expire(service, 50)
    for _ in before_and_after_indexing(service):
        assert not is_indexed(service, "Жираф")
        assert [found(service, word) for word in ("Жираф", "Öztürk", "Ζυγός")] == [[], [old], [recent]]


@pytest.mark.parametrize("change", ["erasure", "result"])
def test_a_change_while_the_indexer_reads_is_not_lost(service, monkeypatch, change):
    request_id, write = hold(service, name="Жираф"), service.change
    if change == "erasure":
        voting.reject(service, ADMIN, request_id)

    def change_first():
        monkeypatch.undo()
        erasure.erase_request(service, ADMIN, request_id) if change == "erasure" else run(service, request_id)
        return write()

    monkeypatch.setattr(service, "change", change_first)
    indexing.index_some(service)
    for _ in before_and_after_indexing(service):
        assert is_indexed(service, "Жираф") == (change == "result")
        assert found(service, "done") == [request_id] * (change == "result")


def test_a_store_of_the_first_release_is_searchable_after_its_upgrade(tmp_path, database_url):
    home = as_released(
        Path(__file__).parent.parent / "released" / "0.1.0" / "sayso.db", tmp_path, database_url
    )
    with closing(Service(home, "http://127.0.0.1:1")) as service:
        everything = cards.list_requests(service, ADMIN, None, -1, 99)[::-1]
        expected = [each["id"] for each in everything if "2000" in json.dumps(each["arguments"])]
        assert 0 < len(expected) < len(everything)
        for _ in before_and_after_indexing(service):
            assert found(service, "AMOUNT 2000") == expected
            agents = history.search(service, ADMIN, history.Filters(), None)["agents"]
            assert agents == sorted({each["agent"] for each in everything})
