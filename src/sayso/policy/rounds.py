"""Decides whether a call's approval also covers the client's answer to the server's `input_required`."""

from typing import Any

from sayso.core.jsontext import Object
from sayso.core.protocol import Question


def answers(question: Question, input: Object) -> bool:
    return input.get("requestState") == question["state"]


def needs_approval(question: Question, input: Object) -> bool:
    """Form values can change what the call does, and so can a response that nobody asked for."""
    responses = input.get("inputResponses") or {}
    return not isinstance(responses, dict) or not all(
        _is_covered(question["methods"].get(key), response) for key, response in responses.items()
    )


def _is_covered(method: str | None, response: Any) -> bool:
    if method == "elicitation/create":
        return isinstance(response, dict) and not any(
            value for key, value in response.items() if key not in ("action", "_meta")
        )
    return method in ("sampling/createMessage", "roots/list")
