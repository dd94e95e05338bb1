"""Scenarios for neighbours.py: large bodies, and connections that do nothing."""

import socket
import time
from collections import deque
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from http.client import HTTPConnection
from urllib.parse import urlsplit

import psutil

from sayso.core.limits import MIB
from sayso.server import descriptors

ROW = b'{"id":1,"name":"a"},'


def rows(size, key=b"payload"):
    return b'{"summary":"Load","%s":{"rows":[%s1]}}' % (key, ROW * (size // len(ROW)))


def poster(node, body, *statuses):
    key = node.new_key("first")

    def post(_=None):
        with closing(HTTPConnection(urlsplit(node.url).netloc)) as connection:
            connection.request("POST", "/api/v1/approvals", body, {"Authorization": f"Bearer {key}"})
            assert connection.getresponse().status in statuses

    return post


def too_many_bytes(scene):
    """135 MiB of rows sent to /approvals"""
    return poster(scene.start(), rows(135 * MIB), 413)


def too_many_values(scene):
    """40 MiB of tiny values sent to /approvals"""
    return poster(scene.start(), rows(40 * MIB), 413)


def many_bodies(scene):
    """16 bodies at once that are parsed, of 800,000 keys and values each"""
    post = poster(scene.start(), rows(3 * MIB, b"misspelt"), 422, 429)
    pool = scene.stack.enter_context(ThreadPoolExecutor(16))
    return lambda: list(pool.map(post, range(16)))


def silent_connections(scene):
    """500 silent connections a second, at a limit of 1,024 descriptors"""
    node, silent = scene.start(), deque()
    descriptors.raise_limit()
    psutil.Process(node.process.pid).rlimit(psutil.RLIMIT_NOFILE, (1024, 1024))
    address = urlsplit(node.url).hostname, urlsplit(node.url).port
    scene.stack.callback(lambda: [each.close() for each in silent])

    def connect():
        silent.extend(socket.create_connection(address) for _ in range(10))
        while len(silent) > 2000:
            with silent.popleft() as oldest:
                assert oldest.recv(1) == b""
        time.sleep(0.02)

    while len(silent) < 1500:
        connect()
    return connect


SCENARIOS = [too_many_bytes, too_many_values, many_bodies, silent_connections]
