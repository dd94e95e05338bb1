"""The slow chores: signing the log, sending checkpoints away, retention, old relays and the search index."""

import logging
import threading
import time
from collections.abc import Callable
from functools import partial

from sayso.audit.notes import Checkpoint
from sayso.config import service_log
from sayso.core import limits, roles
from sayso.core.errors import SaysoError, Unavailable
from sayso.notify.checkpoints import send
from sayso.service import chores
from sayso.service.context import Service
from sayso.service.databases import undo
from sayso.service.log import checkpoints, erasure
from sayso.service.requests import presence
from sayso.service.search import indexing

_LOOK_SECONDS = 5

_log = logging.getLogger("sayso")


def start(service: Service) -> None:
    _do(
        service, "checkpoint", limits.CHECKPOINT_INTERVAL, lambda: checkpoints.checkpoint(service)
    )  # and the first key
    threading.Thread(target=_keep_for_ever, args=(service,), daemon=True).start()


def _keep_for_ever(service: Service) -> None:
    while not service.wakeups.closed:
        time.sleep(_LOOK_SECONDS)
        service_log.trim(service.home)
        do_what_is_due(service)


def do_what_is_due(service: Service) -> None:
    audit = service.settings().audit
    _do(service, "checkpoint", limits.CHECKPOINT_INTERVAL, lambda: checkpoints.checkpoint(service))
    _do(service, "relays", limits.MINUTE, lambda: presence.remove_old(service))
    _do(service, "kept rows", limits.MINUTE, lambda: undo.expire(service))
    if sending := audit.checkpoints:
        for number, target in enumerate(sending.to, 1):
            _do(
                service,
                f"sending checkpoints to target {number}",
                sending.every,
                partial(_send, service, target),
            )
    # With a mistake in the settings, what they say of retention is not known.
    if (retention := audit.retention) and not service.settings_problem():
        _do(service, "retention", min(retention, limits.HOUR), lambda: erasure.expire(service, retention))
    _do(service, "search index", limits.MINUTE, lambda: indexing.catch_up(service))


def _do(service: Service, name: str, seconds: float, chore: Callable[[], object]) -> None:
    try:
        if chores.take(service, name, seconds):
            chore()
    except Exception as error:  # It is tried again when it is next due.
        _log.error("The chore %s failed: %s", name, error, exc_info=not isinstance(error, SaysoError))


def _send(service: Service, target: str) -> None:
    note = checkpoints.checkpoint(service)
    if failure := send(target, service.home, note, Checkpoint.claimed_by(note)):
        with service.change() as transaction:
            transaction.log("notice.failed", roles.SAYSO, channel="checkpoints", reason=failure)
        raise Unavailable(failure)
