"""Ways in which a server could read a call differently from the person who approves it."""

from typing import Any

from sayso.core import display, jsontext
from sayso.core.call import Call, check_size
from sayso.core.errors import InvalidInput
from sayso.core.jsontext import Object, Path
from sayso.policy import schema
from sayso.policy.local_calls import LocalCall

_LARGEST_EXACT_DOUBLE = 2**53
_MOST_OF_A_KIND, _MOST_PROBLEMS = 5, 20


class InvalidEdit(InvalidInput):
    def __init__(self, problems: list[schema.Problem]) -> None:
        super().__init__(f"The edit does not fit the tool's schema: {'; '.join(map(str, problems))}.")
        self.problems = problems


def check_call(call: Call) -> None:
    """Refuse a call that has no single meaning, or is past a limit."""
    check_size(call.arguments)
    if call.input is not None:
        check_size(call.input)
    declared = schema.properties(call.definition)
    first_spelling: dict[str, str] = {}
    for name in call.arguments:
        first = first_spelling.setdefault(name.casefold(), name)
        if "\0" in name:
            raise InvalidInput(f"The argument name {name[:80]!r} holds a NUL character. Remove it.")
        if first != name and not (first in declared and name in declared):
            raise InvalidInput(
                f"The arguments {first[:80]!r} and {name[:80]!r} differ only in letter case, "
                "and some servers would take either. Send one of them."
            )


def check_edit(call: Call, arguments: Object) -> None:
    """Refuse an edit that breaks the schema, or adds an argument that the server would not act on."""
    check_call(call._replace(arguments=arguments))
    problems = (
        schema.violations(call.definition, arguments)
        + [
            schema.Problem((name,), "the tool has no such argument, so the server would ignore it")
            for name in schema.undeclared(call.definition, arguments)
            if name not in call.arguments
        ][:_MOST_PROBLEMS]
    )
    if problems:
        raise InvalidEdit(problems)


def warnings(call: Call) -> list[str]:
    """What a person should know before approving."""
    problems, unmatched = schema.findings(call.definition, call.arguments)
    found = _client_check_warnings(call) + [
        f"The arguments do not fit the tool's schema, and the server may convert or refuse them: {problem}."
        for problem in problems
    ]
    if unmatched:
        names = display.shortened(", ".join(unmatched), 300)
        found.append(
            f"No pattern of the tool's schema matches the key {names}. The server may ignore it or refuse it."
        )
    if undeclared := schema.undeclared(call.definition, call.arguments):
        names = display.shortened(", ".join(undeclared), 300)
        found.append(f"The tool's schema has no argument {names}. The server may ignore it and run anyway.")
    return found + _oddities(call)


def _oddities(call: Call) -> list[str]:
    """In one pass, since a call can have a million values."""
    inexact: list[Path] = []
    hidden: list[Path] = []
    reordered: list[Path] = []
    for path, value in jsontext.walk({**(call.input or {}), **call.arguments}):
        key, is_text = path[-1] if path else None, isinstance(value, str)
        if len(hidden) < _MOST_OF_A_KIND and (
            (isinstance(key, str) and display.has_hidden(key)) or (is_text and display.has_hidden(value))
        ):
            hidden.append(path)
        if is_text:
            if len(reordered) < _MOST_OF_A_KIND and display.may_be_reordered(value):
                reordered.append(path)
        elif _is_inexact(value) and len(inexact) < _MOST_OF_A_KIND and path[0] in call.arguments:
            inexact.append(path)
    kinds = (
        (inexact, "is too large for a JavaScript server, which would round it"),
        (hidden, "holds invisible or control characters, shown here as ⟨…⟩"),
        (reordered, "mixes right-to-left letters and digits, which may be drawn out of their order"),
    )
    return [f"{schema.named(path)} {words}." for paths, words in kinds for path in paths]


def _client_check_warnings(call: Call) -> list[str]:
    if call.context is None:
        return []
    if LocalCall(call.context, call.arguments).leaves_sandbox:
        return ["All of it runs outside the sandbox, with your account's rights."]
    if call.context.get("sandbox") == "on":
        return []
    from sayso.policy import client_checks  # The shell's grammar takes time to load.

    return client_checks.ClientChecks(call.server.name, call.tool, call.arguments, call.context).warnings


def _is_inexact(value: Any) -> bool:
    return isinstance(value, int) and abs(value) > _LARGEST_EXACT_DOUBLE
