"""`guard()`: a Python function that runs only as the policy or a person allows."""

import functools
import inspect
import weakref
from collections import Counter
from collections.abc import Callable, Collection, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Any, ParamSpec, TypeVar, overload

from sayso.core.call import DEFAULT_AGENT
from sayso.core.jsontext import Object
from sayso.entrances.guard.errors import Denied, Pending

if TYPE_CHECKING:
    from sayso.entrances.guard.gated_tool import Approved, Asking, GatedTool
    from sayso.entrances.guard.signatures import Signature

Parameters = ParamSpec("Parameters")
Result = TypeVar("Result")

_ATTRIBUTE = "__sayso_guard__"
_read_only: "weakref.WeakValueDictionary[int, Guarded]" = weakref.WeakValueDictionary()


@overload
def guard(function: Callable[Parameters, Result], /) -> Callable[Parameters, Result]: ...
@overload
def guard(
    *,
    name: str | None = None,
    server: str = "python",
    agent: str = DEFAULT_AGENT,
    wait: float | None = None,
    secret: Collection[str] = (),
    ignore: Collection[str] = (),
    idempotency_key: Callable[..., str] | None = None,
    read_only: bool = False,
) -> Callable[[Callable[Parameters, Result]], Callable[Parameters, Result]]: ...
def guard(function: Callable[..., Any] | None = None, /, **options: Any) -> Any:
    """Hold each call until the policy or a person allows it, then run it once, with the approved arguments.

    Args:
        name, server, agent: what the policy's rules and the card call the function, its server and its agent.
        wait: seconds until `Pending` is raised. By default a call waits until it is decided or expires.
        secret: parameters whose values stay out of the card and the log, and cannot be edited.
        ignore: parameters that are no part of the call, such as a connection. `self` always is one.
        idempotency_key: takes the function's arguments. Calls with one key are one request, which runs once.
        read_only: it changes nothing, so its calls pass unasked, and it can make the reads for a preview.

    Raises:
        Rejected, Expired, Denied, Pending, AlreadyRan, Unavailable: and then the function has not run.
    """
    if function is None:
        return functools.partial(guard, **options)
    guarded = Guarded(function, **options)

    def call(*args: Any, **kwargs: Any) -> Any:
        return guarded.call(args, kwargs)

    async def acall(*args: Any, **kwargs: Any) -> Any:
        return await guarded.call(args, kwargs)

    wrapper = functools.wraps(function)(acall if guarded.is_async else call)
    setattr(wrapper, _ATTRIBUTE, guarded)
    return wrapper


def resume(
    function: Callable[..., Result], request_id: str, /, *, wait: float | None = None, **unshown: Any
) -> Result:
    """Go on with a guarded function's request, from any process. Give its `secret` and `ignore` arguments again."""
    guarded: Guarded | None = getattr(function, _ATTRIBUTE, None)
    if guarded is None:
        raise TypeError(f"{function!r} is not decorated with @guard.")
    if inspect.ismethod(function) and guarded.signature.receiver:
        unshown[guarded.signature.receiver] = function.__self__
    result: Result = guarded.proceed(guarded.signature.bind_unshown(unshown), None, request_id, wait)
    return result


def read_only_functions(agent: str, server: str) -> dict[str, "Guarded"]:
    """Those of this process that can make a preview's reads. A name that two of them share stands for neither."""
    alive = (reference() for reference in _read_only.valuerefs())  # a copy, as another thread may add one
    found = [each for each in alive if each and (each.agent, each.server) == (agent, server)]
    names = Counter(each.name for each in found)
    return {each.name: each for each in found if names[each.name] == 1}


