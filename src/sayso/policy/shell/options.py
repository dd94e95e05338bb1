"""Tells a command's options from its operands, as `getopt` does."""

from collections.abc import Collection, Sequence
from typing import NamedTuple

from sayso.policy.shell.parser import Word


class Arguments(NamedTuple):
    options: list[tuple[str, Word | None]]
    operands: list[Word]

    def has(self, names: str) -> bool:
        return any(name in names.split() for name, _ in self.options)

    def values(self, names: str) -> list[Word]:
        return [value for name, value in self.options if value is not None and name in names.split()]


def in_full(word: Word, names: str) -> Word:
    """`--rec` is `--recursive`, if that is the only one of `names` that starts so."""
    name, equals, value = word.text.partition("=")
    fitting = {each for each in names.split() if each.startswith(name)} if len(name) > 2 else set()
    return word._replace(text=fitting.pop() + equals + value) if len(fitting) == 1 else word


def split(
    words: Sequence[Word], valued: str, operands_before_end: int | None = None, last: Collection[str] = ()
) -> Arguments:
    """`valued` are the options that take a value. Options end after `operands_before_end`, or at one of `last`."""
    takes_value, found, rest = set(valued.split()), Arguments([], []), iter(words)
    for word in rest:
        text = word.text
        if text == "--":
            break
        if not text.startswith("-") or text == "-":
            found.operands.append(word)
            if operands_before_end is not None and len(found.operands) > operands_before_end:
                break
        elif text.startswith("--") or text in takes_value:
            name, equals, value = text.partition("=")
            given = word._replace(text=value) if equals else next(rest, None) if name in takes_value else None
            found.options.append((name, given))
        else:
            for end, letter in enumerate(text[1:], 2):
                if (name := f"-{letter}") in takes_value:
                    found.options.append(
                        (name, word._replace(text=text[end:]) if text[end:] else next(rest, None))
                    )
                    break
                found.options.append((name, None))
        if found.options and found.options[-1][0] in last:
            break
    found.operands.extend(rest)
    return found


def only(words: Sequence[Word], flags: str, valued: str = "") -> Arguments | None:
    """The arguments, or None if one is an option that is not listed in full, or that lacks its value."""
    found = split(words, valued)
    is_listed = all(
        name in flags.split() or (name in valued.split() and value is not None)
        for name, value in found.options
    )
    return found if is_listed else None
