"""Promises 4 and 5: a request outlives its waiters, and runs at most once."""

import signal
import sys
import time
from concurrent.futures import ThreadPoolExecutor

import pytest

from sayso.core import limits
from sayso.core.errors import Conflict
from tests.support.installation import freeze
from tests.support.peers import eventually, request_of, text_of

pytestmark = pytest.mark.both_entrances


def nothing_more_happens(client):
    """Long enough for a wrongly started claim to reach the server."""
    time.sleep(0.4)
    client.sync()


@pytest.mark.slow
def test_an_approval_long_after_the_pending_answer_runs_once_on_resume(sayso, server):
    sayso.start_with_shifted_clock()
    client = sayso.relay(server, wait=0.3)
    answer = client.call("write", {"n": 1})
    request_id = request_of(answer)["id"]
    assert "has not run" in text_of(answer)
    assert f'sayso_resume with {{"id": "{request_id}"}}' in text_of(answer)
    assert client.notifications("notifications/progress") == []

    sayso.pass_time(20 * 60)
    assert request_of(client.resume(request_id)) == {"id": request_id, "status": "pending"}
    sayso.approve(request_id)
    nothing_more_happens(client)
    assert server.calls() == []

    assert client.resume(request_id) == {"content": [{"type": "text", "text": 'ran write with {"n": 1}'}]}
    assert "ran once" in text_of(client.resume(request_id))
    assert server.calls() == [{"n": 1}]


def test_progress_keeps_rising_when_the_servers_follows_ours(sayso, server):
    client = sayso.relay(server)
    call = client.start_call("write", {"do": "progress"}, _meta={"progressToken": 7})
    request_id = sayso.await_one()
    eventually(lambda: client.notifications("notifications/progress"))
    sayso.approve(request_id)
    client.result(call)

    progress = client.notifications("notifications/progress")
    values = [each["progress"] for each in progress]
    assert request_id in progress[0]["message"]
    assert len(values) >= 4
    assert values == sorted(set(values))
    assert progress[-1]["total"] == values[-1]
    assert {each["progressToken"] for each in progress} == {7}


def test_silence_is_expiry_and_a_late_approval_runs_nothing(sayso, server):
    sayso.start_with_shifted_clock()
    client = sayso.relay(server)
    call = client.start_call("write")
    request_id = sayso.await_one()
    sayso.pass_time(limits.PENDING_LIFETIME + 1)

    late = sayso.run("approve", request_id, SAYSO_TOKEN=sayso.token)
    assert (late.returncode, "expired" in late.stderr) == (1, True)
    assert request_of(client.result(call)) == {"id": request_id, "status": "expired"}
    assert server.calls() == []


def test_an_unclaimed_approval_expires_after_an_hour(sayso, server):
    sayso.start_with_shifted_clock()
    client = sayso.relay(server, wait=0)
    request_id = client.hold("write")
    sayso.approve(request_id)
    sayso.pass_time(limits.APPROVAL_LIFETIME + 1)

    assert request_of(client.resume(request_id))["status"] == "expired"
    assert server.calls() == []


@pytest.mark.slow
@pytest.mark.stdio_only("signals the relay")
def test_requests_survive_kill_9_of_everything(sayso, server):
    client = sayso.relay(server, wait=0)
    pending, approved = client.hold("write", {"n": 1}), client.hold("write", {"n": 2})
    sayso.approve(approved)
    before, url = [sayso.show(pending), sayso.show(approved)], sayso.status()["url"]
    freeze(client.process.pid)  # stopped first, so that neither can tidy up after the other
    sayso.kill_service()
    client.kill()

    client = sayso.relay(server)
    after = [sayso.show(pending), sayso.show(approved)]
    lasting = ("id", "status", "digest", "expires_at", "decided_by", "timeline")
    assert [[each[key] for key in lasting] for each in after] == [
        [each[key] for key in lasting] for each in before
    ]
    assert sayso.status()["url"] == url

    assert text_of(client.call("write", {"n": 2})) == 'ran write with {"n": 2}'
    assert server.calls() == [{"n": 2}]
    assert [request["id"] for request in sayso.pending()] == [pending]


@pytest.mark.stdio_only("the service holds the HTTP connection")
def test_an_open_call_survives_kill_9_of_the_service(sayso, server):
    client = sayso.relay(server)
    call = client.start_call("write")
    request_id = sayso.await_one()
    sayso.kill_service()

    eventually(sayso.status)
    sayso.approve(request_id)
    assert text_of(client.result(call)) == "ran write with {}"
    assert len(server.calls()) == 1


