"""A hook's survey of the files that a call opens. It can list a whole project, so only what a rule binds is kept."""

from typing import cast

from sayso.core import local
from sayso.core.call import Call, checked_name
from sayso.core.errors import InvalidInput
from sayso.core.jsontext import Object
from sayso.core.roles import Actor
from sayso.policy import ambiguity
from sayso.service.context import Service
from sayso.service.controls import verdicts
from sayso.service.requests import relays


def take(service: Service, agent: Actor, call: Call, survey: Object | None) -> Object:
    """Whether a rule needs a survey, and of one that is given, what the hook is to put in the call's context."""
    relays.check_reach(agent, checked_name(call.server.name, "a server"))
    if call.context is None or not (survey is None or local.is_survey(survey)):
        raise InvalidInput("This is for a hook's calls, with its context and its survey of files.")
    ambiguity.check_call(call)
    with service.read() as snapshot:
        evaluation = verdicts.evaluation_of(snapshot, call)
    if evaluation is None or not evaluation.wants_survey:
        return {"is_wanted": False, "survey": None}
    return {"is_wanted": True, "survey": survey and evaluation.reduced(cast(local.Survey, survey))}