class Guarded:
    """What is slow to import or to work out waits for the first call, when every annotation exists too."""

    def __init__(
        self,
        function: Callable[..., Any],
        name: str | None = None,
        server: str = "python",
        agent: str = DEFAULT_AGENT,
        wait: float | None = None,
        secret: Collection[str] = (),
        ignore: Collection[str] = (),
        idempotency_key: Callable[..., str] | None = None,
        read_only: bool = False,
    ) -> None:
        if not hasattr(function, "__qualname__"):
            raise TypeError("guard() takes a function or a method. Write one that calls this.")
        inner = inspect.unwrap(function)
        if inspect.iscoroutinefunction(inner) and not inspect.iscoroutinefunction(function):
            raise TypeError("Put @guard directly on the async function, under its other decorators.")
        if inspect.isgeneratorfunction(inner) or inspect.isasyncgenfunction(inner):
            raise TypeError(
                "guard() cannot take a generator, whose body runs only after the call has returned."
            )
        self.secret, self._ignore = ([each] if isinstance(each, str) else each for each in (secret, ignore))
        if unknown := {*self.secret, *self._ignore} - inspect.signature(function).parameters.keys():
            raise TypeError(f"{function.__name__} has no parameter {min(unknown)}.")
        self.function, self.is_async = function, inspect.iscoroutinefunction(function)
        self.name, self.server, self.agent = name or function.__name__, server, agent
        self._wait, self._key_for = wait, idempotency_key
        self._hints = {"annotations": {"readOnlyHint": True}} if read_only is True else {}
        if self._hints:
            _read_only[id(self)] = self

    @functools.cached_property
    def signature(self) -> "Signature":
        from sayso.entrances.guard.signatures import Signature

        return Signature(self.function, self.secret, self._ignore)

    @functools.cached_property
    def tool(self) -> "GatedTool":
        from sayso.entrances.guard.gated_tool import GatedTool

        function, module = self.function, self.function.__module__
        # A script that is run here may be imported where it is resumed.
        if module in ("__main__", "__mp_main__"):
            module = Path(getattr(function, "__globals__", {}).get("__file__", "main")).stem
        origin = f"{module}.{function.__qualname__}"
        about = {"description": inspect.getdoc(function) or "", "inputSchema": self.signature.schema()}
        return GatedTool({"name": self.name, **about, **self._hints}, self.server, self.agent, origin, self)

    def call(self, args: tuple[Any, ...], kwargs: Object) -> Any:
        bound = self.signature.bind(args, kwargs)
        return self.proceed(bound, self._key_for and str(self._key_for(*args, **kwargs)), None, self._wait)

    def proceed(self, bound: Object, key: str | None, request_id: str | None, wait: float | None) -> Any:
        ask = functools.partial(self._asking, bound, key, request_id, wait)

        async def arun() -> Any:
            import asyncio

            asked = await asyncio.to_thread(ask)
            with self._resumable(bound, asked) as invoke:
                return await self.tool.arun(asked, invoke, self.signature.result_from)

        if self.is_async:
            return arun()
        with self._resumable(bound, asked := ask()) as invoke:
            return self.tool.run(asked, invoke, self.signature.result_from)

    @contextmanager
    def _resumable(self, bound: Object, asked: "Asking") -> Iterator[Callable[["Approved"], Any]]:
        try:
            yield functools.partial(self._invoke, bound, asked)
        except Pending as pending:  # One that a nested guarded call raised has its own.
            pending._resume = pending._resume or functools.partial(self.proceed, bound, None, pending.id)
            raise

    def _asking(self, bound: Object, key: str | None, request_id: str | None, wait: float | None) -> "Asking":
        from sayso.entrances.guard import gated_tool, values

        arguments = {name: values.as_json(bound[name]) for name in self.signature.shown if name in bound}
        for name in sorted(self.signature.secret):
            try:
                secret = values.as_bytes(bound[name])
            except Exception:
                raise TypeError(
                    f'The secret {name} is no data that an approval can be bound to. Use ignore=["{name}"].'
                ) from None
            arguments[name] = f"[hidden {self.tool.seal(secret)}]"
        ignored = {name: bound[name] for name in self.signature.ignored}
        return gated_tool.Asking(arguments, key, wait, request_id, ignored)

    def _invoke(self, bound: Object, asked: "Asking", approved: "Approved") -> Any:
        for name in self.signature.secret:
            if approved.arguments.get(name) != asked.arguments[name]:
                raise Denied(
                    f"The function did not run: its hidden argument {name} is not the one that was approved."
                )
        try:
            args, kwargs = self.signature.call_for(approved.arguments, bound)
        except ValueError as error:
            raise Denied(
                f"The function did not run: the approved arguments do not fit its types. {error}"
            ) from None
        return self.function(*args, **kwargs)
