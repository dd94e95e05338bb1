"""Untrusted text as HTML: escaped, highlighted where it is code, and with nothing left invisible."""

import re
import time
from collections.abc import Callable
from pathlib import PurePosixPath
from typing import Any

from markupsafe import Markup, escape
from pygments.lexers import get_lexer_by_name
from pygments.token import Comment, Keyword, Name, Number, Operator, String

from sayso.core import differences, display
from sayso.core.jsontext import Object

_MOST_HIGHLIGHTED_CHARS = 100_000
_HIGHLIGHT_SECONDS = 0.5
_SHORT_CELL_CHARS = 24
_CLASSES = (
    (Comment, "comment"),
    (Keyword, "keyword"),
    (Operator.Word, "keyword"),
    (Name.Tag, "name"),
    (Name.Function, "name"),
    (String, "string"),
    (Number, "number"),
)
_BY_SUFFIX = {
    **{
        f".{name}": name
        for name in ("sql", "json", "yaml", "toml", "css", "html", "go", "java", "c", "cpp", "ini")
    },
    ".py": "python",
    ".js": "javascript",
    ".mjs": "javascript",
    ".jsx": "javascript",
    ".rb": "ruby",
    ".ts": "typescript",
    ".tsx": "typescript",
    ".sh": "bash",
    ".yml": "yaml",
    ".rs": "rust",
    ".tf": "terraform",
}
_SQL_START = re.compile(
    r"\s*(--|/\*|(select|insert|update|delete|with|create|alter|drop|truncate|merge|grant|revoke|begin|commit)\b)",
    re.I,
)
FILE_TEXTS = ("content", "contents", "text", "oldtext", "newtext", "old_string", "new_string")


def text(value: str) -> Markup:
    return Markup(display.visible(str(escape(value)), '<mark class="unseen">{}</mark>'.format))


def line(value: str) -> Markup:
    return Markup(display.visible_line(str(escape(value)), '<mark class="unseen">{}</mark>'.format))


def language_of(name: str, value: str, arguments: Object) -> str | None:
    """A guess, from the argument's name and from those beside it."""
    name = name.lower()
    if "sql" in name or (name in ("query", "statement") and _SQL_START.match(value)):
        return "sql"
    if name in ("command", "cmd"):
        return "bash"
    if name in ("code", "script", "function"):
        stated = str(arguments.get("language")).lower()
        return (
            stated
            if stated in _BY_SUFFIX.values()
            else {"script": "bash", "code": "python"}.get(name, "javascript")
        )
    if name in FILE_TEXTS:
        path = next((arguments[key] for key in ("path", "file_path", "filename") if key in arguments), "")
        return _BY_SUFFIX.get(PurePosixPath(str(path)[-200:]).suffix.lower())
    return None


def code(value: str, language: str | None) -> Markup:
    """Highlighted only if that is quick, and loses no character."""
    if language is None or len(value) > _MOST_HIGHLIGHTED_CHARS:
        return text(value)
    deadline = time.thread_time() + _HIGHLIGHT_SECONDS
    pieces = []
    for _, kind, piece in get_lexer_by_name(language).get_tokens_unprocessed(value):
        if time.thread_time() > deadline:
            return text(value)
        pieces.append((_class_of(kind), piece))
    if "".join(piece for _, piece in pieces) != value:
        return text(value)
    return Markup(
        "".join(
            f'<span class="{name}">{text(piece)}</span>' if name else text(piece) for name, piece in pieces
        )
    )


def _class_of(kind: Any) -> str | None:
    return next((name for parent, name in _CLASSES if kind in parent), None)


def json(value: Any) -> Markup:
    return code(display.json_text(value), "json")


_DIFF_LINES = {
    "-": '<div class="removed">{1}<span class="for-readers">Removed: </span><del>{0}</del></div>',
    "+": '<div class="added">{1}<span class="for-readers">Added: </span><ins>{0}</ins></div>',
    " ": '<div class="same">{1}<span>{0}</span></div>',
    differences.GAP: '<div class="gap">{1}<span>{0}</span></div>',
}


def diff(lines: list[differences.Line]) -> Markup:
    sign_of = Markup('<span class="sign" aria-hidden="true">{}</span>').format
    return Markup().join(
        Markup(_DIFF_LINES.get(sign, _DIFF_LINES[differences.GAP])).format(
            _marked(pieces, text), sign_of(sign.replace("-", "\N{MINUS SIGN}"))
        )
        for sign, pieces in differences.with_words(lines)
    )


def changed_cell(old: str, new: str) -> Markup:
    old, new = old or "''", new or "''"
    if max(len(old), len(new)) <= _SHORT_CELL_CHARS:
        return Markup('<del class="removed">{}</del> → <ins class="added">{}</ins>').format(
            line(old), line(new)
        )
    before, after = (_marked(side, line) for side in differences.of_words(old, new))
    return Markup('<del class="removed long">{}</del> <ins class="added long">{}</ins>').format(before, after)


def _marked(pieces: list[differences.Piece], show: Callable[[str], Markup]) -> Markup:
    return Markup().join(
        Markup("<b>{}</b>").format(show(piece)) if is_changed else show(piece) for piece, is_changed in pieces
    )
