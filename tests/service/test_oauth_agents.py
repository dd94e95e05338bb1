"""Whose agent an access token makes."""

import pytest

from sayso.config.sign_in import Oidc
from sayso.core.errors import Forbidden, Unauthenticated
from sayso.core.roles import Role
from sayso.service.controls import policy_changes
from sayso.service.people import accounts, oauth_agents, oidc_claims, sign_in
from sayso.service.people.directory import Details
from tests.service.conftest import ADMIN

ROLES = {"approver": ["staff"], "auditor": ["audit"]}
OIDC = Oidc(issuer="https://login.example.com", client_id="sayso", roles=ROLES)
FAY = {"preferred_username": "fay", "email": "fay@example.com", "email_verified": True, "groups": ["staff"]}


def claimed(sub="1", **claims):
    return oidc_claims.read(OIDC, {"iss": OIDC.issuer, "sub": sub, **claims})


def admit(service, **claims):
    found = claimed(**claims)
    return oauth_agents.find(service, OIDC, found) or oauth_agents.enrol(service, OIDC, found)


def signs_in(service, **claims):
    sign_in.link_from_provider(service, OIDC, claimed(**claims), None)


def everyone(service):
    return {each["name"]: each["works_for"] for each in accounts.list_all(service, ADMIN)}


def test_a_token_that_says_little_adds_nobody_and_changes_nobody(service):
    for claims in ({}, {**FAY, "email_verified": False}, {**FAY, "groups": None}):
        with pytest.raises(Forbidden, match="Sign in once"):
            admit(service, **claims)
    with pytest.raises(Forbidden, match="no role"):
        admit(service, **{**FAY, "groups": ["guests"]})
    assert everyone(service) == {}

    signs_in(service, **FAY)
    assert admit(service) == admit(service, **FAY)
    with pytest.raises(Forbidden, match="no role"):
        admit(service, groups=[])
    with pytest.raises(Forbidden, match="already knows"):
        admit(service, sub="2", **FAY)
    with pytest.raises(Forbidden, match="auditor"):
        admit(
            service,
            sub="3",
            **{**FAY, "preferred_username": "al", "email": "al@example.com", "groups": ["audit"]},
        )
    assert everyone(service) == {"fay": None, "oauth.fay": "fay"}


def test_an_agent_is_back_with_its_person_and_takes_no_others_place(service):
    first = admit(service, **FAY)
    with pytest.raises(Unauthenticated):
        service.authenticate(first.token)
    with pytest.raises(Forbidden):
        signs_in(service, groups=[])
    with pytest.raises(Forbidden, match="no role"):
        admit(service, **FAY)
    signs_in(service, **FAY)
    again = admit(service)
    assert (again.name, again.token != first.token) == (first.name, True)

    accounts.add(service, ADMIN, "oauth.gil", Role.AGENT, Details())
    with pytest.raises(Forbidden, match="is taken"):
        admit(service, sub="2", **{**FAY, "preferred_username": "gil", "email": "gil@example.com"})


def test_under_governance_an_agent_is_made_at_once_and_the_log_verifies(service):
    signs_in(service, **FAY)
    accounts.create_token(service, ADMIN, "fay", Role.APPROVER, Details())
    policy_changes.apply(service, ADMIN, "governance: {approvers: {staff: 1}}")
    assert accounts.add(service, ADMIN, "bot", Role.AGENT, Details())["held"]
    long_name = "x" * 64
    agent = admit(service, sub="2", **{**FAY, "preferred_username": long_name, "email": "x@example.com"})
    assert everyone(service)[agent.name] == long_name
