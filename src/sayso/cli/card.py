"""Lays out a whole request for a terminal, so that no text from an agent can pass for Sayso's own."""

import time
from collections.abc import Iterable, Iterator

import click

from sayso.core import differences, display, headlines, lifecycle, times
from sayso.core.call import resume_line
from sayso.core.display import counted
from sayso.core.jsontext import Object

_INLINE_CHARS = 60
_UNDERLINED = "\x1b[4m{}\x1b[24m"  # `click.style` would also end the colour around it.
_COLOURS = {
    **dict.fromkeys(("pending", "unknown"), "yellow"),
    **dict.fromkeys(("approved", "running", "released"), "blue"),
    "succeeded": "green",
    **dict.fromkeys(("rejected", "denied", "failed"), "red"),
}
_VERDICTS = {"allow": ("allowed", "green"), "ask": ("held", "yellow"), "deny": ("denied", "red")}


def _mark(escape: str) -> str:
    return click.style(escape, fg="yellow", reverse=True)


def safe(text: object) -> str:
    return display.visible_line(str(text), _mark)


def dim(text: str) -> str:
    return click.style(text, dim=True)


def status_text(status: str) -> str:
    return click.style(status, fg=_COLOURS.get(status), bold=True)


def since(moment: str) -> str:
    return times.span(time.time() - times.from_iso(moment))


def clock(moment: str) -> str:
    return time.strftime("%Y-%m-%d %H:%M:%S %Z", time.localtime(times.from_iso(moment)))


def render(request: Object) -> str:
    return "\n".join(_lines(request))


def _lines(request: Object) -> Iterator[str]:
    """In the order of the inbox's card: the effect, its warnings, the diff or the rows, and then the arguments."""
    yield from _heading(request)
    yield from _warnings(request)
    if request["preview"]:
        yield from _preview(request)
    if changed := request["changes"] and list(changed_lines(request["changes"], _project(request))):
        yield "\nIt changed:"
        yield from (f"  {line}" for line in changed)
    yield from _call(request)
    yield ""
    for label, text in _facts(request):
        yield f"  {dim(f'{label:<8}')} {text}"
    if request["suggested_entry"]:
        yield dim("\n  This looks like SQL. To let its proven reads pass, add to policy.yaml:")
        yield from (dim(f"    {safe(line)}") for line in request["suggested_entry"].split("\n"))
        yield dim(
            "  With `sayso db URL` in its place, a write commits only as it was approved, and can be undone."
        )
    if request["result"] is not None:
        yield "\nResult:"
        yield from _block(display.result_text(request["result"]))


def _heading(request: Object) -> Iterator[str]:
    tool, agent, server = (click.style(safe(request[key]), bold=True) for key in ("tool", "agent", "server"))
    is_ahead = request["status"] == "approved" and not request["brief"]
    yield f"Request {request['id']}  {status_text(request['status'])}{', not yet run' * is_ahead}"
    if request["brief"]:
        yield f"{agent} asks for approval, in its own words:"
    elif request["kind"] == "change":
        yield f"{safe(request['requester'])} wants to change Sayso itself: {tool}"
    elif request["undoes"]:
        what = f"request {request['undoes']}, a write"
        if session := request["arguments"].get("session"):
            what = f"session {safe(session)}, {counted(len(request['arguments']['requests']), 'write')}"
        target = f" to {server}" * (request["server"] != request["agent"])
        yield f"{safe(request['requester'])} wants to undo {what} of {agent}{target}"
    else:
        yield f"{agent} wants {tool}" + f" of {server}" * (request["server"] != request["agent"])
    if request["headline"]:
        yield headlines.caveat(request) + click.style(safe(request["headline"]), bold=True)
    if subject := headlines.subject(request):
        yield dim("    │ ") + safe(subject)
    yield from map(safe, headlines.sql_notes(request))
    if way_back := request["way_back"]:
        yield safe(way_back["words"])


def _warnings(request: Object) -> Iterator[str]:
    lapsed = request["status"] == "pending" and request["lapsed_edit"]
    voided = request["status"] == "pending" and request["voided"]
    problems = (request[key] for key in ("why_held", "quorum_problem", "halt"))
    yield from warning_lines([*request["warnings"], *request["cautions"], lapsed, voided, *problems])
    if request["tool_change"]:
        yield click.style(
            "\nThe server has changed this tool. `sayso tools accept` accepts that:", fg="yellow"
        )
        yield from changes(request["tool_change"]["was"], request["definition"] or {})
    if (repeat := request["likely_repeat_of"]) and repeat["id"] != (request["earlier"] or {}).get("id"):
        when, status = since(repeat["created_at"]), status_text(repeat["status"])
        yield f"\nLikely a repeat of request {repeat['id']}, {when} ago: {status}."
    if earlier := request["earlier"]:
        yield f"\nThe agent made this same call {since(earlier['created_at'])} ago: {_outcome(earlier)}."
        if earlier["edited"]:
            yield from changes(request["original_arguments"] or request["arguments"], earlier["arguments"])


