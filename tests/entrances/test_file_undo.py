"""What a call changed in files is recorded, listed and taken back."""

import shutil
import uuid

import pytest

from tests.support.hooks import SHELLS, Agent, answer_of
from tests.support.peers import NODE_BIN, eventually, outcome
from tests.support.projects import git, with_remote

pytestmark = pytest.mark.slow

POLICY = "rules: [{name: all, then: allow}]"
LINES = "".join(f"line {number}\n" for number in range(20))


@pytest.fixture(scope="module")
def service(shared_sayso):
    shared_sayso.write_policy(POLICY)
    shared_sayso.pending()
    return shared_sayso


@pytest.fixture
def agent(service, files):
    return Agent(service, files)


@pytest.fixture
def session():
    return str(uuid.uuid4())


def last(service):
    return service.admin.get("/runs")["changes"][0]


def undo(service, *words, **environment):
    return service.run("undo", *words, "--yes", SAYSO_TOKEN=service.token, **environment)


def test_an_undo_spares_later_work_and_can_itself_be_undone(agent, service, files):
    (files / "a").write_text(LINES)
    agent.runs("sed -i s/'line 2$'/agent/ a; exit 3")
    call = last(service)
    assert (call["status"], call["files"]) == ("failed", [{"path": f"{files}/a", "change": "changed"}])
    (files / "a").write_text((files / "a").read_text().replace("line 18", "mine"))

    assert undo(service, call["id"]).returncode == 0
    assert (files / "a").read_text() == LINES.replace("line 18", "mine")
    taken_back = last(service)["id"]
    assert f"{taken_back} has undone it" in undo(service, call["id"]).stderr

    assert undo(service, taken_back).returncode == 0
    assert "agent" in (files / "a").read_text()
    assert service.show(call["id"])["undo"]["until"]


def test_an_undo_stops_where_later_work_overlaps(agent, service, files):
    (files / "a").write_text(LINES)
    agent.runs("sed -i s/'line 2$'/agent/ a; touch b")
    (files / "a").write_text(mine := LINES.replace("line 2\n", "mine\n"))

    done = undo(service, last(service)["id"])

    assert (done.returncode, f"{files}/a" in done.stderr) == (1, True)
    assert ((files / "a").read_text(), (files / "b").exists()) == (mine, True)


def test_an_undo_whose_files_change_after_its_diff_is_asked_again(agent, service, files):
    (files / "a").write_text(LINES)
    agent.runs("sed -i s/'line 2$'/agent/ a")
    asked = service.admin.decide(last(service)["id"], "undo")["id"]
    eventually(lambda: service.show(asked)["preview"].get("digest"))
    (files / "a").write_text(mine := (files / "a").read_text().replace("line 18", "mine"))
    service.approve(asked)

    again = service.await_status(asked, "stale")["asked_again_as"]
    assert (files / "a").read_text() == mine
    eventually(lambda: service.show(again)["preview"].get("digest"))
    service.approve(again)
    service.await_status(again, "succeeded")
    assert (files / "a").read_text() == LINES.replace("line 18", "mine")


def test_a_sessions_undo_leaves_other_sessions_and_unreported_calls(agent, service, files, session):
    agent.runs("touch one", session)
    agent.runs("touch other", "another")
    answer_of(agent.shell("claude-code", "touch refused", fields={"session_id": session}))
    unreported = last(service)["id"]
    (files / "mine").touch()
    agent.runs("mv one two", session)

    assert undo(service, unreported).returncode == 1
    done = undo(service, "--session", session[:13])

    assert (done.returncode, unreported in done.stdout) == (0, True)
    assert sorted(path.name for path in files.iterdir()) == ["mine", "other"]
    assert "no change left" in undo(service, "--session", session).stderr
    listed = service.json("changes", "--session", session)
    assert [each["command"] for each in listed] == [None, "mv one two", "touch refused", "touch one"]


def test_paths_stay_out_of_the_log_and_go_with_an_erasure(agent, service, files):
    agent.runs("touch \"$(printf 'sec\\033ret-name')\"")
    request = last(service)["id"]
    assert "\033" not in service.output("changes")
    assert "ret-name" in service.output("show", request)
    assert "ret-name" not in service.output("audit", "log", "--json")

    service.output("audit", "erase", request, SAYSO_TOKEN=service.token)

    assert "ret-name" not in service.output("changes", "--json")
    assert "erased" in undo(service, request).stderr


@pytest.mark.parametrize(
    ("client", "ending", "status"),
    [
        (
            "gemini",
            {"hook_event_name": "AfterTool", "tool_response": {"llmContent": "Exit Code: 2"}},
            "failed",
        ),
        ("gemini", {"hook_event_name": "AfterTool", "tool_response": {"llmContent": "fine"}}, "succeeded"),
        ("cursor", {"hook_event_name": "postToolUse", "tool_output": '{"exitCode":1}'}, "failed"),
        ("cursor", {"hook_event_name": "postToolUse", "tool_output": '{"exitCode":0}'}, "succeeded"),
        ("cursor", {"hook_event_name": "postToolUseFailure"}, "failed"),
        ("codex", {"hook_event_name": "PostToolUse", "tool_response": "no transcript"}, "released"),
    ],
)
def test_each_clients_after_event_ends_the_call(agent, service, files, client, ending, status):
    answer_of(agent.shell(client, "touch made"))
    (files / "made").touch()

    assert answer_of(agent.call(client, SHELLS[client], {"command": "touch made"}, fields=ending)) == {}
    assert (last(service)["status"], len(last(service)["files"])) == (status, 1)


