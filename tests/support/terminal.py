"""A person at `sayso watch`."""

import sys

from tests.support.peers import NODE_BIN, request_of, text_of

EDITORS_TERMINAL = {"TERM_PROGRAM": "vscode", "CLAUDECODE": "1", "CLAUDE_CODE_SSE_PORT": "1234"}
EDITOR = """
import os, pathlib, sys
assert "SAYSO_TOKEN" not in os.environ
file = pathlib.Path(sys.argv[1])
text = file.read_bytes().decode()
file.write_bytes(({change}).encode())
"""


def editor(sayso, change):
    (sayso.folder / "editor.py").write_text(EDITOR.format(change=change))
    return {"VISUAL": "", "EDITOR": f"{sys.executable} {sayso.folder / 'editor.py'}"}


def do_the_main_job(sayso, files):
    """Nothing is configured: no token, no service, no policy."""
    notes = files / "notes.txt"
    notes.write_text("old\n")
    client = sayso.relay([NODE_BIN / "mcp-server-filesystem", files])
    assert text_of(client.call("read_text_file", {"path": str(notes)})) == "old\n"

    watch = sayso.terminal("watch", **editor(sayso, "text.replace('two', '2')"))
    watch.expect_exact("Waiting for requests")
    call = client.start_call("write_file", {"path": str(notes), "content": "one\ntwo\nthree\n"})
    watch.expect("write_file.*filesystem.*two.*is waiting.*> ")
    watch.sendline("e")
    watch.expect("- two.*\\+ 2.*as edited.*> ")
    assert notes.read_text() == "old\n"
    watch.sendline("a")
    watch.expect_exact("Approved")
    assert "edited this call" in text_of(client.result(call))
    assert notes.read_text() == "one\n2\nthree\n"

    call = client.start_call("write_file", {"path": str(notes), "content": "gone"})
    watch.expect("gone.*> ")
    watch.sendline("r")
    watch.expect_exact("Comment")
    watch.sendline("Keep my notes")
    answer = client.result(call)
    assert request_of(answer)["status"] == "rejected"
    assert "Keep my notes" in text_of(answer)
    assert notes.read_text() == "one\n2\nthree\n"