def _call(request: Object) -> Iterator[str]:
    if request["brief"]:
        yield ""
        yield from fields(request["brief"])
    if not request["undoes"]:
        yield "\nPayload:" if request["brief"] else "\nArguments:" if request["preview"] else ""
        yield from _batch(request["batch"]) if request.get("batch") else _arguments(request["arguments"])
    if request["input"]:
        yield "\nAnswers to the server's questions:"
        yield from fields(request["input"])
    if request["original_arguments"] is not None:
        yield "\nChanged from what the agent asked for:"
        yield from changes(request["original_arguments"], request["arguments"])


def _project(request: Object) -> str | None:
    return request["context"]["workspace"] if request["context"] else None


def changed_lines(changes: Object, project: str | None, most: int | None = None) -> Iterator[str]:
    colours = {"added": "green", "deleted": "red"}
    for file in changes["files"][:most]:
        path = file["path"].removeprefix(f"{project}/") if project else file["path"]
        how = click.style(safe(file["change"]).ljust(7), fg=colours.get(file["change"]))
        loss = click.style("  (no checkpoint covers it, so this cannot be undone)", fg="yellow")
        yield f"{how}  {safe(path)}{loss if file.get('is_lost') else ''}"
    if more := changes.get("file_count", 0) - len(changes["files"][:most]):
        yield dim(f"and {counted(more, 'more file')}")
    yield from (safe(f"{'ref':<7}  {ref['words']}") for ref in changes["refs"])


def warning_lines(warnings: Iterable[object]) -> Iterator[str]:
    return (click.style("  Warning  ", fg="yellow", bold=True) + safe(each) for each in warnings if each)


def _arguments(arguments: Object) -> Iterable[str]:
    return fields(arguments) if arguments else [dim("  (no arguments)")]


def _batch(batch: Object) -> Iterator[str]:
    for call in batch["calls"]:
        title = (
            f"Call {call['position']} of {len(batch['calls'])}: {click.style(safe(call['name']), bold=True)}"
        )
        word, colour = _VERDICTS.get(call["verdict"], ("", None))
        yield f"{title}  {click.style(word, fg=colour)}  {dim(safe(call['reason']))}" if word else title
        yield from _arguments(call["arguments"])
        if call["extra"]:
            yield "Beside its arguments:"
            yield from fields(call["extra"])
        yield ""
    if batch["struck"]:
        yield click.style(f"Struck: the agent's {safe(', '.join(batch['struck']))}\n", fg="red")
    yield "Other arguments:" if batch["rest"] else dim("No other arguments.")
    yield from fields(batch["rest"])


def _outcome(request: Object) -> str:
    edited = ", after an edit" if request["edited"] else ""
    comment = f' ("{safe(request["comment"])}")' if request["comment"] else ""
    return f"request {request['id']}, {status_text(request['status'])}{edited}{comment}"


