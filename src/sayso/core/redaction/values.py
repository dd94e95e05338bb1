"""Where a value ends, in a text that may be a command, SQL, JSON, YAML or prose."""

import re

from sayso.core.redaction.names import is_secret_name

Span = tuple[int, int]

_OPENING = r"""(?:[ENbrf$@](?=["']))?(\\{,7}["']|\$\w{,20}\$)"""
# A quote goes on after the shell's '\'' and '"'"', and SQL's ''.
_QUOTED = r"""(?s)(?>"(?>[^"\\]|\\.)*+"?(?:\w+(?="))?)++|(?>'(?>[^'\\]|\\.)*+'?(?:(?:\\'|"'"|\w+)(?='))?)++"""
# A separator ends a bare value only before a space or another name, since passwords hold them too.
_BARE = (
    r"""(?>\\[^"'\n]|(?<!=)"\w[^"\n]{,200}"|(?<!=)'\w[^'\n]{,200}'|["'](?=\w)"""
    r"""|[,;&|](?![\s"'&|]|$|[\w. -]{1,40}=)|[^\s"'\\,;&|])*+"""
)
_PLACEHOLDER = (
    r"""(?P<quote>\\?["'])?(?i:(?:bearer|basic|token) +)?(?:"""
    r"""(?P<command>\$\((?=[a-z_-]{1,30}(?!\S)|[a-z<][^\n]{,200}\)))|(?:"""
    r"""\$(?P<variable>[A-Z_][A-Z0-9_]{,80})|\$\{(?:env:|input:)?[\w.-]{1,80}\}|\$?\{\{[^{}\n]{1,80}\}\}|%[A-Z_]{1,80}%"""
    r"""|(?:\$\d\d?|\?|%s|(?i:true|false|null|none|nil|undefined))(?!@)"""
    r""")(?(quote)(?P=quote)|(?=[\s"',;&)}@]|\\"|$)))|""(?!")|''(?!')"""
)
_NEARBY = 200


def is_placeholder(text: str, start: int) -> bool:
    """A variable, a command to run or a constant. It is no secret, and a person should see it."""
    found = re.compile(_PLACEHOLDER).match(text, start)
    if not (found and (found["variable"] or found["command"])):
        return bool(found)
    # A password can begin with $ too. A shell expands nothing in single quotes.
    line = text[max(0, start - _NEARBY) : found.end(0) - len(found["quote"] or "")].rpartition("\n")[2]
    is_expanded = line.count("'") % 2 == 0
    return is_expanded and bool(found["command"] or is_secret_name(found["variable"], include_ambiguous=True))


def peek(text: str, start: int) -> str:
    """The beginning of a value, enough to tell its kind."""
    nearby = text[start : start + _NEARBY]
    return nearby[slice(*word(nearby, 0))].rstrip(")]}.:")


def is_quoted(text: str, start: int) -> bool:
    return bool(re.compile(_OPENING).match(text, start))


def word(text: str, start: int) -> Span:
    """The value at `start`, without its quotes. A quote that is never closed runs to the end."""
    if not (opening := re.compile(_OPENING).match(text, start)):
        return start, end_of(_BARE, text, start)
    quote = opening[1]
    if len(quote) > 1:
        return until_escaped(quote, text, opening.end())
    end = end_of(_QUOTED, text, opening.start(1))
    return opening.end(), max(opening.end(), end - (text[end - 1] == quote))


def until(marks: str, text: str, start: int) -> Span:
    """Up to one of `marks`, or the end of the line."""
    return start, end_of(rf"(?>\\[^\r\n]|[^\\\r\n{re.escape(marks)}])*+", text, start)


def until_escaped(quote: str, text: str, start: int) -> Span:
    r"""Up to a quote such as \" in JSON that is inside a string."""
    return start, end_of(rf"(?s)(?>(?!(?<!\\){re.escape(quote)}).)*+", text, start)


def bracketed(text: str, start: int) -> Span:
    depth = 0
    for found in re.compile(r'"(?>[^"\\\n]|\\.)*+"?|\\.|[][{}]').finditer(text, start):
        depth += (found[0] in "[{") - (found[0] in "]}")
        if depth == 0:
            return start, found.end()
    return start, len(text)


def indented(text: str, start: int, depth: int) -> Span:
    """The lines after `start` that are indented by more than `depth`, as of a block in YAML."""
    end = start
    for line in re.compile(r"(?m)\n([ \t]*)(- )?(.*)").finditer(text, start):
        if line[3].strip():
            if len(line[1]) + bool(line[2]) <= depth:
                break
            end = line.end()
    return min(end, end_of(r"\s*", text, start)), end


def end_of(pattern: str, text: str, start: int) -> int:
    found = re.compile(pattern).match(text, start)
    return found.end() if found else start
