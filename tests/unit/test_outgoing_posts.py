"""Webhooks and checkpoints report a failure, and never raise or quote their address."""

import socket

import pytest

from sayso.notify import checkpoints, webhook


@pytest.fixture
def closed_port():
    with socket.socket() as own:
        own.bind(("127.0.0.1", 0))
        yield own.getsockname()[1]


@pytest.mark.parametrize("host", ["127.0.0.1:{port}", "127.0.0.1:port", "a..b:{port}"])
def test_an_address_that_does_not_work(host, closed_port, monkeypatch):
    monkeypatch.setenv("no_proxy", "*")
    url = f"http://{host.format(port=closed_port)}/hunter2"
    for failure in (webhook.send(url, "whsec_AAAA", "id", b"{}", 0), checkpoints.send(url, None, "", None)):
        assert "could not be reached" in failure and "hunter2" not in failure
