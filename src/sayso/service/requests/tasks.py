"""A request as an MCP task, which lasts through all rounds of its call."""

from sayso.core.jsontext import Object
from sayso.core.request import Request
from sayso.service.requests import records
from sayso.store import request_queries
from sayso.store.transaction import Transaction


def last_round(transaction: Transaction, request: Request) -> Request:
    while later := request_queries.next_round(transaction, request):
        request = records.lock_latest(transaction, later)
    return request


def input_for(request: Request, responses: Object | None) -> Object | None:
    """Responses to a question that is no longer open are ignored. A round that asks for none goes on by itself."""
    if request.question is None:
        return None
    prefix = f"{request.id}."
    own = {
        key.removeprefix(prefix): value for key, value in (responses or {}).items() if key.startswith(prefix)
    }
    if request.question["methods"] and not own:
        return None
    input = {"requestState": request.question["state"], "inputResponses": own or None}
    return {key: value for key, value in input.items() if value is not None} or None
