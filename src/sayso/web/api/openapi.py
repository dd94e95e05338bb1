"""The OpenAPI document, made from the routes themselves."""

import inspect
from collections.abc import Iterable
from functools import cache

from pydantic import BaseModel
from pydantic.json_schema import models_json_schema
from starlette.requests import Request
from starlette.responses import Response
from starlette.routing import BaseRoute, Route

from sayso.core.jsontext import Object
from sayso.core.roles import PERMISSIONS
from sayso.core.version import VERSION
from sayso.web.api import bodies
from sayso.web.api.approvals import IDEMPOTENCY_KEY_CHARS, ask_for_approval
from sayso.web.http.exchange import API, ApiRoute, json_response

_ERRORS = {
    "401": "No credential, or an unknown one",
    "403": "The credential's role does not allow this",
    "404": "There is no such thing, or it is another agent's",
    "409": "Its state does not allow this",
    "413": "Past a limit of size",
    "422": "The input is not valid; the message names the field",
    "429": "Too many requests are pending, or the key is past its rate limit",
    "503": "The store cannot answer now; retry",
}
# A tool that tries every route in the document must not end the service, nor replace its policy.
_UNLISTED = (
    f"{API}/stop",
    f"{API}/policy/apply",
)


class Problem(BaseModel):
    code: str
    message: str


class Error(BaseModel):
    error: Problem


def route_for(routes: Iterable[BaseRoute]) -> Route:
    listed = [route for route in routes if isinstance(route, ApiRoute) and route.path not in _UNLISTED]
    document = cache(lambda: _document(listed))

    def serve(_: Request) -> Response:
        return json_response(document())

    return Route(f"{API}/openapi.json", serve)


def _document(routes: list[ApiRoute]) -> Object:
    models: set[type[BaseModel]] = {
        Error,
        *(model for route in routes for model in (route.model, route.gives) if model),
    }
    ordered = sorted(models, key=lambda model: model.__name__)
    _, shared = models_json_schema(
        [(model, "validation") for model in ordered], ref_template="#/components/schemas/{model}"
    )
    paths: Object = {}
    for route in routes:
        paths.setdefault(route.path_format, {})[route.method.lower()] = _operation(route, shared["$defs"])
    return {
        "openapi": "3.1.0",
        "info": {"title": "Sayso", "version": VERSION},
        "security": [{"bearer": []}],
        "paths": paths,
        "components": {
            "schemas": shared["$defs"],
            "securitySchemes": {"bearer": {"type": "http", "scheme": "bearer"}},
        },
    }


def _json_of(model: type[BaseModel] | None) -> Object:
    schema = {"$ref": f"#/components/schemas/{model.__name__}"} if model else {"type": "object"}
    return {"application/json": {"schema": schema}}


def _operation(route: ApiRoute, schemas: Object) -> Object:
    roles = ", ".join(role for role, permissions in PERMISSIONS.items() if route.permission in permissions)
    parameters: list[Object] = [
        {
            "name": name,
            "in": "path",
            "required": True,
            "schema": {"type": "string", **({"format": "uuid"} if name == "relay" else {})},
        }
        for name in route.param_convertors
    ]
    operation: Object = {
        "operationId": route.name,
        "description": f"{inspect.getdoc(route.handler) or ''}\n\nRoles: {roles}.".lstrip(),
        "parameters": parameters,
        "responses": {
            "200": {"description": "Done", "content": _json_of(route.gives)},
            **{code: {"description": text, "content": _json_of(Error)} for code, text in _ERRORS.items()},
        },
    }
    own = schemas[route.model.__name__]
    if route.method == "GET":
        # A query string has no null: such a parameter is left out.
        parameters += [
            {"name": name, "in": "query", "schema": schema.get("anyOf", [schema])[0]}
            for name, schema in own.get("properties", {}).items()
        ]
    elif route.model is not bodies.Nothing:
        operation["requestBody"] = {"required": bool(own.get("required")), "content": _json_of(route.model)}
    if route.handler is ask_for_approval:
        key = {"type": "string", "maxLength": IDEMPOTENCY_KEY_CHARS}
        parameters.append({"name": "Idempotency-Key", "in": "header", "schema": key})
    return operation
