"""From a command line to its simple commands, with Bash's grammar. Only forms that every shell reads alike pass."""

import re
import shlex
from collections.abc import Iterator
from typing import NamedTuple

import tree_sitter_bash
from tree_sitter import Language, Node, Parser

SIZE_LIMIT = 10_000

_BASH = Language(tree_sitter_bash.language())
_JOINING = frozenset({"program", "list", "pipeline", "redirected_statement"})
_OPERATORS = frozenset({"&&", "||", "|", ";"})
_WORD_PARTS = frozenset(
    {"command_name", "word", "number", "raw_string", "string", "string_content", "concatenation", '"'}
)
_HARMLESS_REDIRECTS = re.compile(rb"2>&1|[12]?> ?/dev/null")
_NAMES = {
    "file_redirect": "a redirection",
    "heredoc_redirect": "a redirection",
    "herestring_redirect": "a redirection",
    "command_substitution": "a substitution",
    "process_substitution": "a substitution",
    "simple_expansion": "a variable",
    "expansion": "a variable",
    "variable_assignment": "an assignment",
    "&": "a background job",
}
_QUOTED = re.compile(r"""'[^']*'|"(?:[^"\\]|\\.)*"|\\.""", re.DOTALL)


class NotUnderstood(Exception):
    """The message names the construct that is not understood."""


class Word(NamedTuple):
    text: str
    is_pattern: bool
    """The shell may put any number of file names in its place."""


def tree_of(source: bytes) -> Node:
    return Parser(_BASH).parse(source).root_node


def simple_commands(text: str) -> tuple[list[list[Word]], bool]:
    """The commands, and whether output is discarded or merged. No other redirection is understood."""
    if len(text) > SIZE_LIMIT:
        raise NotUnderstood(f"more than {SIZE_LIMIT:,} characters")
    # The grammar takes both for white space, and the shells do not.
    if "\\\n" in text or not text.replace("\n", "").replace("\t", "").isprintable():
        raise NotUnderstood("a continued line or a control character")
    source = text.encode()
    root = tree_of(source)
    if root.has_error:
        raise NotUnderstood("syntax that Sayso cannot parse")
    commands, redirects, end = [], False, 0
    for node in _pieces(root):
        gap, end = source[end : node.start_byte], node.end_byte
        piece = source[node.start_byte : end]
        if gap.strip(b" \t\n"):
            raise NotUnderstood("syntax that Sayso cannot parse")
        if node.type == "command":
            commands.append(_words(node, source))
        elif node.type == "file_redirect" and _HARMLESS_REDIRECTS.fullmatch(piece):
            redirects = True
        elif node.type not in _OPERATORS:
            raise NotUnderstood(_name(node))
    if not commands or source[end:].strip(b" \t\n"):
        raise NotUnderstood("no command that Sayso can parse")
    return commands, redirects


def _pieces(root: Node) -> Iterator[Node]:
    waiting = [root]
    while waiting:
        if (node := waiting.pop()).type in _JOINING:
            waiting += reversed(node.children)
        else:
            yield node


def _name(node: Node) -> str:
    return _NAMES.get(node.type) or f"a construct that is not on the list ({node.type.replace('_', ' ')})"


def _words(command: Node, source: bytes) -> list[Word]:
    waiting = list(command.children)
    while waiting:
        if (part := waiting.pop()).type not in _WORD_PARTS:
            raise NotUnderstood(_name(part))
        waiting += part.children
    whole, words = source[command.start_byte : command.end_byte].decode(), []
    # Outside quotes these are syntax to some shell, whatever the grammar made of them.
    if re.search(r"[$`(){}<>;&|!#\n]|(^|\s)=", _QUOTED.sub("_", whole)) or any(
        quoted[0] == '"' and re.search(r"[$`]", quoted) for quoted in _QUOTED.findall(whole)
    ):
        raise NotUnderstood("a character that a shell may expand")
    try:
        for node in command.children:
            (value,) = shlex.split(raw := source[node.start_byte : node.end_byte].decode())
            words.append(Word(value, bool(re.search(r"[*?\[^]", _QUOTED.sub("_", raw)))))
        if shlex.split(whole) == [word.text for word in words]:
            return words
    except ValueError:
        pass
    raise NotUnderstood("quoting that Sayso cannot parse")
