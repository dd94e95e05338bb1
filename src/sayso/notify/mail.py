"""E-mail over SMTP. It is plain text, so nothing that an agent wrote can be markup."""

import smtplib
import ssl
import textwrap
from collections.abc import Iterator
from contextlib import closing, contextmanager, suppress
from email.message import EmailMessage
from email.utils import formatdate, parseaddr

from sayso.config.channels import Email
from sayso.core import limits
from sayso.notify.notice import Notice, Undelivered

_PORTS = {"starttls": 587, "tls": 465, "none": 25}


class Mailer:
    def __init__(self, channel: Email, server: smtplib.SMTP) -> None:
        self._channel = channel
        self._server = server

    def send(self, address: str, notice: Notice, message_id: str) -> None:
        sender = parseaddr(self._channel.sender)[1]
        message = EmailMessage()
        message["From"], message["To"], message["Subject"] = self._channel.sender, address, notice.title
        message["Date"] = formatdate(usegmt=True)
        message["Message-ID"] = f"<sayso.{message_id}@{sender.partition('@')[2]}>"
        message["Auto-Submitted"] = "auto-generated"
        message.set_content(_body(notice.within(limits.MAIL_DETAILS_CHARS)), cte="quoted-printable")
        self._server.send_message(message, sender, [address])


@contextmanager
def connect(channel: Email) -> Iterator[Mailer]:
    try:
        with closing(_open(channel)) as server:
            if channel.security == "starttls":
                server.starttls(context=ssl.create_default_context())
            if channel.username and channel.password:
                server.login(channel.username, channel.password)
            yield Mailer(channel, server)
            with suppress(OSError):  # The message has been accepted.
                server.quit()
    except (OSError, ValueError) as error:
        raise Undelivered(_explain(error)) from None


def _open(channel: Email) -> smtplib.SMTP:
    port = channel.port or _PORTS[channel.security]
    if channel.security == "tls":
        context = ssl.create_default_context()
        return smtplib.SMTP_SSL(channel.host, port, timeout=limits.NOTICE_TIMEOUT, context=context)
    return smtplib.SMTP(channel.host, port, timeout=limits.NOTICE_TIMEOUT)


def _body(notice: Notice) -> str:
    # The link comes first and the call is quoted, so that no link of the agent's can pass for Sayso's.
    parts = [f"{notice.title}.", notice.status, notice.url, notice.gap]
    if notice.details:
        parts += ["What follows comes from the agent and its server:", textwrap.indent(notice.details, "| ")]
    return "\n\n".join(filter(None, parts))


def _explain(error: Exception) -> str:
    match error:
        case smtplib.SMTPAuthenticationError():
            return "The mail server refused the username and password."
        case smtplib.SMTPRecipientsRefused():
            return "The mail server refused a recipient. Check people's addresses."
        case smtplib.SMTPResponseException():
            return f"The mail server answered {error.smtp_code}."
        case smtplib.SMTPNotSupportedError():
            return "The mail server lacks STARTTLS, sign-in or international addresses. Check `security`."
        case ssl.SSLCertVerificationError():
            return "The mail server's certificate is not trusted."
        case ValueError():
            return "An address, the host or the password has characters that SMTP cannot carry."
    return f"The mail server could not be reached ({type(error).__name__})."
