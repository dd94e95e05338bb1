"""An edited call is previewed before it is approved, or runs only on what the person saw."""

import json
import sys
from contextlib import closing

import pytest

from sayso.core.errors import Conflict, InvalidInput
from tests.support.peers import NODE_BIN, eventually, status_of
from tests.support.previews import ROW_RULES, SQL_POLICY, preview_of
from tests.support.slack import SlackDouble, buttons_of, words_of

on_sqlite = pytest.mark.parametrize("database", ["sqlite"], indirect=True)


@pytest.fixture
def shop(sayso, database):
    client, own = database

    class Shop:
        relay, execute = client, own.execute

        def hold(self, sql):
            request_id = client.send_sql(sql)
            preview_of(sayso, request_id)
            return request_id

        def approve_as(self, request_id, sql, **body):
            sayso.approve(request_id, arguments=client.as_arguments(sql), **body)
            eventually(lambda: not sayso.show(request_id)["awaits_preview"])
            return status_of(client.resume(request_id))

        def try_edit(self, request_id, sql):
            return sayso.admin.decide(request_id, "try-edit", arguments=client.as_arguments(sql))

        def prices(self, where="true"):
            return [
                row[0] for row in own.execute(f"SELECT price FROM t WHERE {where} ORDER BY id").fetchall()
            ]

    return Shop()


def test_an_edited_value_does_not_overwrite_a_colleagues(sayso, shop):
    request_id = shop.hold("UPDATE t SET price = 0 WHERE id = 5")
    shop.execute("UPDATE t SET price = 9999 WHERE id = 5")
    assert shop.approve_as(request_id, "UPDATE t SET price = 1 WHERE id = 5") == "pending"
    assert shop.prices("id = 5") == [9999]
    shown = sayso.show(request_id)
    assert (shown["votes"], shown["preview"]["sample"][0]["before"]["price"]) == ([], "9999")
    assert "approval by ada does not count" in sayso.output("show", request_id)

    sayso.approve(request_id)
    assert status_of(shop.relay.resume(request_id)) == "ran"
    assert shop.prices("id = 5") == [1]


@on_sqlite
def test_an_edit_in_one_step_runs_only_on_targets_that_were_seen(shop):
    untouched = shop.prices()
    shop.execute("CREATE TABLE many AS SELECT a.* FROM t a, t b, t c WHERE c.id < 2")
    for asked, edited in [
        ("DELETE FROM t WHERE id = 1", "DELETE FROM t"),
        ("DELETE FROM t WHERE id = 2", "DELETE FROM t WHERE id = 3"),
        ("DELETE FROM t WHERE id = 4", "DELETE FROM t WHERE id <= 4"),
        ("DELETE FROM t WHERE id = 5", "DELETE FROM t WHERE id = 5; DELETE FROM t"),
        ("DELETE FROM t WHERE id = 6", "DROP TABLE t"),
        ("UPDATE t SET price = 1 WHERE id = 7", "DELETE FROM t WHERE id = 7"),
        ("UPDATE t SET price = 2 WHERE id = 7", "UPDATE t SET id = NULL WHERE id = 7"),
        ("INSERT INTO t VALUES (99, 1)", "INSERT INTO t SELECT * FROM t"),
        ("INSERT INTO t VALUES (98, 1)", "INSERT INTO many VALUES (98, 1)"),
        ("UPDATE many SET price = 0", "UPDATE many SET price = 1"),
        ("DELETE FROM t WHERE random() = 1", "DELETE FROM t WHERE id = 8"),
    ]:
        assert shop.approve_as(shop.hold(asked), edited) == "pending", edited
    assert shop.prices() == untouched

    for asked, edited in [
        ("UPDATE t SET price = 0 WHERE id = 0", "UPDATE t SET price = 1 WHERE id = 0"),
        ("DELETE FROM t WHERE id > 1", "DELETE FROM t WHERE id > 2"),
        ("INSERT INTO t VALUES (40, 4)", "INSERT INTO t VALUES (50, 5)"),
    ]:
        assert shop.approve_as(shop.hold(asked), edited) == "ran", edited
    assert shop.prices() == [1, 10, 10, 5]


@on_sqlite
def test_an_edit_that_counted_still_gets_the_second_look(sayso, shop):
    request_id = shop.hold("UPDATE t SET price = 0 WHERE id < 9")
    sayso.approve(request_id, arguments=shop.relay.as_arguments("UPDATE t SET price = 0 WHERE id < 2"))
    sayso.await_status(request_id, "approved")
    shop.execute("UPDATE t SET price = 9999 WHERE id = 1")
    assert status_of(shop.relay.resume(request_id)) == "stale"
    assert shop.prices("id < 2") == [10, 9999]


@on_sqlite
def test_no_grant_or_rule_stands_in_for_a_vote_that_did_not_count(sayso, shop):
    request_id = shop.hold("DELETE FROM t WHERE id < 3")
    sayso.write_policy(SQL_POLICY + "rules: [{name: one-row, when: preview.rows <= 1, then: allow}]")
    for edited in ("DELETE FROM t WHERE id > 3", "DELETE FROM t WHERE id = 9"):
        edit = json.dumps(shop.relay.as_arguments(edited))
        done = sayso.run("approve", request_id, "--arguments", edit, "--for", "1h", SAYSO_TOKEN=sayso.token)
        assert (done.returncode, "Nothing was decided" in done.stderr) == (1, True)
    assert sayso.json("grants")["grants"] == []
    assert shop.approve_as(request_id, "DELETE FROM t WHERE id = 9") == "pending"
    assert shop.relay.send_sql("DELETE FROM t WHERE id < 3") == request_id
    assert len(shop.prices()) == 30


