"""Rows as servers really print them, and what can be told from them afterwards."""

import pytest

from sayso.effects.database import replies, samples
from sayso.effects.plans import Reply


def test_rows_in_pythons_notation_are_read_whatever_their_types():
    text = (
        "[{'id': -5, 'at': datetime.datetime(2026, 1, 2, 3, 4, tzinfo=zoneinfo.ZoneInfo(key='Etc/UTC')), "
        "'sum': Decimal('1.50'), 'key': UUID('00000000-0000-0000-0000-000000000001'), 'raw': b'\\x01', "
        "'tags': ['a', None], 'ratio': nan}]"
    )
    (row,) = replies.rows_in(Reply(text))
    assert row.pop("at").startswith("datetime.datetime(2026, 1, 2, 3, 4")
    assert list(row.values()) == [
        -5,
        "1.50",
        "00000000-0000-0000-0000-000000000001",
        "01",
        ["a", None],
        "nan",
    ]


@pytest.mark.parametrize(
    ("old", "new", "is_sure"),
    [
        (10, 0, True),
        ("open", "closed", True),
        (None, "x1", True),
        (True, "no", True),
        (True, "yes", False),
        ("10.00", "10.001", False),
        ({"days": 1}, "1 day", False),
        ({"a": 1, "b": 2}, '{"b": 2, "a": 1}', False),
        ("2026-01-01T00:00:00.000Z", "2026-01-01 01:00+01", False),
        ("today", "(set when it runs)", False),
    ],
)
def test_only_a_plain_difference_must_show_afterwards(old, new, is_sure):
    assert samples.surely_changes({"cell": old, "new:cell": new}) == is_sure


@pytest.mark.parametrize(
    ("text", "count"),
    [
        ("[{'affected_rows': 400}]", 400),
        ('{"data": {"rows": [{"count": 9000}], "count": 1}}', 1),
        ("UPDATE 12", 12),
        ("Query OK, 7 rows affected", 7),
        ("No results", None),
    ],
)
def test_the_count_that_a_server_reports(text, count):
    assert replies.reported_count(text) == count
