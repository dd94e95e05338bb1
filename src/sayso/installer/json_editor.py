"""Rewrites JSON only where its value differs, and so keeps its comments and layout."""

import json
import re
from difflib import SequenceMatcher
from typing import Any, NamedTuple

from sayso.config import jsonc

_BETWEEN = re.compile(r"[\s,:]*")
_LINE_END = re.compile(r"\r?\n")


def rewrite(text: str, value: Any) -> str:
    if not jsonc.without_comments(text).strip():
        return f"{text.rstrip()}\n{_dumped(value, '', '  ')}\n".lstrip()
    return _Editor(text).whole(value)


def _dumped(value: Any, indent: str | None, step: str) -> str:
    """On one line where there is no `indent`, and for a list of words."""
    is_flat = isinstance(value, list) and not any(isinstance(item, dict | list) for item in value)
    if indent is None or is_flat:
        return json.dumps(value, ensure_ascii=False)
    return json.dumps(value, ensure_ascii=False, indent=step).replace("\n", f"\n{indent}")


class _Member(NamedTuple):
    lead: str
    """The space and the comments before it."""
    start: int
    value_start: int
    end: int
    note: str
    """A comment behind it on its line."""


class _Editor:
    def __init__(self, text: str) -> None:
        self._text = text
        self._bare = jsonc.without_comments(text)
        self._strict = jsonc.without_trailing_commas(self._bare)
        self._decode = json.JSONDecoder().raw_decode
        indented = re.search(r'\n([ \t]+)"', text)
        self._step = indented[1] if indented else "  "

    def whole(self, new: Any) -> str:
        start = self._next(0)
        old, end = self._decode(self._strict, start)
        return self._text[:start] + self._edited(start, end, old, new, "") + self._text[end:]

    def _next(self, position: int) -> int:
        found = _BETWEEN.match(self._strict, position)
        assert found is not None
        return found.end()

    def _edited(self, start: int, end: int, old: Any, new: Any, indent: str | None) -> str:
        if old == new:
            return self._text[start:end]
        if type(old) is not type(new) or not isinstance(old, dict | list):
            return _dumped(new, indent, self._step)
        members, closing = self._members(start, end, isinstance(old, dict))
        if not members and not closing.strip():
            return _dumped(new, indent, self._step)
        return self._container(start, end, members, closing, old, new)

    def _members(self, start: int, end: int, has_keys: bool) -> tuple[list[_Member], str]:
        members: list[_Member] = []
        position, lead = self._next(start + 1), self._text[start + 1 : self._next(start + 1)]
        while position < end - 1:
            value_start = self._next(self._decode(self._strict, position)[1]) if has_keys else position
            value_end = self._decode(self._strict, value_start)[1]
            following = self._next(value_end)
            gap, bare = self._text[value_end:following], self._bare[value_end:following]
            if (comma := bare.find(",")) >= 0:
                gap, bare = gap[:comma] + gap[comma + 1 :], bare[:comma] + bare[comma + 1 :]
            cut = line_end.start() if (line_end := _LINE_END.search(bare)) else 0
            members.append(_Member(lead, position, value_start, value_end, gap[:cut]))
            position, lead = following, gap[cut:]
        return members, lead

    def _container(
        self, start: int, end: int, members: list[_Member], closing: str, old: Any, new: Any
    ) -> str:
        leads = [member.lead for member in members] or [closing + self._step]
        indent = next(
            (re.split(r"\S", lead.rpartition("\n")[2])[0] for lead in reversed(leads) if "\n" in lead), None
        )
        ends_in_comma = bool(members) and "," in self._bare[members[-1].end : end]
        old_values, new_values = (
            list(each.values() if isinstance(each, dict) else each) for each in (old, new)
        )
        text, is_in_comment, left = self._text[start], False, len(new)

        def put(lead: str, body: str, note: str) -> None:
            nonlocal text, is_in_comment
            if is_in_comment and not _LINE_END.match(lead):
                lead = f"\n{indent or ''}{lead.lstrip(' ')}"
            text += lead + body + note
            is_in_comment = "//" in note

        for was, now in _aligned(old, new):
            if now is None:
                assert was is not None
                gone = members[was]
                inside = jsonc.COMMENT.findall(self._text[gone.start : gone.end])
                for comment in filter(None, [*jsonc.COMMENT.findall(gone.lead), *inside, gone.note.strip()]):
                    put(" " if indent is None else f"\n{indent}", "", comment)
                continue
            left -= 1
            comma = "," if left or ends_in_comma else ""
            if was is None:
                key = f"{_dumped(list(new)[now], None, '')}: " if isinstance(new, dict) else ""
                lead = f"\n{indent}" if indent is not None else " " * (now > 0)
                put(lead, key + _dumped(new_values[now], indent, self._step) + comma, "")
            else:
                kept = members[was]
                value = self._edited(kept.value_start, kept.end, old_values[was], new_values[now], indent)
                lead = kept.lead or " " * (was == 0 and now > 0)
                lead = "" if lead == " " and now == 0 and was > 0 else lead
                put(lead, self._text[kept.start : kept.value_start] + value + comma, kept.note)
        put(closing, self._text[end - 1], "")
        return text


def _aligned(old: Any, new: Any) -> list[tuple[int | None, int | None]]:
    """Pairs of an old and a new position. One of them is None for a member that comes or goes."""
    pairs: list[tuple[int | None, int | None]] = []
    if isinstance(old, dict):
        places = {key: place for place, key in enumerate(new)}
        gone = [place for place, key in enumerate(old) if key not in new]
        before = {key: place for place, key in enumerate(old)}
        for key, place in places.items():
            while gone and key in before and gone[0] < before[key]:
                pairs.append((gone.pop(0), None))
            pairs.append((before.get(key), place))
        return [*pairs, *((place, None) for place in gone)]
    matcher = SequenceMatcher(None, list(map(repr, old)), list(map(repr, new)), autojunk=False)
    for _, old_start, old_end, new_start, new_end in matcher.get_opcodes():
        olds, news = range(old_start, old_end), range(new_start, new_end)
        pairs += zip(olds, news, strict=False)
        pairs += [(was, None) for was in olds[len(news) :]] + [(None, now) for now in news[len(olds) :]]
    return pairs
