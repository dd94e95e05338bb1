"""Puts names and effects into short sentences."""

from collections.abc import Sequence

from sayso.core import display
from sayso.policy.sql.results import Effect

_MOST_LISTED = 5
_LONGEST_NAME = 64


def names(items: Sequence[str]) -> str:
    return _joined([display.visible_line(display.shortened(item, _LONGEST_NAME)) for item in items])


def phrase(effects: Sequence[Effect]) -> str:
    """Completes "It ..."."""
    text = _joined(list(dict.fromkeys(effect.phrase for effect in effects if effect.phrase)))
    if any(effect.has_empty_where for effect in effects):
        return f"{text}: its WHERE says nothing of a row"
    return text + (": it has no WHERE" if any(effect.lacks_where for effect in effects) else "")


def sentence(effects: Sequence[Effect]) -> str:
    text = phrase(effects)
    return f"{text[:1].upper()}{text[1:]}."


def _joined(items: list[str]) -> str:
    if len(items) > _MOST_LISTED:
        items = [*items[:_MOST_LISTED], f"{len(items) - _MOST_LISTED} more"]
    return f"{', '.join(items[:-1])} and {items[-1]}" if len(items) > 1 else "".join(items)
