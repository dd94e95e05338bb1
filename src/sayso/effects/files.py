"""Previews for the tools of the reference filesystem server."""

import re
from collections.abc import Mapping
from functools import partial
from typing import Any

from sayso.core import differences, local
from sayso.core.call import Call
from sayso.core.jsontext import Object
from sayso.effects.plans import Measurement, NoPreview, Plan, Reply, digest, preview_read

_INFO, _READ = "get_file_info", "read_text_file"
_LARGEST_TEXT = 999_999
_MOST_SEARCHED, _MOST_KEPT = 300_000_000, 20_000_000  # characters, for all edits of a call
_TOO_LARGE = r"(?m)^size: \d{7,}"
_EVERYWHERE: Any = object()  # a key that no call can hold
_ABSENT = "(no such file)"
_WRITTEN = {
    **dict.fromkeys(("write_file", "edit_file", "create_directory"), ("path",)),
    "move_file": ("source", "destination"),
}


def plan(call: Call, listed: Mapping[str, Object | None]) -> Plan | None:
    if context := call.context:
        return _plan_for_hook(call.arguments, context["paths"]) if context["kind"] == "edit" else None
    if not (_INFO in listed and _READ in listed):
        return None
    arguments = call.arguments
    path = arguments.get("destination" if call.tool == "move_file" else "path")
    reads = [preview_read(_INFO, {"path": path}), preview_read(_READ, {"path": path}, unless=_TOO_LARGE)]
    match call.tool, arguments:
        case "write_file", {"path": str(), "content": str(content)}:
            return Plan("file", reads, partial(_write, content), _is_written, paths=(str(path),))
        case "edit_file", {"dryRun": True}:
            raise NoPreview("It is a dry run, which changes nothing.")
        case "edit_file", {"path": str(), "edits": list(edits)}:
            return Plan("file", reads, partial(_edit, edits), _is_written, paths=(str(path),))
        case "move_file", {"source": str(source), "destination": str()}:
            return Plan(
                "file",
                [*reads, preview_read(_INFO, {"path": source})],
                _move,
                _is_moved,
                paths=(source, str(path)),
            )
    return None


def written_paths(tool: str, arguments: Object) -> list[str]:
    """As the call gives them."""
    return [path for key in _WRITTEN.get(tool, ()) if isinstance(path := arguments.get(key), str)]


def _plan_for_hook(arguments: Object, paths: list[str]) -> Plan | None:
    if len(paths) != 1 or "file_path" not in arguments:
        return None
    reads, no_info = [preview_read(local.READ_FILE, {"path": paths[0]})], Reply("")
    if isinstance(content := arguments.get("content"), str):
        return Plan(
            "file",
            reads,
            lambda file: _write(content, file if _is_absent(file) else no_info, file),
            paths=paths,
        )
    given = [arguments] if "old_string" in arguments else arguments.get("edits")
    if not (isinstance(given, list) and all(isinstance(each, dict) for each in given)):
        return None
    edits = [
        {
            "oldText": each.get("old_string"),
            "newText": each.get("new_string"),
            _EVERYWHERE: each.get("replace_all")
            or each.get("allow_multiple")
            or each.get("expected_replacements", 1) != 1,
        }
        for each in given
    ]
    return Plan("file", reads, lambda file: _edit(edits, no_info, file, keeps_line_ends=True), paths=paths)


def _is_absent(info: Reply) -> bool:
    return info.failure is not None and re.match(r"(Error: )?ENOENT: ", info.text) is not None


def _text_of(info: Reply, content: Reply) -> str:
    if re.search(_TOO_LARGE, info.require().text):
        raise NoPreview("The file is 1 MB or larger.")
    if "\0" in content.require().text or "\ufffd" in content.text:
        raise NoPreview("The file is binary, or is not UTF-8.")
    return content.text


