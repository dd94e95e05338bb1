"""A condition that is evaluated step by step has the value that the library gives it, or fails where that fails."""

import random
from pprint import pformat

import cel

from sayso.core import jsontext
from sayso.policy import conditions, steps, stepwise

ARGUMENTS = jsontext.parse(
    """{"l": [1, 2, 3], "mixed": [1, "x", null, 2.5], "none": [], "s": "a,b_c", "e": "é1", "n": null, "k": 2, "f": 1.0,
    "b": true, "big": 9223372036854775813, "m": {"a": 1}, "words": ["a", "B"], "rows": [{"a": 1, "l": [1]}, {"a": 2}]
    }""".encode()
)
SEEDS = [
    b"args.l.all(a, args.l.exists_one(b, a == b))",
    b"sum(args.rows.filter(r, has(r.l) && r.l[0] == 1).map(r, r.a * 2)) >= -1 // all(\n",
    b'args.s.split(",").exists(p, p.upperAscii().matches(r"^[\\w-]+$") || size(p) in [1, 2,])',
    b"args.mixed.map(x, type(x) == int ? x : 0).size() + args.m['a'] + {'a': [.5e1]}.a.size()",
    b"args.l.map(int, int > 1, [int, b')']) == [] || '''a').all(''' == args.missing",
    b"args.mixed.all(x, x > 0)",
    b"[int, uint].exists(t, type(args.big) == t)",
    b"args.l.all(",
    b"args.rows.exists(true)",
]
LEAVES = [
    *(f"args.{name}" for name in (*ARGUMENTS, "missing")),
    *(
        "x",
        "y",
        "x",
        "0",
        "1",
        "-1",
        "1u",
        "1.0",
        "true",
        "false",
        "null",
        "int",
        '"a"',
        "','",
        r'r"^\w+$"',
        r'r"[\W]"',
    ),
]
FORMS = [
    *(f"# {operator} #" for operator in ("==", "!=", "<", "in", "&&", "||", "+", "-")),
    *(f"#.{loop}({name}, #)" for loop in ("all", "exists", "exists_one", "filter", "map") for name in "xy"),
    *(f"{function}(#)" for function in ("size", "type", "uint", "string", "sum", "max")),
    *(
        "(#)",
        "!(#)",
        "(# ? # : #)",
        "[#, #]",
        "{'a': #}",
        "#[#]",
        "#.a",
        "#.l",
        "has(#.a)",
        "#.size()",
        "#.map(x, #, #)",
    ),
    *("#.matches(#)", "#.split(#)", "#.contains(#)", "#.lowerAscii()", "#.replace(#, #)", "type(#) == int"),
]


def generated(chance, depth=3):
    if not depth or chance.random() < 0.25:
        return chance.choice(LEAVES)
    first, *others = chance.choice(FORMS).split("#")
    return first + "".join(generated(chance, depth - 1) + each for each in others)


def mutate(_data, seed):
    return generated(random.Random(seed)).encode()


def outcome(evaluate):
    try:
        return pformat(evaluate())
    except steps.TooManySteps:
        raise
    except BaseException:
        return None


def check(data):
    source = data.decode(errors="ignore")
    if source.count("(") + source.count("[") + source.count("{") > 24 or len(source) > 400:
        return False
    try:
        whole = cel.compile(source)
    except ValueError:
        return False
    # The library takes the keys of a map in any order, and runs no message and no name with a leading dot.
    tokens = stepwise.tokens(source)
    pairs = list(zip(["(", *tokens], tokens, strict=False))
    if tokens.count(":") - tokens.count("?") > 1 and "{" in tokens:
        return False
    if any(after == "." and before in "(,[{:?!&&||+-*/%<=>==!=in" for before, after in pairs):
        return False
    if any(after == "{" and before.isidentifier() and before != "in" for before, after in pairs):
        return False
    if any(before == "args" and after != "." for before, after in [*pairs, (tokens[-1], "")]):
        return False
    loops = ("all", "exists", "exists_one", "filter", "map")
    if any(tokens[at - 2 : at] == ["args", "."] and each in loops for at, each in enumerate(tokens)):
        return False
    program = stepwise.Program(source, conditions._added_functions())
    if not program.is_exact:
        return False
    scope = conditions.Scope({"args": ARGUMENTS, "x": [2], "y": "a"})
    try:
        found = outcome(lambda: program.execute(scope.new_run()))
    except steps.TooManySteps:
        return False
    assert found == outcome(lambda: whole.execute(scope.converted())), source
    return found is not None
