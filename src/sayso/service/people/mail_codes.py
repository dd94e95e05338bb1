"""Signing in by mail. The code works only with a secret that the browser which asked for it has kept."""

import hashlib
import hmac
import secrets

from sayso.config.channels import Email
from sayso.core import jsontext, limits, roles
from sayso.core.errors import Unauthenticated
from sayso.core.roles import Credential, Method
from sayso.service.context import Service
from sayso.service.notices.personal import SIGN_IN, Message
from sayso.service.people import directory, sign_in
from sayso.service.people.credentials import hashed
from sayso.service.people.sessions import Pass, Session
from sayso.service.requests import records
from sayso.store import ceremonies, outbox
from sayso.store.ceremonies import Purpose
from sayso.store.database import Locks
from sayso.store.transaction import Transaction

_CODE_CHARS = 8
_WRONG = (
    "That code is wrong, used or expired, or was asked for in another browser. "
    "Type it where you asked for it, or ask for a new one here."
)


def channel(service: Service) -> str | None:
    """The one by which the sign-in page can send a code."""
    settings = service.settings()
    able = (name for name, each in settings.notify.items() if isinstance(each, Email) and each.sign_in_links)
    return None if settings.sign_in.oidc else next(able, None)


def ask(service: Service, address: str, request_id: str = "") -> str:
    """Returns the browser's secret, whether or not the address is anyone's."""
    name, attempt = channel(service), secrets.token_hex(32)
    if name is None or not address.strip().isprintable():
        return attempt
    with service.change(Locks(names=("outbox",))) as transaction:
        person = directory.by_email(transaction, address)
        if person and ceremonies.codes_of(transaction, person.name) < limits.MAIL_CODES:
            ceremonies.add(
                transaction, hashed(attempt), Purpose.MAIL, person.name, limits.SIGN_IN_LINK_LIFETIME
            )
            path = f"/sign-in?request={request_id}" if request_id else "/sign-in"
            message = Message("Sign in to Sayso", "", path, person.email, ceremony=hashed(attempt))
            outbox.add(transaction, None, SIGN_IN, name, person.name, jsontext.dump(message))
    return attempt


def new_code(service: Service, ceremony: str) -> str | None:
    """None once the attempt is over."""
    code = records.new_id()[:_CODE_CHARS]
    code_hash = _slow_hash(ceremony, code)
    with service.change() as transaction:
        return code if ceremonies.set_code(transaction, ceremony, code_hash) else None


def _slow_hash(ceremony: str, code: str) -> str:
    """Whoever can read the store could otherwise ask for a code, and find it from its hash."""
    return hashlib.scrypt(code.encode(), salt=ceremony.encode(), n=2**14, r=8, p=1).hex()


def use(service: Service, attempt: str, typed: str, browser: str = "") -> Session:
    code_hash = _slow_hash(hashed(attempt), "".join(filter(str.isalnum, typed)).lower())
    with service.change() as transaction:
        ceremony = ceremonies.count_try(transaction, hashed(attempt), limits.MAIL_CODES)
        is_right = ceremony is not None and hmac.compare_digest(ceremony.code_hash or "", code_hash)
        if ceremony and not is_right:
            transaction.log("attempt.refused", roles.SAYSO, attempt="sign_in", principal=ceremony.person)

    def admit(transaction: Transaction) -> Pass:
        taken = ceremonies.take(transaction, hashed(attempt), Purpose.MAIL) if is_right else None
        if taken is None or channel(service) is None:
            raise Unauthenticated(_WRONG)
        person = directory.get(transaction, taken.person or "")
        return Pass(person.name, Credential(Method.MAIL, made_by=person.email_by))

    return sign_in.open_session(service, admit, browser)
