"""Promise 4 for a repeat: a write that a rule allows runs once, whoever is dead, frozen or asleep."""

import json
import signal
from subprocess import PIPE

import pytest

from sayso.core import limits
from tests.support.installation import freeze
from tests.support.peers import MODERN_META, eventually, request_of, text_of

WRITE = {"do": "block"}


@pytest.fixture
def in_mid_call(sayso, server):
    """A relay whose server has the write, and has not answered."""
    sayso.write_policy("rules: [{name: all, tool: write, then: allow}]")
    sayso.start_with_shifted_clock()
    first = sayso.relay(server)
    call_id = first.start_call("write", WRITE)
    eventually(server.calls)
    return first, call_id


def only_request(sayso):
    (request,) = sayso.admin.requests(None)
    return request


@pytest.mark.slow
@pytest.mark.parametrize("fate", ["frozen", "killed", "left by its client"])
def test_a_repeat_through_another_relay_joins_the_write_that_is_under_way(sayso, server, in_mid_call, fate):
    first, _ = in_mid_call
    second = sayso.relay(server, wait=0)
    if fate == "left by its client":
        first.leave()
    elif fate == "frozen":
        freeze(first.process.pid)
    else:
        first.kill()
    assert request_of(second.call("write", WRITE)) == {"id": only_request(sayso)["id"], "status": "running"}
    assert server.calls() == [WRITE]


@pytest.mark.slow
def test_the_repeat_gets_the_result_when_the_frozen_relay_thaws(sayso, server, in_mid_call):
    first, call_id = in_mid_call
    second = sayso.relay(server, wait=0)
    freeze(first.process.pid)
    assert request_of(second.call("write", WRITE))["status"] == "running"
    server.release()
    first.process.send_signal(signal.SIGCONT)
    assert "ran write" in text_of(first.result(call_id))
    sayso.await_status(only_request(sayso)["id"], "succeeded")

    # The client has moved on, so the old relay's answer does not count as delivered.
    assert "ran write" in text_of(second.call("write", WRITE))
    assert (server.calls(), only_request(sayso)["status"]) == ([WRITE], "succeeded")


@pytest.mark.slow
def test_a_repeat_after_the_frozen_relays_lease_has_run_out_is_not_sent(sayso, server, in_mid_call):
    first, _ = in_mid_call
    freeze(first.process.pid)
    sayso.pass_time(10 * limits.LEASE)
    sayso.outlast_lease(only_request(sayso)["id"])
    assert request_of(sayso.relay(server).call("write", WRITE))["status"] == "unknown"
    assert server.calls() == [WRITE]


def test_a_twin_that_answers_its_challenge_does_not_swallow_the_others_write(sayso, server, in_mid_call):
    first, call_id = in_mid_call
    second = sayso.relay(server)
    other_id = second.start_call("write", WRITE)
    eventually(lambda: len(server.calls()) == 2)
    server.release()
    assert "ran write" in text_of(first.result(call_id)) and "ran write" in text_of(second.result(other_id))


def start_bare_relay(sayso, server):
    """Nothing reads its output."""
    sayso.write_policy("rules: [{name: all, tool: write, then: allow}]")
    sayso.admin.get("/policy")  # On a busy machine, the service's start outlasts the relay's closing grace.
    return sayso.spawn(
        [sayso.program, "run", "--", *server.command], cwd=sayso.folder, stdin=PIPE, stdout=PIPE
    )


def start_write(relay, call_id, arguments):
    params = {"name": "write", "arguments": arguments, "_meta": MODERN_META}
    call = {"jsonrpc": "2.0", "id": call_id, "method": "tools/call", "params": params}
    relay.stdin.write(json.dumps(call).encode() + b"\n")
    relay.stdin.flush()


