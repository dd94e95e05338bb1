"""`guard()`: a Python function that runs only as the policy or a person allows."""

import functools
import inspect
from collections.abc import Callable, Collection
from pathlib import Path
from typing import TYPE_CHECKING, Any, ParamSpec, TypeVar, overload

from sayso.core.call import DEFAULT_AGENT
from sayso.core.jsontext import Object
from sayso.entrances.guard.errors import Denied, Pending

if TYPE_CHECKING:
    from sayso.entrances.guard.attempt import Approved, Asking
    from sayso.entrances.guard.gated_tool import GatedTool
    from sayso.entrances.guard.signatures import Signature

Parameters = ParamSpec("Parameters")
Result = TypeVar("Result")

_ATTRIBUTE = "__sayso_guard__"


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
) -> Callable[[Callable[Parameters, Result]], Callable[Parameters, Result]]: ...
def guard(function: Callable[..., Any] | None = None, /, **options: Any) -> Any:
    """Hold each call until the policy or a person allows it, then run it once, with the approved arguments.

    Args:
        name, server, agent: what the policy's rules and the card call the function, its server and its agent.
        wait: seconds until `Pending` is raised. By default a call waits until it is decided or expires.
        secret: parameters whose values stay out of the card and the log, and cannot be edited.
        ignore: parameters that are no part of the call, such as a connection. `self` always is one.
        idempotency_key: takes the function's arguments. Calls with one key are one request, which runs once.

    Raises:
        Rejected, Expired, Denied, Pending, AlreadyRan, Unavailable: and then the function has not run.
    """
    if function is None:
        return functools.partial(guard, **options)
    guarded = _Guarded(function, **options)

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
    guarded: _Guarded | None = getattr(function, _ATTRIBUTE, None)
    if guarded is None:
        raise TypeError(f"{function!r} is not decorated with @guard.")
    if inspect.ismethod(function) and guarded.signature.receiver:
        unshown[guarded.signature.receiver] = function.__self__
    result: Result = guarded.proceed(guarded.signature.bind_unshown(unshown), None, wait, request_id)
    return result


class _Guarded:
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
        self._secret, self._ignore = (
            [names] if isinstance(names, str) else names for names in (secret, ignore)
        )
        if unknown := {*self._secret, *self._ignore} - inspect.signature(function).parameters.keys():
            raise TypeError(f"{function.__name__} has no parameter {min(unknown)}.")
        self._function, self._name, self._server, self._agent = (
            function,
            name or function.__name__,
            server,
            agent,
        )
        self._wait, self._key_for = wait, idempotency_key
        self.is_async = inspect.iscoroutinefunction(function)

    @functools.cached_property
    def signature(self) -> "Signature":
        from sayso.entrances.guard.signatures import Signature

        return Signature(self._function, self._secret, self._ignore)

    @functools.cached_property
    def _tool(self) -> "GatedTool":
        from sayso.entrances.guard.gated_tool import GatedTool

        function, module = self._function, self._function.__module__
        if module in (
            "__main__",
            "__mp_main__",
        ):  # A script that is run here may be imported where it is resumed.
            module = Path(getattr(function, "__globals__", {}).get("__file__", "main")).stem
        origin = f"{module}.{function.__qualname__}"
        description, schema = inspect.getdoc(function) or "", self.signature.schema()
        return GatedTool(
            self._name, description, schema, server=self._server, agent=self._agent, origin=origin
        )

    def call(self, args: tuple[Any, ...], kwargs: Object) -> Any:
        bound = self.signature.bind(args, kwargs)
        return self.proceed(bound, self._key_for and str(self._key_for(*args, **kwargs)), self._wait, None)

    def proceed(self, bound: Object, key: str | None, wait: float | None, request_id: str | None) -> Any:
        def asking() -> "Asking":
            return self._asking(bound)._replace(key=key, wait=wait, request_id=request_id)

        def resumable(pending: Pending) -> None:
            pending._resume = pending._resume or (
                lambda longer: self.proceed(bound, None, longer, pending.id)
            )

        def run() -> Any:
            asked = asking()
            try:
                return self._tool.ask(
                    asked, functools.partial(self._invoke, bound, asked), self.signature.result_from
                )
            except Pending as pending:
                resumable(pending)
                raise

        async def arun() -> Any:
            import asyncio

            asked = await asyncio.to_thread(asking)
            try:
                return await self._tool.aask(
                    asked, functools.partial(self._invoke, bound, asked), self.signature.result_from
                )
            except Pending as pending:
                resumable(pending)
                raise

        return arun() if self.is_async else run()

    def _asking(self, bound: Object) -> "Asking":
        from sayso.entrances.guard import values
        from sayso.entrances.guard.attempt import Asking

        arguments = {name: values.as_json(bound[name]) for name in self.signature.shown if name in bound}
        for name in sorted(self.signature.secret):
            try:
                secret = values.as_bytes(bound[name])
            except Exception:
                raise TypeError(
                    f'The secret {name} is no data that an approval can be bound to. Use ignore=["{name}"].'
                ) from None
            arguments[name] = f"[hidden {self._tool.seal(secret)}]"
        return Asking(arguments, has_secrets=bool(self.signature.secret))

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
        return self._function(*args, **kwargs)
