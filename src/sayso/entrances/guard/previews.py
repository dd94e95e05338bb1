"""Previews in Python: the reads that the service asks for are made by calling guarded functions."""

import asyncio
import inspect
from typing import Any

from sayso.core import display, jsontext, limits, preview_reading
from sayso.core.jsontext import Object
from sayso.core.protocol import PreviewRead, PreviewReply
from sayso.entrances.guard import values
from sayso.entrances.guard.decorator import Guarded


class _Unreadable(Exception):
    """Its text goes on the card, and the caller never sees it."""


def read(
    functions: dict[str, Guarded],
    ignored: Object,
    loop: asyncio.AbstractEventLoop | None,
    wanted: PreviewRead,
) -> PreviewReply:
    """Reads in the caller's own thread or `loop`, since a database connection may work in no other."""
    function = functions.get(name := wanted["tool"])

    async def in_the_loop(function: Guarded) -> PreviewReply:
        result = _call(function, wanted["arguments"], ignored)
        return _reply_of(await asyncio.wait_for(result, limits.LOOK_TIME) if function.is_async else result)

    try:
        if function is None:
            raise _Unreadable(f"The agent has no single function named {name} with guard(read_only=True).")
        if loop:
            return asyncio.run_coroutine_threadsafe(in_the_loop(function), loop).result()
        if function.is_async:
            raise _Unreadable(f"{name} is async, and the held function is not.")
        return _reply_of(_call(function, wanted["arguments"], ignored))
    except Exception as error:
        why = str(error) if isinstance(error, _Unreadable) else f"Calling {name} failed: {error!r}."
        return preview_reading.failed(display.shortened(display.visible_line(why), 400))


def _call(guarded: Guarded, arguments: Object, ignored: Object) -> Any:
    """`ignored` are the held call's `self` and `ignore` arguments, which a read takes by name."""
    function, signature = guarded.function, guarded.signature
    if signature.secret:
        raise _Unreadable(f"{guarded.name} takes a secret, so nothing that it returns is stored.")
    if signature.receiver:
        method: Any = getattr(ignored.get(signature.receiver), function.__name__, None)
        if inspect.unwrap(method) is not inspect.unwrap(function):
            raise _Unreadable(f"{guarded.name} is a method, but not of the held call's object.")
    args, kwargs = signature.call_for_read(values.as_python(arguments), ignored)
    return function(*args, **kwargs)


def _reply_of(result: Any) -> PreviewReply:
    data = list(map(_with_names, result)) if isinstance(result, list) else _with_names(result)
    text = data if isinstance(data, str) else jsontext.dump(values.as_json(data)).decode()
    return preview_reading.replied(jsontext.dump({"result": {"content": [{"type": "text", "text": text}]}}))


def _with_names(row: Any) -> Any:
    """A database row that knows its columns: a named tuple, SQLAlchemy's `Row` or `sqlite3.Row`."""
    return row._asdict() if hasattr(row, "_asdict") else dict(row) if hasattr(row, "keys") else row
