"""A press of Approve or Reject in Slack, as the vote of the person whom that account is tied to."""

import logging

from sayso.config.channels import Slack
from sayso.core import display
from sayso.core.errors import Forbidden, SaysoError
from sayso.core.roles import Credential, Method
from sayso.decision.change import log
from sayso.notify import slack
from sayso.notify.notice import Undelivered
from sayso.notify.slack_socket import Press
from sayso.service.context import Service
from sayso.service.controls import review
from sayso.service.governance import terms
from sayso.service.people import credentials, directory, ownership
from sayso.service.requests import records, voting

_log = logging.getLogger("sayso")


def answer(service: Service, channel: Slack, press: Press) -> None:
    """A vote that counts shows in the message. Any other is explained to whoever pressed, and to nobody else."""
    try:
        _vote(service, press)
        return
    except SaysoError as refusal:
        why = display.visible_line(str(refusal))
    except Exception:
        _log.exception("A press in Slack failed.")
        why = "Sayso could not take your answer. Open the request in Sayso."
    try:
        slack.whisper(channel, press.conversation, press.user, why)
    except Undelivered as failure:
        _log.warning("A refused press in Slack could not be explained: %s", failure)


def _vote(service: Service, press: Press) -> None:
    with service.read() as snapshot:
        known = directory.by_slack_id(snapshot, press.user)
        person = credentials.actor_named(snapshot, known.name) if known else None
    if known is None or person is None:
        raise _refuse_stranger(service, press)
    person = person._replace(credential=Credential(Method.SLACK, made_by=known.slack_by))
    if known.issued_at is None:
        with review.changing_controls(service) as transaction:
            ownership.note_first(transaction, directory.get(transaction, known.name), known.slack_by)
            terms.update(transaction)
    if press.approves:
        voting.approve(service, person, press.request_id, digest=press.digest, preview=press.preview)
    else:
        voting.reject(service, person, press.request_id, digest=press.digest)


def _refuse_stranger(service: Service, press: Press) -> Forbidden:
    with service.change() as transaction:
        request, reason = (
            records.get(transaction, press.request_id),
            "This Slack account is tied to no person.",
        )
        transaction.events += log(
            request, "attempt.refused", f"slack:{press.user}", attempt="decide", reason=reason
        ).events
    return Forbidden(
        f"Sayso does not know your Slack account, {press.user}, so nothing was decided. If you are an approver, "
        f"enter that ID at {service.url}/account"
    )
