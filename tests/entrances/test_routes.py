"""Every route, with every role and with no credential. A route that is not listed here fails the test."""

import re
from types import SimpleNamespace

import pytest
from starlette.routing import Mount

from sayso.config.home import Home
from sayso.server.app import create_app
from sayso.service.context import Service

AGENT, APPROVER, AUDITOR, ADMIN = ROLES = ("agent", "approver", "auditor", "admin")
ADMITTED = {
    (None, *ROLES): """
        GET /api/v1/status  GET /api/v1/openapi.json  GET /static  GET /healthz  GET /readyz
        GET /sign-in  POST /sign-in  POST /sign-in/mail  GET /sign-in/oidc  GET /sign-in/oidc/callback
        POST /sign-in/code  POST /sign-in/passkey-options  POST /sign-in/passkey
        GET /.well-known/oauth-protected-resource/mcp/{name}
    """,
    ROLES: """
        GET /raposa/v1/approvals  GET /raposa/v1/approvals/{id}  GET /raposa/v1/approvers  GET /raposa/v1/me
    """,
    (AGENT,): """
        POST /api/v1/approvals  GET /api/v1/approvals  GET /api/v1/approvals/{id}  POST /raposa/v1/approvals
        PUT /api/v1/relays/{relay}  DELETE /api/v1/relays/{relay}  POST /api/v1/relays/{relay}/tools
        POST /api/v1/relays/{relay}/submit  POST /api/v1/relays/{relay}/resume  POST /api/v1/relays/{relay}/leave
        POST /api/v1/relays/{relay}/claim  POST /api/v1/relays/{relay}/preview  POST /api/v1/relays/{relay}/report
        POST /api/v1/relays/{relay}/extensions  POST /api/v1/relays/{relay}/prepare  POST /api/v1/outcomes
        POST /api/v1/relays/{relay}/reads  POST /api/v1/relays/{relay}/wait  POST /api/v1/relays/{relay}/follow
        POST /api/v1/glances  POST /api/v1/surveys  GET /mcp/{name}  POST /mcp/{name}  DELETE /mcp/{name}
    """,
    (APPROVER, AUDITOR, ADMIN): """
        GET /  GET /connect  GET /controls  GET /history  GET /requests/{id}  GET /requests/{id}/edit
        GET /inbox/live  POST /inbox/sign-out  GET /api/v1/me  POST /api/v1/sign-in-links
        GET /api/v1/requests  GET /api/v1/requests/{id}  GET /api/v1/changes  GET /api/v1/policy
        GET /requests/{id}/receipt  GET /api/v1/requests/{id}/receipt  GET /api/v1/log/checkpoint
        GET /api/v1/runs  GET /api/v1/tools  GET /api/v1/grants  POST /api/v1/tokens/{id}/revoke
        GET /overview  GET /queue  GET /inbox/news  GET /api/v1/queue  GET /api/v1/alerts
        GET /controls/ended  GET /inbox/controls  GET /api/v1/pause  GET /api/v1/grants/ended
        GET /account  POST /api/v1/tokens  POST /api/v1/people/{name}  POST /api/v1/me/sessions/{id}/end
        POST /api/v1/me/passkey-options  POST /api/v1/me/passkeys  POST /api/v1/me/passkeys/{id}/remove
    """,
    (APPROVER, ADMIN): """
        POST /api/v1/requests/{id}/approve  POST /api/v1/requests/{id}/reject  POST /api/v1/requests/{id}/withdraw
        POST /api/v1/requests/{id}/undo  POST /api/v1/requests/{id}/undo-session  POST /api/v1/requests/{id}/rehearse
        POST /api/v1/requests/{id}/ask-again  POST /api/v1/requests/{id}/settle  POST /inbox/requests/{id}/review
        POST /api/v1/pause  POST /api/v1/unpause  POST /api/v1/tools/accept  POST /api/v1/grants/{id}/revoke
        POST /api/v1/tools/try-accept  POST /inbox/controls/unpause  POST /inbox/controls/accept
        POST /raposa/v1/approvals/{id}/decision  POST /api/v1/requests/{id}/dismiss
        POST /api/v1/requests/{id}/try-edit  POST /api/v1/requests/{id}/try-grant  POST /inbox/requests/{id}/releases
    """,
    (AUDITOR, ADMIN): """
        GET /people  GET /api/v1/people  GET /api/v1/log  GET /api/v1/calls
        GET /log  GET /api/v1/log/export  GET /metrics  GET /api/v1/passkeys
    """,
    (AGENT, AUDITOR, ADMIN): "GET /raposa/v1/audit/export  GET /raposa/v1/audit/verify",
    (ADMIN,): """
        POST /api/v1/stop  POST /api/v1/notices/test  POST /api/v1/policy/apply
        POST /api/v1/log/rotate-key  POST /api/v1/log/erase  POST /api/v1/requests/{id}/erase
        POST /api/v1/people  POST /api/v1/people/{name}/confirm-reset  POST /api/v1/people/{name}/remove
        POST /api/v1/people/{name}/sign-out  POST /inbox/requests/{id}/rule
        POST /api/v1/requests/{id}/try-always  POST /api/v1/requests/{id}/always  POST /inbox/requests/{id}/always
    """,
}
ENTRIES = {route: roles for roles, text in ADMITTED.items() for route in re.findall(r"[A-Z]+ /\S*", text)}


def test_every_route_has_an_entry(tmp_path):
    service = Service(Home(tmp_path), "http://127.0.0.1:1")
    routes = [
        SimpleNamespace(methods={"GET"}, path_format=route.path) if isinstance(route, Mount) else route
        for route in create_app(service).routes
    ]
    service.close()
    assert {
        f"{method} {route.path_format}" for route in routes for method in route.methods - {"HEAD"}
    } == set(ENTRIES)


@pytest.mark.parametrize("role", [None, *ROLES])
def test_a_route_admits_only_its_roles(shared_sayso, role):
    token = shared_sayso.new_token(f"the-{role}", role or APPROVER)
    headers = {"Authorization": f"Bearer {token}"} if role else {}
    answers = {}
    for route in ENTRIES:
        method, path = route.split()
        path = re.sub(r"{\w+}", "00000000-0000-4000-8000-000000000000", path).replace(
            "/static", "/static/icon.svg"
        )
        # A body that no route takes, so that whoever is admitted changes nothing.
        answers[route] = shared_sayso.http(method, path, headers, None if method == "GET" else "[]").status
    assert {route for route, code in answers.items() if code >= 500} == set()
    refusals = (403,) if role else (401, 303)
    assert {route for route, code in answers.items() if code not in refusals} == {
        route for route, roles in ENTRIES.items() if role in roles
    }
