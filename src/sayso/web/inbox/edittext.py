"""A string as a browser's text box can hold it, and back. Nothing that the person left alone may change."""

import re
from collections.abc import Iterable
from typing import NamedTuple

from sayso.core import display

_BOM = "\ufeff"
# A box keeps these as they are, and the editor marks them.
_SPACES = re.compile("([\u00a0\u2000-\u200a\u202f\u205f\u3000]+)")


class Text(NamedTuple):
    shown: str
    has_bom: bool = False
    has_crlf: bool = False
    is_spelled_out: bool = False

    @property
    def remark(self) -> str:
        remarks = [
            "Its byte order mark is kept." * self.has_bom,
            "Its Windows line ends are kept." * self.has_crlf,
            "Invisible characters are written as ⟨…⟩." * self.is_spelled_out,
        ]
        return " ".join(filter(None, remarks))

    def read(self, typed: str) -> str:
        typed = typed.removeprefix(_BOM) if self.has_bom else typed
        typed = typed.replace("\n", "\r\n") if self.has_crlf else typed
        return _BOM * self.has_bom + (display.from_visible(typed) if self.is_spelled_out else typed)

    def line_of_first_change(self, diff: Iterable[str]) -> int:
        """From 0, if this is the new side of the diff."""
        at = 0
        for line in diff:
            if line[0] in "+-":
                return min(at, self.shown.count("\n"))
            left_out = re.fullmatch(r"([\d,]+) unchanged lines", line[1:]) if line[0] != " " else None
            at += int(left_out[1].replace(",", "")) if left_out else line[0] == " "
        return 0


def of(value: str) -> Text | None:
    """None for a text that would not come back the same, which is then edited as JSON."""
    has_crlf = 0 < value.count("\r\n") == value.count("\n")
    plain = (value.replace("\r\n", "\n") if has_crlf else value).removeprefix(_BOM)
    shown = "".join(part if at % 2 else display.visible(part) for at, part in enumerate(_SPACES.split(plain)))
    text = Text(shown, value.startswith(_BOM), has_crlf, shown != plain)
    return text if text.read(shown) == value else None
