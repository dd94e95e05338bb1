"""Validates arguments against a tool's input schema, which comes from a server and is not trusted."""

from collections.abc import Callable, Iterator
from contextvars import ContextVar
from functools import cache
from itertools import islice
from typing import Any, NamedTuple

import regex
from jsonschema import Draft202012Validator, ValidationError, validators
from referencing import Registry

from sayso.core import display, jsontext, limits
from sayso.core.jsontext import Object, Path

_MOST_PROBLEMS = 10
_PATTERN_SECONDS = 0.5
_steps: ContextVar[Iterator[int]] = ContextVar("steps")


class Problem(NamedTuple):
    path: Path
    message: str

    def __str__(self) -> str:
        return f"{jsontext.path_text(self.path)}: {self.message}" if self.path else self.message


def input_schema(definition: Object | None) -> Object:
    return jsontext.object_at(definition, "inputSchema")


def properties(definition: Object | None) -> Object:
    return jsontext.object_at(input_schema(definition), "properties")


def violations(definition: Object | None, arguments: Object) -> list[Problem]:
    """Where the arguments break the schema. A schema that cannot be applied is a problem too."""
    schema = jsontext.with_floats(input_schema(definition))
    try:
        errors = _validator(schema).iter_errors(jsontext.with_floats(arguments))
        return [problem for error in islice(errors, _MOST_PROBLEMS) for problem in _problems(error)]
    except Exception as error:  # A broken schema can fail anywhere inside the library.
        cause = display.shortened(str(error).partition("\n")[0], 120)
        return [Problem((), f"the tool's schema cannot be applied ({cause})")]


def undeclared(definition: Object | None, arguments: Object) -> list[str]:
    """Arguments that the schema does not name. Most servers drop them and run the call all the same."""
    schema = input_schema(definition)
    is_open = schema.get("additionalProperties", False) is not False or any(
        keyword in schema for keyword in ("patternProperties", "$ref", "allOf", "anyOf", "oneOf")
    )
    if definition is None or is_open:
        return []
    return [name for name in arguments if name not in properties(definition)]


def _problems(error: ValidationError) -> list[Problem]:
    path = tuple(error.absolute_path)
    if error.validator == "required" and isinstance(error.validator_value, list):
        missing = [name for name in error.validator_value if error.message.startswith(repr(name))]
        return [Problem((*path, name), "is required") for name in missing]
    value = repr(error.instance)
    return [Problem(path, display.shortened(error.message.replace(value, display.shortened(value, 60)), 300))]


def _validator(schema: Object) -> Any:
    bounded = _bounded(validators.validator_for(schema, default=Draft202012Validator))
    _steps.set(iter(range(limits.SCHEMA_STEPS)))
    # With `$schema` left in, a reference to the root would go back to the unbounded class.
    # An empty registry resolves no remote reference.
    return bounded({key: value for key, value in schema.items() if key != "$schema"}, registry=Registry())


@cache
def _bounded(dialect: Any) -> Any:
    """The dialect's validator class with a limit on its steps. Cached, since building it is slow."""

    def counted(keyword: Callable[..., Any]) -> Callable[..., Any]:
        def apply(*arguments: Any) -> Any:
            if next(_steps.get(), None) is None:
                raise TimeoutError("it takes too many steps")
            return keyword(*arguments)

        return apply

    keywords = {**dialect.VALIDATORS, "pattern": _pattern}
    return validators.extend(dialect, {name: counted(check) for name, check in keywords.items()})  # type: ignore[no-untyped-call]


def _pattern(_validator: Any, pattern: str, instance: Any, _schema: Any) -> Iterator[ValidationError]:
    """Unlike `re`, `regex` can time out, and knows JavaScript's `\\p{...}`."""
    if isinstance(instance, str) and not regex.search(pattern, instance, timeout=_PATTERN_SECONDS):
        yield ValidationError(f"{instance!r} does not match {pattern!r}")


def folded(key: str) -> str:
    """The key as a lenient server may read it: in any letter case, and without NUL."""
    return key.casefold().replace("\0", "")


def miscased(definition: Object | None, arguments: Object) -> list[Path]:
    """Keys, at any depth, that a server which ignores case would take for another key."""
    declared = {
        name
        for path, value in jsontext.walk(input_schema(definition))
        if path[-1:] == ("properties",) and isinstance(value, dict)
        for name in value
    }
    lookalikes = {name.casefold() for name in declared}
    return [
        path
        for path, _ in jsontext.walk(arguments)
        if path and isinstance(key := path[-1], str) and key not in declared
        if folded(key) in lookalikes
    ]
