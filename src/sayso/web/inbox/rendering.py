"""Jinja, set up so that a template is safe by default."""

import re
from functools import partial
from typing import Any

import jinja2
from markupsafe import Markup, escape

from sayso.audit import listing
from sayso.audit.entries import LATE_REPORT, is_settled_by_hand
from sayso.core import differences, display, headlines, lifecycle, roles, times
from sayso.core.call import resume_line
from sayso.core.display import counted
from sayso.core.roles import Permission
from sayso.policy import statements
from sayso.web.http.exchange import Exchange
from sayso.web.inbox import grantform, layout, markup
from sayso.web.inbox.clipping import Clipper

_EVENTS = {
    "request.created": "{actor} asked",
    "request.edited": "{actor} edited the arguments",
    "request.voted": "{actor} approved",
    "request.approved": "Cleared to run",
    "request.reminded": "Its approvers were reminded",
    "request.escalated": "It was escalated",
    "vote.lapsed": "An approval lapsed, as its giver's role or credentials changed",
    "content.erased": "{actor} erased its content",
    "store.replaced": "A new store took the place of one that was lost",
    "store.restored": "The store was restored from a backup",
    "request.pending": "Held again",
    "request.judged": "Judged again",
    "request.denied": "The policy denied it",
    "grant.created": "{actor} allowed more like it",
    "request.rejected": "{actor} rejected",
    "request.withdrawn": "{actor} withdrew it",
    "request.asked_again": "{actor} asked again",
    "request.released": "Given to the agent",
    "files.changed": "Changed files",
    "preview.made": "Sayso looked at its target",
    "preview.rehearsed": "{actor} had it tried and rolled back",
    "preview.tried": "{actor} tried out an edit",
    LATE_REPORT: "The relay reported after all that it {status}",
    "preview.confirmed": "The target was as shown",
    "request.running": "Sent to the server",
    "request.succeeded": "The server answered",
    "request.failed": "It failed",
    "request.unknown": "The outcome was lost",
    "request.expired": "It expired",
    "request.stale": "It went stale",
    "attempt.refused": "A decision by {actor} was refused",
}
_TIME = re.compile(r"(\d{4}-\d\d-\d\dT\d\d:\d\d:\d\d\.\d{3}Z)", re.ASCII)
_OF_A_CHANGE = {"request.running": "Sayso began the change", "request.succeeded": "The change was made"}


def _finalize(value: Any) -> Any:
    """Whatever is not already HTML has its invisible characters spelled out, before it is escaped."""
    return display.visible_line(value) if isinstance(value, str) and not isinstance(value, Markup) else value


def _clock(moment: str, style: str = "clock") -> Markup:
    """In UTC, until the page's script has put it in the reader's zone."""
    words = f"{moment[:10]} {moment[11:19]} UTC"
    return Markup('<time datetime="{}" data-style="{}">{}</time>').format(moment, style, words)


def _sentence(text: str) -> Markup:
    """One of Sayso's own, such as that a grant allows a call until some time."""
    parts = enumerate(_TIME.split(text))
    return Markup().join(
        _clock(part) if at % 2 and times.written(part) else markup.line(part) for at, part in parts
    )


@jinja2.pass_context
def _clipped(
    context: jinja2.runtime.Context, value: str, language: str | None = None, **bound: int
) -> Markup:
    clipper: Clipper = context["clipper"]
    return clipper.text(value, partial(markup.code, language=language), **bound)


@jinja2.pass_context
def _diff(context: jinja2.runtime.Context, lines: list[differences.Line]) -> Markup:
    clipper: Clipper = context["clipper"]
    return clipper.lines(lines, markup.diff)


def _event(entry: dict[str, Any]) -> str:
    if is_settled_by_hand(entry):
        return f"{entry['actor']} found that it {'ran' if entry['event'] == 'request.succeeded' else 'did not run'}"
    if entry.get("agent") == roles.SAYSO and entry["event"] in _OF_A_CHANGE:
        return _OF_A_CHANGE[entry["event"]]
    if entry["event"] == "request.voted" and "proof" in entry:
        return f"{entry['actor']} approved, and signed with a passkey"
    if entry["event"] == "request.succeeded" and entry["actor"] == roles.SAYSO:
        return "The database confirmed the commit"
    if entry["event"] == "vote.lapsed" and "reason" in entry:
        return f"The approval by {entry['principal']} did not cover the edited call"
    if entry.get("effect") == "missing" and entry["event"] == "request.unknown":
        return "The server answered, and Sayso saw no change"
    return _EVENTS.get(entry["event"], entry["event"]).format_map(entry)


environment = jinja2.Environment(
    loader=jinja2.PackageLoader("sayso.web.inbox"),
    autoescape=True,
    finalize=_finalize,
    undefined=jinja2.StrictUndefined,
    trim_blocks=True,
    lstrip_blocks=True,
)
environment.filters.update(
    text=markup.text,
    line=markup.line,
    json=markup.json,
    code=markup.code,
    unpacked=differences.unpacked,
    as_text=display.as_text,
    assurance=display.assurance,
    merged=statements.merged,
    bounds=grantform.bounds,
    verbatim=escape,
    clipped=_clipped,
    diff=_diff,
    changed_cell=markup.changed_cell,
    columns=differences.columns,
    json_text=display.json_text,
    shortened=display.shortened,
    headline=headlines.of_card,
    sql_notes=headlines.sql_notes,
    is_drastic=headlines.is_drastic,
    tells_the_preview=headlines.tells_the_preview,
    caveat=headlines.caveat,
    target=headlines.subject,
    counted=counted,
    short=partial(_clock, style="short"),
    fields=layout.fields,
    excerpt=layout.excerpt,
    result_text=display.result_text,
    clock=_clock,
    sentence=_sentence,
    relative=partial(_clock, style="relative"),
    span=times.span,
    event=_event,
    subject=listing.subject,
    resume_line=resume_line,
)
environment.globals.update(changes=layout.changes, Permission=Permission, lifecycle=lifecycle)


def render(template: str, **values: Any) -> str:
    return environment.get_template(template).render(values)


def render_for(exchange: Exchange, template: str, **values: Any) -> str:
    # Only what a GET shows can be laid out again.
    clipper = getattr(exchange.request.state, "clipper", None) or Clipper(exchange.request.method == "GET")
    return render(template, person=exchange.actor, now=exchange.service.clock(), clipper=clipper, **values)