def test_a_frozen_relay_does_not_run_the_call_of_a_client_that_has_died_meanwhile(sayso, server):
    first = start_bare_relay(sayso, server)
    start_write(first, 1, {"n": 0})
    assert b"ran write" in first.stdout.readline()
    freeze(first.pid)
    start_write(first, 2, {"n": 1})
    first.stdin.close()
    first.stdout.close()
    sayso.relay(server).call("write", {"n": 1})
    first.send_signal(signal.SIGCONT)
    first.wait()
    assert (server.calls(), len(list(sayso.admin.requests(None)))) == ([{"n": 0}, {"n": 1}], 2)


@pytest.mark.slow
def test_a_result_that_is_stuck_in_a_killed_relay_is_kept_for_the_repeat(sayso, server):
    first, large = start_bare_relay(sayso, server), {"do": "big", "size": 8 * limits.MIB}
    start_write(first, 1, large)
    eventually(lambda: list(sayso.admin.requests("succeeded")))
    first.kill()
    assert "x" * large["size"] in text_of(sayso.relay(server).call("write", large))
    assert server.calls() == [large]


@pytest.mark.parametrize("is_frozen", [False, True])
def test_a_result_for_a_client_that_closed_in_mid_call_is_kept_for_its_repeat(
    sayso, server, in_mid_call, is_frozen
):
    first, _ = in_mid_call
    if is_frozen:
        freeze(first.process.pid)
    first.leave()
    server.release()
    first.process.send_signal(signal.SIGCONT)
    first.wait()
    assert "ran write" in text_of(sayso.relay(server).call("write", WRITE))
    assert (server.calls(), only_request(sayso)["status"]) == ([WRITE], "succeeded")


@pytest.mark.slow
def test_a_client_that_sends_its_call_and_closes_at_once_is_still_given_the_outcome(sayso, server):
    for _ in range(2):
        relay = start_bare_relay(sayso, server)
        start_write(relay, 1, {"n": 1})
        assert b"ran write" in relay.communicate()[0]
    assert server.calls() == [{"n": 1}] * 2


@pytest.mark.slow
def test_a_frozen_relay_that_only_waited_for_the_result_does_not_use_it_up(sayso, server, in_mid_call):
    first, _ = in_mid_call
    second = sayso.relay(server)
    first.leave()
    second.start_call("write", WRITE, _meta={"progressToken": 1})
    eventually(lambda: second.notifications("notifications/progress"))
    freeze(second.process.pid)
    second.leave()
    server.release()
    first.wait()
    second.process.send_signal(signal.SIGCONT)
    second.wait()
    sayso.relay(server).call("write", WRITE)
    assert server.calls() == [WRITE]


@pytest.mark.slow
def test_an_agent_that_was_told_unknown_gets_the_late_result_and_no_second_write(sayso, server, in_mid_call):
    first, _ = in_mid_call
    freeze(first.process.pid)
    sayso.pass_time(10 * limits.LEASE)
    sayso.outlast_lease(only_request(sayso)["id"])
    second = sayso.relay(server)
    assert request_of(second.call("write", WRITE))["status"] == "unknown"
    second.call("write", {"n": 1})  # By now the service has heard that the answer was given.
    server.release()
    first.process.send_signal(signal.SIGCONT)
    eventually(lambda: len(list(sayso.admin.requests("succeeded"))) == 2)
    assert "ran write" in text_of(second.call("write", WRITE)) and server.calls().count(WRITE) == 1


@pytest.mark.slow
def test_a_relay_whose_client_reads_no_more_does_not_answer_a_challenge(sayso, server):
    first = start_bare_relay(sayso, server)
    start_write(first, 1, WRITE)
    eventually(server.calls)
    first.stdout.close()
    assert request_of(sayso.relay(server, wait=0).call("write", WRITE))["status"] == "running"
    assert server.calls() == [WRITE]


def test_a_result_that_is_written_after_the_relay_was_told_to_end_is_kept_for_the_repeat(
    sayso, server, in_mid_call
):
    first, _ = in_mid_call
    freeze(first.process.pid)
    server.release()
    sayso.relay(server).call("read")  # Meanwhile the server answers.
    first.process.terminate()
    first.process.send_signal(signal.SIGCONT)
    first.wait()
    sayso.relay(server, wait=0).call("write", WRITE)
    assert server.calls().count(WRITE) == 1
