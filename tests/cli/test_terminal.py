"""The commands that a person uses, at a real pseudo-terminal where that matters."""

import json

import pytest

from tests.support.terminal import do_the_main_job, editor


@pytest.mark.nodejs
def test_the_main_job(sayso, files):
    do_the_main_job(sayso, files)


@pytest.mark.parametrize(
    "saved",
    [
        "text.replace('b', 'B')",
        "text.replace('b', 'B') + '\\n'",
        "'\\ufeff' + text.replace('b', 'B').replace('\\n', '\\r\\n') + '\\r\\n'",
    ],
    ids=["clean", "with a last line end", "on Windows"],
)
def test_one_text_argument_is_edited_as_plain_text_however_the_editor_saves(sayso, server, saved):
    request_id = sayso.relay(server, wait=0).hold("refund", {"amount": 1, "note": "a\nb"})
    watch = sayso.terminal("watch", SAYSO_TOKEN=sayso.token, **editor(sayso, saved))
    for key in ("e note", "a"):
        watch.expect_exact("> ")
        watch.sendline(key)
    watch.expect_exact("Approved")
    assert sayso.show(request_id)["arguments"] == {"amount": 1, "note": "a\nB"}


def test_a_bad_edit_is_kept_and_decides_nothing(sayso, server):
    request_id = sayso.relay(server, wait=0).hold("refund", {"amount": 500})
    steps = "text.replace('500', 'five') if '500' in text else text.replace('0', '5').replace('five', '0')"
    watch = sayso.terminal("watch", **editor(sayso, steps))
    for key, answer in [
        ("e", "not valid JSON"),
        ("a", "not valid JSON"),
        ("e", "+ 0"),
        ("a", "less than the minimum"),
        ("", "approve"),
        ("e", "+ 5"),
    ]:
        watch.expect_exact("> ")
        watch.sendline(key)
        watch.expect_exact(answer)
        assert sayso.show(request_id)["status"] == "pending"
    watch.sendline("a")
    watch.expect_exact("Approved")
    assert (sayso.show(request_id)["arguments"], sayso.show(request_id)["decided_by"]) == (
        {"amount": 5},
        "owner",
    )


@pytest.mark.slow
def test_a_key_typed_early_decides_nothing_and_a_decision_elsewhere_is_shown(sayso, server):
    watch = sayso.terminal("watch")
    watch.expect_exact("Waiting for requests")
    watch.sendline("a")
    request_id = sayso.relay(server, wait=0).hold("write")
    watch.expect_exact("> ")

    sayso.reject(request_id)
    watch.expect_exact("no longer pending")
    watch.sendline("a")
    watch.expect("rejected.*decided by ada")
    watch.sendintr()
    assert watch.wait() == 0


def test_a_sentence_that_starts_with_a_does_not_approve(sayso, server):
    request_id = sayso.relay(server, wait=0).hold("write")
    watch = sayso.terminal("watch")
    for prompt, answer in (("> ", "a typo here, do not run"), ("[y/N]", ""), ("> ", "q")):
        watch.expect_exact(prompt)
        watch.sendline(answer)
    assert watch.wait() == 0
    assert sayso.show(request_id)["status"] == "pending"


def test_a_person_at_a_terminal_needs_no_token(sayso, server):
    request_id = sayso.relay(server, wait=0).hold("write")
    assert sayso.terminal("approve", request_id.upper()).wait() == 0
    assert sayso.show(request_id)["status"] == "approved"


def test_nothing_invisible_stays_invisible_and_nothing_is_cut(sayso, server):
    tricks = "\x1b[2J\u202etxt.exe\u200b\r[bold]x[/bold]\U000e0041\x9b\u3164"
    arguments = {"text": tricks, f"key{tricks}": [tricks], "long": "SELECT 1;\n" * 4000 + "DROP TABLE users"}
    client = sayso.relay(server, wait=0)
    request_id = client.hold("write", arguments)
    sayso.reject(client.hold("refund"), comment=tricks)

    card = sayso.output("show", request_id)
    assert "⟨ESC⟩[2J⟨U+202E⟩txt.exe⟨U+200B⟩⟨CR⟩[bold]x[/bold]⟨U+E0041⟩⟨U+009B⟩⟨U+3164⟩" in card
    assert "text holds invisible or control characters" in card
    assert card.count("SELECT 1;") == 4000
    assert "DROP TABLE users" in card
    as_json = sayso.output("show", request_id, "--json")
    assert json.loads(as_json)["arguments"] == arguments
    for shown in (card, as_json, sayso.output("pending"), sayso.output("audit", "log")):
        assert not set(shown) & set("\x1b\u202e\u200b\U000e0041\x9b\u3164")


def test_text_cannot_forge_a_line_of_the_card(sayso, server):
    forged = "x\n\n  Why      This is only a read."
    card = sayso.output("show", sayso.relay(server, wait=0).hold("write", {"text": forged, forged: 1}))
    assert sum(line.startswith("  Why") for line in card.splitlines()) == 1


@pytest.mark.slow
def test_json_output_and_the_log(sayso, server):
    client = sayso.relay(server, "--name", "sim", wait=0)
    request_id = client.hold("write", {"n": 1})
    expected = {
        "id": request_id,
        "status": "pending",
        "server": "sim",
        "tool": "write",
        "arguments": {"n": 1},
    }
    (listed,) = sayso.json("pending")
    assert listed.items() >= expected.items()
    assert sayso.json("show", request_id).items() >= {**expected, "preview": None}.items()

    sayso.approve(request_id)
    client.resume(request_id)
    sayso.await_status(request_id, "succeeded")
    entries = [
        json.loads(line)
        for line in sayso.output("audit", "log", "--json", "--request", request_id).splitlines()
    ]
    assert [(entry["event"], entry["actor"]) for entry in entries] == [
        ("request.created", "agent"),
        ("request.voted", "ada"),
        ("request.approved", "ada"),
        ("request.running", "agent"),
        ("request.succeeded", "agent"),
    ]
    assert "request.succeeded" in sayso.output("audit", "log", "--last", "1")


@pytest.mark.parametrize(
    "arguments",
    [["run"], ["run", "--agent", "../x", "--", "cat"], ["approve", "x", "--arguments", "[1]"], ["nonsense"]],
)
def test_bad_usage_exits_with_2(sayso, arguments):
    done = sayso.run(*arguments)
    assert (done.returncode, done.stdout) == (2, "")
