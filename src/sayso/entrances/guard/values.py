"""Python values as the JSON that a person sees and edits, and back."""

import hashlib
from contextlib import suppress
from datetime import datetime
from decimal import Decimal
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
    if isinstance(value, bytes) and value.decode(errors="ignore").encode() != value:
        return f"[{len(value):,} bytes, SHA-256 {hashlib.sha256(value).hexdigest()}]"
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


def as_bytes(secret: Any) -> bytes:
    """The same bytes for the same secret, also where it is wrapped, or part of a model."""

    def unwrapped(value: Any) -> Any:
        if isinstance(value, bytes):
            return value.hex()
        return value.get_secret_value() if hasattr(value, "get_secret_value") else _simpler(value)

    return jsontext.canonical(jsontext.parse(jiter.to_json(secret, fallback=unwrapped)))


def merged(original: Any, approved: Any) -> Any:
    """`approved`, with the original objects in every place that was not edited."""
    if are_same(original, approved):
        return original
    if isinstance(original, dict) and isinstance(approved, dict):
        return {
            key: merged(original[key], item) if key in original else item for key, item in approved.items()
        }
    if isinstance(original, list) and isinstance(approved, list) and len(original) == len(approved):
        return list(map(merged, original, approved))
    return approved


def says(value: Any, approved: Any) -> bool:
    """Whether `value`, built from `approved`, still holds all of it. A validator or a narrower type can change it."""
    return _holds(as_python(as_json(value)), approved)


def _holds(built: Any, approved: Any) -> bool:
    if isinstance(built, dict) and isinstance(approved, dict):
        return all(key in built and _holds(built[key], item) for key, item in approved.items())
    if isinstance(built, list) and isinstance(approved, list):
        # A set comes back in an order of its own.
        orders = ((built, approved), (sorted(built, key=str), sorted(approved, key=str)))
        return len(built) == len(approved) and any(all(map(_holds, *order)) for order in orders)
    for read in (Decimal, datetime.fromisoformat):
        with suppress(ValueError, ArithmeticError):
            return read(str(built)) == read(str(approved))
    return bool(built == approved)


def are_same(original: Any, approved: Any) -> bool:
    """Whether `approved`, from `as_python`, is just what `original` was shown as."""
    return _spelled(as_python(as_json(original))) == _spelled(approved)


def _spelled(value: Any) -> dict[jsontext.Path, tuple[type, str]]:
    return {
        path: (type(part), "" if isinstance(part, dict | list) else str(part))
        for path, part in jsontext.walk(value)
    }
