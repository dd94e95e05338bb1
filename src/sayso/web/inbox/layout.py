"""Arguments, arranged for reading: short values in a line, long text as text, the rest nested."""

from itertools import islice
from typing import Any, NamedTuple

from markupsafe import Markup

from sayso.core import differences, display, jsontext
from sayso.core.errors import InvalidInput
from sayso.core.jsontext import Object
from sayso.web.inbox import markup

_INLINE_CHARS, _LONGEST_NAME = 120, 240
_MOST_VALUES, _MOST_NESTED_VALUES = 1000, 200
_MOST_NESTED_LEVELS = 3
_FEW_VALUES, _BULKY_CHARS = 40, 50_000
_MOST_COMPARED_CHARS = 200_000
_ALL = "All arguments, as JSON"
_EXPLANATIONS = {
    *("reason", "reasoning", "explanation", "justification"),
    *("rationale", "description", "summary", "why"),
}


class Field(NamedTuple):
    name: str
    kind: str
    """ "text", "literal", "block" or "nested"."""
    html: Markup = Markup()
    text: str = ""
    """Of a block, which a page may have to cut before it marks it up."""
    language: str | None = None
    size: str = ""
    inner: tuple["Field", ...] = ()
    replacement: tuple[Object, Object] | None = None
    """Where the value is an old and a new text, the two sides of their difference."""

    @property
    def is_claim(self) -> bool:
        return self.name.lower() in _EXPLANATIONS and self.kind in ("text", "block")


def fields(arguments: Object) -> list[Field]:
    """Long texts come last, so that they hide no short argument."""
    inside = list(islice(jsontext.walk(arguments), _MOST_VALUES + 1))
    is_bulky = len(inside) > _FEW_VALUES and len(display.json_text(arguments, None)) > _BULKY_CHARS
    if (
        is_bulky
        or len(inside) > _MOST_VALUES
        or any(len(str(path[-1])) > _LONGEST_NAME for path, _ in inside[1:])
    ):
        found = _coarse(arguments)
    else:
        found = [_field(name, value, arguments) for name, value in arguments.items()]
    return sorted(found, key=lambda field: bool(_size(field.text)))


def _coarse(arguments: Object) -> list[Field]:
    """For arguments with too many parts to lay out each."""
    if len(arguments) > _FEW_VALUES or any(len(name) > _LONGEST_NAME for name in arguments):
        return [_json_block(_ALL, arguments)]
    return [
        _json_block(name, value)
        if value and isinstance(value, dict | list)
        else _field(name, value, arguments)
        for name, value in arguments.items()
    ]


def _json_block(name: str, value: Any) -> Field:
    text = display.json_text(value)
    return Field(name, "block", text=text, language="json", size=_size(text))


def _field(name: str, value: Any, arguments: Object) -> Field:
    if isinstance(value, str):
        language = markup.language_of(name, value, arguments)
        if value.strip() and (language or "\n" in value or len(value) > _INLINE_CHARS):
            return _block(name, value, language)
        if len(value) > _INLINE_CHARS:
            return _json_block(name, value)
        if _is_plainly_text(value):
            return Field(name, "text", markup.line(value))
    if (
        isinstance(value, dict)
        and value.keys() == {"oldText", "newText"}
        and _fits_a_diff(value["oldText"], value["newText"])
    ):
        label = "oldText → newText"
        return Field(name, "nested", replacement=({label: value["oldText"]}, {label: value["newText"]}))
    if not isinstance(value, dict | list) or not value:
        return Field(name, "literal", markup.json(value))
    if jsontext.depth(value) > _MOST_NESTED_LEVELS or next(
        islice(jsontext.walk(value), _MOST_NESTED_VALUES, None), None
    ):
        return _json_block(name, value)
    items = (
        value.items()
        if isinstance(value, dict)
        else ((f"[{index}]", item) for index, item in enumerate(value))
    )
    return Field(name, "nested", inner=tuple(_field(key, item, arguments) for key, item in items))


def _fits_a_diff(one: Any, other: Any) -> bool:
    """Whether a diff shows both texts whole, with no unchanged line left out."""
    if not (isinstance(one, str) and isinstance(other, str)) or one == other:
        return False
    if len(one) + len(other) > _MOST_COMPARED_CHARS:
        return False
    return all(
        line.sign != differences.GAP for line in differences.of_lines(one.split("\n"), other.split("\n"))
    )


def _block(name: str, value: str, language: str | None) -> Field:
    """Where every line ends as on Windows, that is said once, so that a real stray character stands out."""
    if not 0 < value.count("\r\n") == value.count("\n"):
        return Field(name, "block", text=value, language=language, size=_size(value))
    size = ", ".join(filter(None, [_size(value), "Windows line ends"]))
    return Field(name, "block", text=value.replace("\r\n", "\n"), language=language, size=size)


def _is_plainly_text(value: str) -> bool:
    """Other strings keep their quotes, so that "7" does not pass for 7, nor " a" for "a"."""
    try:
        jsontext.parse(value.encode())
    except InvalidInput:
        return bool(value) and value == value.strip()
    return False


def _size(value: str) -> str:
    lines = value.removesuffix("\n").count("\n") + 1
    return f"{lines:,} lines" if lines > 12 else f"{len(value):,} characters" if len(value) > 600 else ""


def changes(before: Object, after: Object) -> dict[str, list[differences.Line]]:
    """One diff for each argument, or one for all where they are many."""
    if len({**before, **after}) > _FEW_VALUES:
        before, after = ({_ALL: side} for side in (before, after))
    return differences.of_arguments(before, after)


def excerpt(arguments: Object) -> str:
    """A short form of the arguments, for lists. A card shows them whole."""
    values = (
        value if isinstance(value, str) else display.json_text(value, None) for value in arguments.values()
    )
    return display.shortened(" · ".join(" ".join(value.split()) for value in values), 160)
