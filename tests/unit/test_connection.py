"""The client's HTTP, against the ways in which a proxy can frame an answer."""

import socket
import ssl
import threading
from contextlib import closing, suppress
from datetime import UTC, datetime

import pytest
from cryptography import x509
from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PrivateKey
from cryptography.hazmat.primitives.serialization import Encoding, NoEncryption, PrivateFormat

from sayso.client.connection import Connection, Unreachable
from sayso.core.errors import InvalidInput, Unavailable

OK = b"HTTP/1.1 200 OK\r\n"


def ask(answer, tls=None, host="127.0.0.1"):
    """The server sends one byte at a time, and closes."""
    with socket.create_server(("127.0.0.1", 0)) as listener:

        def serve():
            accepted = listener.accept()[0]
            with (
                suppress(OSError),
                tls.wrap_socket(accepted, server_side=True) if tls else accepted as client,
            ):
                client.recv(65536)
                for byte in answer:
                    client.send(bytes([byte]))

        threading.Thread(target=serve, daemon=True).start()
        with closing(
            Connection(f"{'https' if tls else 'http'}://{host}:{listener.getsockname()[1]}")
        ) as connection:
            return connection.send("POST", "/x", {}, "key")


@pytest.mark.parametrize(
    "answer",
    [
        OK + b'Content-Length: 7\r\n\r\n{"a":1}',
        OK + b'Transfer-Encoding: chunked\r\n\r\n3\r\n{"a\r\n4\r\n":1}\r\n0\r\n\r\n',
        b'HTTP/1.0 200 OK\r\n\r\n{"a":1}',
        b"HTTP/1.1 100 Continue\r\n\r\n" + OK + b'Content-Length: 7\r\n\r\n{"a":1}',
    ],
)
def test_every_framing_is_read(answer):
    assert ask(answer) == {"a": 1}


@pytest.mark.parametrize(
    "answer", [b"", OK, OK + b"Content-Length: 9\r\n\r\n{}", b'HTTP/1.0 200 OK\r\n\r\n{"a', b"S"]
)
def test_an_answer_that_is_cut_short_is_an_outage(answer):
    with pytest.raises(Unavailable):
        ask(answer)


@pytest.mark.parametrize(("path", "secret"), [("/x", "key\r\nX: y"), ("/x y", "key"), ("/x", "clé")])
def test_nothing_can_break_out_of_its_line(path, secret):
    with pytest.raises(InvalidInput):
        Connection("http://127.0.0.1:1").send("GET", path, None, secret)


def test_tls_checks_the_certificate_and_its_name(tmp_path, monkeypatch):
    key = Ed25519PrivateKey.generate()
    name = x509.Name([x509.NameAttribute(x509.NameOID.COMMON_NAME, "localhost")])
    builder = x509.CertificateBuilder(
        name, name, key.public_key(), 1, datetime(2020, 1, 1, tzinfo=UTC), datetime(2999, 1, 1, tzinfo=UTC)
    )
    certificate = builder.add_extension(x509.SubjectAlternativeName([x509.DNSName("localhost")]), False).sign(
        key, None
    )
    pem = key.private_bytes(Encoding.PEM, PrivateFormat.PKCS8, NoEncryption()) + certificate.public_bytes(
        Encoding.PEM
    )
    (file := tmp_path / "server.pem").write_bytes(pem)
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    context.load_cert_chain(file)
    answer = OK + b"Content-Length: 2\r\n\r\n{}"

    with pytest.raises(Unreachable, match="certificate"):
        ask(answer, context, "localhost")
    monkeypatch.setenv("SSL_CERT_FILE", str(file))
    assert ask(answer, context, "localhost") == {}
    with pytest.raises(Unreachable, match="certificate"):
        ask(answer, context)
