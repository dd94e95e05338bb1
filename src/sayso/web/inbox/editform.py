"""The form for editing a call: one input an argument, of a kind that suits its schema."""

from collections.abc import Sized
from itertools import islice
from typing import Any, NamedTuple

from sayso.core import display, jsontext
from sayso.core.errors import InvalidInput
from sayso.core.jsontext import Object, Path
from sayso.policy.ambiguity import InvalidEdit
from sayso.policy.schema import Problem
from sayso.policy.steps import weight
from sayso.web.inbox import edittext, markup

_ONE_LINE_CHARS = 60
_MOST_EDITS, _MOST_INPUTS, _MOST_CHARS = 100, 500, 500_000
_MOST_OPTIONS, _OPTION_CHARS, _HELP_CHARS = 1000, 32, 4000


class Input(NamedTuple):
    name: str
    kind: str
    """ "line" and "text" hold a string as it is. "number", "choice" and "json" hold JSON."""
    value: str
    choices: list[str]
    help: str
    is_required: bool
    is_given: bool
    text: edittext.Text | None = None
    first_change: int = 0
    """The line at which its editor opens."""


class Section(NamedTuple):
    """One of several calls or edits, which can be struck."""

    noun: str
    position: int
    name: str
    first: int
    """The index of its first input, the checkbox that strikes it. Its arguments follow."""
    inputs: list[Input]

    def read(self, arguments: Object, typed: list[str | None], place: Path) -> Object:
        try:
            return read({}, arguments, typed[self.first + 1 :][: len(self.inputs)])
        except InvalidEdit as error:
            raise InvalidEdit([each._replace(path=(*place, *each.path)) for each in error.problems]) from None


class Form:
    """For a plain call. Each edit of a file is a section, so that its texts are edited as they are."""

    def __init__(self, schema: Object, arguments: Object, preview: Object | None) -> None:
        self._arguments = self._rest = arguments
        self._schema, self._edits = schema, _edits_in(arguments)
        if self._edits:
            properties = jsontext.object_at(schema, "properties")
            self._schema = {
                **schema,
                "properties": {key: each for key, each in properties.items() if key != "edits"},
            }
            self._rest = {key: each for key, each in arguments.items() if key != "edits"}
        diff = (preview or {}).get("diff", ())
        self.inputs = [
            each._replace(first_change=each.text.line_of_first_change(diff))
            if each.text and each.name == "content"
            else each
            for each in inputs(self._schema, self._rest)
        ]
        self.paths: list[Path] = [(each.name,) for each in self.inputs]
        self.sections: list[Section] = []
        for at, edit in enumerate(self._edits):
            own = inputs({"required": ["oldText", "newText", "old_string", "new_string"]}, edit)
            self.sections.append(Section("edit", at + 1, "", len(self.paths), own))
            self.paths += [("edits", at), *(("edits", at, each.name) for each in own)]

    def read(self, typed: list[str | None]) -> Object:
        check_length(typed, self.paths)
        rest = read(self._schema, self._rest, typed[: len(self.inputs)])
        if not self._edits:
            return rest
        kept = [
            section.read(edit, typed, ("edits", section.position - 1))
            for section, edit in zip(self.sections, self._edits, strict=True)
            if typed[section.first] is not None
        ]
        if not kept:
            raise InvalidInput("That strikes every edit. Reject the request instead.")
        edited = {**rest, "edits": kept}
        return {key: edited[key] for key in {**self._arguments, **edited} if key in edited}


def is_huge(arguments: Object) -> bool:
    """A form must hold all of a call, so for such a one the person is asked before it is loaded."""
    return len(arguments) > _MOST_INPUTS or len(display.json_text(arguments, None)) > _MOST_CHARS


def _edits_in(arguments: Object) -> list[Object]:
    edits = arguments.get("edits")
    if not isinstance(edits, list) or len(edits) > _MOST_EDITS:
        return []
    are_edits = all(isinstance(each, dict) and each.keys() & {"newText", "new_string"} for each in edits)
    return edits if are_edits else []