def test_a_double_click_and_racing_resumers_run_one_call(sayso, server):
    first = sayso.relay(server, wait=0)
    request_id = first.hold("write")
    first.close()
    workers = [sayso.relay(server) for _ in range(3)]
    calls = [(worker, worker.start_resume(request_id)) for worker in workers for _ in range(2)]

    def click(_):
        try:
            return sayso.api(sayso.token).decide(request_id, "approve")
        except Conflict:
            return None

    sayso.show(request_id)
    with ThreadPoolExecutor() as pool:
        assert len(list(filter(None, pool.map(click, range(4))))) == 1
    assert {worker.result(call)["content"][0]["text"] for worker, call in calls} == {"ran write with {}"}
    assert len(server.calls()) == 1


@pytest.mark.quick_gateway
def test_a_result_that_the_client_never_got_is_kept_for_its_repeat(sayso, server):
    client = sayso.relay(server)
    call = client.start_call("write", {"do": "block", "n": 1})
    request_id = sayso.await_one()
    sayso.approve(request_id)
    eventually(server.calls)
    client.cancel(call)
    client.sync()
    server.release()
    sayso.await_status(request_id, "succeeded")
    assert server.received("notifications/cancelled") == []
    assert not client.has_reply(call)

    stranger = sayso.relay(server, "--agent", "other", wait=0)
    assert "no request" in text_of(stranger.resume(request_id))
    assert stranger.hold("write", {"do": "block", "n": 1}) != request_id

    stored, note = client.call("write", {"n": 1, "do": "block"})["content"]
    assert stored["text"].startswith("ran write")
    assert "ran once" in note["text"]
    assert len(server.calls()) == 1


def test_a_cancellation_that_crosses_the_result_keeps_it_too(sayso, server):
    client = sayso.relay(server)
    call = client.start_call("write")
    sayso.approve(sayso.await_one())
    client.result(call)
    client.cancel(call)

    assert "ran once" in text_of(client.call("write"))
    assert len(server.calls()) == 1


def test_once_its_outcome_is_given_the_same_call_is_a_new_request(sayso, server):
    client = sayso.relay(server, wait=0)
    first = client.hold("write")
    sayso.approve(first)
    client.resume(first)
    assert client.hold("write") != first


def test_a_repeat_joins_its_request_also_after_an_edit(sayso, server):
    client = sayso.relay(server, wait=0)
    request_id = client.hold("refund", {"amount": 500, "note": "a"})
    sayso.approve(request_id, arguments={"amount": 50})

    client.call("refund", {"note": "a", "amount": 500})
    sayso.await_status(request_id, "succeeded")
    assert server.calls() == [{"amount": 50}]


def test_a_cancelled_call_does_not_run_and_the_approver_is_told(sayso, server):
    client = sayso.relay(server)
    call = client.start_call("write")
    request_id = sayso.await_one()
    assert sayso.show(request_id)["agent_waiting"] is True
    client.cancel(call)
    eventually(lambda: not sayso.show(request_id)["agent_waiting"])

    said = sayso.output("approve", request_id, SAYSO_TOKEN=sayso.token)
    assert "The agent has left" in said
    assert f'sayso_resume with the id "{request_id}"' in said
    nothing_more_happens(client)
    assert server.calls() == []
    assert not client.has_reply(call)


def test_a_withdrawn_approval_does_not_run(sayso, server):
    client = sayso.relay(server, wait=0)
    request_id = client.hold("write")
    sayso.approve(request_id)
    sayso.output("withdraw", request_id, SAYSO_TOKEN=sayso.token)
    assert request_of(client.resume(request_id))["status"] == "withdrawn"
    assert server.calls() == []


@pytest.mark.quick_gateway
def test_a_killed_relay_is_no_waiter(sayso, server):
    client = sayso.relay(server)
    client.start_call("write")
    request_id = sayso.await_one()
    eventually(lambda: sayso.show(request_id)["agent_waiting"])
    client.kill()
    eventually(lambda: not sayso.show(request_id)["agent_waiting"])


def test_a_relay_that_closes_frees_its_requests_at_once(sayso, server):
    first = sayso.relay(server, wait=0)
    request_id = first.hold("write")
    first.close()
    assert sayso.relay(server, wait=0).hold("write") == request_id


