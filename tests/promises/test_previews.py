"""What a call would change, and the second look before it runs."""

import json

import pytest

from sayso.core.errors import Conflict
from tests.support.browser import button, expect, signed_in
from tests.support.git import git
from tests.support.peers import (
    NODE_BIN,
    PYTHON_BIN,
    eventually,
    outcome,
    request_of,
    status_of,
    text_of,
    tool,
)
from tests.support.previews import ROW_RULES, SQL_POLICY, preview_of


def approved_after(sayso, client, request_id, change):
    """The agent's answer when `change` happens between the preview and the approval."""
    assert preview_of(sayso, request_id)["status"] == "measured"
    change()
    sayso.approve(request_id)
    return client.resume(request_id)


def test_a_file_that_changes_after_its_preview_is_not_overwritten(sayso, files, filesystem):
    notes = files / "notes.txt"
    notes.write_text("one\nsecret\n")
    write = {"path": str(notes), "content": "one\ntwo\n"}
    request_id = filesystem.hold("write_file", write)
    assert preview_of(sayso, request_id)["diff"] == [" one", "-secret", "+two"]
    assert "- secret" in sayso.output("show", request_id)

    answer = approved_after(sayso, filesystem, request_id, lambda: notes.write_text("one\nsecret\nmine\n"))
    again = sayso.await_one()
    assert (status_of(answer), again in text_of(answer)) == ("stale", True)
    assert notes.read_text() == "one\nsecret\nmine\n"
    assert "+mine" in preview_of(sayso, again)["moved"]
    assert filesystem.hold("write_file", write) == again

    assert status_of(approved_after(sayso, filesystem, again, lambda: None)) == "ran"
    assert notes.read_text() == "one\ntwo\n"
    assert sayso.log("request.voted")[-1]["preview"] == sayso.show(again)["preview"]["digest"]
    assert not any(b"secret" in line for line in filesystem.lines)


def test_a_preview_of_a_file_keeps_only_its_diff(sayso, files, filesystem):
    (files / "env").write_text("TOKEN=hunter2\n" + "debug=0\n" * 9 + "last\n")
    for name, arguments in (
        ("edit_file", {"edits": [{"oldText": "last", "newText": "LAST"}]}),
        ("write_file", {"content": "TOKEN=\n"}),
    ):
        request_id = filesystem.hold(name, {"path": str(files / "env"), **arguments})
        diff = preview_of(sayso, request_id)["diff"]
        receipt = json.dumps(sayso.admin.get(f"/requests/{request_id}/receipt"))
        assert receipt.count("hunter2") == "".join(diff).count("hunter2") == (name == "write_file")


def test_an_edit_stays_bound_and_its_replacement_keeps_the_edit_and_needs_a_person(sayso, files, filesystem):
    notes = files / "notes.txt"
    notes.write_text("old")
    write = {"path": str(notes), "content": "the agent's"}
    request_id = filesystem.hold("write_file", write)
    preview_of(sayso, request_id)
    with pytest.raises(Conflict, match="not the one that you saw"):
        sayso.approve(request_id, preview="another")
    with pytest.raises(Conflict, match="has a preview now"):
        sayso.approve(request_id, preview="none")
    sayso.approve(request_id, arguments={**write, "content": "edited"})
    sayso.await_status(request_id, "approved")
    notes.write_text("mine")
    assert status_of(filesystem.resume(request_id)) == "stale"

    again = filesystem.hold("write_file", write)
    assert notes.read_text() == "mine"
    assert "edited this call" in text_of(approved_after(sayso, filesystem, again, lambda: None))
    assert notes.read_text() == "edited"


def test_an_edit_of_repeated_text_is_bound_to_its_place(sayso, files, filesystem):
    (files / "a.ini").write_text("[staging]\ndebug=0\n[prod]\ndebug=0")
    request_id = filesystem.hold(
        "edit_file", {"path": str(files / "a.ini"), "edits": [{"oldText": "debug=0", "newText": "debug=1"}]}
    )
    swapped = "[prod]\ndebug=0\n[staging]\ndebug=0"
    assert (
        status_of(
            approved_after(sayso, filesystem, request_id, lambda: (files / "a.ini").write_text(swapped))
        )
        == "stale"
    )


def test_three_edits_to_one_file_do_not_make_each_other_stale(sayso, files, filesystem):
    notes = files / "notes.txt"
    notes.write_text("alpha\nbeta\ngamma\ndelta\n")
    ids = [
        filesystem.hold(
            "edit_file", {"path": str(notes), "edits": [{"oldText": word, "newText": word.upper()}]}
        )
        for word in ("alpha", "beta", "gamma", "delta")
    ]
    assert [preview_of(sayso, each)["summary"] for each in ids] == ["Changes the file (+1 -1 lines)."] * 4
    assert [status_of(approved_after(sayso, filesystem, each, lambda: None)) for each in ids[:3]] == [
        "ran"
    ] * 3
    assert notes.read_text() == "ALPHA\nBETA\nGAMMA\ndelta\n"
    assert (
        status_of(approved_after(sayso, filesystem, ids[3], lambda: notes.write_text("delta\ndelta\n")))
        == "stale"
    )


