"""Words as a shell expands them. What only a running shell can know is marked, and the rest is kept."""

import re

from sayso.policy.shell.parser import Word

UNKNOWN = "\0"
"""Stands for any text within one word, as `"$X"` does."""
UNKNOWN_WORDS = "\1"
"""Stands for any text and any number of words, as `$X` does."""
MARKS = re.compile(f"[{UNKNOWN}{UNKNOWN_WORDS}]+")

_MOST_ALTERNATIVES = 64
# While a word is built, its quoted characters are mapped to a private plane, so that they do not expand.
_QUOTE = {ord(each): 0xF0000 + ord(each) for each in "{},*?[]~ \t\n"}
_UNQUOTE = {quoted: plain for plain, quoted in _QUOTE.items()}
STAR, SEVERAL = "\U000f0002", "\U000f0001"
"""A `*` and an `UNKNOWN_WORDS` that keep their meaning in quotes."""
_UNQUOTE |= {ord(STAR): ord("*"), ord(SEVERAL): ord(UNKNOWN_WORDS)}
RESERVED = re.compile("[\0-\x08\x0b-\x1f\U000f0000-\U000f007f]")
"""The marks above, and what the grammar takes for white space though the shells do not."""
_BRACES = re.compile(r"\{([^{},]*+,[^{}]*+)\}")
_RANGE = re.compile(r"\{\w+\.\.\w+(\.\.\d+)?\}")


def is_known(text: str) -> bool:
    return UNKNOWN not in text and UNKNOWN_WORDS not in text


def plain(text: str) -> Word:
    return Word(text, False)


def quote(text: str) -> str:
    return text.translate(_QUOTE).replace(UNKNOWN_WORDS, UNKNOWN)


def unquote(text: str) -> str:
    return text.translate(_UNQUOTE)


def expand(text: str, user_home: str) -> list[Word]:
    """Expands braces, `~` and spaces in a word whose quoted parts have been through `quote`."""
    found = []
    for each in alternatives(_RANGE.sub("*", text.replace(STAR, "*"))) or [UNKNOWN_WORDS]:
        for part in re.findall(r"[^ \t\n]+", each) or [""]:
            if tilde := re.match(r"~([^/]*)", part):
                part = (UNKNOWN if tilde[1] else quote(user_home)) + part[tilde.end() :]
            found.append(Word(unquote(part), part != "[" and bool(re.search(r"[*?\[]", part))))
    return found


def alternatives(text: str) -> list[str]:
    """`a{b,c}` gives `ab` and `ac`. Empty where there are too many."""
    done: list[str] = []
    waiting = [text]
    for _ in range(4 * _MOST_ALTERNATIVES):
        if not waiting:
            return list(dict.fromkeys(done))
        if len(done) + len(waiting) > _MOST_ALTERNATIVES:
            break
        if found := _BRACES.search(each := waiting.pop()):
            parts = found[1].split(",", _MOST_ALTERNATIVES)
            waiting += [each[: found.start()] + part + each[found.end() :] for part in reversed(parts)]
        else:
            done.append(each)
    return []
