"""From a command line to its structure. Only forms that Bash and zsh read alike are understood."""

import re
from typing import NamedTuple

import tree_sitter_bash
from tree_sitter import Language, Node, Parser

SIZE_LIMIT = 10_000

_BASH = Language(tree_sitter_bash.language())
_MOST_DEPTH = 12
_MOST_STAGES = 64
_UNPARSED = "syntax that Sayso cannot parse"
_NAMES = {
    "<": "a redirection",
    ">": "a redirection",
    "&": "a background job",
    "`": "a substitution in backticks",
    "$": "an expansion that is not on the list",
    "#": "a comment that holds shell syntax",
}
_END = r"(?=[ \t\n;&|)]|\Z)"
_SPACE = re.compile(r"(?>[ \t]|(?<=[ \t\n])\\\n)*+")
# At a prompt, zsh has no comments. So one must hold no operator, and no quote that a later line closes.
_COMMENT = re.compile(
    r"""(?<![^ \t\n;])#(?>[^;&|<>$`()\\'"\n]|'[^'\n]*+'|"[^"$`\\\n]*+"|'(?![^']*+'))*+(?=\n|\Z)"""
)
_CLOSING = re.compile(rf"(?:then|elif|else|fi|done|\}}){_END}|\)|\Z")
_RESERVED = re.compile(
    r"(?:do|in|while|until|case|esac|select|function|coproc|repeat|foreach|end|\[\[|!|"
    rf"export|declare|typeset|local|readonly|unset){_END}"
)
# To `sh`, `&>` ends the command, and a word after it starts another.
_OUTPUT = re.compile(rf"(?:2>&1|1?>&2|[12]?>>? *+/dev/null){_END}|&> *+/dev/null(?= *+(?:[\n;&|)]|\Z))")
_INPUT = re.compile(r"< *+")
_NAME = re.compile(r"[A-Za-z_]\w*+", re.ASCII)
_ASSIGNMENT = re.compile(rf"({_NAME.pattern})=", re.ASCII)
_WORD_END = re.compile(_END)
_SIGN = re.compile(rf"(?:!=?|=++|\[){_END}")
_HOME = re.compile(rf"~(?=/|{_END})")
_BARE = re.compile(r"""(?>[^ \t\n;&|()<>$`'"\\{}!#]|\{[\w-]*+\})++""")
_QUOTED = re.compile(r"'([^']*+)'|\\([^\n])")
_IN_DOUBLE_QUOTES = re.compile(r"""\\([$`"\\])|([^$`"\\]++|\\(?!\n)|\$(?=["|) /\\\],.]))""")
# In zsh, a subscript or a modifier can follow the name.
_VARIABLE = re.compile(r"""\$(?:\{([A-Za-z_][A-Za-z0-9_]*+)\}|([A-Za-z_]\w*+|\?)(?!\[|:[^\s$/\d"]))""")


class NotUnderstood(Exception):
    """The message names the construct that is not understood."""


class Word(NamedTuple):
    text: str
    is_pattern: bool
    """The shell may put any number of file names in its place."""


class Text(NamedTuple):
    text: str
    is_quoted: bool


class Home(NamedTuple):
    """A `~` that the shell expands."""


class Variable(NamedTuple):
    name: str
    is_quoted: bool


class Substitution(NamedTuple):
    body: "Statement"
    is_quoted: bool


Parts = list[Text | Home | Variable | Substitution]
"""A word as it is written."""


class Simple(NamedTuple):
    words: list[Parts]
    inputs: list[Parts]
    merges_errors: bool


class Assignment(NamedTuple):
    name: str
    value: Parts


class Pipeline(NamedTuple):
    stages: list["Statement"]


class Chain(NamedTuple):
    steps: list[tuple[str, "Statement"]]
    """Each with the operator before it: `;`, `&&` or `||`."""


class Negation(NamedTuple):
    body: "Statement"


