"""Folding text, the index's sets, and times in a zone."""

import sys
import unicodedata
from zoneinfo import ZoneInfo

import pytest
from hypothesis import given
from hypothesis import strategies as st

from sayso.core import folding, times
from sayso.service.overview import figures
from sayso.store import bitmaps

BERLIN = ZoneInfo("Europe/Berlin")


def test_every_letter_folds_as_its_other_cases_and_forms_do():
    letters = [each for each in map(chr, range(sys.maxunicode + 1)) if each.lower() != each.upper()]
    for fold in (folding.caseless, folding.plain):
        differing = [
            letter
            for letter in letters
            for other in (letter.upper(), letter.lower(), unicodedata.normalize("NFD", letter))
            if fold(other) != fold(letter)
        ]
        assert differing == []


@pytest.mark.parametrize(("one", "other"), [("か", "が"), ("कल", "काल"), ("a=b", "a≠b"), ("하", "한")])
def test_marks_that_make_another_letter_are_kept(one, other):
    assert folding.plain(one) != folding.plain(other)


def test_names_keep_their_accents():
    assert folding.caseless("MÜLLER") == folding.caseless("mu\u0308ller") != folding.caseless("muller")


sets = st.builds(
    lambda start, count, step: set(range(start, bitmaps.SIZE, step)[:count]),
    st.sampled_from([0, 7, 200, bitmaps.SIZE - 300]),
    st.sampled_from([0, 1, 255, 256, 257, 1024, 1025]),
    st.integers(1, 3),
)


@given(sets, sets, sets)
def test_a_packed_set_is_a_set(first, added, removed):
    packed = bitmaps.adding(bitmaps.adding(b"", first), added)
    packed = bitmaps.removing(packed, removed, bitmaps.of(removed))
    expected = (first | added) - removed
    assert list(bitmaps.members(bitmaps.union([packed]))) == sorted(expected, reverse=True)
    assert packed == bitmaps.adding(b"", expected)
    each = [bitmaps.adding(b"", members) for members in (first, added, removed)]
    assert bitmaps.union(each) == bitmaps.of(first | added | removed)


@pytest.mark.parametrize(
    ("text", "since", "until"),
    [
        ("2026-03-29", "2026-03-28T23:00", "2026-03-29T22:00"),  # 23 hours
        ("2026-10-25", "2026-10-24T22:00", "2026-10-25T23:00"),  # 25 hours
        ("2026-10-25 02:30", "2026-10-25T00:30", "2026-10-25T01:30"),  # twice
        ("2026-03-29 02:30", "2026-03-29T00:30", "2026-03-29T01:30"),  # never
        ("2026-07-01T12:00Z", "2026-07-01T12:00", "2026-07-01T12:00"),
        ("9999-12-31", "2999-01-01T00:00", "2999-01-02T00:00"),
        ("0001-01-01", "1971-01-01T00:00", "1971-01-02T00:00"),
    ],
)
def test_a_period_is_read_in_its_zone(text, since, until):
    assert [times.iso(times.moment(text, 0, is_end, BERLIN))[:16] for is_end in (False, True)] == [
        since,
        until,
    ]


def test_the_overviews_days_are_those_of_the_zone():
    edges = figures.edges(times.from_iso("2026-10-26T23:30Z"), 3, BERLIN)
    assert [times.iso(edge)[5:13] for edge in edges] == ["10-24T22", "10-25T23", "10-26T23", "10-27T23"]
    hours = figures.edges(times.from_iso("2026-10-26T12:10Z"), 1, ZoneInfo("Asia/Kathmandu"))
    assert [times.iso(hours[n])[5:16] for n in (0, -1)] == ["10-25T12:15", "10-26T12:15"]
