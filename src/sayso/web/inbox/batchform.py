"""The form for editing a meta-tool's call: for each call inside it, a way to strike it and its arguments."""

from typing import NamedTuple

from sayso.core import jsontext
from sayso.core.errors import InvalidInput
from sayso.core.jsontext import Object, Path
from sayso.policy import meta
from sayso.policy.ambiguity import InvalidEdit
from sayso.policy.rules import Wrapping
from sayso.web.inbox import editform


class Section(NamedTuple):
    call: Object
    first: int
    """The index of its first input, the checkbox that strikes the call. Its arguments follow."""
    inputs: list[editform.Input]


class BatchForm:
    def __init__(self, request: Object) -> None:
        batch, schema = request["batch"], request["input_schema"]
        self.wrapping = Wrapping(**batch["wrapping"])
        self._arguments, self._rest = request["arguments"], batch["rest"]
        self._schema = {
            **schema,
            "properties": meta.rest(self.wrapping, jsontext.object_at(schema, "properties")),
        }
        self.inputs = editform.inputs(self._schema, self._rest)
        """The inputs for the meta-tool's own arguments, which come first."""
        self.sections: list[Section] = []
        self.paths: list[Path] = [(each.name,) for each in self.inputs]
        for call in batch["calls"]:
            inputs = editform.inputs({}, call["arguments"])
            self.sections.append(Section(call, len(self.paths), inputs))
            self.paths += [(_label(call),), *((_label(call), each.name) for each in inputs)]

    def read(self, typed: list[str | None]) -> Object:
        if len(typed) != len(self.paths):
            raise InvalidInput("The request has changed since this form was opened. Reload the page.")
        wrapping = self.wrapping
        rest = editform.read(self._schema, self._rest, typed[: len(self.inputs)])
        items = self._arguments[wrapping.list] if wrapping.list else [self._arguments]
        kept = []
        for section, item in zip(self.sections, items, strict=True):
            if typed[section.first] is not None:
                arguments = _arguments_of(section, typed)
                kept.append({**item, wrapping.arguments: arguments} if section.inputs else item)
        if not kept:
            raise InvalidInput("That strikes every call. Reject the request instead.")
        wrapped = {wrapping.list: kept} if wrapping.list else kept[0]
        edited = {**{key: value for key, value in wrapped.items() if key not in self._rest}, **rest}
        return {key: edited[key] for key in {**self._arguments, **edited} if key in edited}


def _label(call: Object) -> str:
    return f"call {call['position']}"


def _arguments_of(section: Section, typed: list[str | None]) -> Object:
    own = typed[section.first + 1 :][: len(section.inputs)]
    try:
        return editform.read({}, section.call["arguments"], own)
    except InvalidEdit as error:
        raise InvalidEdit(
            [each._replace(path=(_label(section.call), *each.path)) for each in error.problems]
        ) from None
