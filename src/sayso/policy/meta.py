"""Meta-tools: reads the inner calls from a call's arguments, and tracks them through an edit."""

from difflib import SequenceMatcher
from typing import Any, NamedTuple

from sayso.core import jsontext, limits
from sayso.core.call import is_tool_name
from sayso.core.errors import InvalidInput
from sayso.core.jsontext import Object
from sayso.policy import schema
from sayso.policy.rules import Wrapping

_COMPARED_BYTES = 300


class Unreadable(Exception):
    """The inner calls cannot be read, so the call is denied. The message says what to send."""


class Inner(NamedTuple):
    position: int
    """From 1."""
    name: str
    arguments: Object
    extra: Object
    """The other keys of its item in the list."""

    @property
    def label(self) -> str:
        return f"call {self.position} ({self.name})"


def unwrap(wrapping: Wrapping, arguments: Object) -> list[Inner]:
    if wrapping.list is None:
        return [_inner(wrapping, 1, arguments)._replace(extra={})]
    items = _member(arguments, wrapping.list)
    if not isinstance(items, list) or not 0 < len(items) <= limits.INNER_CALLS:
        raise Unreadable(f"{wrapping.list} must be a JSON list of 1 to {limits.INNER_CALLS} calls")
    return [_inner(wrapping, position, item) for position, item in enumerate(items, 1)]


def _inner(wrapping: Wrapping, position: int, item: Any) -> Inner:
    if not isinstance(item, dict):
        raise Unreadable(f"call {position} must be a JSON object")
    name, arguments = _member(item, wrapping.name), _member(item, wrapping.arguments, {})
    # A server may trim or normalise a name, and so run a tool that no rule was asked about.
    if not (is_tool_name(name) and name.isascii() and name == name.strip()):
        raise Unreadable(f"{wrapping.name} of call {position} must be a tool's name, in plain ASCII")
    if not isinstance(arguments, dict):
        raise Unreadable(f"{wrapping.arguments} of call {position} must be a JSON object, not text or a list")
    if len({schema.folded(key) for key in arguments}) < len(arguments):
        raise Unreadable(f"two arguments of call {position} differ only in letter case, so send one of them")
    extra = {key: value for key, value in item.items() if key not in (wrapping.name, wrapping.arguments)}
    return Inner(position, name, arguments, extra)


def _member(holder: Object, key: str, default: Any = None) -> Any:
    if any(other != key and schema.folded(other) == schema.folded(key) for other in holder):
        raise Unreadable(f"the key {key} must be written exactly so, and once")
    return holder.get(key, default)


def undeclared(wrapping: Wrapping, definition: Object | None, inner: Inner) -> list[str]:
    """The keys of an item that neither the policy nor the tool's schema accounts for."""
    root = schema.input_schema(definition)
    listed = jsontext.object_at(jsontext.object_at(root, "properties"), wrapping.list or "")
    item = jsontext.object_at(listed, "items")
    item = jsontext.object_at(root.get("$defs"), str(item.get("$ref")).removeprefix("#/$defs/")) or item
    return [key for key in inner.extra if key not in jsontext.object_at(item, "properties")]


def rest(wrapping: Wrapping, arguments: Object) -> Object:
    """The meta-tool's own arguments."""
    wrapped = (wrapping.list,) if wrapping.list else (wrapping.name, wrapping.arguments)
    return {key: value for key, value in arguments.items() if key not in wrapped}


def strike(wrapping: Wrapping, arguments: Object, positions: set[int]) -> Object:
    try:
        count = len(unwrap(wrapping, arguments))
    except Unreadable as error:
        raise InvalidInput(f"No call can be struck: {error}.") from None
    if unknown := positions - set(range(1, count + 1)):
        raise InvalidInput(f"There is no call {min(unknown)}. The calls are numbered 1 to {count}.")
    if wrapping.list is None or len(positions) == count:
        raise InvalidInput("That strikes every call. Reject the request instead.")
    kept = [item for position, item in enumerate(arguments[wrapping.list], 1) if position not in positions]
    return {**arguments, wrapping.list: kept}


class Edit(NamedTuple):
    struck: list[Inner]
    sent: list[tuple[Inner | None, Inner]]
    """For each remaining call, its original (None if it was added) and the call as edited."""

    @classmethod
    def between(cls, before: list[Inner], after: list[Inner]) -> "Edit":
        """An edit gives only the new arguments, so pair each call with the most similar old one of its name."""
        left, origins = {old.position: old for old in before}, {}
        texts = {old.position: _text(old) for old in before}
        for new in after:
            text = _text(new)
            if same := next((position for position in left if texts[position] == text), None):
                origins[new.position] = left.pop(same)
        pairs = [
            (old, new)
            for new in after
            if new.position not in origins
            for old in left.values()
            if old.name == new.name
        ]
        for old, new in sorted(pairs, key=lambda pair: _similarity(*pair), reverse=True):
            if new.position not in origins and old.position in left:
                origins[new.position] = left.pop(old.position)
        return cls(list(left.values()), [(origins.get(new.position), new) for new in after])

    def for_the_agent(self, has_list: bool) -> str:
        sentences = []
        if self.struck:
            sentences.append(
                f"Struck, and did not run: your {', '.join(each.label for each in self.struck)}, counting from 1. "
                "Do not repeat what was struck, or try to get its effect another way."
            )
        if has_list:
            places = (f"index {index} is {_origin(*pair)}" for index, pair in enumerate(self.sent))
            sentences.append(f"In the list that was sent, and so in its results, {'; '.join(places)}.")
        return " ".join(sentences)


def _origin(old: Inner | None, new: Inner) -> str:
    if old is None:
        return f"a call of {new.name} that they added"
    return f"your {old.label}{'' if _text(old) == _text(new) else ', edited'}"


def _text(inner: Inner) -> bytes:
    return jsontext.canonical([inner.name, inner.arguments, inner.extra])


def _similarity(old: Inner, new: Inner) -> tuple[int, float]:
    kept = sum(key in new.arguments and new.arguments[key] == value for key, value in old.arguments.items())
    starts = (jsontext.canonical(each.arguments)[:_COMPARED_BYTES] for each in (old, new))
    return kept, SequenceMatcher(None, next(starts), next(starts)).quick_ratio()


def edit_of(wrapping: Wrapping, before: Object, after: Object) -> Edit | None:
    try:
        return Edit.between(unwrap(wrapping, before), unwrap(wrapping, after))
    except Unreadable:
        return None


def shown(wrapping: Wrapping, arguments: Object, original: Object | None = None) -> Object | None:
    """The inner calls for a card. None if they cannot be read, and the card then shows the raw arguments."""
    try:
        calls = unwrap(wrapping, arguments)
    except Unreadable:
        return None
    edit = None if original is None else edit_of(wrapping, original, arguments)
    return {
        "wrapping": wrapping._asdict(),
        "calls": [{**each._asdict(), "verdict": None, "reason": None} for each in calls],
        "rest": rest(wrapping, arguments),
        "struck": [each.label for each in edit.struck] if edit else [],
    }