class Subshell(NamedTuple):
    body: "Statement"


class Choice(NamedTuple):
    branches: list[tuple["Statement", "Statement"]]
    """Each condition, and what runs if it is the first to hold."""
    otherwise: "Statement | None"


class Loop(NamedTuple):
    name: str
    values: list[Parts]
    body: "Statement"


Statement = Simple | Assignment | Pipeline | Chain | Negation | Subshell | Choice | Loop


def tree_of(source: bytes) -> Node:
    return Parser(_BASH).parse(source).root_node


def parse(text: str) -> Statement:
    if len(text) > SIZE_LIMIT:
        raise NotUnderstood(f"more than {SIZE_LIMIT:,} characters")
    if not text.replace("\n", "").replace("\t", "").isprintable():
        raise NotUnderstood("a control character")
    statement = _Reader(text).line()
    # Rules see a line through this grammar, so nothing may pass that it cannot read.
    if tree_of(text.encode()).has_error:
        raise NotUnderstood(_UNPARSED)
    return statement


class _Reader:
    def __init__(self, text: str) -> None:
        self._text, self._position, self._depth = text, 0, 0

    def line(self) -> Statement:
        statement = self._chain()
        if self._position < len(self._text):
            raise self._surprise()
        return statement

    def _sees(self, pattern: re.Pattern[str]) -> re.Match[str] | None:
        return pattern.match(self._text, self._position)

    def _take(self, pattern: re.Pattern[str]) -> re.Match[str] | None:
        if found := self._sees(pattern):
            self._position = found.end()
        return found

    def _take_sign(self, sign: str) -> bool:
        is_there = self._text.startswith(sign, self._position)
        self._position += len(sign) * is_there
        return is_there

    def _take_keyword(self, keyword: str) -> bool:
        self._take(_SPACE)
        return bool(_WORD_END.match(self._text, self._position + len(keyword))) and self._take_sign(keyword)

    def _expect(self, is_there: object) -> None:
        if not is_there:
            raise self._surprise()

    def _surprise(self) -> NotUnderstood:
        return NotUnderstood(_NAMES.get(self._text[self._position : self._position + 1], _UNPARSED))

    def _skip_space(self) -> None:
        self._take(_SPACE)
        self._take(_COMMENT)

    def _skip_lines(self) -> None:
        self._skip_space()
        while self._take_sign("\n"):
            self._skip_space()

    def _take_separator(self) -> bool:
        self._skip_space()
        is_there = self._take_sign(";") or self._take_sign("\n")
        self._skip_lines()
        return is_there

    def _chain(self) -> Statement:
        self._depth += 1
        if self._depth > _MOST_DEPTH:
            raise NotUnderstood("too many levels")
        self._skip_lines()
        steps = [(";", self._pipeline())]
        while True:
            if operator := next(filter(self._take_sign, ("&&", "||")), None):
                self._skip_lines()
            elif not self._take_separator() or self._sees(_CLOSING):
                break
            steps.append((operator or ";", self._pipeline()))
        self._depth -= 1
        return Chain(steps) if len(steps) > 1 else steps[0][1]

    def _pipeline(self) -> Statement:
        is_negated = self._take_keyword("!")
        stages = [self._stage()]
        while not self._text.startswith("||", self._position) and self._take_sign("|"):
            self._skip_lines()
            stages.append(self._stage())
        if len(stages) > _MOST_STAGES:
            raise NotUnderstood("too long a pipeline")
        pipeline = Pipeline(stages) if len(stages) > 1 else stages[0]
        return Negation(pipeline) if is_negated else pipeline

    def _stage(self) -> Statement:
        stage: Statement
        if self._take_keyword("if"):
            stage = self._choice()
        elif self._take_keyword("for"):
            stage = self._loop()
        elif self._take_keyword("{"):
            stage = Chain([(";", self._chain())])
            self._expect(self._take_keyword("}"))
        elif self._take_sign("("):
            stage = Subshell(self._in_parentheses())
        elif assignment := self._take(_ASSIGNMENT):
            stage = Assignment(assignment[1], self._parts())
            self._skip_space()
            if not self._sees(_WORD_END):
                raise NotUnderstood("an assignment before a command")
        else:
            return self._simple()
        self._skip_space()
        while self._take(_OUTPUT):
            self._skip_space()
        return stage

    def _in_parentheses(self) -> Statement:
        self._expect(not self._text.startswith("(", self._position))  # That is arithmetic.
        body = self._chain()
        self._expect(self._take_sign(")"))
        return body

    def _choice(self) -> Choice:
        branches: list[tuple[Statement, Statement]] = []
        while not branches or self._take_keyword("elif"):
            condition = self._chain()
            self._expect(self._take_keyword("then"))
            branches.append((condition, self._chain()))
        otherwise = self._chain() if self._take_keyword("else") else None
        self._expect(self._take_keyword("fi"))
        return Choice(branches, otherwise)

    def _loop(self) -> Loop:
        self._take(_SPACE)
        if not (name := self._take(_NAME)) or not self._take_keyword("in"):
            raise self._surprise()
        self._take(_SPACE)
        values = [self._word()]
        while not self._take_separator():
            values.append(self._word())
        self._expect(self._take_keyword("do"))
        body = self._chain()
        self._expect(self._take_keyword("done"))
        return Loop(name[0], values, body)

    def _simple(self) -> Simple:
        if reserved := self._sees(_RESERVED):
            raise NotUnderstood(f"a construct that is not on the list ({reserved[0]})")
        self._expect(not self._sees(_CLOSING))
        inputs: list[Parts] = []
        words, merges_errors = [self._word()], False
        for part in words[0]:
            if isinstance(part, Variable | Substitution):
                raise NotUnderstood("a program whose name is computed")
            self._expect(isinstance(part, Home) or part.is_quoted or not re.search(r"[{=]", part.text))
        while True:
            self._skip_space()
            if output := self._take(_OUTPUT):
                merges_errors |= output[0] == "2>&1"
            elif self._sees(_WORD_END):
                return Simple(words, inputs, merges_errors)
            elif self._take(_INPUT):
                inputs.append(self._word())
            else:
                words.append(self._word())

    def _word(self) -> Parts:
        if sign := self._take(_SIGN):
            return [Text(sign[0], True)]
        self._expect(parts := self._parts())
        return parts

    def _parts(self) -> Parts:
        parts: Parts = [Home()] if self._take(_HOME) else []
        while not self._sees(_WORD_END):
            if bare := self._take(_BARE):
                # These name a program's file or a user's home, also after an empty string.
                if re.search(r"[=:]~|:=", bare[0]) or (bare[0][0] in "=~" and _may_be_empty(parts)):
                    raise NotUnderstood("a character that a shell may expand")
                parts.append(Text(bare[0], False))
            elif quoted := self._take(_QUOTED):
                parts.append(Text(quoted[1] or quoted[2] or "", True))
            elif self._take_sign('"'):
                parts += self._in_double_quotes()
            else:
                parts.append(self._expansion(is_quoted=False))
        return parts

    def _in_double_quotes(self) -> Parts:
        parts: Parts = [Text("", True)]
        while not self._take_sign('"'):
            found = self._take(_IN_DOUBLE_QUOTES)
            parts.append(Text(found[1] or found[2], True) if found else self._expansion(is_quoted=True))
        return parts

    def _expansion(self, is_quoted: bool) -> Variable | Substitution:
        if variable := self._take(_VARIABLE):
            return Variable(variable[1] or variable[2], is_quoted)
        self._expect(self._take_sign("$("))
        return Substitution(self._in_parentheses(), is_quoted)


def _may_be_empty(parts: Parts) -> bool:
    return not any(isinstance(part, Text) and part.text for part in parts)
