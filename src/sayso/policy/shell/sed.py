"""Proves that a sed command opens only the files that it is given. A script can write, read and run more."""

import re

from sayso.policy.shell.parser import Word
from sayso.policy.shell.words import is_known

_FLAGS = re.compile(
    r"-[nErsuz]*(i[\w.~-]*)?|--in-place(=[\w.~-]*)?|"
    r"--(quiet|silent|regexp-extended|separate|unbuffered|null-data|posix|sandbox|version|help)"
)
_SCRIPT_OPTION = re.compile(r"-[nErsuz]*e|--expression(=|$)")
_PRINTING_OPTION = re.compile(r"-[nErsuz]+|-[nErsuz]*e|--(quiet|silent|regexp-extended|expression)")
# A delimiter in brackets does not end a regular expression.
_BRACKETS = r"\[\^?+\]?+(?>\[:\w+:\]|\[(?![.:=])|[^\[\]\n])*+\]"
_ADDRESS = rf"(?:[\d$~+]++|/(?>\\.|{_BRACKETS}|[^/\\\[\n])*+/[IM]*+)"
_REGEX = rf"(?>\\.|{_BRACKETS}|(?!(?P=end))[^\\\[\n])*+(?P=end)"
_TEXT = r"(?>\\.|(?!(?P=end))[^\\\n])*+(?P=end)"
_COMMAND = re.compile(
    rf"[\s;]*+(?>{_ADDRESS}(?> *+, *+{_ADDRESS})?+)?+[ !]*+(?:"
    r"[{}]|\Z|[aic](?>\\\\|\\\n|\\(?=[^\\\n])|[^\\\n])*+(?=\n|\Z)|"
    rf"(?:[=dDgGhHlnNpPqQxz]\d*+|[:btT] *+\w*+(?=[;\n]|\Z)|"
    rf"(?=[sy](?P<end>[/|#@,:;!%~_+=]))(?:s.{_REGEX}{_TEXT}[gpiImM\d]*+|y.{_TEXT}{_TEXT})) *+(?=[;}}\n]|\Z))"
)


def files(given: list[Word]) -> list[Word] | None:
    """The files among sed's arguments. None if it may open others, or run a command."""
    scripts, operands, rest = [], [], iter(given)
    for word in rest:
        if not word.text.startswith("-"):
            operands.append(word)
        elif word.text == "--":
            operands += rest
        elif option := _SCRIPT_OPTION.match(word.text):
            attached = word.text[option.end() :]
            scripts.append(word._replace(text=attached) if attached or option[1] else next(rest, word))
        elif not _FLAGS.fullmatch(word.text):
            return None
    operands = [word for word in operands if word.text]  # macOS has `-i ''`.
    if not scripts:
        scripts, operands = operands[:1], operands[1:]
    script = "\n".join(word.text for word in scripts)
    is_literal = is_known(script) and not any(word.is_pattern for word in scripts)
    return operands if is_literal and _only_edits(script) else None


def files_printed(given: list[Word]) -> list[Word] | None:
    """The same, if it also changes none of them."""
    rest, has_script = list(given), False
    while rest and _PRINTING_OPTION.fullmatch(rest[0].text):
        takes_script = bool(_SCRIPT_OPTION.fullmatch(rest[0].text))
        has_script |= takes_script
        del rest[: 1 + takes_script]
    # After an operand, an option is one to GNU's sed and a file to macOS's.
    is_plain = all(word.text and not word.text.startswith("-") for word in rest)
    return files(given) if is_plain and (rest or has_script) else None


def _only_edits(script: str) -> bool:
    position = 0
    while position < len(script):
        if not (command := _COMMAND.match(script, position)):
            return False
        position = command.end()
    return True