def _measured(summary: str, old: str, new: str, state: str, shown_old: str | None = None) -> Measurement:
    """`shown_old` takes the place of `old` in the diff, but not in the counts."""
    if len(new) > _LARGEST_TEXT:
        raise NoPreview("The new text is 1 MB or larger.")
    lines = list(differences.of_files(old, new))
    added, removed = (sum(line.sign == sign for line in lines) for sign in "+-")
    if shown_old is not None:
        lines = list(differences.of_files(shown_old, new))
    shown = {
        "summary": summary.format(f"+{added} -{removed} lines"),
        "diff": [sign + text for sign, text in lines],
    }
    is_new = state == _ABSENT
    facts = {"added": added, "removed": removed, "is_new": is_new}
    before = {"old": None if is_new else digest(old), "new": digest(new)}
    return Measurement(shown, state, facts, targets=[] if is_new else [state], before=before)


def _is_written(before: Object, info: Reply, content: Reply) -> bool | None:
    now = None if _is_absent(info) else digest(_text_of(info, content))
    return True if now == before["new"] else False if now == before["old"] else None


def _write(new: str, info: Reply, content: Reply) -> Measurement:
    if _is_absent(info):
        return _measured("Creates the file ({}).", "", new, _ABSENT)
    old = _text_of(info, content)
    return _measured(
        "Leaves the file as it is." if old == new else "Overwrites the file ({}).", old, new, f"file:\n{old}"
    )


def _edit(edits: list[Any], info: Reply, content: Reply, keeps_line_ends: bool = False) -> Measurement:
    """Only the text being changed counts, so that edits to other parts of the file do not make this one stale."""
    text = old = _text_of(info, content).replace("\r\n", "\n")
    covered: list[str] = []
    searched = kept = 0
    for edit in edits:
        if not (
            isinstance(edit, dict) and all(isinstance(edit.get(key), str) for key in ("oldText", "newText"))
        ):
            raise NoPreview("An edit lacks its oldText or newText.")
        before, after = (edit[key].replace("\r\n", "\n") for key in ("oldText", "newText"))
        if before not in text:
            raise NoPreview("The text to replace is not in the file, letter for letter.")
        found = text.count(before)
        covered.append(f"found {found} times:\n{before}")
        times = found if edit.get(_EVERYWHERE) else 1
        if found > times:  # Only what comes before it tells which of them is meant.
            covered.append(f"after:\n{text[: text.index(before)]}")
        searched, kept = searched + len(text), kept + len(covered[-1])
        if searched > _MOST_SEARCHED or kept > _MOST_KEPT:
            raise NoPreview("There are too many edits for a file of this size.")
        if len(text) + times * (len(after) - len(before)) > _LARGEST_TEXT:
            raise NoPreview("The new text is 1 MB or larger.")
        text = text.replace(before, after, times)
    state = "\n".join(covered)
    if keeps_line_ends or old == content.text:
        return _measured("Changes the file ({}).", old, text, state)
    # The filesystem server writes the whole file back with LF. In the diff, that would bury the edit.
    summary = "Changes the file, and every line end in it from CRLF to LF ({})."
    return _measured(summary, content.text, text, state, shown_old=old)


def _described(info: Reply) -> str:
    return ", ".join(re.findall(r"(?m)^(?:size|modified|isDirectory): .*", info.require().text))


def _move(info: Reply, content: Reply, source: Reply) -> Measurement:
    moved = f"source {_described(source)}"
    return _at_destination(moved, info, content)._replace(before=digest(moved))


def _is_moved(before: str, info: Reply, _content: Reply, source: Reply) -> bool | None:
    if _is_absent(source):
        return None if info.failure else True
    return False if digest(f"source {_described(source)}") == before else None


def _at_destination(moved: str, info: Reply, content: Reply) -> Measurement:
    if _is_absent(info):
        shown = {"summary": "Nothing is at the destination, so nothing is overwritten."}
        return Measurement(
            shown, f"{moved}\n{_ABSENT}", {"added": 0, "removed": 0, "is_new": True}, [moved], selector=""
        )
    try:
        old = _text_of(info, content)
    except NoPreview:
        there = _described(info)
        shown = {
            "summary": f"The destination exists ({there}). The server will refuse the move, or overwrite it."
        }
        state = f"{moved}\ndestination {there}"
        return Measurement(shown, state, {"is_new": False}, [state])
    summary = "The destination exists. The server will refuse the move, or overwrite this ({})."
    return _measured(summary, old, "", f"{moved}\n{old}")
