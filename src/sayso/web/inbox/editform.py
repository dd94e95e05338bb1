"""The form for editing a call: one input an argument, of a kind that suits its schema."""

from typing import Any, NamedTuple

from sayso.core import display, jsontext
from sayso.core.errors import InvalidInput
from sayso.core.jsontext import Object
from sayso.policy.ambiguity import InvalidEdit
from sayso.policy.schema import Problem

_ONE_LINE_CHARS = 60


class Input(NamedTuple):
    name: str
    kind: str
    """ "line" and "text" hold a string as it is. "number", "choice" and "json" hold JSON."""
    value: str
    choices: list[str]
    help: str
    is_required: bool
    is_given: bool


def inputs(schema: Object, arguments: Object) -> list[Input]:
    """Inputs for the arguments that were given, and then for the schema's other arguments."""
    properties = jsontext.object_at(schema, "properties")
    required = schema.get("required")
    return [
        _input(
            name,
            _resolved(jsontext.object_at(properties, name), schema),
            arguments,
            isinstance(required, list) and name in required,
        )
        for name in {**arguments, **properties}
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
    return {**jsontext.object_at(root.get("$defs"), name), **declared}


def _input(name: str, schema: Object, arguments: Object, is_required: bool) -> Input:
    is_given, value = name in arguments, arguments.get(name)
    options = schema.get("enum") if isinstance(schema.get("enum"), list) else None
    declared = schema.get("type")
    shown = display.json_text(value) if is_given else ""
    if declared == "boolean" or (declared is None and isinstance(value, bool)):
        options = options or [True, False]
    if options:
        kind, shown = "choice", display.json_text(value, None) if is_given else ""
    elif declared in ("number", "integer") or (declared is None and _is_number(value)):
        kind = "number" if "\n" not in shown else "json"
    elif (_survives_a_form(value) and declared in ("string", None)) or (
        not is_given and declared == "string"
    ):
        shown = (value or "").replace("\r\n", "\n")
        kind = "text" if "\n" in shown or len(shown) > _ONE_LINE_CHARS else "line"
    else:
        kind = "json"
    choices = list(dict.fromkeys([shown, *(display.json_text(option, None) for option in options or ())]))
    return Input(name, kind, shown, choices, str(schema.get("description") or ""), is_required, is_given)


def _is_number(value: Any) -> bool:
    return type(value) is int or isinstance(value, jsontext.Number)


def _survives_a_form(value: Any) -> bool:
    """Browsers drop some control characters and hide others. Such text is edited as a JSON string."""
    if not isinstance(value, str) or display.has_hidden(value):
        return False
    return value.count("\r\n") in (0, value.count("\n"))


def read(schema: Object, arguments: Object, typed: list[str | None]) -> Object:
    """The arguments that the form holds. `typed` has one item an input, and None for one that is left out."""
    form = inputs(schema, arguments)
    if len(typed) != len(form):
        raise InvalidInput("The request has changed since this form was opened. Reload the page.")
    edited, problems = {}, []
    for field, text in zip(form, typed, strict=True):
        if text is None or (not field.is_given and not text):
            continue
        if text == field.value:
            edited[field.name] = arguments[field.name]
        elif field.kind in ("line", "text"):
            edited[field.name] = (
                text.replace("\n", "\r\n") if "\r\n" in arguments.get(field.name, "") else text
            )
        else:
            try:
                edited[field.name] = jsontext.parse(text.encode())
            except InvalidInput as error:
                message = "write a number, such as 12 or 12.50" if field.kind == "number" else str(error)
                problems.append(Problem((field.name,), message))
    if problems:
        raise InvalidEdit(problems)
    return edited