def test_new_moved_binary_and_huge_files(sayso, files, filesystem):
    for name, content in (("a", b"a"), ("b", b"b"), ("binary", b"\0\xff"), ("huge", b"x" * 1_000_000)):
        (files / name).write_bytes(content)

    def write(name):
        return filesystem.hold("write_file", {"path": str(files / name), "content": "x"})

    assert (
        status_of(approved_after(sayso, filesystem, write("new"), lambda: (files / "new").write_text("mine")))
        == "stale"
    )
    move = filesystem.hold("move_file", {"source": str(files / "a"), "destination": str(files / "b")})
    assert preview_of(sayso, move)["diff"] == ["-b"]
    for name, reason in (("binary", "binary"), ("huge", "1 MB")):
        request_id = write(name)
        assert reason in preview_of(sayso, request_id)["reason"]
        sayso.approve(request_id)
        assert status_of(filesystem.resume(request_id)) == "ran"
        assert sayso.log("request.voted")[-1]["preview"] == "none"


@pytest.mark.nodejs
def test_no_preview_is_made_by_a_call_that_the_policy_would_hold(sayso, files):
    sayso.write_policy("servers: {filesystem: {trust: none}}")
    client = sayso.relay([NODE_BIN / "mcp-server-filesystem", files], wait=0)
    request_id = client.hold("write_file", {"path": str(files / "a"), "content": "x"})
    assert "does not pass as a read" in preview_of(sayso, request_id)["reason"]


def test_a_commit_is_bound_to_what_was_staged(sayso, repository):
    client = sayso.relay([PYTHON_BIN / "mcp-server-git", "--repository", repository], wait=0, modern=True)
    request_id = client.hold("git_commit", {"repo_path": str(repository), "message": "second"})
    assert "+a" in preview_of(sayso, request_id)["diff"]
    (repository / "key").write_text("k")
    assert (
        status_of(approved_after(sayso, client, request_id, lambda: git(repository, "add", "key"))) == "stale"
    )
    assert git(repository, "log", "--format=%s") == "first\n"


def test_rows_are_previewed_and_every_one_is_checked_again(sayso, database):
    client, own = database
    update = client.send_sql("UPDATE t SET price = price * 2 WHERE id < 25")
    preview = preview_of(sayso, update)
    assert (preview["rows"], len(preview["sample"])) == (25, 10)
    assert preview["sample"][0] == {"before": {"id": "0", "price": "10"}, "after": {"id": "0", "price": "20"}}
    beyond_the_sample = lambda: own.execute("UPDATE t SET price = 11 WHERE id = 24")  # noqa: E731
    assert status_of(approved_after(sayso, client, update, beyond_the_sample)) == "stale"

    delete = client.send_sql("DELETE FROM t WHERE id = 3")
    assert (
        status_of(approved_after(sayso, client, delete, lambda: own.execute("DELETE FROM t WHERE id = 4")))
        == "ran"
    )
    assert own.execute("SELECT count(*), sum(price) FROM t").fetchone() == (28, 281)
    assert preview_of(sayso, client.send_sql("DROP TABLE t"))["summary"] == "Drops t, which holds 28 rows."
    assert preview_of(sayso, client.send_sql("INSERT INTO t (id, price) VALUES (1, 2)"))["sample"][0][
        "after"
    ] == {"id": "1", "price": "2"}
    for sql in (
        "UPDATE t SET nope = 1 WHERE id = 1",
        "DELETE FROM missing WHERE id = 1",
        "DELETE FROM t WHERE random() > 0.5",
        "DELETE FROM t WHERE wipe() = 1",
    ):
        assert preview_of(sayso, client.send_sql(sql))["status"] == "unavailable"


@pytest.mark.parametrize("database", ["sqlite"], indirect=True)
def test_rules_on_the_number_of_rows(sayso, database):
    client, own = database
    sayso.write_policy(SQL_POLICY + ROW_RULES)
    assert status_of(client.call("read_query", {"query": "SELECT * FROM t"})) == "ran"
    ids = [client.send_sql(f"DELETE FROM t WHERE id < {rows}") for rows in (1, 5, 15, 25)]
    unmeasured = client.send_sql("DELETE FROM t WHERE random() > 0")
    for request_id in ids:
        eventually(
            lambda request_id=request_id: any(
                each["event"] == "preview.made" for each in sayso.show(request_id)["timeline"]
            )
        )
    shown = [sayso.show(each) for each in (*ids, unmeasured)]
    assert [(each["status"], each["approvers"]) for each in shown] == [
        ("approved", {}),
        ("pending", {}),
        ("pending", {"dba": 2}),
        ("denied", {}),
        ("pending", {"dba": 2}),
    ]

    # An edit cannot slip past the rules while its preview is being made.
    sayso.approve(ids[1], arguments=client.as_arguments("DELETE FROM t WHERE id < 29"))
    sayso.await_status(ids[1], "denied")
    own.execute("INSERT INTO t VALUES (0, 0)")
    assert status_of(client.resume(ids[0])) == "stale"
    assert own.execute("SELECT count(*) FROM t").fetchone() == (31,)


