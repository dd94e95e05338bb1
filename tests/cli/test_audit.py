"""The log as an auditor meets it: the commands, Go's verifier, the inbox and Raposa's routes."""

import csv
import json
import os
import subprocess
from datetime import UTC, datetime, timedelta
from pathlib import Path

import pytest

from tests.support.browser import button, expect, serious_findings, signed_in


@pytest.fixture(scope="module")
def request_id(shared_sayso):
    client = shared_sayso.relay(shared_sayso.simulator(), wait=0)
    client.call("read", {"q": 1})
    request_id = client.hold("refund", {"amount": 500, "note": "<b>é</b>\u202e"})
    client.hold("=cmd|calc")
    shared_sayso.approve(request_id, arguments={"amount": 50})
    client.resume(request_id)
    shared_sayso.await_status(request_id, "succeeded")
    client.close()
    return request_id


@pytest.mark.go
def test_an_export_and_a_receipt_verify_offline_and_with_gos_packages(shared_sayso, request_id, tmp_path):
    receipt, export = tmp_path / "receipt.json", tmp_path / "export"
    receipt.write_text(shared_sayso.output("audit", "receipt", request_id))
    shared_sayso.new_token("audrey", "auditor")
    shared_sayso.output("audit", "export", str(export))
    key = shared_sayso.output("audit", "key").strip()
    assert "extends" in shared_sayso.output("audit", "verify", "--since", str(export / "checkpoint"))

    elsewhere = {"SAYSO_HOME": str(tmp_path / "nowhere")}
    assert "needed: 1." in shared_sayso.output("audit", "verify", str(export), "--key", key, **elsewhere)
    told = shared_sayso.output("audit", "verify", str(receipt), "--key", key, **elsewhere)
    assert 'ada approved: {"amount":50}' in told and "\u202e" not in told
    assert not (tmp_path / "nowhere").exists()

    go = {
        **os.environ,
        "GO111MODULE": "off",
        "GOPATH": f"{os.environ.get('GOPATH', '')}:/usr/share/gocode".lstrip(":"),
    }
    program = tmp_path / "verify"
    subprocess.run(
        ["go", "build", "-o", program, Path(__file__).parent.parent / "go" / "verify.go"], env=go, check=True
    )
    lines = (export / "entries.jsonl").read_bytes()
    counts = subprocess.run(
        [program, key, export, receipt], capture_output=True, text=True, check=True
    ).stdout
    assert list(map(int, counts.split())) == [
        lines.count(b"\n"),
        len(json.loads(receipt.read_text())["entries"]),
    ]

    (export / "entries.jsonl").write_bytes(lines.replace(b'"ada"', b'"eve"', 1))
    assert subprocess.run([program, key, export, receipt], capture_output=True).returncode == 1
    for arguments, complaint in [
        (["verify", str(export), "--key", key], "has been changed"),
        (["export", str(export)], "is not empty"),
    ]:
        done = shared_sayso.run("audit", *arguments)
        assert (done.returncode, complaint in done.stderr, "Traceback" in done.stderr) == (1, True, False)


def test_the_command_searches_and_writes_csv(shared_sayso, request_id):
    text = shared_sayso.output("audit", "log", "--status", "pending", "--since", "1h", "--csv")
    assert [row["tool"] for row in csv.DictReader(text.splitlines())] == ["'=cmd|calc"]


@pytest.mark.slow
def test_the_command_shows_the_call_and_names_the_zone(shared_sayso, request_id):
    server = shared_sayso.log("request.created")[0]["server"]
    ran = ("--status", "approved", "--tool", f"{server.upper()}.refund")
    text = shared_sayso.output("audit", "log", *ran, "--last", "2", "--csv")
    rows = [(row["event"], row["arguments"]) for row in csv.DictReader(text.splitlines())]
    assert rows == [("request.running", '{"amount":50}'), ("request.succeeded", '{"amount":50}')]

    # In UTC this is ten hours ahead, and in Kiritimati it was four hours ago.
    since = ("--since", f"{datetime.now(UTC) + timedelta(hours=10):%Y-%m-%dT%H:%M}")
    done = shared_sayso.run("audit", "log", *ran, *since, TZ="Pacific/Kiritimati")
    assert (done.stdout, "is taken as UTC" in done.stderr) == ("", True)
    done = shared_sayso.run("audit", "log", *ran, *since, "--zone", "local", TZ="Pacific/Kiritimati")
    assert done.stderr == "" and "+14:00  request.created" in done.stdout
    assert '{"amount":500,"note":"<b>é</b>\\u202e"}' in done.stdout


def test_raposas_routes_answer_from_this_log(shared_sayso, request_id):
    def get(path, token):
        return json.load(
            shared_sayso.http("GET", f"/raposa/v1/audit/{path}", {"Authorization": f"Bearer {token}"})
        )

    assert get("export", shared_sayso.token)["entries"][:5] == shared_sayso.log()[:5]
    key = shared_sayso.home.agent_key_file("agent").read_text()
    assert {entry["agent"] for entry in get("export", key)["entries"]} == {"agent"}
    assert get("export", shared_sayso.new_token("other", "agent"))["entries"] == []
    assert get("verify", key) == {"ok": True, "entries": len(shared_sayso.log()), "problem": None}


def test_the_inbox_searches_the_log_and_gives_receipts(shared_sayso, request_id, new_page):
    page = signed_in(new_page(shared_sayso.sign_in_link()))
    page.goto(shared_sayso.status()["url"] + "/log")
    page.get_by_label("Person").fill("ada")
    page.get_by_label("Tool").fill("refund")
    button(page, "Search").click()
    expect(page.locator(".log li")).to_have_count(3)
    assert serious_findings(page) == []
    with page.expect_download() as download:
        page.get_by_role("link", name="JSON Lines").click()
    assert len(download.value.path().read_text().splitlines()) == 3

    page.get_by_role("link", name=request_id).first.click()
    with page.expect_download() as download:
        page.get_by_role("link", name="Download its proof").click()
    assert json.loads(download.value.path().read_text())["request"] == request_id
    page.get_by_role("link", name="Receipt", exact=True).click()
    expect(page.get_by_role("main")).to_contain_text("<b>é</b>⟨U+202E⟩")
    expect(page.get_by_role("main")).to_contain_text('ran refund with {"amount": 50}')
    assert serious_findings(page) == []
