"""The preview of an undo of files. Only the machine that has the checkpoints can work it out."""

from sayso.core import local
from sayso.core.call import Call
from sayso.core.display import counted
from sayso.core.jsontext import Object
from sayso.effects.plans import Measurement, Plan, Reply, preview_read

_MOST_NAMED = 10
_UNREPORTED = (
    "The client never said that this call had ended, so this takes back all that has changed since it began, "
    "whoever did that, unless it was a call that Sayso knows of."
)


def plan(call: Call) -> Plan:
    read = preview_read(local.READ_UNDO, {key: call.arguments[key] for key in ("spans", "others")})
    return Plan("undo", [read], lambda reply: _measured(call.arguments, reply))


def _measured(arguments: Object, reply: Reply) -> Measurement:
    found = reply.data
    if reply.failure or not isinstance(found, dict):
        return _refused(reply.text or reply.failure or "Its checkpoints cannot be read.")
    if found["conflicts"]:
        return _refused(f"Later work overlaps it: {_some(found['conflicts'])}.")
    losses = _some([f"{path} ({how})" for path, how in found["losses"]])
    lost = [f"It cannot bring back what no checkpoint covers: {losses}."] * bool(losses)
    spared = [f"It spares what other calls changed at the same time: {_some(found['spared'])}."]
    spared *= bool(found["spared"])
    if not (found["files"] or found["refs"] or found["repositories"]):
        rest = (
            "There is nothing else to take back."
            if lost or spared
            else "All that it changed is back as it was."
        )
        return _refused(" ".join([*lost, *spared, rest]))
    parts = [f"brings back the repository {path}" for path in found["repositories"]]
    parts += [
        f"{verb} {counted(count, 'file')}"
        for change, verb in (("added", "brings back"), ("changed", "changes"), ("deleted", "removes"))
        if (count := sum(each == change for _, each in found["files"]))
    ]
    parts += [_ref_line(*ref) for ref in found["refs"][:_MOST_NAMED]]
    if more := len(found["refs"][_MOST_NAMED:]):
        parts.append(f"and changes {counted(more, 'more ref')}")
    is_exact = all(after for _, after in arguments["spans"])
    warnings = [_UNREPORTED] * (not is_exact) + lost + spared
    if disputed := found["disputed"]:
        is_exact = False
        warnings.append(f"Another call ran at the same time, so this may be its work: {_some(disputed)}.")
    if uncovered := arguments["uncovered"]:
        warnings.append(
            f"It leaves out {counted(len(uncovered), 'call')} that had no checkpoint: {_some(uncovered)}."
        )
    if unknown := arguments["unknown"]:
        warnings.append(
            f"It leaves out {counted(len(unknown), 'call')} whose changes are not known, such as one in the "
            f"background: {_some(unknown)}. Try `sayso undo ID` on each."
        )
    notes = [f"Not covered: {_some(found['left_out'])}."] * bool(found["left_out"])
    notes += ["Git's index and any remote stay as they are: `git reset` unstages."] * bool(found["refs"])
    notes += ["What was only staged, and the logs of refs, do not come back."] * bool(found["repositories"])
    summary = ", ".join(parts)
    shown = {
        "summary": f"{summary[0].upper()}{summary[1:]}.",
        "diff": found["diff"],
        "warnings": warnings,
        "is_exact": is_exact,
        "note": " ".join(notes),
    }
    return Measurement(shown, found["state"], {"files": len(found["files"])})


def _ref_line(name: str, old: str | None, new: str | None) -> str:
    if old and new:
        return "moves {} from {} to {}".format(*map(local.short_ref, (name, old, new)))
    return f"{'brings back' if new else 'removes'} {local.short_ref(name)}"


def _refused(obstacle: str) -> Measurement:
    return Measurement(
        {"summary": "It cannot be undone.", "has_conflicts": True, "obstacle": obstacle}, "", {}
    )


def _some(names: list[str]) -> str:
    more = f"; and {len(names) - _MOST_NAMED} more" if len(names) > _MOST_NAMED else ""
    return "; ".join(names[:_MOST_NAMED]) + more