def test_a_rule_describes_a_preview_and_a_look_that_fails_is_no_match(sayso, server):
    sayso.write_policy("""
        rules:
          - name: merges
            then: ask
            tool: write
            preview: {tool: read, arguments: {do: args.look, line: args.line}, fields: head.sha}
          - {name: slow, tool: write, when: 'preview.fields["head.sha"] == "bad"', then: ask, approvers: {dba: 1}}
    """)
    client = sayso.relay(server, wait=0)
    answer = {"content": [], "structuredContent": {"head": {"sha": "abc"}}}
    line = json.dumps({"jsonrpc": "2.0", "id": 0, "result": answer}).replace('"id": 0', '"id": ID')
    request_id = client.hold("write", {"look": "raw", "line": line})
    assert preview_of(sayso, request_id)["fields"] == {"head.sha": "abc"}
    unlist = lambda: server.set([tool("write"), tool("read", False)])  # noqa: E731
    assert status_of(approved_after(sayso, client, request_id, unlist)) == "stale"
    assert server.calls("write") == []


@pytest.mark.slow
def test_a_slow_look_does_not_delay_the_card_and_ends_at_its_limit(sayso, server):
    sayso.write_policy(
        """rules: [{name: r, tool: write, then: ask, preview: {tool: read, arguments: {do: "'block'"}}}]"""
    )
    request_id = sayso.relay(server, wait=0).hold("write")
    assert sayso.show(request_id)["preview"] == {"status": "pending"}
    assert "more than 8 seconds" in preview_of(sayso, request_id)["reason"]


def test_a_retry_of_an_unknown_outcome_needs_a_person_until_it_is_settled(sayso, server, new_page):
    sayso.write_policy("rules: [{name: refunds, tool: write, then: allow}]")
    refund = {"order": 1, "do": "crash"}
    lost = request_of(sayso.relay(server).call("write", {**refund, "idempotency_key": "a"}))["id"]
    sayso.await_status(lost, "unknown")

    client = sayso.relay(server, wait=0)
    retry = client.hold("write", {**refund, "idempotency_key": "b"})
    assert sayso.show(retry)["likely_repeat_of"].items() >= {"id": lost, "status": "unknown"}.items()
    assert f"Likely a repeat of request {lost}" in sayso.output("show", retry)
    assert outcome(client, "write", {"order": 2}) == "ran"
    assert len(server.calls()) == 2

    page = signed_in(new_page(sayso.sign_in_link()))
    page.get_by_role("link", name="A call like it").click()
    button(page, "It did not run").click()
    expect(page.locator("#verdict")).to_contain_text("ada found that it did not run")
    assert sayso.run("settle", lost, "--ran", SAYSO_TOKEN=sayso.token).returncode == 1
    client.start_call("write", {**refund, "idempotency_key": "c"})
    eventually(lambda: len(server.calls()) == 3)


def test_a_preview_keeps_only_what_its_card_shows(sayso, database):
    client, own = database
    own.execute("CREATE TABLE customers (number integer PRIMARY KEY, ssn text, city text, notes text)")
    rows = ", ".join(f"({n}, 'ssn-{n}', 'Oslo', '{'x' * 500}')" for n in range(50))
    own.execute(f"INSERT INTO customers VALUES {rows}")
    update = client.send_sql("UPDATE customers SET notes = notes || '!' WHERE city = 'Oslo'")
    first = preview_of(sayso, update)["sample"][0]
    assert list(first["before"]) == ["number", "city", "notes"]
    assert first["after"]["notes"] == first["before"]["notes"] + "!"
    delete = client.send_sql("DELETE FROM customers")
    preview_of(sayso, delete)

    unseen = lambda: own.execute("UPDATE customers SET ssn = 'new' WHERE number = 49")  # noqa: E731
    assert status_of(approved_after(sayso, client, update, unseen)) == "stale"
    again = sayso.show(update)["asked_again_as"]
    assert "not in what is shown" in preview_of(sayso, again)["moved"][0]
    sayso.reject(again), sayso.reject(delete)
    counts = [
        json.dumps(sayso.admin.get(f"/requests/{each}/receipt")).count("ssn-")
        for each in (update, again, delete)
    ]
    assert counts == [0, 0, 10]
    if not sayso.home.database_url:
        assert not any(b"ssn-20" in file.read_bytes() for file in sayso.home.path.glob("sayso.db*"))