def _facts(request: Object) -> Iterator[tuple[str, str]]:
    goes_ahead = request["undoes"] and request["status"] in ("approved", "running", "succeeded")
    yield "Why", "A person asked to undo an earlier write." if goes_ahead else safe(request["reason"])
    if request["still_needs"]:
        so_far = f"; approved so far by {', '.join(request['votes'])}" if request["votes"] else ""
        yield "Needs", safe(request["still_needs"] + so_far)
    if request["awaits_confirmation"]:
        yield (
            "Needs",
            safe(f"a confirmation: the approval of {' and '.join(request['votes'])} has become enough"),
        )
    if request["needs_passkey"] and request["status"] == "pending":
        yield "Proof", f"a passkey, so it is approved on its card: `sayso open {request['id']}`"
    yield from (("Approved", safe(f"by {voter}. {how}")) for voter, how in request["how_voted"].items())
    if ahead := request["waits_for"]:
        yield "Waits", f"for request {ahead}, which is still running. `sayso withdraw {ahead}` gives up on it"
    if request["awaits_preview"]:
        yield "Waits", "for the preview of the edited call, to see whether its approval counts"
    if context := request["context"]:
        yield "In", safe(context["cwd"])
        yield from (("Touches", safe(path)) for path in context["paths"])
        if context["session"]:
            yield "Session", safe(context["session"] + f", in {context['mode']} mode" * bool(context["mode"]))
    if request["is_erased"]:
        yield "Erased", "its arguments and all its other content"
    if request["escalated_to"]:
        yield "Escalated", safe(f"to {', '.join(request['escalated_to'])}")
    if request["requester"] and request["kind"] in ("call", "approval"):
        yield "For", safe(request["requester"]) + ", who cannot decide it" * request["bars_requester"]
    if request["kind"] in ("call", "undo"):
        yield "Server", safe(request["command"])
    yield "Asked", f"{since(request['created_at'])} ago, at {clock(request['created_at'])}"
    if request["decided_by"]:
        yield "Decided", f"by {safe(request['decided_by'])}, {since(request['decided_at'])} ago"
    if request["settled_by"]:
        yield "Settled", f"by hand, by {safe(request['settled_by'])}"
    if request["comment"]:
        yield "Comment", safe(request["comment"])
    if request["expires_at"]:
        yield "Expires", f"in {times.span(times.from_iso(request['expires_at']) - time.time())}"
    if undo := request["undo"]:
        how = (
            f"`sayso undo {request['id']}`, for {times.span(times.from_iso(undo['until']) - time.time())} more"
            if undo["until"]
            else None
        )
        label = "Redo" if request["undoes"] and how else "Undo"
        yield label, how or f"not possible. {safe(undo['obstacle'])}"
    if request["changes"] and request["changes"]["left_out"]:
        yield "Left out", safe(f"no checkpoint covers {', '.join(request['changes']['left_out'])}")
    if request["expires_at"] and request["kind"] == "call":
        when = (
            "Once this is approved, tell" if request["status"] == "pending" else "Nothing runs until you tell"
        )
        left = f"is not waiting now. {when} it: {resume_line(request)}"
        yield "Agent", "is waiting" if request["agent_waiting"] else left


def fields(values: Object) -> Iterator[str]:
    for name, value in values.items():
        label = "  " + click.style(safe(name), fg="cyan")
        inline = display.json_text(value, indent=None)
        if len(inline) <= _INLINE_CHARS and not (isinstance(value, str) and inline[1:-1] != value):
            yield f"{label}: {inline}"
        else:
            yield f"{label}:"
            yield from _block(display.as_text(value))


def _block(text: str) -> Iterator[str]:
    # The gutter keeps a line of the text from looking like a line of the card.
    for line in text.split("\n"):
        yield dim("    │ ") + display.visible(line, _mark)


def changes(before: Object, after: Object) -> Iterator[str]:
    for name, lines in differences.of_arguments(before, after).items():
        yield "  " + click.style(safe(name), fg="cyan") + ":"
        yield from _coloured(lines)


def _coloured(lines: Iterable[differences.Line]) -> Iterator[str]:
    for sign, pieces in differences.with_words(list(lines)):
        words = (
            _UNDERLINED.format(display.visible(text)) if marked else display.visible(text)
            for text, marked in pieces
        )
        colour = {"+": "green", "-": "red"}.get(sign)
        yield click.style(f"    {sign} {''.join(words)}", fg=colour, dim=sign == differences.GAP)


def _preview(request: Object) -> Iterator[str]:
    preview, is_over = request["preview"], request["status"] not in lifecycle.OPEN
    if request["replaces"] and request["engine"]:
        said = f', approved as "{safe(preview["was"])}",' if "was" in preview else ""
        yield click.style(
            f"\nRequest {request['replaces']}{said} did something else, and was rolled back.", fg="yellow"
        )
    elif request["replaces"]:
        yield click.style(
            f"\nRequest {request['replaces']} was approved and did not run: its target had moved.",
            fg="yellow",
        )
        yield from _coloured(differences.unpacked(preview.get("moved", ())))
    for rows in preview.get("moved_rows", ()):
        yield from _sample({"sample": rows, "rows": len(rows)})
    title = (
        "Preview" if not is_over else "Seen afterwards" if request["effect"] == "seen" else "Only expected"
    )
    # The heading has the summary and the way back.
    is_told = headlines.tells_the_preview(request)
    yield from preview_lines(
        {**preview, "summary": "", "undo": ""} if is_told else preview, title, not is_over
    )
    if not is_over and request["engine"] and preview["status"] != "measured":
        yield dim(
            "If you approve it now and it changes any row, it is rolled back, and you are shown what it changed."
        )


