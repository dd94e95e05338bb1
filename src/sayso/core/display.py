"""Text from an agent or a server, made safe to show: nothing invisible stays invisible."""

import re
from collections.abc import Callable, Iterator, Sequence
from typing import Any

from sayso.core import jsontext

# Python calls these printable, yet they draw nothing: fillers, joiners, variation selectors, blank Braille.
_BLANK = re.compile(
    r"[\u034f\u115f\u1160\u17b4\u17b5\u180b-\u180f\u2800\u3164\ufe00-\ufe0f\uffa0\ufffc\U000e0100-\U000e01ef]"
)
_PICTURE = (
    r"[\u203c\u2049\u2122\u2139\u2194-\u21aa\u231a-\u23fa\u25aa-\u27bf\u2b05-\u2b55\U0001f170-\U0001faff]"
)
# Part of an emoji, and seen as that: one selector behind a picture, or one joiner between two.
_IN_EMOJI = rf"(?<={_PICTURE})\ufe0f|(?:(?<={_PICTURE})|(?<={_PICTURE}\ufe0f))\u200d(?={_PICTURE})"
# These are compiled on first use, since a relay starts without them.
_NOT_PLAIN = rf"(?s)(?=[^\n\t -~])(?!{_IN_EMOJI})."
_RIGHT_TO_LEFT = r"[\u0590-\u08ff\ufb1d-\ufdff\ufe70-\ufefc\U00010800-\U00010fff\U0001e800-\U0001efff]"
_DIGIT = "[0-9]"
_JOINING = "\ufe0f\u200d"
_PIECE_CHARS, _LONGEST_EMOJI = 20_000, 32
_INDENTED_BYTES, _INDENTED_LEVELS = 200_000, 8
_NAMES = {"\r": "CR", "\x1b": "ESC", "\0": "NUL", "\n": "LF", "\t": "TAB"}
_SPELLED_OUT = rf"⟨({'|'.join(_NAMES.values())}|U\+(?!D[89A-F]..⟩)(?:10|[1-9A-F])?[0-9A-F]{{4}})⟩"


def _is_hidden(character: str) -> bool:
    return not character.isprintable() or bool(_BLANK.match(character))


def _escape(character: str) -> str:
    return f"⟨{_NAMES.get(character) or f'U+{ord(character):04X}'}⟩"


def _pieces(text: str) -> Iterator[str]:
    """No other thread runs during a search, so a long text is searched in pieces. They part no emoji."""
    start = 0
    while start < len(text):
        end = start + _PIECE_CHARS
        while end < start + _PIECE_CHARS + _LONGEST_EMOJI and any(
            map(_JOINING.count, text[end - 1 : end + 1])
        ):
            end += 1
        yield text[start:end]
        start = end


def _is_plain(text: str) -> bool:
    """Many times as fast as looking at each character."""
    return text.replace("\n", "").replace("\t", "").isprintable() and (
        text.isascii() or not _BLANK.search(text)
    )


def _replace_hidden(text: str, replacement: Callable[[str], str]) -> str:
    if len(text) > _PIECE_CHARS + _LONGEST_EMOJI:
        return "".join(_replace_hidden(piece, replacement) for piece in _pieces(text))
    if _is_plain(text):
        return text
    return re.sub(_NOT_PLAIN, lambda found: replacement(found[0]) if _is_hidden(found[0]) else found[0], text)


def visible(text: str, mark: Callable[[str], str] = str) -> str:
    """`text` with every hidden character but line feed and tab spelled out, and passed through `mark`."""
    return _replace_hidden(text, lambda character: mark(_escape(character)))


def from_visible(text: str) -> str:
    """Puts back the characters that `visible` has spelled out."""
    named = {name: character for character, name in _NAMES.items()}
    return re.sub(_SPELLED_OUT, lambda found: named.get(found[1]) or chr(int(found[1][2:], 16)), text)


def visible_line(text: str, mark: Callable[[str], str] = str) -> str:
    """As `visible`, for places where a line break could forge a second field."""
    return visible(text, mark).replace("\n", mark(_escape("\n"))).replace("\t", mark(_escape("\t")))


def has_hidden(text: str) -> bool:
    """Windows line ends are shown, but are too common to warn of."""
    text = text.replace("\r\n", "\n")
    if len(text) > _PIECE_CHARS + _LONGEST_EMOJI:
        return any(map(_has_hidden, _pieces(text)))
    return _has_hidden(text)


def _has_hidden(text: str) -> bool:
    return not _is_plain(text) and any(map(_is_hidden, set(re.findall(_NOT_PLAIN, text))))


def may_be_reordered(text: str) -> bool:
    """Between right-to-left letters, "100 - 200" is drawn as "200 - 100", with no control character."""
    return not text.isascii() and all(
        any(map(re.compile(pattern).search, _pieces(text))) for pattern in (_RIGHT_TO_LEFT, _DIGIT)
    )


def json_text(value: Any, indent: int | None = 2) -> str:
    """Valid JSON for `value`, with hidden characters as escapes."""
    import json

    text = jsontext.dump(value)
    # Indenting makes deep data up to a hundred times as long.
    if indent is not None and (len(text) <= _INDENTED_BYTES or jsontext.depth(value) <= _INDENTED_LEVELS):
        text = jsontext.dump(value, indent)
    return _replace_hidden(text.decode(), lambda character: json.dumps(character)[1:-1])


def as_text(value: Any) -> str:
    return value if isinstance(value, str) else json_text(value)


def result_text(result: Any) -> str:
    """A tool's result: its text where it is all text, else its JSON."""
    content = result.get("content") if isinstance(result, dict) else None
    if (
        isinstance(content, list)
        and content
        and all(isinstance(each, dict) and "text" in each for each in content)
    ):
        return "\n".join(str(each["text"]) for each in content)
    return json_text(result)


def shortened(text: str, length: int) -> str:
    """For summaries only. Whatever a person decides on is shown whole."""
    return text if len(text) <= length else text[: length - 1] + "…"


def counted(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'' if number == 1 else 's'}"


def joined(words: Sequence[str]) -> str:
    return f"{', '.join(words[:-1])} and {words[-1]}" if len(words) > 1 else words[0]


def assurance(preview: dict[str, Any]) -> str:
    """How a preview is held to, for a request that has yet to run."""
    if preview.get("kind") == "change":
        return "It is made as soon as it is approved, unless what it changes has changed meanwhile."
    if not preview.get("is_guarded"):
        return "Checked again just before it runs."
    measured = "Measured by running it and rolling back. " * preview["is_measured"]
    return f"{measured}It is committed only if it changes just this."
