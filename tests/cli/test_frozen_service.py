"""A service that runs and does not answer is named, and `sayso stop` ends it and nothing else."""

import json
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import psutil
import pytest

from sayso.client import holder, local
from sayso.client.channel import Channel
from sayso.config.environment import Environment
from sayso.config.home import Home
from sayso.core import limits
from sayso.core.errors import Conflict, Unavailable
from tests.support.installation import is_alive
from tests.support.peers import PATIENCE, eventually, request_of, text_of

pytestmark = [pytest.mark.slow, pytest.mark.skipif(sys.platform == "win32", reason="It sends SIGSTOP.")]

# It takes a home as a service does, and then hears no request and no SIGTERM, as in a loop that holds the GIL.
HUNG = """
import signal, socket, sys, time
from sayso.client.local import ServiceLock
from sayso.config.home import Address, Home
signal.signal(signal.SIGTERM, signal.SIG_IGN)
home = Home(sys.argv[1])
(lock := ServiceLock(home, is_service=sys.argv[2] != "store")).take()
listener = socket.create_server(("127.0.0.1", 0))
if sys.argv[2] == "serving":
    port = listener.getsockname()[1]
    home.publish(Address(f"http://127.0.0.1:{port}", port, "secret"))
print(flush=True)
time.sleep(600)
"""


@pytest.fixture
def hung(sayso, monkeypatch):
    monkeypatch.setattr(limits, "OUTAGE", 0.2)
    monkeypatch.setattr(local, "_PROMPT_SECONDS", 0.1)
    monkeypatch.setattr(holder, "_GRACE_SECONDS", 0.1)
    sayso.home.prepare()

    def start(state):
        process = sayso.spawn([sys.executable, "-c", HUNG, sayso.home.path, state], stdout=subprocess.PIPE)
        process.stdout.readline()
        return process

    return start


def test_all_name_a_suspended_service_and_stop_ends_it(sayso, server):
    client = sayso.relay(server, wait=0)
    request_id, pid = client.hold("write"), sayso.status()["pid"]
    psutil.Process(pid).suspend()
    event = {"hook_event_name": "PreToolUse", "tool_name": "Bash", "tool_input": {"command": "make"}}
    event |= {"cwd": str(sayso.folder), "session_id": "one", "tool_use_id": "one"}

    with ThreadPoolExecutor() as threads:
        hook = threads.submit(sayso.run, "hook", "claude-code", stdin=json.dumps(event))
        call = threads.submit(client.call, "write", {"n": 2})
        commands = [sayso.run(*each.split()) for each in ("status", "pending", "doctor --no-start", "serve")]
        assert [each.returncode for each in commands] == [1] * 4
        assert request_of(call.result())["status"] == "unavailable"
        assert '"deny"' in hook.result().stdout
    for said in (text_of(call.result()), *(each.stdout + each.stderr for each in (*commands, hook.result()))):
        assert f"(process {pid}) is frozen" in said and "`sayso stop`" in said

    assert sayso.run("stop").stderr == "Stopped.\n"
    eventually(lambda: not is_alive(pid))
    assert request_id in [each["id"] for each in sayso.json("pending")]
    assert server.calls() == []


def test_a_hung_service_is_named_and_killed(sayso, hung):
    process = hung("serving")
    with pytest.raises(Unavailable, match=rf"process {process.pid}\) runs, but does not answer.*sayso stop"):
        local.find_or_start(sayso.home)
    assert local.end(sayso.home)
    assert process.wait(20) == -9
    assert not local.end(sayso.home)


def test_a_request_on_a_connection_that_was_open_names_it_too(sayso, monkeypatch):
    sayso.token  # noqa: B018 - it starts the service
    channel = Channel(Environment(sayso.home, None, None, None))
    pid = channel.send("GET", "/status", None, None)["pid"]
    psutil.Process(pid).suspend()
    eventually(lambda: local.holder_of(sayso.home).is_suspended)
    monkeypatch.setattr(limits, "OUTAGE", 0.1)
    with pytest.raises(Unavailable, match=f"process {pid}"):
        channel.send("GET", "/status", None, None)


def test_a_service_that_hangs_as_it_starts_is_named_and_killed(sayso, hung):
    process = hung("starting")
    status = sayso.run("status", "--json")
    said = json.loads(status.stdout)
    assert (status.returncode, said["running"], said["pid"]) == (1, False, process.pid)
    assert "still starting" in said["problem"]
    assert local.end(sayso.home)
    assert process.wait(20) == -9


def test_a_restore_under_way_is_not_ended(sayso, hung):
    process = hung("store")
    with pytest.raises(Conflict, match=rf"`sayso store` \(process {process.pid}\)"):
        local.end(sayso.home)
    assert process.poll() is None


@pytest.mark.parametrize("is_held", [False, True])
def test_a_process_that_has_been_given_the_services_id_is_left_alone(sayso, hung, tmp_path, is_held):
    first = hung("serving")
    if not is_held:
        first.kill()
        first.wait()
    (other := Home(tmp_path / "other")).prepare()
    innocent = sayso.spawn([sys.executable, "-c", HUNG, other.path, "serving"], stdout=subprocess.PIPE)
    innocent.stdout.readline()
    sayso.home.holder_note.write_bytes(other.holder_note.read_bytes())

    if is_held:
        with pytest.raises(Conflict, match="cannot be identified"):
            local.end(sayso.home)
    else:
        assert not local.end(sayso.home)
    assert innocent.poll() is None


def test_a_slow_request_to_a_service_that_answers_blames_only_that_request(sayso, monkeypatch):
    sayso.token  # noqa: B018 - it starts the service
    channel = Channel(Environment(sayso.home, None, None, None))
    monkeypatch.setattr(local, "_PROMPT_SECONDS", PATIENCE)

    def time_out(*_):
        raise TimeoutError

    monkeypatch.setattr(channel.connect(), "_exchange", time_out)
    with pytest.raises(Unavailable, match="this request took too long") as raised:
        channel.send("GET", "/status", None, None)
    assert "sayso stop" not in str(raised.value)


def test_a_service_that_has_ended_is_no_longer_called_frozen(sayso, hung):
    process = hung("serving")
    with pytest.raises(local.Frozen) as raised:
        local.find(sayso.home)
    process.kill()
    process.wait()
    assert (
        str(raised.value) == f"The Sayso service (process {process.pid}) did not answer, and has ended since."
    )


def test_stop_leaves_workers_the_time_that_they_are_promised(sayso, monkeypatch):
    sayso.token  # noqa: B018 - it starts the service
    waits, has_gone = [], holder.Holder.has_gone
    monkeypatch.setattr(
        holder.Holder, "has_gone", lambda it, seconds: waits.append(seconds) or has_gone(it, seconds)
    )
    assert local.end(sayso.home)
    assert waits[0] > limits.WORKER_END
