"""The form for editing a meta-tool's call: for each call inside it, a way to strike it and its arguments."""

from sayso.core import jsontext
from sayso.core.errors import InvalidInput
from sayso.core.jsontext import Object, Path
from sayso.policy import meta
from sayso.policy.rules import Wrapping
from sayso.web.inbox import editform


class BatchForm:
    def __init__(self, request: Object) -> None:
        batch, schema = request["batch"], request["input_schema"]
        self.wrapping = Wrapping(**batch["wrapping"])
        self._arguments, self._rest, self._calls = request["arguments"], batch["rest"], batch["calls"]
        self._schema = {
            **schema,
            "properties": meta.rest(self.wrapping, jsontext.object_at(schema, "properties")),
        }
        self.inputs = editform.inputs(self._schema, self._rest)
        """The inputs for the meta-tool's own arguments, which come first."""
        self.sections: list[editform.Section] = []
        self.paths: list[Path] = [(each.name,) for each in self.inputs]
        for call in batch["calls"]:
            inputs = editform.inputs({}, call["arguments"])
            self.sections.append(
                editform.Section("call", call["position"], call["name"], len(self.paths), inputs)
            )
            self.paths += [(_label(call),), *((_label(call), each.name) for each in inputs)]

    def read(self, typed: list[str | None]) -> Object:
        editform.check_length(typed, self.paths)
        wrapping = self.wrapping
        rest = editform.read(self._schema, self._rest, typed[: len(self.inputs)])
        items = self._arguments[wrapping.list] if wrapping.list else [self._arguments]
        kept = []
        for section, call, item in zip(self.sections, self._calls, items, strict=True):
            if typed[section.first] is not None:
                arguments = section.read(call["arguments"], typed, (_label(call),))
                kept.append({**item, wrapping.arguments: arguments} if section.inputs else item)
        if not kept:
            raise InvalidInput("That strikes every call. Reject the request instead.")
        wrapped = {wrapping.list: kept} if wrapping.list else kept[0]
        edited = {**{key: value for key, value in wrapped.items() if key not in self._rest}, **rest}
        return {key: edited[key] for key in {**self._arguments, **edited} if key in edited}


def _label(call: Object) -> str:
    return f"call {call['position']}"