@on_sqlite
def test_trying_an_edit_changes_nothing_and_its_preview_can_be_approved(sayso, shop):
    sayso.write_policy(SQL_POLICY + ROW_RULES)
    request_id = shop.hold("DELETE FROM t WHERE id < 2")
    before = sayso.show(request_id)
    with pytest.raises(InvalidInput, match="too-many"):
        shop.try_edit(request_id, "DELETE FROM t")
    assert "needs 2 from dba" in shop.try_edit(request_id, "DELETE FROM t WHERE id < 15")["warnings"][-1]
    tried = shop.try_edit(request_id, "DELETE FROM t WHERE id < 5")
    assert tried["preview"]["summary"] == "Deletes 5 rows of t."
    assert all(sayso.show(request_id)[key] == before[key] for key in ("digest", "preview", "status"))
    assert [entry["actor"] for entry in sayso.log("preview.tried")] == ["ada"] * 3

    seen = tried["preview"]["digest"]
    with pytest.raises(Conflict, match="not the one that you saw"):
        shop.approve_as(request_id, "DELETE FROM t WHERE id < 6", preview=seen)
    assert shop.approve_as(request_id, "DELETE FROM t WHERE id < 5", preview=seen) == "ran"
    assert len(shop.prices()) == 25
    assert sayso.log("request.voted")[-1]["preview"] == sayso.show(request_id)["preview"]["digest"]


def test_an_edit_whose_agent_has_left_is_previewed_when_it_comes_back(sayso, files, filesystem):
    (files / "mine").write_text("mine")
    asked = [{"path": str(files / name), "content": "x"} for name in "ab"]
    kept, overwriting = (filesystem.hold("write_file", each) for each in asked)
    preview_of(sayso, kept), preview_of(sayso, overwriting)
    filesystem.close()
    for request_id, name in ((kept, "new"), (overwriting, "mine")):
        edit = json.dumps({"path": str(files / name), "content": "y"})
        said = sayso.output("approve", request_id, "--arguments", edit, SAYSO_TOKEN=sayso.token)
        assert "counts once the edited call is previewed" in said
    with pytest.raises(Conflict, match="already approved"):
        sayso.approve(overwriting)

    back = sayso.relay([NODE_BIN / "mcp-server-filesystem", files], wait=0)
    eventually(lambda: status_of(back.resume(kept)) == "ran")
    eventually(lambda: back.resume(overwriting) and sayso.show(overwriting)["lapsed_edit"])
    assert {file.name: file.read_text() for file in files.iterdir()} == {"mine": "mine", "new": "y"}


@on_sqlite
def test_watch_shows_that_an_edit_has_lost_its_where(sayso, shop):
    request_id = shop.hold("UPDATE t SET price = 1 WHERE id = 1")
    editor = sayso.folder / "editor.py"
    editor.write_text("import sys; open(sys.argv[1], 'w').write('UPDATE t SET price = 2')")
    watch = sayso.terminal("watch", EDITOR=f"{sys.executable} {editor}", VISUAL="")
    watch.expect_exact("[?] >")
    watch.sendline("e query")
    for words in ("Updates 30 rows of t.", "has lost its WHERE", "[a]pprove as edited"):
        watch.expect_exact(words)
    watch.sendline("a")
    sayso.await_status(request_id, "approved")
    assert status_of(shop.relay.resume(request_id)) == "ran"
    assert set(shop.prices()) == {2}


@on_sqlite
def test_a_slack_button_is_bound_to_the_preview_that_its_message_tells_of(sayso, shop):
    with closing(SlackDouble()) as slack:
        sayso.home.write(sayso.home.config, json.dumps({"notify": {"general": slack.channel()}}))
        sayso.admin.post("/people/ada", slack_id="U0ADA00000")
        request_id = shop.hold("DELETE FROM t WHERE price > 10 OR id = 0")
        message = slack.await_one(request_id)
        assert "Preview: Deletes 1 row of t." in words_of(message)
        approve = buttons_of(message)["Approve"]
        unbound = {**approve, "value": approve["value"].rpartition(" ")[0]}
        assert "has a preview now" in slack.answer_to("U0ADA00000", unbound)

        shop.execute("UPDATE t SET price = 11 WHERE id < 3")
        slack.press("U0ADA00000", approve)
        sayso.await_status(request_id, "approved")
        assert status_of(shop.relay.resume(request_id)) == "stale"
        assert "Deletes 3 rows" in words_of(slack.await_one(sayso.await_one()))
    assert len(shop.prices()) == 30


@on_sqlite
def test_a_grant_goes_with_an_edit_of_what_was_seen_and_binds_what_it_releases(sayso, shop):
    request_id, other = shop.hold("DELETE FROM t WHERE id < 3"), shop.hold("DELETE FROM t WHERE id = 9")
    edit = json.dumps(shop.relay.as_arguments("DELETE FROM t WHERE id < 2"))
    options = ["--arguments", edit, "--for", "1h", "--any-arguments"]
    assert f"{other}  Deletes 1 row of t." in sayso.output(
        "approve", request_id, *options, SAYSO_TOKEN=sayso.token
    )
    shop.execute("INSERT INTO t VALUES (9, 1)")
    assert [status_of(shop.relay.resume(each)) for each in (request_id, other, other)] == [
        "ran",
        "stale",
        "pending",
    ]
    assert len(shop.prices()) == 29
