"""A TCP proxy before PostgreSQL that stops forwarding a connection and keeps both of its ends open."""

import re
import socket
import threading
from contextlib import suppress
from urllib.parse import urlsplit

_PARSE = re.compile(rb"P....(s\d+)\0([^\0]*)\0", re.DOTALL)
_BIND = re.compile(rb"B....\0(s\d+)\0", re.DOTALL)
_SYNC_BYTES = 5


class StuckPooler:
    def __init__(self, url):
        parts = urlsplit(url)
        self._server = parts.hostname, parts.port
        self._listener = socket.create_server(("127.0.0.1", 0))
        place = f"{parts.netloc.rpartition('@')[0]}@127.0.0.1:{self._listener.getsockname()[1]}"
        self.url = parts._replace(netloc=place, query="sslmode=disable&gssencmode=disable").geturl()
        self.has_stuck = threading.Event()
        self.is_accepting = True
        """If not, a new connection hears nothing."""
        self._trap, self._lock, self._links = None, threading.Lock(), []
        threading.Thread(target=self._accept, daemon=True).start()

    def stick_at(self, text, loses):
        """At the next exchange that runs SQL with `text`. It loses the `question`, its `end` or the `answer`."""
        self.has_stuck.clear()
        self._trap = text.encode(), loses

    def stick_all(self, only_listening=False):
        for link in self._links:
            link.is_stuck |= link.is_listening or not only_listening

    def close(self):
        for each in (self._listener, *(end for link in self._links for end in link.ends)):
            with suppress(OSError):
                each.shutdown(socket.SHUT_RDWR)
            each.close()

    def _accept(self):
        with suppress(OSError):
            while True:
                link = _Link(self._listener.accept()[0], socket.create_connection(self._server))
                link.is_stuck = not self.is_accepting
                self._links.append(link)
                threading.Thread(target=link.pump, args=(*link.ends, self._passing), daemon=True).start()
                threading.Thread(target=link.pump, args=link.ends[::-1], daemon=True).start()

    def _passing(self, link, data):
        statements = link.statements_in(data)
        with self._lock:
            if not self._trap or self._trap[0] not in statements:
                return data
            loses, self._trap, link.is_stuck = self._trap[1], None, True
        self.has_stuck.set()
        return {"question": b"", "end": data[:-_SYNC_BYTES], "answer": data}[loses]


class _Link:
    def __init__(self, *ends):
        self.ends, self.is_stuck, self.is_listening, self._prepared = ends, False, False, {}
        for end in ends:
            end.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)

    def statements_in(self, data):
        if prepared := _PARSE.findall(data):
            self._prepared.update(prepared)
            return b""
        statements = b" ".join(self._prepared.get(name, b"") for name in _BIND.findall(data)) or data
        self.is_listening |= b"LISTEN" in statements
        return statements

    def pump(self, source, target, passing=lambda link, data: data):
        with suppress(OSError):
            while (data := source.recv(1 << 16)) and not self.is_stuck:
                target.sendall(passing(self, data))
        if not self.is_stuck:
            with suppress(OSError):
                target.shutdown(socket.SHUT_RDWR)
