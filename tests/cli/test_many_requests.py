"""Finding and ending many requests at a terminal."""

import shlex
import subprocess

import pytest

from tests.support.peers import eventually, text_of


@pytest.fixture
def run(sayso):
    return lambda *words: sayso.run(*words, SAYSO_TOKEN=sayso.token)


def pending_ids(sayso):
    return [row["id"] for row in sayso.admin.queue()]


@pytest.mark.slow
def test_reject_takes_ids_their_starts_and_an_agent(sayso, server, run):
    flood, other = (sayso.relay(server, "--agent", name, wait=0) for name in ("flood", "other"))
    ids, kept = [flood.hold("write", {"n": n}) for n in range(5)], other.hold("write")

    for words, code in (
        ((ids[0], "0000"), 1),
        ((ids[0][:2],), 1),
        ((ids[0], "--all"), 2),
        (("--agent", "flood"), 2),
    ):
        assert run("reject", *words).returncode == code
    assert len(pending_ids(sayso)) == 6
    assert run("reject", ids[0], ids[1][:6].upper()).returncode == 0
    partly = run("reject", ids[0], ids[2])
    assert (partly.returncode, "already decided" in partly.stderr) == (1, True)
    assert run("reject", "--all", "--agent", "flood").stdout.count("Rejected") == 2
    assert pending_ids(sayso) == [kept]

    sayso.relay(server).start_call("refund", {"amount": 1})
    waiting = sayso.await_pending(2)[1]["id"]
    assert run("withdraw", "--left").returncode == 0
    assert (pending_ids(sayso), server.calls()) == ([waiting], [])


@pytest.mark.slow
def test_a_write_that_hangs_is_named_to_the_agent_and_the_person(sayso, server, run):
    client = sayso.relay(server, wait=0)
    stuck, following = client.hold("write", {"do": "block"}), client.hold("write")
    for each in (stuck, following):
        sayso.approve(each)

    def told(request_id):
        return text_of(client.result(client.start_resume(request_id)))

    eventually(lambda: f"sayso withdraw {stuck}" in told(stuck))
    assert f"It waits for request {stuck}" in told(following)
    assert f"sayso withdraw {stuck}" in run("show", following).stdout
    listed = run("pending")
    assert (listed.stdout, stuck in listed.stderr.partition("Approved")[0]) == ("", True)

    run("withdraw", stuck[:5])
    assert stuck in run("pending").stderr.partition("Went wrong")[2]
    assert run("dismiss", "--all").stdout == f"Dismissed {stuck}.\n"
    assert "Went wrong" not in run("pending").stderr


@pytest.mark.parametrize(
    ("typed", "meant"),
    [("aprove", "approve"), ("deny", "reject"), ("Pendng", "pending"), ("audit verfy", "verify")],
)
def test_a_mistyped_command_gets_a_suggestion(sayso, typed, meant):
    done = sayso.run(*typed.split())
    assert (done.returncode, f"'{meant}'" in done.stderr.partition("Did you mean")[2]) == (2, True)


@pytest.mark.slow
def test_bash_completes_ids_and_starts_no_service(sayso, server):
    def complete(line):
        script = (
            f'eval "$(_SAYSO_COMPLETE=bash_source "$0")"; COMP_WORDS=({line}); COMP_CWORD=2; '
            '_sayso_completion "$0"; echo "${COMPREPLY[@]}"'
        )
        done = subprocess.run(
            ["bash", "-c", script, sayso.program], env=sayso.environment, capture_output=True
        )
        assert done.stderr == b""
        return done.stdout.decode().split()

    assert (complete("sayso approve ''"), sayso.status()) == ([], None)
    client = sayso.relay(server, wait=0)
    ids = [client.hold("write", {"n": n}) for n in range(2)]
    assert complete("sayso approve ''") == ids
    assert complete(f"sayso reject {shlex.quote(ids[1][:6])}") == ids[1:]
