"""The secrets in a text or in the words of a command."""

import re
from bisect import bisect_right
from collections.abc import Iterable
from itertools import accumulate

from sayso.core.redaction import assignments, commands, formats, values
from sayso.core.redaction.names import is_secret_name
from sayso.core.redaction.values import Span as Span


def in_text(text: str, include_ambiguous: bool = False) -> list[Span]:
    """The places of the secrets, which may overlap. `include_ambiguous` is as for `is_secret_name`."""
    # Most words of a command are plain, and then the relay need not compile the other patterns.
    if re.fullmatch(r"[\w./@-]*+", text):
        return list(formats.in_plain_word(text))
    spans = (
        *assignments.find(text, include_ambiguous),
        *commands.find(text, include_ambiguous),
        *formats.find(text),
    )
    return [(start, end) for start, end in spans if start < end]


def in_words(words: list[str], include_ambiguous: bool = False) -> list[list[Span]]:
    """The places of the secrets in each word of an argv, or in each item of a list of variables."""
    spans = [in_text(word, include_ambiguous) for word in words]
    line = " ".join(map(_as_one_word, words))
    starts = list(accumulate((max(len(word), 1) + 1 for word in words), initial=0))
    for start, end in commands.find(line, include_ambiguous):
        place = bisect_right(starts, start) - 1
        if start < end and words[place]:
            spans[place].append((start - starts[place], end - starts[place]))
    for before, word, found in zip(["", *words], words, spans, strict=False):
        assigned = re.match(r"(?:--?[\w-]++=(?=[\w.-]++=))?([\w.-]++)=", word)
        if (
            assigned
            and is_secret_name(
                assigned[1], word[assigned.end() :].rstrip("),"), include_ambiguous=include_ambiguous
            )
            and not values.is_placeholder(word, assigned.end())
            and not re.fullmatch(r"[-/][a-z]?c", before)  # After that comes a whole command line.
            and assigned.end() < len(word)
        ):
            found.append((assigned.end(), len(word)))
    return spans


def _as_one_word(word: str) -> str:
    """The word without spaces, quotes or separators. It keeps its length, unless it is empty."""
    if word in (";", "&&", "||", "|"):
        return word
    return re.sub(r"""[\s"',;&|<>]""", "~", word.replace("\\", "/")) or "~"


def replaced(text: str, spans: Iterable[Span], mask: str) -> str:
    parts: list[str] = []
    done = 0
    for start, end in sorted(spans):
        if start > done or not parts:
            parts += [text[done:start], mask]
        done = max(done, end)
    return "".join(parts) + text[done:]


def masked(text: str, mask: str) -> str:
    return replaced(text, in_text(text), mask)
