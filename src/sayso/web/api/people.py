"""The routes that manage people, agents, and their tokens and keys."""

from typing import Annotated

from pydantic import Field

from sayso.core import limits
from sayso.core.jsontext import Object
from sayso.core.roles import Permission, Role
from sayso.service.people import accounts
from sayso.service.people.directory import Details
from sayso.web.api import bodies
from sayso.web.api.bodies import Key, Line
from sayso.web.http.exchange import ApiRoute, Exchange


class Profile(bodies.Body):
    groups: list[Key] | None = Field(None, max_length=100)
    email: Line | None = None
    slack_id: Line | None = None
    works_for: Line | None = Field(None, description="For an agent: its person.")

    def details(self, role: Role | None) -> Details:
        return Details(role, self.groups, self.email, self.slack_id, self.works_for)


class ChangePerson(Profile):
    """What is left out stays as it is. An empty value clears it."""

    role: Role | None = Field(None, strict=False)


class AddPerson(Profile):
    name: Key
    role: Role = Field(strict=False)


class CreateToken(AddPerson):
    servers: list[Annotated[Key, Field(pattern=r"^[^\s,\x00-\x1f]+$")]] = Field(
        [], max_length=100, description="Globs."
    )
    seconds: int | None = Field(None, ge=1, le=limits.LONGEST_TOKEN_LIFETIME, description="Until it expires.")


def list_people(exchange: Exchange, _: bodies.Nothing) -> Object:
    return {"people": accounts.list_all(exchange.service, exchange.actor)}


def add_person(exchange: Exchange, body: AddPerson) -> Object:
    return accounts.add(exchange.service, exchange.actor, body.name, body.role, body.details(body.role))


def change_person(exchange: Exchange, body: ChangePerson) -> Object:
    return accounts.change(exchange.service, exchange.actor, exchange.path("name"), body.details(body.role))


def remove_person(exchange: Exchange, _: bodies.Nothing) -> Object:
    return {"removed": accounts.remove(exchange.service, exchange.actor, exchange.path("name"))}


def sign_out_person(exchange: Exchange, _: bodies.Nothing) -> Object:
    accounts.sign_out(exchange.service, exchange.actor, exchange.path("name"))
    return {}


def create_token(exchange: Exchange, body: CreateToken) -> Object:
    service, details = exchange.service, body.details(body.role)
    return {
        "token": accounts.create_token(
            service, exchange.actor, body.name, body.role, details, body.seconds, body.servers
        )
    }


def revoke_token(exchange: Exchange, _: bodies.Nothing) -> Object:
    return {"name": accounts.revoke_token(exchange.service, exchange.actor, exchange.path("id"))}


def me(exchange: Exchange, _: bodies.Nothing) -> Object:
    return {"name": exchange.actor.name}


ROUTES = [
    ApiRoute("GET", "/me", Permission.VIEW, bodies.Nothing, me),
    ApiRoute("GET", "/people", Permission.AUDIT, bodies.Nothing, list_people),
    ApiRoute("POST", "/people", Permission.MANAGE, AddPerson, add_person),
    ApiRoute("POST", "/people/{name}", Permission.MANAGE, ChangePerson, change_person),
    ApiRoute("POST", "/people/{name}/remove", Permission.MANAGE, bodies.Nothing, remove_person),
    ApiRoute("POST", "/people/{name}/sign-out", Permission.MANAGE, bodies.Nothing, sign_out_person),
    ApiRoute("POST", "/tokens", Permission.MANAGE, CreateToken, create_token),
    ApiRoute("POST", "/tokens/{id}/revoke", Permission.VIEW, bodies.Nothing, revoke_token),
]
