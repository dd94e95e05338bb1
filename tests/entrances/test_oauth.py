"""MCP clients that sign in at the gateway with the team's provider."""

import asyncio
import json
import time

import httpx2
import pytest
from mcp import Client as OfficialClient
from mcp.client.oauth import BrowserAuth
from mcp.client.streamable_http import streamable_http_client

from sayso.core.errors import Forbidden
from tests.entrances.oauth_provider import Provider
from tests.entrances.test_gateway import Client, messages
from tests.support.http_server import HttpServer
from tests.support.peers import request_of, text_of

PING = {"id": 1, "method": "ping"}


@pytest.fixture(scope="module")
def team(shared_sayso):
    with Provider() as provider, HttpServer(simulator := shared_sayso.simulator()) as upstream:
        shared_sayso.write_policy("rules: [{name: four-eyes, tool: write, then: ask, self_approval: false}]")
        oidc = {"issuer": provider.origin, "client_id": "sayso", "roles": {"approver": ["staff"]}}
        oidc["agents"] = {"servers": ["sim", "other"]}
        servers = {name: {"url": upstream.url, "wait": 0} for name in ("sim", "other", "private")}
        shared_sayso.home.config.write_text(json.dumps({"sign_in": {"oidc": oidc}, "servers": servers}))
        assert shared_sayso.token
        yield Team(shared_sayso, provider, simulator, upstream)
        logs = json.dumps(shared_sayso.log()) + (shared_sayso.home.path / "service.log").read_text()
        told = logs + repr(upstream.seen)
        assert not [token for token in provider.issued if token.rpartition(".")[2] in told]


class Team:
    def __init__(self, sayso, provider, simulator, upstream):
        self.sayso, self.provider, self.simulator, self.upstream = sayso, provider, simulator, upstream
        self.url = sayso.status()["url"]

    def token(self, name, server="sim", **claims):
        person = {"sub": f"id-{name}", "preferred_username": name, "email": f"{name}@example.com"}
        return self.provider.token(f"{self.url}/mcp/{server}", **{**person, **claims})

    def client(self, name, server="sim"):
        return Client(self.url, self.token(name, server), server)

    def listed(self, name):
        return next(each for each in self.sayso.admin.get("/people")["people"] if each["name"] == name)


def refusal(client):
    response = client.send(PING)
    return response.status, messages(response)[0]["error"]["message"]


def test_the_official_client_signs_in_and_its_agent_works_for_that_person(team):
    team.sayso.admin.post("/people", name="fay", role="approver", email="fay@example.com")
    fay, visits = team.sayso.api(team.sayso.new_token("fay", "approver")), []

    async def consent(url):
        visits.append(asyncio.create_task(asyncio.to_thread(httpx2.get, url, follow_redirects=True)))

    async def use():
        async with (
            httpx2.AsyncClient(auth=BrowserAuth("A client", open_url=consent)) as http,
            OfficialClient(streamable_http_client(f"{team.url}/mcp/sim", http_client=http)) as client,
        ):
            assert (await client.call_tool("read", {})).content[0].text == "ran read with {}"
            request_id = (await client.call_tool("write", {"by": "fay"})).meta["sayso/request"]["id"]
            with pytest.raises(Forbidden):
                fay.post(f"/requests/{request_id}/approve", digest=team.sayso.show(request_id)["digest"])
            team.sayso.approve(request_id)
            return request_id, await client.call_tool("sayso_resume", {"id": request_id})

    request_id, result = asyncio.run(use())
    team.sayso.await_status(request_id, "succeeded")
    assert result.content[0].text == 'ran write with {"by": "fay"}'
    assert team.simulator.calls("write") == [{"by": "fay"}]
    card, agent = team.sayso.show(request_id), team.listed("oauth.fay")
    assert (card["agent"], agent["works_for"], len(agent["tokens"]), len(visits)) == (
        "oauth.fay",
        "fay",
        1,
        1,
    )


def test_a_stranger_is_told_where_to_sign_in_but_only_for_servers_that_take_tokens(team):
    address = f"{team.url}/.well-known/oauth-protected-resource/mcp"
    response = team.sayso.http("POST", "/mcp/sim")
    assert (response.status, response.getheader("www-authenticate")) == (
        401,
        f'Bearer resource_metadata="{address}/sim"',
    )
    about = httpx2.get(f"{address}/sim").json()
    assert (about["resource"], about["authorization_servers"]) == (
        f"{team.url}/mcp/sim",
        [team.provider.origin],
    )

    assert httpx2.get(f"{address}/private").status_code == 404
    response = team.client("gil", "private").send(PING)
    assert (response.status, response.getheader("www-authenticate")) == (401, "Bearer")


def test_a_token_opens_only_its_own_server(team):
    token = team.token("hal")
    request_id = request_of(Client(team.url, token).initialize().call("write"))["id"]
    response = Client(team.url, token, "other").send(PING)
    assert (response.status, 'error="invalid_token"' in response.getheader("www-authenticate")) == (401, True)
    for secret in (token, f"sim {token}"):
        headers = {"Authorization": f"Bearer {secret}"}
        assert team.sayso.http("POST", "/api/v1/glances", headers, "{}").status == 401
    elsewhere = team.client("hal", "other").initialize()
    assert "only for other" in text_of(elsewhere.call("sayso_resume", {"id": request_id}))


def test_a_session_and_its_held_call_outlast_a_refresh_and_a_new_signing_key(team):
    client = team.client("ida").initialize()
    request_id = request_of(client.call("write"))["id"]
    client.headers["Authorization"] = f"Bearer {team.token('ida', exp=int(time.time()) - 1)}"
    assert refusal(client)[0] == 401

    team.provider.rotate()
    client.headers["Authorization"] = f"Bearer {team.token('ida', email=None, groups=None)}"
    assert request_of(client.call("write"))["id"] == request_id
    assert team.listed("ida")["groups"] == ["staff"]


def test_a_revocation_outlasts_a_refresh_until_an_admin_adds_the_agent_again(team):
    client, admin = team.client("jo").initialize(), team.sayso.admin
    admin.post(f"/tokens/{team.listed('oauth.jo')['tokens'][0]['id']}/revoke")
    for each in (team.client("jo"), client):
        status, why = refusal(each)
        assert (status, "has been revoked" in why) == (403, True)

    admin.post("/people/oauth.jo/remove")
    assert "has been removed" in refusal(team.client("jo"))[1]
    admin.post("/people", name="oauth.jo", role="agent", works_for="jo")
    assert text_of(team.client("jo").initialize().call("read")) == "ran read with {}"


def test_the_agent_and_its_requests_end_with_its_person(team):
    request_id = request_of(team.client("kim").initialize().call("write"))["id"]
    assert team.sayso.admin.post("/people/kim/remove")["removed"] == ["kim", "oauth.kim"]
    assert team.sayso.show(request_id)["status"] == "withdrawn"
    assert refusal(team.client("kim"))[0] == 403
