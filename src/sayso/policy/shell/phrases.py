"""Generates the commands that a partly unknown command could become, for one rule to be tried on.

A condition can be any expression, so it is tried and not analysed: the unknown parts of a command are filled
with phrases, the strings that the condition itself contains.
"""

import re
from collections.abc import Iterator, Sequence
from fnmatch import fnmatchcase
from functools import lru_cache

from sayso.policy.shell import options, words, wrappers
from sayso.policy.shell.parser import Word
from sayso.policy.shell.words import MARKS, UNKNOWN_WORDS, is_known

_SYNONYMS = {"--force": "-f", "--recursive": "-r", "-R": "-r"}
_SAMPLING = (
    (r"\(\?[a-zU]+\)|\\[bAz]|(?<![\\\[])\^|(?<!\\)\$", ""),
    (r"\\s[+*]?\??|(?<!\\)\.[+*]\??|\[\[:space:\]\][+*]?", " "),
    (r"\\[wS][+*]?|\[\^[^\]]*\][+*]?", "x"),
    (r"\\d[+*]?", "1"),
    (r"(?<!\\)\[(?:\\s|(\\?.))[^\]]*\]\*", ""),
    (r"(?<!\\)\[\\s[^\]]*\]\+?", " "),
    (r"(?<!\\)\[(\\?.)[^\]]*\]\+?", r"\1"),
    (r"(?<!\\)\((\?:)?", "{"),
    (r"(?<!\\)\)[?*]", ",}"),
    (r"(?<!\\)\)", "}"),
    (r"(?<!\\)\|", ","),
    (r"(?<!\\)[+*?]", ""),
    (r"\\(.)", r"\1"),
)


@lru_cache(1024)
def samples(pattern: str) -> tuple[str, ...]:
    """Texts that a regular expression matches. Empty for one that is too intricate."""
    text = f"({pattern})"
    for old, new in _SAMPLING:
        text = re.sub(old, new, text)
    try:
        found = (re.sub(r"[{}]", "", each) for each in words.alternatives(text))
        return tuple(each for each in found if re.search(pattern, each))
    except re.error:
        return ()


def filled(command: Sequence[Word], filling: str) -> list[str]:
    found = []
    for word in command:
        text = MARKS.sub(lambda _: filling, word.text)
        found += text.split() if UNKNOWN_WORDS in word.text else [text]
    return found


def completions(command: Sequence[Word], phrases: Sequence[str]) -> Iterator[list[str]]:
    """The ways in which `phrases` can fill a command's unknown parts and patterns."""
    has_unknown = not all(is_known(word.text) for word in command)
    if not has_unknown and not any(word.is_pattern for word in command):
        return
    yield filled(command, "")
    for phrase in phrases:
        wanted = phrase.split()
        # `mkdir $X` could be `mkdir git push`, which is not what a rule about `git push` is for.
        if has_unknown and not _is_another_command(phrase, command[0].text):
            yield filled(command, phrase)
        for start in range(len(command) if wanted else 0):
            if (start == 0 or command[start].text == wanted[0]) and (
                found := _with_phrase_at(command, start, wanted)
            ):
                yield filled(found, "")
                yield from (filled(found, other) for other in (*phrases, " ".join(phrases)) if has_unknown)


def _is_another_command(phrase: str, program: str) -> bool:
    start = re.match(r" ?([a-z][\w.-]*) ", phrase)
    return start is not None and not {start[1], program}.isdisjoint(
        {*wrappers.INERT, *wrappers.GLOBAL_OPTIONS}
    )


def _with_phrase_at(command: Sequence[Word], start: int, wanted: list[str]) -> list[Word] | None:
    """The command with `wanted` from `start` on, if its unknown parts can make it so."""
    for index, text in enumerate(wanted, start):
        if index == len(command):
            return None
        word = command[index]
        known = word.text.partition(UNKNOWN_WORDS)[0]
        first, *others = re.split("[\0*?[]" if word.is_pattern else "\0", known)
        if known != word.text and text.startswith(first):
            return [*command[:start], *map(words.plain, [*wanted, UNKNOWN_WORDS]), *command[index + 1 :]]
        if others and word.is_pattern and is_known(known):
            if not fnmatchcase(text, known):
                return None
        elif not (text.startswith(first) and text.endswith(others[-1]) if others else text == known):
            return None
    return [*command[:start], *map(words.plain, wanted), *command[start + len(wanted) :]]


def reorderings(command: Sequence[Word], phrases: Sequence[str]) -> Iterator[list[str]]:
    """The command respelled to start with each phrase that it contains in another order or abbreviated."""
    long = " ".join(sorted({*_SYNONYMS, *re.findall(r"--[\w-]+", " ".join(phrases))}))
    in_full = [options.in_full(word, long) for word in command]
    program, *given = filled(in_full, "_")
    if in_full != list(command):
        yield [program, *given]
    for phrase in phrases:
        name, *wanted = wrappers.unaliased(phrase.split()) or [""]
        if name != program or not _flags(wanted) <= _flags(given):
            continue
        operands, others, may_be_value = [each for each in wanted if not each.startswith("-")], [], False
        for text in given:
            if operands and text == operands[0]:
                operands.pop(0)
            elif operands and not text.startswith("-") and not may_be_value:
                break
            else:
                others.append(text)
            may_be_value = text.startswith(("-", "+")) and "=" not in text
        if not operands:
            yield [*phrase.split(), *others]


def names_the_command(phrases: Sequence[str], command: Sequence[Word]) -> bool:
    """Whether a phrase starts with the command's program, and for git its subcommand: "git" means git's writes."""
    length = 2 if command and command[0].text == "git" else 1
    return any(phrase.split()[:length] == [word.text for word in command[:length]] for phrase in phrases)


def _flags(texts: Sequence[str]) -> set[str]:
    long = (text.partition("=")[0] for text in texts if text.startswith("--"))
    short = (f"-{letter}" for text in texts if re.match(r"-\w", text) for letter in text[1:])
    return {_SYNONYMS.get(name, name) for name in (*long, *short)}