def preview_lines(preview: Object, title: str = "Preview", is_ahead: bool = True) -> Iterator[str]:
    if preview["status"] != "measured":
        yield dim(
            f"\nNo preview{' yet.' if preview['status'] == 'pending' else ': ' + safe(preview['reason'])}"
        )
        return
    yield f"\n{title}:" + f" {click.style(safe(preview['summary']), bold=True)}" * bool(preview["summary"])
    yield from warning_lines([preview.get("obstacle"), *preview.get("warnings", ())])
    yield from _coloured(differences.unpacked(preview.get("diff", ())))
    yield from _sample(preview)
    for part in preview.get("parts", ()):
        if part["sample"]:
            yield f"  {safe(part['title'])}"
            yield from _sample(part)
    yield from fields(preview.get("fields", {}))
    ahead = [preview.get("undo"), display.assurance(preview)] if is_ahead else []
    if notes := " ".join(filter(None, [preview.get("note"), *ahead])):
        yield dim(f"  {safe(notes)}")


def _sample(part: Object) -> Iterator[str]:
    columns = differences.columns(part.get("sample", []))
    for row in part.get("sample", ()):
        sides = ((sign, row[side]) for sign, side in (("-", "before"), ("+", "after")) if row[side])
        yield from _coloured(
            differences.Line(
                sign,
                display.visible_line(
                    ", ".join(f"{name}: {cells[name] or repr('')}" for name in columns if name in cells)
                ),
            )
            for sign, cells in sides
        )
    if (unshown := part.get("rows", 0) - len(part.get("sample", ()))) and part.get("sample"):
        yield dim(f"    and {counted(unshown, 'more row')}")


def failure(request: Object) -> str:
    """Why a request has not succeeded."""
    is_the_servers = request["status"] == "failed" and request["result"] is not None
    return safe(display.result_text(request["result"]) if is_the_servers else request["reason"])


def after_decision(request: Object) -> str:
    """What the person should know once they have decided."""
    if request["status"] in ("rejected", "withdrawn"):
        return f"{request['status'].capitalize()} {request['id']}. Nothing ran."
    if request["awaits_preview"]:
        return (
            f"Recorded for {request['id']}. It counts once the edited call is previewed, if that acts on what you saw."
            + f" The agent has left, so tell it: {resume_line(request)}" * (not request["agent_waiting"])
        )
    if request["status"] == "pending" and not (request["votes"] or request["still_needs"]):
        return f"Request {request['id']} is edited, and not approved. Look at it, and decide again."
    if request["status"] == "pending":
        return (
            f"Recorded for {request['id']}. It still needs {safe(request['still_needs'] or 'its preview')}."
        )
    if request["status"] in ("denied", "stale"):
        return f"Request {request['id']} is {request['status']}. {safe(request['reason'])}"
    if request["status"] == "unknown":
        return f"Gave up on {request['id']}. It was sent, so it may or may not have run."
    if request["status"] == "approved" and not request["agent_waiting"] and request["kind"] == "call":
        return (
            f"Approved {request['id']}. The agent has left, so nothing runs until it comes back. "
            f"Tell it: {resume_line(request)}"
        )
    return f"Approved {request['id']}."


def row_line(row: Object) -> str:
    """Of a request in a list, from `/queue` or `/alerts`."""
    tool = row["tool"] if row["server"] == row["agent"] else f"{row['server']}.{row['tool']}"
    is_ahead = row["headline"] and row["status"] in lifecycle.UNCLAIMED
    effect = f"  {display.shortened(row['headline'], 100)}" if is_ahead else ""
    call = safe(f"{row['agent']}: {tool}{effect}")
    arguments = row["excerpt"] if row["kind"] == "call" else row["excerpt"].get("summary", row["excerpt"])
    excerpt = display.shortened(display.json_text(arguments, indent=None), 80)
    return f"{row['id']}  {since(row['created_at']):>6} ago  {call}  {dim(excerpt)}"


def held_line(request: Object) -> str:
    needs = safe(request["still_needs"] or "an approver") + ", with a passkey" * request["needs_passkey"]
    return f"Not done yet: under governance this is request {request['id']}, which needs {needs}."


def ending(request: Object) -> str:
    decided = f", decided by {safe(request['decided_by'])}" if request["decided_by"] else ""
    return f"Request {request['id']} is {status_text(request['status'])}{decided}."
