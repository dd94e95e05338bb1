"""Editing a call's arguments in the person's editor."""

import click

from sayso.core import display, jsontext
from sayso.core.errors import InvalidInput
from sayso.core.jsontext import Object


def parse_arguments(text: str) -> Object:
    arguments = jsontext.parse(text.encode(errors="surrogateescape"))
    if not isinstance(arguments, dict):
        raise InvalidInput('the arguments must be a JSON object, such as {"path": "notes.txt"}')
    return arguments


def without_calls(request: Object, arguments: Object, positions: set[int]) -> tuple[Object, str]:
    """`arguments` of a meta-tool with some of their calls struck, and the names of those."""
    from sayso.policy import meta, rules

    if not request.get("batch"):
        raise InvalidInput(f"Request {request['id']} is not of a meta-tool, so it has no calls to strike.")
    wrapping = rules.Wrapping(**request["batch"]["wrapping"])
    left = meta.strike(wrapping, arguments, positions)
    return left, ", ".join(
        each.label for each in meta.unwrap(wrapping, arguments) if each.position in positions
    )


class Draft:
    """Arguments being edited. Text that does not parse is kept, so that the next edit starts from it."""

    def __init__(self, arguments: Object) -> None:
        self.arguments = arguments
        self._unparsed: str | None = None

    @property
    def is_broken(self) -> bool:
        return self._unparsed is not None

    def edit_all(self) -> None:
        self._unparsed = _in_editor(self._unparsed or display.json_text(self.arguments) + "\n", ".json")
        self.arguments = parse_arguments(self._unparsed)
        self._unparsed = None

    def edit_text(self, name: str) -> None:
        """One text argument as a file of its own, with real line breaks in place of `\\n`."""
        before = self.arguments.get(name)
        if not isinstance(before, str):
            texts = (
                ", ".join(key for key, value in self.arguments.items() if isinstance(value, str)) or "none"
            )
            raise InvalidInput(f"there is no text argument {name!r} (text arguments: {texts})")
        self.arguments = {**self.arguments, name: _with_line_ends_of(before, _in_editor(before, ".txt"))}
        self._unparsed = None


def _in_editor(text: str, extension: str) -> str:
    try:
        saved = click.edit(text.encode(), extension=extension, require_save=False)
        return (saved or b"").decode("utf-8-sig")
    except click.ClickException as error:
        raise InvalidInput(f"{error.message}; set EDITOR to your editor's command") from None
    except UnicodeDecodeError:
        raise InvalidInput("the file was not saved as UTF-8") from None


def _with_line_ends_of(before: str, after: str) -> str:
    """Undo what editors do unasked: Windows line ends, a last line end, a dropped byte order mark."""
    if "\r" not in before:
        after = after.replace("\r\n", "\n")
    if not before.endswith("\n") and after.endswith("\n"):
        after = after.removesuffix("\n").removesuffix("\r")
    return "\ufeff" + after if before.startswith("\ufeff") else after