@pytest.mark.slow
def test_fifty_repeats_make_one_card_also_after_a_rejection(sayso, server):
    sayso.start_with_shifted_clock()
    client = sayso.relay(server, wait=0)
    calls = [client.start_call("write") for _ in range(50)]
    (request_id,) = {request_of(client.result(call))["id"] for call in calls}

    sayso.reject(request_id, comment="Use the staging database")
    for asker in (client, client, sayso.relay(server, wait=0)):
        answer = asker.call("write")
        assert request_of(answer) == {"id": request_id, "status": "rejected"}
        assert "Use the staging database" in text_of(answer)
    assert len(sayso.log("request.created")) == 1

    sayso.pass_time(limits.REJECTION_MEMORY + 1)
    assert client.hold("write") != request_id


def test_twin_relays_never_take_each_others_requests(sayso, server):
    one, twin = sayso.relay(server, wait=0), sayso.relay(server, wait=0)
    mine, its = one.hold("write"), twin.hold("write")
    assert mine != its

    sayso.approve(mine)
    assert twin.hold("write") == its
    assert server.calls() == []


def test_a_request_resumed_through_another_relay_runs_on_its_own(sayso, server):
    other = sayso.simulator()
    request_id = sayso.relay(server, wait=0).hold("write")
    sayso.approve(request_id)

    assert text_of(sayso.relay(other).resume(request_id)) == "ran write with {}"
    assert (len(server.calls()), other.calls()) == (1, [])


@pytest.mark.slow
def test_approved_writes_run_singly_in_order_while_reads_flow(sayso, server):
    client = sayso.relay(server)
    calls = [client.start_call("write", {"do": "block", "tag": tag}) for tag in "abc"]
    ids = {request["arguments"]["tag"]: request["id"] for request in sayso.await_pending(3)}
    for tag in "cab":
        sayso.approve(ids[tag])

    def sent():
        return "".join(arguments["tag"] for arguments in server.calls("write"))

    for expected in ("c", "ca", "cab"):
        eventually(lambda expected=expected: len(sent()) >= len(expected))
        assert text_of(client.call("read")) == "ran read with {}"
        nothing_more_happens(client)
        assert sent() == expected
        server.release(expected[-1])
    assert all("isError" not in client.result(call) for call in calls)


@pytest.mark.slow
def test_a_slow_call_is_answered_running_and_keeps_its_claim(sayso, server):
    sayso.start_with_shifted_clock()
    client = sayso.relay(server, wait=0)
    request_id = client.hold("write", {"do": "block"})
    sayso.approve(request_id)
    eventually(lambda: request_of(client.result(client.start_resume(request_id)))["status"] == "running")

    for _ in range(3):
        sayso.pass_time(limits.LEASE * 0.6)
        client.hold("refund", {"amount": 1})  # news ends the relay's poll, so it renews now
        time.sleep(0.3)
        client.hold("refund", {"amount": 1})
        time.sleep(0.6)
    assert sayso.show(request_id)["status"] == "running"

    server.release()
    assert text_of(client.resume(request_id)).startswith("ran write")


@pytest.mark.slow
@pytest.mark.stdio_only("kills the relay")
def test_a_call_whose_relay_dies_is_unknown_and_never_sent_again(sayso, server):
    sayso.start_with_shifted_clock()
    client = sayso.relay(server)
    client.start_call("write", {"do": "block"})
    request_id = sayso.await_one()
    sayso.approve(request_id)
    eventually(server.calls)
    client.kill()
    sayso.outlast_lease(request_id)

    answer = sayso.relay(server).call("write", {"do": "block"})
    assert request_of(answer) == {"id": request_id, "status": "unknown"}
    assert "may or may not have run" in text_of(answer)
    assert len(server.calls()) == 1


@pytest.mark.slow
@pytest.mark.stdio_only("signals the relay")
def test_a_late_report_settles_an_unknown_outcome(sayso, server):
    sayso.start_with_shifted_clock()
    client = sayso.relay(server)
    call = client.start_call("write", {"do": "block"})
    request_id = sayso.await_one()
    sayso.approve(request_id)
    eventually(server.calls)
    freeze(client.process.pid)  # a closed laptop
    sayso.outlast_lease(request_id)

    client.process.send_signal(signal.SIGCONT)
    server.release()
    assert text_of(client.result(call)).startswith("ran write")
    sayso.await_status(request_id, "succeeded")


