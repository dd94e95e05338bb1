"""A real SMTP server on loopback, which keeps what it is sent."""

import email
import email.policy
import re
import ssl
from datetime import UTC, datetime, timedelta
from ipaddress import ip_address

from aiosmtpd.controller import Controller
from cryptography import x509
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import ec

from tests.support.installation import Installation
from tests.support.peers import eventually


class MailServer:
    def __init__(self, **options):
        self.port = Installation.free_port()
        self.messages = []
        self.refused = set()
        self._controller = Controller(
            self, hostname="127.0.0.1", port=self.port, server_hostname="localhost", **options
        )
        self._controller.start()

    def channel(self, **more):
        """Its entry under `notify`."""
        address = {"host": "127.0.0.1", "port": self.port, "security": "none"}
        return {"type": "email", **address, "from": "Sayso <sayso@example.com>", **more}

    async def handle_RCPT(self, _server, _session, envelope, address, _options):
        if address in self.refused:
            return "450 Try again later"
        envelope.rcpt_tos.append(address)
        return "250 OK"

    async def handle_DATA(self, _server, _session, envelope):
        message = email.message_from_bytes(envelope.content, policy=email.policy.default)
        self.messages += [(address, message) for address in envelope.rcpt_tos]
        return "250 OK"

    def to(self, address, about=""):
        return [each for to, each in self.messages if to == address and about in each.get_content()]

    def await_one(self, address, about=""):
        (message,) = eventually(lambda: self.to(address, about))
        return message

    def close(self):
        self._controller.stop()


def self_signed(file):
    """A server's TLS context for 127.0.0.1. A client that trusts `file` accepts it."""
    key, now = ec.generate_private_key(ec.SECP256R1()), datetime.now(UTC)
    name = x509.Name.from_rfc4514_string("CN=mail")
    certificate = (
        x509.CertificateBuilder(name, name, key.public_key(), 1, now - timedelta(1), now + timedelta(1))
        .add_extension(x509.SubjectAlternativeName([x509.IPAddress(ip_address("127.0.0.1"))]), False)
        .sign(key, hashes.SHA256())
    )
    pem, form = serialization.Encoding.PEM, serialization.PrivateFormat.PKCS8
    file.write_bytes(
        certificate.public_bytes(pem) + key.private_bytes(pem, form, serialization.NoEncryption())
    )
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    context.load_cert_chain(file)
    return context


def links_in(message):
    return re.findall(r"https?://\S+", message.get_content())