def check_length(typed: list[str | None], expected: Sized) -> None:
    if len(typed) != len(expected):
        raise InvalidInput("The request has changed since this form was opened. Reload the page.")


def inputs(schema: Object, arguments: Object) -> list[Input]:
    """Inputs for the arguments that were given, and then for the schema's other arguments."""
    properties = jsontext.object_at(schema, "properties")
    listed = schema["required"] if isinstance(schema.get("required"), list) else ()
    required = {name for name in listed if isinstance(name, str)}
    others = islice((name for name in properties if name not in arguments), _MOST_INPUTS)
    return [
        _input(name, _resolved(jsontext.object_at(properties, name), schema), arguments, name in required)
        for name in (*arguments, *others)
    ]


def _resolved(declared: Object, root: Object) -> Object:
    """Resolves a local `$ref` and drops "or null", both common in schemas made from Python types."""
    for keyword in ("anyOf", "oneOf", "type"):
        options = declared.get(keyword)
        listed = options if isinstance(options, list) else []
        rest = [each for each in listed if each not in ("null", {"type": "null"})]
        if len(rest) == 1:
            declared = (
                {**rest[0], **declared} if isinstance(rest[0], dict) else {**declared, keyword: rest[0]}
            )
    _, _, name = str(declared.get("$ref")).partition("#/$defs/")
    sources = (jsontext.object_at(root.get("$defs"), name), declared)
    return {key: each[key] for each in sources for key in ("type", "enum", "description") if key in each}


def _input(name: str, schema: Object, arguments: Object, is_required: bool) -> Input:
    is_given, value = name in arguments, arguments.get(name)
    options = schema.get("enum") if isinstance(schema.get("enum"), list) else None
    if (
        weight(options, _MOST_OPTIONS, _OPTION_CHARS) > _MOST_OPTIONS
    ):  # Each input could refer to the same long list.
        options = None
    declared, text = schema.get("type"), None
    shown = display.json_text(value) if is_given else ""
    if declared == "boolean" or (declared is None and isinstance(value, bool)):
        options = options or [True, False]
    if options:
        kind, shown = "choice", display.json_text(value, None) if is_given else ""
    elif declared in ("number", "integer") or (declared is None and _is_number(value)):
        kind = "number" if "\n" not in shown else "json"
    elif text := _as_text(value if is_given else "" if declared == "string" else None, declared):
        shown = text.shown
        is_code = markup.language_of(name, shown, arguments) or name.lower() in markup.FILE_TEXTS
        kind = "text" if is_code or "\n" in shown or len(shown) > _ONE_LINE_CHARS else "line"
    else:
        kind = "json"
    choices = list(dict.fromkeys([shown, *(display.json_text(option, None) for option in options or ())]))
    help = schema["description"] if isinstance(schema.get("description"), str) else ""
    return Input(
        name, kind, shown, choices, display.shortened(help, _HELP_CHARS), is_required, is_given, text
    )


def _is_number(value: Any) -> bool:
    return type(value) is int or isinstance(value, jsontext.Number)


def _as_text(value: Any, declared: Any) -> edittext.Text | None:
    return edittext.of(value) if isinstance(value, str) and declared in ("string", None) else None


def read(schema: Object, arguments: Object, typed: list[str | None]) -> Object:
    """The arguments that the form holds. `typed` has one item an input, and None for one that is left out."""
    form = inputs(schema, arguments)
    check_length(typed, form)
    edited, problems = {}, []
    for field, text in zip(form, typed, strict=True):
        if text is None or (not field.is_given and not text):
            continue
        if text == field.value:
            edited[field.name] = arguments[field.name]
        elif field.text:
            edited[field.name] = field.text.read(text)
        else:
            try:
                edited[field.name] = jsontext.parse(text.encode())
            except InvalidInput as error:
                message = "write a number, such as 12 or 12.50" if field.kind == "number" else str(error)
                problems.append(Problem((field.name,), message))
    if problems:
        raise InvalidEdit(problems)
    return edited
