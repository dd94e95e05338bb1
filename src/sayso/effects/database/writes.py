"""From a write to its selections. Only plain shapes are taken: a wrong count is worse than none."""

from itertools import pairwise

from sayso.effects.database import inserts, selections, spans
from sayso.effects.database.selections import Context, Selection
from sayso.effects.database.spans import UNUSUAL, Span, find
from sayso.effects.plans import NoPreview

KINDS = ("update", "delete", "insert", "replace")

_ORDERED = "It picks rows by their order, which may differ when it runs."
_OWN_NAMES = ("sayso_one", "sayso_new", "sayso_rows", "sayso_value", "sayso_column", "sayso_counted", "new:")


def verb_of(span: Span) -> str:
    """After any WITH."""
    return spans.keyword(span, find(span, *KINDS, "merge", "select") if span[0].keyword == "with" else 0)


def selections_of(span: Span, context: Context) -> list[Selection]:
    """Raises only `NoPreview`, whose message never quotes the statement."""
    try:
        return _selections(span, context)
    except (IndexError, ValueError):  # a clause stops short
        raise NoPreview(UNUSUAL) from None


def _selections(span: Span, context: Context) -> list[Selection]:
    start = find(span, *KINDS) if span[0].keyword == "with" else 0
    ctes, span = span[:start], span[start:]
    if any(piece.keyword in ("update", "delete", "insert", "merge") for piece in ctes):
        raise NoPreview("The statement writes inside a WITH.")
    span = span[: find(span, "returning")]
    whole = ctes + span
    pairs = set(pairwise(piece.keyword for piece in whole))
    has_variable = any(piece.token.kind == "parameter" and piece.source[0] == "@" for piece in whole)
    if ("current", "of") in pairs or has_variable:
        raise NoPreview("The statement depends on a variable or a cursor.")
    if any(piece.name.startswith(_OWN_NAMES) for _, piece in spans.names(whole)):
        raise NoPreview(UNUSUAL)
    selections.check_is_repeatable(ctes, context)
    make = {"update": selections.of_update, "delete": selections.of_delete}.get(span[0].keyword)
    found = (make or inserts.of_insert)(span, ctes, context)
    # A write's target is never a CTE, but the same name in a SELECT would be.
    if any(piece.depth == 0 and piece.name == found[0].target.path[-1].lower() for piece in ctes):
        raise NoPreview("A WITH query has the name of the table that is changed.")
    is_ordered = {"limit", "offset", "fetch", "over"} & {piece.keyword for piece in whole}
    doubt = _ORDERED if is_ordered or ("distinct", "on") in pairs else None
    return [each._replace(ctes=spans.sql(ctes) if ctes else "", doubt=each.doubt or doubt) for each in found]
