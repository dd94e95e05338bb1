"""The bounds that a grant puts on a call's arguments."""

from typing import NamedTuple

from sayso.core import display, jsontext
from sayso.core.errors import InvalidInput
from sayso.core.jsontext import Object
from sayso.policy import folders


class Bounds(NamedTuple):
    same: dict[str, list[object]]
    """For each fixed argument its one value, or no value where it must be absent."""
    under: dict[str, str]

    @classmethod
    def around(cls, arguments: Object, declared: Object, same: list[str], under: dict[str, str]) -> "Bounds":
        """Bounds for calls like the one with `arguments`, which must itself be within them."""
        for name in (*same, *under):
            if name not in arguments and name not in declared:
                raise InvalidInput(
                    f"The call has no argument {name!r}. It has: {', '.join(arguments) or 'none'}."
                )
        for name, folder in under.items():
            if not folders.is_under(arguments.get(name), folder):
                raise InvalidInput(
                    f"This call's own {name} is not under {folder!r}. Give a folder that holds it."
                )
        return cls({name: _value_of(arguments, name) for name in same}, under)

    def admit(self, arguments: Object) -> bool:
        fixed = {name: _value_of(arguments, name) for name in self.same}
        return jsontext.canonical(fixed) == jsontext.canonical(self.same) and all(
            folders.is_under(arguments.get(name), folder) for name, folder in self.under.items()
        )

    def __str__(self) -> str:
        fixed = (
            f"{name} = {display.shortened(display.json_text(value[0], None), 200)}" if value else f"no {name}"
            for name, value in self.same.items()
        )
        return (
            ", ".join([*fixed, *(f"{name} under {folder}" for name, folder in self.under.items())])
            or "any arguments"
        )


def _value_of(arguments: Object, name: str) -> list[object]:
    return [arguments[name]] if name in arguments else []
