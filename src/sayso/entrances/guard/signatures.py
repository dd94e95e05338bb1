"""A function's parameters as a tool's arguments: what is shown, and what is called after an edit."""

import copy
import inspect
import typing
from collections.abc import Callable, Collection
from typing import Any

from pydantic import PydanticUserError, TypeAdapter

from sayso.core.jsontext import Object
from sayso.entrances.guard import values

Parameter = inspect.Parameter
_JSON_TYPES = (str, int, float, list, dict, type(None))
_RECEIVERS = ("self", "cls")


class Signature:
    def __init__(
        self, function: Callable[..., Any], secret: Collection[str], ignore: Collection[str]
    ) -> None:
        self._signature = inspect.signature(function)
        self._function = function
        self.secret = set(secret)
        is_method = function.__qualname__.rpartition(".")[0].rpartition(".")[2] not in ("", "<locals>")
        first = next(iter(self._signature.parameters), None)
        self.receiver = first if is_method and first in _RECEIVERS else None
        self.ignored = {*ignore, *filter(None, [self.receiver])}
        self.shown = [name for name in self._signature.parameters if name not in self.ignored | self.secret]

    def _annotation(self, name: str) -> Any:
        """Any, where there is none that can be resolved. One such must not cost the other parameters theirs."""
        parameter = self._signature.parameters.get(name)
        written = parameter.annotation if parameter else self._signature.return_annotation
        holder = type(
            "Holder", (), {"__annotations__": {name: Any if written is Parameter.empty else written}}
        )
        try:
            namespace = getattr(inspect.unwrap(self._function), "__globals__", {})
            annotation = typing.get_type_hints(holder, namespace, namespace, include_extras=True)[name]
        except (NameError, TypeError):
            annotation = Any
        if parameter and parameter.kind is Parameter.VAR_POSITIONAL:
            return tuple[annotation, ...]  # type: ignore[valid-type]
        return dict[str, annotation] if parameter and parameter.kind is Parameter.VAR_KEYWORD else annotation  # type: ignore[valid-type]

    def schema(self) -> Object:
        schemas, shared = TypeAdapter.json_schemas(
            [(name, "validation", _adapter(self._annotation(name))) for name in self.shown], by_alias=False
        )
        hidden = {
            name: {"type": "string", "description": "Hidden. It cannot be edited."}
            for name in sorted(self.secret)
        }
        properties = {name: schema for (name, _), schema in schemas.items()} | hidden
        return {"type": "object", "properties": properties, "required": list(properties), **shared}

    def bind(self, args: tuple[Any, ...], kwargs: Object) -> Object:
        """Every parameter's final value. Those that are shown are copies, which the caller can no longer change."""
        bound = self._signature.bind(*args, **kwargs)
        bound.apply_defaults()
        for name in self.shown:
            try:
                bound.arguments[name] = copy.deepcopy(bound.arguments[name])
                values.as_json(bound.arguments[name])
            except Exception as error:
                raise TypeError(
                    f"Sayso cannot show the argument {name} to a person ({type(error).__name__}). "
                    f'Pass plain data, or name it in guard(secret=["{name}"]) or guard(ignore=["{name}"]).'
                ) from None
        return dict(bound.arguments)

    def bind_unshown(self, given: Object) -> Object:
        """For a resume: the values that the service never had."""
        parameters, unshown = self._signature.parameters, self.secret | self.ignored
        defaults = {
            name: parameters[name].default
            for name in unshown
            if parameters[name].default is not Parameter.empty
        }
        if (defaults | given).keys() != unshown:
            raise TypeError(
                f"To resume, give exactly the arguments that Sayso does not keep: {sorted(unshown)}."
            )
        return defaults | given

    def call_for(self, approved: Object, original: Object) -> tuple[tuple[Any, ...], Object]:
        """An argument that was not edited is the very value that was shown. Others are built from their JSON."""
        final = dict(original)
        for name in self.shown:
            default = self._signature.parameters[name].default
            known = original.get(name, None if default is Parameter.empty else default)
            final[name] = values.merged(known, approved[name])
            if final[name] is known and (name in original or default is not Parameter.empty):
                continue
            annotation = self._annotation(name)
            if annotation is Any and not isinstance(known, _JSON_TYPES):
                annotation = type(known)
            final[name] = _rebuilt(annotation, final[name])
            is_binary = (
                isinstance(final[name], bytes) and final[name].startswith(b"[") and b"SHA-256" in final[name]
            )
            if is_binary or not values.says(final[name], approved[name]):
                raise ValueError(f"Built from its JSON, {name} would not be the value that was approved.")
        bound = inspect.BoundArguments(self._signature, final)
        return bound.args, bound.kwargs

    def call_for_read(self, arguments: Object, unshown: Object) -> tuple[tuple[Any, ...], Object]:
        """For a preview. Of `unshown` it takes what this function ignores too, and defaults fill the rest."""
        if unknown := arguments.keys() - set(self.shown):
            raise TypeError(f"It has no parameter {min(unknown)}.")
        given = {name: unshown[name] for name in self.ignored if name in unshown}
        given |= {name: _rebuilt(self._annotation(name), value) for name, value in arguments.items()}
        bound = inspect.BoundArguments(self._signature, given)
        bound.apply_defaults()
        if missing := self._signature.parameters.keys() - bound.arguments.keys():
            raise TypeError(f"It needs {min(missing)}.")
        return bound.args, bound.kwargs

    def result_from(self, stored: Any) -> Any:
        return _rebuilt(self._annotation("return"), stored)


def _rebuilt(annotation: Any, value: Any) -> Any:
    return _adapter(annotation).validate_python(value, strict=False, by_name=True)


def _adapter(annotation: Any) -> TypeAdapter[Any]:
    try:
        adapter = TypeAdapter(annotation)
        adapter.json_schema()
    except PydanticUserError:
        return TypeAdapter(Any)
    return adapter