@pytest.mark.slow
@pytest.mark.stdio_only("the relay outlives the service")
def test_a_failed_report_does_not_keep_the_result_from_the_agent(sayso, server):
    port = str(sayso.free_port())
    service = sayso.serve_by_hand("--port", port)
    key = sayso.new_token("coder", "agent")
    client = sayso.relay(server, SAYSO_URL=f"http://127.0.0.1:{port}", SAYSO_AGENT_KEY=key)
    call = client.start_call("write", {"do": "block"})
    request_id = sayso.await_one()
    sayso.approve(request_id)
    eventually(server.calls)
    service.kill()
    service.wait()

    server.release()
    assert text_of(client.result(call)).startswith("ran write")
    sayso.serve_by_hand("--port", port)
    sayso.await_status(request_id, "succeeded")


@pytest.mark.parametrize("arguments", [{}, {"id": 7}, {"id": "../status"}])
def test_resume_without_a_known_id_says_so(sayso, server, arguments):
    answer = sayso.relay(server).call("sayso_resume", arguments)
    assert request_of(answer)["id"] is None
    assert "id" in text_of(answer)


@pytest.fixture
def set_relay_clock(sayso):
    """Relays started from here on have a wall clock that this function moves, by seconds from the true time."""
    shift, program = sayso.folder / "relay-shift", sayso.folder / "shifted-sayso"

    def set_clock(seconds):
        shift.with_suffix(".next").write_text(str(seconds))
        shift.with_suffix(".next").replace(shift)

    set_clock(0)
    program.write_text(
        f"#!{sys.executable}\nimport pathlib, time\ntrue_time = time.time\n"
        f"time.time = lambda: true_time() + float(pathlib.Path({str(shift)!r}).read_text())\n"
        "from sayso.cli import main\nmain()\n"
    )
    program.chmod(0o700)
    sayso.program = str(program)
    return set_clock


@pytest.mark.slow
@pytest.mark.stdio_only("It moves the clock of the relay's own process.")
def test_a_wait_ends_although_the_wall_clock_is_set_back(sayso, server, set_relay_clock):
    client = sayso.relay(server, wait=3)
    call = client.start_call("write")
    sayso.await_one()
    set_relay_clock(-3600)
    assert request_of(client.result(call))["status"] == "pending"


@pytest.mark.slow
@pytest.mark.stdio_only("It moves the clock of the relay's own process.")
def test_a_machine_that_wakes_in_mid_write_gives_the_servers_answer(sayso, server, set_relay_clock):
    sayso.start_with_shifted_clock()
    client = sayso.relay(server, wait=600)
    call = client.start_call("write", {"do": "block"})
    sayso.approve(request_id := sayso.await_one())
    eventually(server.calls)

    set_relay_clock(3600)
    sayso.lapse_claim(request_id)
    time.sleep(limits.RUN_GRACE + 1)  # for a wrong answer to come
    server.release()
    assert text_of(client.result(call)).startswith("ran write")
    sayso.await_status(request_id, "succeeded")
    assert server.calls() == [{"do": "block"}]


@pytest.mark.slow
def test_a_call_that_is_still_at_the_server_is_running_whatever_its_lease_says(sayso, server):
    sayso.start_with_shifted_clock()
    sayso.write_policy("rules: [{name: all, then: allow}]")
    client = sayso.relay(server, wait=0)
    client.start_call("write", {"do": "block"})
    eventually(server.calls)
    (request,) = sayso.admin.requests("running")

    sayso.lapse_claim(request["id"])
    assert request_of(client.result(client.start_resume(request["id"])))["status"] == "running"
    server.release()
    assert "ran write" in text_of(client.resume(request["id"]))
    assert server.calls() == [{"do": "block"}]


@pytest.mark.slow
@pytest.mark.stdio_only("the gateway's relays sleep with their service")
def test_a_service_that_wakes_lets_relays_renew_their_claims(sayso, server):
    sayso.start_with_shifted_clock()
    sayso.write_policy("rules: [{name: all, then: allow}]")
    client = sayso.relay(server)
    call = client.start_call("write", {"do": "block"})
    eventually(server.calls)
    sayso.pass_time(3600)
    time.sleep(limits.RECONNECT_GRACE + 1)
    server.release()
    assert text_of(client.result(call)).startswith("ran write")
    assert sayso.log("request.unknown") == []
