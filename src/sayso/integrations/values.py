"""Python values as the JSON that a person sees and edits, and back."""

from typing import Any

import jiter

from sayso.core import jsontext


class Fraction(float):
    """A float that remembers its digits, so that a `Decimal` made from it is exact."""

    digits: str

    def __str__(self) -> str:
        return self.digits


def as_json(value: Any) -> Any:
    """By what the value is, not by its annotation. A `Decimal` is a number, so that a rule can compare it."""
    return jsontext.parse(jiter.to_json(value, allow_inf_nan=False, fallback=_simpler))


def _simpler(value: Any) -> Any:
    import pydantic
    import pydantic_core

    if isinstance(value, pydantic.RootModel):
        return value.root
    if isinstance(value, pydantic.BaseModel):
        return dict(value)  # `model_dump` would leave out whatever the model excludes
    if isinstance(value, set | frozenset):
        return sorted(value, key=repr)
    if hasattr(value, "__next__") or hasattr(value, "get_secret_value"):
        raise TypeError(f"a {type(value).__name__} cannot be shown")
    return pydantic_core.to_jsonable_python(value)


def as_python(value: Any) -> Any:
    if isinstance(value, dict):
        return {key: as_python(item) for key, item in value.items()}
    if isinstance(value, list):
        return [as_python(item) for item in value]
    if not isinstance(value, jsontext.Number):
        return value
    digits = bytes(value).decode()
    if repr(float(value)) == digits:
        return float(value)
    fraction = Fraction(digits)
    fraction.digits = digits
    return fraction


def as_bytes(value: Any) -> bytes:
    """The same bytes for the same secret. One that is no data, such as a client, counts by its type."""
    try:
        return value if isinstance(value, bytes) else jsontext.canonical(as_json(value))
    except Exception:
        return type(value).__name__.encode()


def are_same(original: Any, approved: Any) -> bool:
    """Whether `approved`, from `as_python`, is just what `original` was shown as."""
    return _spelled(as_python(as_json(original))) == _spelled(approved)


def _spelled(value: Any) -> dict[jsontext.Path, tuple[type, str]]:
    return {
        path: (type(part), "" if isinstance(part, dict | list) else str(part))
        for path, part in jsontext.walk(value)
    }