def test_a_call_with_no_checkpoint_is_held_for_a_person(sayso, files):
    sayso.write_policy(POLICY)
    sayso.pending()
    (sayso.home.path / "checkpoints").touch()
    hook = Agent(sayso, files).shell("claude-code", "touch made")

    (request,) = sayso.await_pending()
    assert "no checkpoint could be taken" in request["reason"]
    assert str(sayso.home.path) not in request["reason"]
    assert sayso.show(request["id"])["way_back"]["words"] == "Sayso cannot undo it."
    sayso.approve(request["id"])
    assert answer_of(hook)["hookSpecificOutput"]["permissionDecision"] == "allow"
    assert "No checkpoint" in undo(sayso, request["id"]).stderr


def test_with_a_service_elsewhere_the_terminal_undoes(service, files, tmp_path):
    laptop = {"SAYSO_HOME": str(tmp_path / "laptop"), "SAYSO_URL": service.status()["url"]}
    laptop["SAYSO_AGENT_KEY"] = service.new_token("remote-coder", "agent")
    agent = Agent(service, files)
    agent.environment |= laptop
    agent.runs("touch made")
    request = last(service)["id"]

    assert "on the machine where the agent ran" in undo(service, request).stderr
    assert undo(service, request, **laptop).returncode == 0
    assert not (files / "made").exists()


@pytest.mark.nodejs
def test_writes_of_the_filesystem_server_are_undone(service, files, session):
    (files / "a").write_text("old")
    (files / "a").chmod(0o600)
    client = service.relay([NODE_BIN / "mcp-server-filesystem", files], CLAUDE_CODE_SESSION_ID=session)
    for tool, arguments in (
        ("write_file", {"path": "a", "content": "new"}),
        ("create_directory", {"path": f"{files}/x/y"}),
        ("move_file", {"source": f"{files}/a", "destination": f"{files}/x/y/b"}),
    ):
        assert outcome(client, tool, arguments) == "ran"
    eventually(lambda: last(service)["tool"] == "move_file" and last(service)["files"])

    assert undo(service, last(service)["id"]).returncode == 0
    assert (files / "a").read_text() == "new"
    assert undo(service, "--session", session).returncode == 0
    assert [(path.name, path.read_text()) for path in files.iterdir()] == [("a", "old")]
    assert (files / "a").stat().st_mode & 0o777 == 0o600


def test_a_sessions_undo_spares_an_edit_that_another_made_meanwhile(agent, service, files, session):
    testing, ended = {"session_id": session}, {"hook_event_name": "PostToolUse", "tool_response": {}}
    edit = {"file_path": f"{files}/b.py", "content": "theirs"}
    answer_of(agent.shell("claude-code", "npm test", fields=testing))
    answer_of(agent.call("claude-code", "Write", edit))
    (files / "b.py").touch()
    answer_of(agent.call("claude-code", "Write", edit, fields=ended))
    (files / "report").touch()
    answer_of(agent.shell("claude-code", "npm test", fields=testing | ended))
    for fields in (testing, testing | ended):
        answer_of(agent.call("claude-code", "mcp__x__y", {}, fields=fields | {"mcp_server": {"name": "x"}}))

    done = undo(service, "--session", session)

    assert [path.name for path in files.iterdir()] == ["b.py"]
    assert f"at the same time: {files}/b.py" in done.stdout
    assert "leaves out" not in done.stdout
    assert service.output("changes", "--session", session).count(f"session {session}") == 1
    card = service.output("show", last(service)["id"])
    assert ("1 write of claude-code\n" in card, "allows it" in card) == (True, False)


def test_losses_are_told_and_a_repository_comes_back(agent, service, files, session):
    with_remote(files)
    (files / ".gitignore").write_text("big.db")
    (files / "big.db").write_bytes(b"x" * 2_000_000)
    agent.runs("rm big.db", session)
    assert service.show(last(service)["id"])["undo"]["until"] is None
    agent.runs("rm -rf .git", session)

    listed = service.output("changes", "--session", session)
    done = undo(service, "--session", session)

    assert "deleted  .git\n" in listed
    assert "deleted  big.db  (no checkpoint covers it" in listed
    assert "Brings back the repository" in done.stdout
    assert f"no checkpoint covers: {files}/big.db (deleted)" in done.stdout
    assert git(files, "remote") == "origin"


def test_an_undo_outlives_the_service_and_ends_if_its_checkpoints_are_pruned(sayso, files):
    sayso.write_policy(POLICY)
    Agent(sayso, files).runs("touch made")
    call = last(sayso)["id"]
    asked = sayso.admin.decide(call, "undo")["id"]
    eventually(lambda: sayso.show(asked)["preview"].get("digest"))
    assert sayso.show(asked)["reason"] == "A person asks to undo an earlier write."
    sayso.kill_service()
    sayso.pending()
    sayso.approve(asked)

    done = undo(sayso, call)

    assert done.returncode == 0 or "has undone it already" in done.stderr
    assert not (files / "made").exists()

    shutil.rmtree(sayso.home.path / "checkpoints")
    again = sayso.admin.decide(asked, "undo")["id"]
    assert "pruned" in sayso.await_status(again, "stale")["preview"]["obstacle"]
    done = undo(sayso, asked)
    assert (done.returncode, "pruned" in done.stderr, sayso.pending()) == (1, True, [])
