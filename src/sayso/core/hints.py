"""`typing`, for the modules that a hook needs to pass a read. With `re`, it takes as long to import as Python to start.

A type checker sees the real names. At run time these stand in, and do only what those modules need. So a type that
pydantic must look into does not belong in such a module.
"""

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any as Any
    from typing import ClassVar as ClassVar
    from typing import Generic as Generic
    from typing import Literal as Literal
    from typing import NamedTuple as NamedTuple
    from typing import NoReturn as NoReturn
    from typing import NotRequired as NotRequired
    from typing import TypedDict as TypedDict
    from typing import TypeGuard as TypeGuard
    from typing import TypeVar as TypeVar
    from typing import cast as cast
    from typing import dataclass_transform as dataclass_transform
else:
    from collections import namedtuple

    Any = NoReturn = object

    class Generic:
        __class_getitem__ = classmethod(type(list[int]))

    class NotRequired(Generic):
        pass

    ClassVar = Literal = TypeGuard = Generic

    def TypeVar(name):
        return object

    def cast(kind, value):
        return value

    def dataclass_transform(**options):
        return lambda kind: kind

    class _Tuples(type):
        def __new__(cls, name, bases, members):
            body = super().__new__(cls, name, (), members)
            if not bases:
                return body
            fields = body.__annotations__
            defaults = [members[each] for each in fields if each in members]
            kind = namedtuple(name, fields, defaults=defaults, module=body.__module__)
            for key in members.keys() - fields.keys():
                setattr(kind, key, members[key])
            return kind

    class NamedTuple(metaclass=_Tuples):
        pass

    class TypedDict:
        def __init_subclass__(cls):
            hints = cls.__annotations__
            cls.__required_keys__ = {
                key for key in hints if getattr(hints[key], "__origin__", None) is not NotRequired
            }

        def __new__(cls, **fields):
            return fields
